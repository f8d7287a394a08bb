"""`plan -o patches`: the sequence as Kustomize patches, one document for each object."""

from collections.abc import Sequence

import yaml

from kubectl_consolidate.advice.picks import PricedFix
from kubectl_consolidate.advice.wording import FixWording, FixWriter
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.edits.commands import Patch, one_patch_per_object
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.output import as_plain_data
from kubectl_consolidate.report.plan.sequence import (
    DECISIONS_TITLE,
    describe_search,
    describe_sequence_end,
    saving_of,
    sequence_title,
    worded_decisions,
    worded_sequence,
)
from kubectl_consolidate.report.terminal import sanitise
from kubectl_consolidate.text.units import plural


def plan_patches(report: PlanReport, writer: FixWriter, context: Context) -> str:
    """Comments come first. They give each change's risk, and the command of any change that has no patch."""
    comments = [f"{sequence_title(report, context)}:" if report.sequence else "There is nothing to patch."]
    patches: list[Patch] = []
    for number, (entry, wordings) in enumerate(worded_sequence(report, writer), 1):
        comments.append(f"{number}. {_figures(entry, context)}")
        for wording in wordings:
            comments += _with_risk(wording)
            if wording.warning:
                comments.append(f"     {wording.warning}")
            if not wording.patches:
                comments.append(f"     It has no patch. Run: {wording.command}")
            patches += wording.patches
    if report.sequence:
        comments.append(describe_sequence_end(report, context))
    if report.decisions:
        comments.append(f"{DECISIONS_TITLE}, and not patched here:")
    for fix, wordings in worded_decisions(report, writer):
        comments += [f"- {_figures(fix, context)}", *(line for wording in wordings for line in _with_risk(wording))]
    if report.search and (search := describe_search(report.search, in_full=True)):
        comments.append(search)
    return commented_yaml(comments, one_patch_per_object(patches))


def commented_yaml(comments: Sequence[str], objects: Sequence[Patch]) -> str:
    documents = [as_plain_data(each) for each in objects]
    heading = "".join(f"# {sanitise(comment)}\n" for comment in comments)
    return heading + yaml.safe_dump_all(documents, sort_keys=False, width=2**20)


def _figures(fix: PricedFix, context: Context) -> str:
    return f"{saving_of(fix, context)}/month, {plural(fix.evictions.median, 'eviction')}"


def _with_risk(wording: FixWording) -> list[str]:
    return [f"   {wording.summary}", f"     risk: {wording.risk_level.word}. {wording.risk}"]
