"""Pending pods by cause, on screen and in the JSON of `why` and `plan`."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from kubectl_consolidate.advice.wording import FixWording, FixWriter, one_after_the_other, word_in_order
from kubectl_consolidate.analysis.why.pending import PendingGroup
from kubectl_consolidate.findings.base import JustWait
from kubectl_consolidate.report.context import Context, Json
from kubectl_consolidate.report.fix_json import fix_json
from kubectl_consolidate.report.terminal import Screen, Span
from kubectl_consolidate.report.why.fixes import CLEARED_EARLIER
from kubectl_consolidate.report.why.phrases import show_fix_steps
from kubectl_consolidate.text.phrases import listed, named, verb
from kubectl_consolidate.text.units import plural

_INDENT = 4
# Unless the output is wide.
_OTHER_POOLS_SHOWN = 4


def _fix_of(group: PendingGroup, writer: FixWriter) -> FixWording | None:
    return reduce(one_after_the_other, word_in_order(writer, group.edits)) if group.edits else None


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
    by_title: defaultdict[str, list[PendingGroup]] = defaultdict(list)
    for group in groups:
        by_title[group.finding.wording(context).title].append(group)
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
    """Each fix was simulated alone. Commands are `commented` beside others whose figures do not count on them."""
    for position, group in enumerate(groups[:most]):
        _show_cause(screen, group, context)
        label = "or" if group.advice_leads else "fix"
        if group.edits and any(group.edits == earlier.edits for earlier in groups[:position]):
            screen.text(f"{label}: {CLEARED_EARLIER}", indent=_INDENT)
        elif fix := _fix_of(group, writer):
            screen.text(f"{label}: {fix.summary}.{_describe_result(group, context)}", indent=_INDENT, hang=2)
            show_fix_steps(screen, fix, _INDENT + 2, commented=commented)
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
        screen.text(", ".join(ref.path for ref in group.workloads), indent=_INDENT, style="dim")
    shown = wording.sentences if screen.wide else wording.sentences[:_OTHER_POOLS_SHOWN]
    for sentence in (f"{wording.title}.", *shown):
        screen.text(sentence, indent=_INDENT, hang=2)
    if hidden := len(wording.sentences) - len(shown):
        screen.text(f"and {plural(hidden, 'more NodePool')}; -o wide lists them.", indent=_INDENT, style="dim")
    if isinstance(wording.advice, JustWait):
        screen.text("Waiting clears this.", indent=_INDENT)
    elif group.advice_leads:
        screen.text(f"fix: {wording.advice}", indent=_INDENT, hang=2)


def pending_json(groups: Sequence[PendingGroup], writer: FixWriter, context: Context) -> list[Json]:
    return [_group_json(group, writer, context) for group in groups]


def _group_json(group: PendingGroup, writer: FixWriter, context: Context) -> Json:
    finding = group.finding
    wording = finding.wording(context)
    fixes: list[Json] = [{"summary": str(wording.advice)}] if group.advice_leads else []
    if fix := _fix_of(group, writer):
        fixes.append(fix_json(fix))
    return {
        "count": group.count,
        "pods": [pod.key for pod in group.pods],
        "workloads": [str(ref) for ref in group.workloads],
        "finding": {
            "code": finding.code,
            "message": wording.message,
            "objects": [str(ref) for ref in finding.objects],
            "clears": finding.clears,
            "details": context.data(finding),
            "fix": fixes[0],
            **({"otherFixes": fixes[1:]} if fixes[1:] else {}),
        },
        **context.data({"ifEdited": group.if_edited}),
    }
