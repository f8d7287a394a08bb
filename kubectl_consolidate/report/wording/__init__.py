"""Findings in words. A module per family of codes; `word` is the way in."""

from kubectl_consolidate.disruption.findings import Finding
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.wording import blockers, decisions, lifecycle, observations
from kubectl_consolidate.report.wording.base import Wording

WORDINGS = blockers.WORDINGS | lifecycle.WORDINGS | decisions.WORDINGS | observations.WORDINGS


def word(finding: Finding, context: Context) -> Wording:
    return WORDINGS[finding.code](finding, context)
