"""Everything that `explain` and docs/codes.md know: the codes of findings, and those that only `diff` gives."""

from collections.abc import Mapping

from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.change_effects import BudgetDropped
from kubectl_consolidate.findings.codes import BLOCKERS, CODES
from kubectl_consolidate.findings.effects import CostFalls, DiffCode, DriftedNodes, HomelessPods
from kubectl_consolidate.findings.unchecked import UNCHECKED_CODES, Unchecked

EXPLAINED: Mapping[str, type[Finding] | type[DiffCode] | type[Unchecked]] = {
    **CODES,
    **{each.fixed_code: each for each in DiffCode.__subclasses__()},
    **UNCHECKED_CODES,
}


# What --allow takes.
GATE_CODES = (
    *(each.code for each in BLOCKERS),
    *(each.fixed_code for each in (DriftedNodes, HomelessPods, BudgetDropped)),
    *(each.fixed_code for each in DiffCode.__subclasses__() if each is not CostFalls),
    *UNCHECKED_CODES,
)
