"""What `why --all` and `plan` say before anything else: a stall, the unhealthy nodes, and a drift's rollout."""

from collections.abc import Iterator, Sequence

from kubectl_consolidate.advice.offers import Cause
from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.rollout import DriftRollout, RolloutHold
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.cluster.times import format_date
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.pools import HoldDrift
from kubectl_consolidate.findings.base import Finding, pods_named
from kubectl_consolidate.findings.decisions import PodsUnschedulable
from kubectl_consolidate.findings.outranking import describe_drift
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.serialiser import Json, time_json
from kubectl_consolidate.report.terminal import Screen, Span
from kubectl_consolidate.text.phrases import briefly_named, counted, listed, verb
from kubectl_consolidate.text.units import plural


def show_lead(screen: Screen, reports: Sequence[NodeReport], rollout: DriftRollout | None, context: Context) -> None:
    _show_alerts(screen, list(lead_entries(reports, rollout, context, in_full=screen.wide)))


def show_stalls(screen: Screen, reports: Sequence[NodeReport], context: Context, shown: Sequence[Finding] = ()) -> None:
    """Show what stops the whole cluster, unless it is among the findings that are `shown` anyway."""
    findings = (cause.finding for report in reports for cause in report.causes)
    stalls = (finding for finding in findings if finding.stalls_other_nodes)
    stall = min(stalls, key=lambda finding: finding.clears == "by-waiting", default=None)
    if stall and not any(each.stalls_other_nodes and each.code == stall.code for each in shown):
        wording = stall.wording(context)
        _show_alerts(screen, [(wording.message, str(wording.advice))])


def _show_alerts(screen: Screen, entries: Sequence[tuple[str, str]]) -> None:
    for text, fix in entries:
        screen.text(Span("! ", "warn"), text, hang=2)
        if fix:
            screen.text(f"fix: {fix}", indent=2, hang=2)
    if entries:
        screen.blank()


def lead_entries(
    reports: Sequence[NodeReport], rollout: DriftRollout | None, context: Context, *, in_full: bool
) -> Iterator[tuple[str, str]]:
    """Yield each text with its fix, which may be empty."""
    unhealthy = [(each.unhealthy, each.leading_cause) for each in reports if each.unhealthy and each.leading_cause]
    unhealthy.sort(key=lambda pair: (pair[0].clears != "never", pair[0].since or 0))
    for finding, cause in unhealthy if in_full else unhealthy[:1]:
        text = f"Node {finding.node.name} has been {finding.state(context)}: {finding.lead}."
        if unhealthy[1:] and not in_full:
            text += f" {counted(len(unhealthy) - 1, 'other node', 'is', 'are')} unhealthy too."
        yield text, _fix(cause, finding.node.name if in_full else "", context)
    if rollout is None:
        return
    text = _describe_drift(rollout, context, in_full=in_full)
    fix = "; ".join(_edit(HoldDrift(pool), context) for pool in rollout.looping_pools)
    if in_full:
        yield text, fix
        yield from ((_describe_held([hold]), _fix(hold.cause, hold.nodes[0], context)) for hold in rollout.holds)
    elif rollout.holds:
        yield f"{text} {_describe_held(rollout.holds)}", fix or _fix(rollout.holds[0].cause, "", context)
    else:
        yield text, fix


def _advice(cause: Cause, context: Context) -> str:
    finding = cause.finding
    if isinstance(finding, PodsUnschedulable) and finding.pods:
        return f"give {pods_named(finding.pods)} somewhere else to run"
    return str(finding.wording(context).advice)


def _edit(edit: Edit, context: Context) -> str:
    wording = FixWriter(context.snapshot, context.kubectl_flags).word(edit)
    return f"{wording.summary} (risk: {wording.risk_level.word})"


def _fix(cause: Cause, node: str, context: Context) -> str:
    """Return the fix in words. Its command is left to `why`, so that it is not pasted with a plan's sequence."""
    fix = _edit(cause.first_edit, context) if cause.first_edit else _advice(cause, context)
    return f"{fix}; see `why {node}`" if fix and node else fix


def _describe_drift(rollout: DriftRollout, context: Context, *, in_full: bool) -> str:
    what = [each for pool, causes in rollout.causes.items() for each in describe_drift(causes, pool)]
    what = list(dict.fromkeys(what))
    shown = what if in_full else what[:1]
    reasons = [each for each in rollout.reasons if each not in ("", "Drifted")]
    why = f" ({'some by ' if what else ''}{listed(reasons, 2)})" if reasons else ""
    sentences = [f"{counted(len(rollout.nodes), 'node', 'has', 'have')} drifted{why}.", *shown]
    if what[len(shown) :]:
        sentences.append(f"-o wide has {plural(len(what) - len(shown), 'more difference')}.")
    sentences.append(_describe_going(rollout, context))
    return " ".join(filter(None, sentences))


def _describe_going(rollout: DriftRollout, context: Context) -> str:
    if pools := rollout.looping_pools:
        return f"This is a loop, and will not end: new nodes of NodePool {listed(pools)} are drifted from birth."
    going = len(rollout.nodes) - rollout.held
    if not going or rollout.rest_gone_at is None:
        return ""
    who = f"{going:,} {verb(going, 'goes', 'go')}" if rollout.holds else verb(going, "It goes", "They go")
    jobs = ", jobs permitting" if rollout.awaiting_jobs else ""
    return f"{who} by about {context.clock(rollout.rest_gone_at)}{jobs}."


def _describe_held(holds: Sequence[RolloutHold]) -> str:
    count = sum(len(hold.nodes) for hold in holds)
    subject, finding = holds[0].subject, holds[0].finding
    what = briefly_named(subject)
    if subject.kind in ("NodePool", "Node", "NodeClaim", "Pod"):
        what += f" ({finding.summary_if_lasting or finding.summary})"
    if holds[1:]:
        what += f" and {len(holds) - 1:,} more"
    held = f"{count:,} {verb(count, 'is', 'are')} held by {what}"
    if not all(hold.expiries for hold in holds):
        return f"{held}, with no end."
    expiries = [at for hold in holds for at in hold.expiries]
    dates = " to ".join(dict.fromkeys(map(format_date, (min(expiries), max(expiries)))))
    sticks = "; then drains stick" if any(hold.outlasts_expiry for hold in holds) else ""
    return f"{held} until {verb(count, 'it expires', 'they expire')} ({dates}){sticks}."


def rollout_json(rollout: DriftRollout, fixes: FixWriter, context: Context) -> Json:
    return {
        "nodes": len(rollout.nodes),
        "held": rollout.held,
        "doneAt": time_json(rollout.done_at),
        "message": " ".join(text for text, _ in lead_entries((), rollout, context, in_full=True)),
        "heldBy": [_hold_json(hold, fixes, context) for hold in rollout.holds],
        "loopingNodePools": rollout.looping_pools or None,
        "awaitingJobs": rollout.awaiting_jobs or None,
    }


def _hold_json(hold: RolloutHold, fixes: FixWriter, context: Context) -> Json:
    edit, advice = hold.cause.first_edit, _advice(hold.cause, context)
    by_hand = {"summary": advice} if advice else None
    return {
        "code": hold.finding.code,
        "object": hold.subject,
        "nodes": hold.nodes,
        "expiresAt": time_json(hold.expiries[-1]) if hold.expiries else None,
        "fix": fixes.word(edit) if edit else by_hand,
    }
