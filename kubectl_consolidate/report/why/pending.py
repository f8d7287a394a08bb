"""Pending pods by cause, on screen and in the JSON of `why` and `plan`."""

from collections.abc import Sequence
from functools import reduce

from kubectl_consolidate.advice.wording import FixWording, FixWriter, InOrder, one_after_the_other
from kubectl_consolidate.analysis.why.pending import PendingGroup
from kubectl_consolidate.findings.base import JustWait
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.serialiser import Json, finding_fields
from kubectl_consolidate.report.terminal import Screen, Span
from kubectl_consolidate.report.why.fixes import CLEARED_EARLIER, INDENT, show_advice_line, show_fix_steps
from kubectl_consolidate.text.phrases import listed, named, verb
from kubectl_consolidate.text.units import plural

# Unless the output is wide.
_OTHER_POOLS_SHOWN = 4


def _fix_of(group: PendingGroup, writer: FixWriter) -> FixWording | None:
    return reduce(one_after_the_other, InOrder(writer).paste_all(group.edits)) if group.edits else None


def _describe_result(group: PendingGroup, context: Context) -> str:
    if (result := group.if_edited) is None:
        return ""
    who = plural(group.count, "pod")
    if result.pods < group.count:
        who = f"{result.pods:,} of the {who}"
    if result.other_pods:
        who += f" and {plural(result.other_pods, 'other')}"
    nodes = result.new_nodes.describe(context) if result.new_nodes else "a node that exists"
    return f" Simulated: {who} {verb(result.pods + result.other_pods, 'gets', 'get')} {nodes}."


def describe_pending(groups: Sequence[PendingGroup], context: Context, most: int = 2) -> list[str]:
    """Return a line for each of the first causes. Groups that differ only in their other NodePools share one."""
    by_title = grouped(groups, lambda group: group.finding.wording(context).title)
    lines = []
    for title, alike in list(by_title.items())[:most]:
        whose = listed(list(dict.fromkeys(ref.path for group in alike for ref in group.workloads)), 1)
        fix = _describe_fix(alike[0], context)
        lines.append(f"{plural(sum(group.count for group in alike), 'pod')} pending ({whose}). {title}.{fix}")
    if rest := [group for alike in list(by_title.values())[most:] for group in alike]:
        lines.append(_describe_rest(rest))
    return lines


def _describe_fix(group: PendingGroup, context: Context) -> str:
    fix = None if group.advice_leads else _fix_of(group, FixWriter(context.snapshot))
    advice = fix.summary if fix else group.finding.wording(context).advice
    return "" if isinstance(advice, JustWait) else f" To fix: {advice}."


def _describe_rest(groups: Sequence[PendingGroup]) -> str:
    return f"{plural(sum(group.count for group in groups), 'more pod')} pending for other causes; -o wide lists them."


def show_pending(
    screen: Screen,
    groups: Sequence[PendingGroup],
    writer: FixWriter,
    context: Context,
    most: int | None,
    *,
    commented: bool = False,
) -> None:
    """Show each group with its fix. Commands are `commented` beside others whose figures do not count on them."""
    for position, group in enumerate(groups[:most]):
        _show_cause(screen, group, context)
        label = "or" if group.advice_leads else "fix"
        if group.edits and any(group.edits == earlier.edits for earlier in groups[:position]):
            screen.text(f"{label}: {CLEARED_EARLIER}", indent=INDENT)
        elif fix := _fix_of(group, writer):
            screen.text(f"{label}: {fix.summary}.{_describe_result(group, context)}", indent=INDENT, hang=2)
            show_fix_steps(screen, fix, INDENT + 2, commented=commented)
    if rest := groups[len(groups[:most]) :]:
        screen.text(_describe_rest(rest), style="dim")


def _show_cause(screen: Screen, group: PendingGroup, context: Context) -> None:
    finding = group.finding
    wording = finding.wording(context)
    bullet = Span("✗", "bad") if finding.clears == "never" else Span("•", "dim")
    whose = listed([named(ref) for ref in group.workloads], 1)
    screen.blank()
    screen.heading(bullet, " ", Span(f"{plural(group.count, 'pod')} pending: {whose}", "bold"), code=finding.code)
    if screen.wide and len(group.workloads) > 1:
        screen.text(", ".join(ref.path for ref in group.workloads), indent=INDENT, style="dim")
    screen.text(f"{wording.title}.", indent=INDENT, hang=2)
    with screen.at_most(_OTHER_POOLS_SHOWN, wording.sentences, "every NodePool", INDENT) as shown:
        for sentence in shown:
            screen.text(sentence, indent=INDENT, hang=2)
    if group.advice_leads:
        show_advice_line(screen, wording.advice)


def pending_json(groups: Sequence[PendingGroup], writer: FixWriter, context: Context) -> list[Json]:
    """Return the entries of each group, still typed."""
    items = []
    for group in groups:
        wording = group.finding.wording(context)
        advice = {"summary": str(wording.advice)} if group.advice_leads else None
        fixes = [each for each in (advice, _fix_of(group, writer)) if each]
        pods = {"count": group.count, "pods": [pod.key for pod in group.pods], "workloads": group.workloads}
        finding = finding_fields(group.finding, wording.message, fixes)
        items.append({**pods, "finding": finding, "ifEdited": group.if_edited})
    return items
