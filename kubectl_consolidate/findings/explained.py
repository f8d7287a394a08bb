"""Everything that `explain` and docs/codes.md know: the codes of findings, and those that only `diff` gives."""

from collections.abc import Mapping

from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.codes import CODES
from kubectl_consolidate.findings.effects import DiffCode

EXPLAINED: Mapping[str, type[Finding] | type[DiffCode]] = {
    **CODES,
    **{each.fixed_code: each for each in DiffCode.__subclasses__()},
}
