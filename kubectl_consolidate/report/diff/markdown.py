"""`diff` as one comment for a pull request."""

from collections.abc import Iterator, Sequence

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.diff.command import DiffReport, Harm, NotChecked
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.diff import phrases
from kubectl_consolidate.report.markdown import escaped, markdown_table

# A pipeline finds its earlier comment by this first line.
MARKER = "<!-- kubectl-consolidate diff -->"
_MOST_ENTRIES = 8


def diff_markdown(report: DiffReport, fixes: FixWriter, context: Context) -> str:
    mark = "❌" if report.failing else "⚠️" if report.not_checked else "✅"
    blocks = [f"{MARKER}\n### {mark} Karpenter consolidation: {escaped(phrases.verdict(report))}"]
    if report.split:
        blocks.append(escaped(phrases.cost_over_time(report, context)))
        blocks.append(markdown_table(("Per month", "Cause", ""), phrases.split_rows(report, context)))
    blocks.append(escaped(phrases.figures(report, context)))
    blocks.append(_bullets([" ".join(_harm(harm, fixes, context)) for harm in report.harms]))
    blocks.append(_bullets([_not_checked(each) for each in report.not_checked]))
    good = "Gain:" if report.not_checked else "✅"
    blocks.append(_bullets([f"{good} {escaped(gain.as_gain(context).title)} `{gain.code}`" for gain in report.gains]))
    if report.rule_changes:
        rules = phrases.rule_rows(report, every=False)[:_MOST_ENTRIES]
        blocks += [
            f"{phrases.rules_changed(report)}.",
            markdown_table(("Rule", "Change", "Nodes"), rules) if rules else "",
        ]
    if rows := phrases.old_fix_rows(report, fixes, context):
        blocks += [
            f"{phrases.fixes_made(report)}:",
            markdown_table(("Status", "To save", "Change"), rows[:_MOST_ENTRIES]),
        ]
    warnings = sorted(context.snapshot.warnings, key=lambda warning: not warning.is_severe)
    blocks.append(_bullets([f"⚠️ {escaped(warning.text)}" for warning in warnings]))
    small_print = phrases.already_so(report), escaped(context.estimate_note), escaped(context.provenance)
    blocks.append(f"<sub>{' '.join(filter(None, small_print))}</sub>")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _harm(harm: Harm, fixes: FixWriter, context: Context) -> Iterator[str]:
    wording = harm.effect.as_harm(context)
    yield "Allowed:" if harm.allowed else "❌"
    yield f"**{escaped(wording.title)}** `{harm.effect.code}`<br>"
    yield escaped(" ".join(filter(None, wording.sentences)))
    if not harm.allowed and (remedy := phrases.remedy(harm, fixes, context)):
        yield f"<br>{escaped(remedy)}"


def _not_checked(entry: NotChecked) -> str:
    lead = "Allowed, and not checked" if entry.allowed else "⚠️ **Not checked**"
    return f"{lead}: {escaped(entry.reason.text)} `{entry.reason.code}`"


def _bullets(entries: Sequence[str]) -> str:
    rest = [f"and {len(entries) - _MOST_ENTRIES:,} more"] if len(entries) > _MOST_ENTRIES else []
    return "\n".join(f"- {entry}" for entry in (*entries[:_MOST_ENTRIES], *rest))
