"""Everything that `explain` and docs/codes.md know: the codes of findings, and those that only `diff` gives."""

from collections.abc import Mapping

from kubectl_consolidate.findings import effects
from kubectl_consolidate.findings.base import Code
from kubectl_consolidate.findings.codes import BLOCKERS, CODES, codes_in
from kubectl_consolidate.findings.unchecked import UNCHECKED_CODES

_EFFECTS = {each.code: each for each in codes_in(effects, effects.Effect)}
EXPLAINED: Mapping[str, type[Code]] = {**CODES, **_EFFECTS, **UNCHECKED_CODES}
# What --allow takes.
GATE_CODES = (
    *(each.code for each in BLOCKERS),
    *(each.code for each in (effects.DriftedNodes, effects.HomelessPods, effects.BudgetDropped)),
    *(code for code in _EFFECTS if code != effects.CostFalls.code),
    *UNCHECKED_CODES,
)
