"""Words for the findings that outrank a verdict or only inform."""

from collections.abc import Mapping
from typing import Any

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.disruption.findings import Finding
from kubectl_consolidate.findings.phrases import counted, listed, named, verb
from kubectl_consolidate.findings.units import duration, plural, quantity
from kubectl_consolidate.report.codes import CODES
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.wording.base import Worder, Wording, keeps_resetting, outcome_phrase, pods_here
from kubectl_consolidate.report.wording.lifecycle import condition_sentence

_HOURS_IN_WEEK = 168
_EVIDENCE = {
    "singleNodeTimeouts": ("single-node search timeout", ""),
    "multiNodeTimeouts": ("multi-node search timeout", ""),
    "failedLaunches": ("failed launch", "failed launches"),
    "rejectedAfterValidation": (
        "command for this node dropped at validation",
        "commands for this node dropped at validation",
    ),
}


def _drifted(finding: Finding, context: Context) -> Wording:
    details = finding.details
    age = "" if details["driftedAt"] is None else f" {context.since(details['driftedAt'])} ago"
    cause = f" ({details['reason']})" if details["reason"] not in ("", "Drifted") else ""
    held = listed([CODES[code].summary for code in details["heldBy"]])
    if finding.clears == "never":
        return Wording(f"Drifted{age}{cause}, but that is held back too", [f"In its way: {held}."])
    waits = f"It waits only for this to pass: {held}." if held else ""
    return Wording(f"Drifted{age}{cause}, so it goes anyway", ["Karpenter replaces it at any price.", waits])


def _expiring(finding: Finding, context: Context) -> Wording:
    at = finding.details["expiresAt"]
    when = f"Expires in {context.until(at)}" if at > context.now else f"Expired {context.since(at)} ago"
    lifetime = duration(finding.details["expireAfterSeconds"])
    if finding.clears == "never":
        stuck = f"With no terminationGracePeriod, the drain waits for {pods_here(finding)} for ever."
        return Wording(f"{when}, but its drain will stick", [f"Its expireAfter is {lifetime}.", stuck])
    return Wording(f"{when}, so it goes anyway", [f"Its expireAfter is {lifetime}. Expiry ignores budgets."])


def _not_synced(finding: Finding, context: Context) -> Wording:
    details = finding.details
    others = f" Nor {verb(len(finding.objects) - 1, 'has', 'have')} {len(finding.objects) - 1} more." * (
        len(finding.objects) > 1
    )
    scope = f"of {details['provider']} consolidates" if "provider" in details else "consolidates anywhere"
    return Wording(
        f"Nothing {scope} until a NodeClaim launches",
        [
            f"NodeClaim {finding.objects[0].name} has no instance after {context.since(details['createdAt'])}.{others}",
            condition_sentence(details),
        ],
        "wait a few seconds",
    )


def _excess(over: Mapping[str, Any]) -> str:
    resource = over["resource"]
    used, limit = (quantity(resource, over[each]) for each in ("used", "limit"))
    return f"{used} {'nodes' if resource == 'nodes' else f'of {resource}'} (limit {limit})"


def _launch_refused(finding: Finding, context: Context) -> Wording:
    whose = listed(finding.details["replaces"], 2)
    return Wording(
        f"{named(finding.objects[0])} is over its limit, so it launches nothing",
        [
            f"It has {listed([_excess(over) for over in finding.details['limits']])}.",
            f"Karpenter keeps trying to replace {whose}, and does not get to the nodes next in its list.",
        ],
    )


def _not_acted_on(finding: Finding, context: Context) -> Wording:
    details = finding.details
    place = details["queuePosition"]
    evidence = [plural(details[key], *nouns) for key, nouns in _EVIDENCE.items() if key in details]
    if evidence:
        trouble = f"In the way: {listed(evidence, 4)}."
    elif details["countersRead"]:
        trouble = "The controller counts no timeouts or failed launches, so the room may have come free just now."
    else:
        trouble = "The controller's timeout counters were not read, and the room may have come free just now."
    return Wording(
        f"Consolidatable for {context.since(details['markedAt'])}, yet still here",
        [f"It is number {place} of {details['queueLength']} in Karpenter's queue." if place else "", trouble],
        "read the controller's log; timeouts call for more CPU or fewer candidates",
    )


def _otherwise(finding: Finding, context: Context, lead: str) -> str:
    return f"{lead}, this node would be {outcome_phrase(finding.details['otherwise'], context)}."


def _draining(finding: Finding, context: Context) -> Wording:
    count, nodes = finding.details["pods"], listed(list(finding.details["nodes"]), 2)
    if finding.details["fitsNowhere"]:
        return Wording(f"The stall lasts as long as the drain of {nodes}", [_otherwise(finding, context, "After it")])
    return Wording(
        f"{plural(count, 'pod')} still draining from {nodes} {verb(count, 'needs', 'need')} the room",
        [_otherwise(finding, context, f"Without {verb(count, 'it', 'them')}")],
        "wait for that drain" if finding.clears == "by-waiting" else "free that drain; ask `why` about that node",
    )


def _pending(finding: Finding, context: Context) -> Wording:
    return Wording(
        f"{counted(finding.details['pods'], 'pending pod', 'needs', 'need')} the room",
        [_otherwise(finding, context, f"Without {pods_here(finding)}")],
    )


def _closed_node(node: Mapping[str, Any], context: Context) -> str:
    by = node["resetBy"]
    who = named(by) if isinstance(by, Ref) else "a restart of Karpenter" if by == "controller-restart" else ""
    if node["neverOpens"]:
        return f"{node['node']} (kept closed by {who})"
    return f"{node['node']} (opens in {context.until(node['eligibleAt'])}{f', reset by {who}' if who else ''})"


def _timers(finding: Finding, context: Context) -> Wording:
    nodes = [_closed_node(node, context) for node in finding.details["nodes"]]
    return Wording(
        "Its pods fit only on nodes inside their own timer",
        [
            f"From 1.14, a node inside consolidateAfter takes no pods: {listed(nodes)}.",
            _otherwise(finding, context, "With them open"),
        ],
        "wait, or shorten their NodePool's consolidateAfter",
    )


def _disagrees(finding: Finding, context: Context) -> Wording:
    details = finding.details
    return Wording(
        f"Karpenter said otherwise {context.since(details['saidAt'])} ago",
        [
            f'It said "{details["message"]}", and we find no such cause now.',
            "Its event may be out of date, or its version, settings or prices may not be the ones we used.",
        ],
        "run again in a few minutes; if it lasts, report it with: kubectl consolidate snapshot --redact FILE",
    )


def _tie(finding: Finding, context: Context) -> Wording:
    return Wording("Karpenter picks the new node's zone at random", [_otherwise(finding, context, "On some passes")])


def _likely_nominated(finding: Finding, context: Context) -> Wording:
    return Wording(
        f"Karpenter probably expects {plural(len(finding.objects), 'pod')} here",
        [f"If so, it leaves the node alone while {pods_here(finding)} {verb(len(finding.objects), 'waits', 'wait')}."],
    )


def _mark_flaps(finding: Finding, context: Context) -> Wording:
    stays = duration(finding.details["markedForSeconds"])
    return Wording(
        "Consolidatable now, but the mark comes and goes",
        [keeps_resetting(finding), f"The mark stays for at most {stays}."],
    )


def _mark_out_of_date(finding: Finding, context: Context) -> Wording:
    return Wording(
        f"Marked Consolidatable, though its timer has {context.until(finding.details['eligibleAt'])} to run",
        ["Karpenter acts on the mark, but should remove it within moments."],
    )


def _window(start: float, end: float, context: Context) -> str:
    return f"{'now' if start <= context.now else context.clock(start).removesuffix(' UTC')} to {context.clock(end)}"


def _unlimited(finding: Finding, context: Context) -> Wording:
    details, pool = finding.details, named(finding.objects[0])
    advice = 'add a budget with no reasons and no schedule, such as nodes: "10%"'
    if details["hoursPerWeek"] >= _HOURS_IN_WEEK:
        return Wording(
            f"No budget of {pool} covers Underutilized", ["Consolidation is unlimited at all hours."], advice
        )
    windows = [_window(each["startsAt"], each["endsAt"], context) for each in details["windows"][:2]]
    return Wording(
        f"Underutilized is unlimited in {pool} for {details['hoursPerWeek']:g} hours a week",
        [f"No budget covers it from {', then '.join(windows)}."],
        advice,
    )


WORDINGS: dict[str, Worder] = {
    "Drifted": _drifted,
    "Expiring": _expiring,
    "ClusterNotSynced": _not_synced,
    "LaunchRefused": _launch_refused,
    "NotActedOn": _not_acted_on,
    "ReservedForDrainingPods": _draining,
    "ReservedForPendingPods": _pending,
    "DestinationsInTimer": _timers,
    "DisagreesWithKarpenter": _disagrees,
    "DependsOnTieBreak": _tie,
    "LikelyNominated": _likely_nominated,
    "MarkFlaps": _mark_flaps,
    "MarkOutOfDate": _mark_out_of_date,
    "BudgetUnlimited": _unlimited,
}
