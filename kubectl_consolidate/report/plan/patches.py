"""`plan -o patches`: the sequence as Kustomize patches, one document for each object."""

import yaml

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.edits.commands import Patch
from kubectl_consolidate.edits.patches import one_patch_per_object
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.output import as_plain_data
from kubectl_consolidate.report.plan.sequence import sequence_notes, sequence_title, worded_sequence
from kubectl_consolidate.report.terminal import sanitise


def plan_patches(report: PlanReport, writer: FixWriter, context: Context) -> str:
    """Comments come first. They give each change's risk, and the command of any change that has no patch."""
    comments = [f"{sequence_title(report, context)}:" if report.sequence else "There is nothing to patch."]
    patches: list[Patch] = []
    for number, (entry, wordings) in enumerate(worded_sequence(report, writer), 1):
        comments.append(f"{number}. {context.monthly(entry.savings.median)}")
        for wording in wordings:
            comments += [f"   {wording.summary}", f"     risk: {wording.risk_level.word}. {wording.risk}"]
            if wording.warning:
                comments.append(f"     {wording.warning}")
            if not wording.patches:
                comments.append(f"     It has no patch. Run: {wording.command}")
            patches += wording.patches
    comments += sequence_notes(report, writer, context)
    documents = [as_plain_data(patch) for patch in one_patch_per_object(patches)]
    heading = "".join(f"# {sanitise(comment)}\n" for comment in comments)
    return heading + yaml.safe_dump_all(documents, sort_keys=False, width=2**20)
