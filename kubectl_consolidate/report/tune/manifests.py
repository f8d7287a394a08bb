"""`tune -o manifest` and `-o patches`: the options that are within the risk, as they were replayed together."""

from collections.abc import Mapping

from kubectl_consolidate.advice.picks import PricedFix
from kubectl_consolidate.advice.wording import FixWriter, word_in_order
from kubectl_consolidate.analysis.tune import TuneReport
from kubectl_consolidate.edits.commands import Patch, one_patch_per_object
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.plan.patches import commented_yaml
from kubectl_consolidate.report.tune.phrases import check_first, describe_risk, figures
from kubectl_consolidate.text.phrases import listed


def tuning_patches(report: TuneReport, writer: FixWriter, context: Context) -> str:
    return commented_yaml(*_changes(report.tuned.together, report, writer, context))


def tuning_manifest(report: TuneReport, written: Mapping[str, Patch], writer: FixWriter, context: Context) -> str:
    """`written` has the NodePools that the input holds whole."""
    comments, patches = _changes(report.tuned.of_pools, report, writer, context)
    names = list(dict.fromkeys([*report.pools, *(patch["metadata"]["name"] for patch in patches)]))
    if lossy := [name for name in names if name not in written]:
        raise ConsolidateError(
            f"this snapshot does not hold all of NodePool {listed(lossy)}, so a manifest would lose fields. "
            "Use -o patches, or read the cluster or a kubectl dump"
        )
    if report.tuned.together != report.tuned.of_pools:
        comments.append("Changes to other objects save more: -o patches has them.")
    return commented_yaml(comments, one_patch_per_object([*(written[name] for name in names), *patches]))


def _changes(
    fix: PricedFix | None, report: TuneReport, writer: FixWriter, context: Context
) -> tuple[list[str], list[Patch]]:
    """Return the comments and the patches."""
    within = f"within --max-risk {report.max_risk.word}"
    comments = [f"These changes are {within}: {figures(fix, context)}." if fix else f"No change pays {within}."]
    patches: list[Patch] = []
    comments += [describe_risk(fix)] if fix else []
    for wording in word_in_order(writer, fix.changes) if fix else ():
        comments += [f"- {wording.summary}", f"  {wording.caution} {wording.warning}".rstrip()]
        if not wording.patches:
            comments.append(f"  It has no patch. Run: {wording.command}")
        patches += wording.patches
    for each in report.options:
        if each.status == "saves" and each.fix and not set(each.fix.changes) <= set(fix.changes if fix else ()):
            check = check_first(each, writer)
            name = f"{each.option.pool}: {each.option.title}"
            comments.append(
                f"Not included: {name} ({figures(each.fix, context)}).{check and f' Check first: {check}.'}"
            )
    return comments, one_patch_per_object(patches)
