"""Words for what the simulation and the price rules decided."""

from collections.abc import Mapping
from typing import Any

from kubectl_consolidate.disruption.findings import Finding
from kubectl_consolidate.findings.phrases import listed, named, verb
from kubectl_consolidate.findings.units import percent, plural
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.wording.base import Worder, Wording, paths, pods_here
from kubectl_consolidate.report.wording.refusals import describe_pools, describe_refusal

_GET_PRICES = "pass a scrape of Karpenter's /metrics with --prices, or run: kubectl consolidate catalog refresh"


def _score(details: Mapping[str, Any]) -> str:
    if "score" not in details:
        return ""
    saved, disrupted = percent(details["savingsShare"], 1), percent(details["disruptionShare"], 1)
    return (
        f"It saves {saved} of the pool's cost for {disrupted} of its disruption cost: "
        f"a Balanced score of {int(details['score'] * 100) / 100:.2f}, where 0.50 is needed."
    )


def _new_node(details: Mapping[str, Any]) -> str:
    """`3 pods need a new node from NodePool general`."""
    node = details["newNodes"][0]
    others = [
        f"{count} {origin}" for origin in ("draining", "pending", "buffer") if (count := node["pods"].get(origin))
    ]
    own = node["pods"].get("candidate", 0)
    mix = f" ({listed([f'{own} from this node'] * bool(own) + others)})" if others else ""
    total = sum(node["pods"].values())
    return f"{plural(total, 'pod')}{mix} {verb(total, 'needs', 'need')} a new node from NodePool {node['nodePool']}"


def _pool_order(details: Mapping[str, Any]) -> str:
    node = details["newNodes"][0]
    lighter = [each["nodePool"] for each in node["poolsNotTried"] if each["weight"] < node["weight"]]
    if not lighter:
        return ""
    return (
        f"NodePool {node['nodePool']} (weight {node['weight']}) comes first, "
        f"so {listed(lighter)} {verb(len(lighter), 'is', 'are')} not tried."
    )


def _empty(finding: Finding, context: Context) -> Wording:
    if pods := finding.details["pods"]:
        return Wording(
            "Karpenter counts the node as empty",
            [f"Priority or deletion cost makes {listed(pods)} free to evict, so no room is sought for them."],
        )
    return Wording("The node is empty, DaemonSets aside")


def _fits(finding: Finding, context: Context) -> Wording:
    moved = finding.details["podsMoved"]
    if pending := finding.details.get("podsLeftPending"):
        return Wording(
            f"{plural(pending, 'pod')} would be left pending",
            ["No NodePool has a usable instance type. This Karpenter release then takes a pod for placed."],
            "fix the NodePools' requirements, or upgrade to 1.7",
        )
    title = verb(moved, "Its pod fits on another node", f"Its {moved:,} pods fit on other nodes")
    return Wording(title, [_score(finding.details)])


def _cheaper(finding: Finding, context: Context) -> Wording:
    return Wording("A cheaper type fits", [f"{_new_node(finding.details)}.", _score(finding.details)])


def _unschedulable(finding: Finding, context: Context) -> Wording:
    if finding.details.get("cause") == "no-ready-pool":
        return Wording(
            "No NodePool is Ready, so Karpenter simulates nothing",
            [],
            "read the conditions of the NodePools and their node classes",
        )
    failures = finding.details["unschedulable"]
    failure = next((each for each in failures if each["origin"] == "draining"), failures[0])
    more = f", nor {verb(len(finding.objects) - 1, 'does', 'do')} {len(finding.objects) - 1} more" * (
        len(finding.objects) > 1
    )
    by_pool = describe_pools(failure["nodePools"])
    why = (
        f"No new node can take it. {by_pool}."
        if failure["nodePools"][0]["nodePool"]
        else f"{by_pool[0].upper()}{by_pool[1:]}."
    )
    if failure["origin"] == "draining":
        return Wording(
            f"Draining pod {failure['pod']} fits nowhere",
            [f"It is on {failure['from']}, and stalls consolidation of every node in the cluster.", why],
            f"make room for {failure['pod']}, or delete it",
        )
    relax = f"relax that rule, in {named(failure['workload'])} or in the NodePool"
    advice = "wait for that node" if finding.clears == "by-waiting" else relax
    return Wording(f"Pod {failure['pod']} does not fit elsewhere{more}", [why], advice)


def _multiple(finding: Finding, context: Context) -> Wording:
    first, second = finding.details["newNodes"][:2]
    origin = second["openedBy"]["origin"]
    opener = ("" if origin == "candidate" else f"{origin} pod ") + second["openedBy"]["pod"]
    return Wording(
        f"Its pods need {len(finding.objects)} new nodes, and Karpenter allows only one",
        [
            f"The second is opened by {opener}, which cannot share the first with {first['openedBy']['pod']}: "
            f"{describe_refusal(second['notShared'][0])}.",
            _pool_order(finding.details),
        ],
    )


def _no_cheaper(finding: Finding, context: Context) -> Wording:
    details = finding.details
    if details.get("cause") == "node-not-priced":
        return Wording(
            "Karpenter has no price for this node",
            ["It has no offering for this type, zone and capacity type, so it can delete but never replace it."],
        )
    node = details["newNodes"][0]
    price = f" at {context.monthly(node['cheapestPrice'])}" if node["cheapestPrice"] else ""
    return Wording(
        "Nothing cheaper fits",
        [f"{_new_node(details)}, and the cheapest that fits is {node['cheapestType']}{price}.", _pool_order(details)],
    )


def _spot_disabled(finding: Finding, context: Context) -> Wording:
    return Wording(
        "Replacing spot with spot is switched off",
        [f"{_new_node(finding.details)}. Without the SpotToSpotConsolidation gate Karpenter does not compare prices."],
    )


def _spot_options(finding: Finding, context: Context) -> Wording:
    details = finding.details
    return Wording(
        f"It has {details['offered']} of the {details['needed']} cheaper spot types needed",
        [f"{_new_node(details)}. Karpenter swaps one spot node for another only with that much choice."],
        f"allow more instance types in NodePool {details['nodePool']}",
    )


def _min_values(finding: Finding, context: Context) -> Wording:
    details = finding.details
    return Wording(
        "Too few cheaper types to meet minValues",
        [
            f"NodePool {details['nodePool']} needs {details['needed']} values of {details['key']};",
            f"the cheaper types have {details['offered']}.",
        ],
    )


def _balanced(finding: Finding, context: Context) -> Wording:
    details = finding.details
    worth = f"The move would save {context.monthly(details['savings'])}." if details["savings"] else ""
    return Wording(f"NodePool {details['nodePool']} is Balanced, and the move scores too low", [worth, _score(details)])


def _too_small(finding: Finding, context: Context) -> Wording:
    details = finding.details
    return Wording(
        f"The saving of {details['actualPercent']:g}% does not beat the minimum of {details['requiredPercent']:g}%",
        [
            f"{details['instanceType']} would fit{context.saving(details['savings'])}.",
            "No Karpenter release has this setting.",
        ],
        "lower the minimum price improvement",
    )


def _price_unknown(finding: Finding, context: Context) -> Wording:
    details = finding.details
    if details["cause"] == "no-catalog":
        return Wording(
            f"We have no instance types or prices for NodePool {details['nodePool']}",
            ["Its pods do not all fit on other nodes, so the verdict turns on the price of a replacement."],
            "pass the provider's types and prices with --catalog FILE; on AWS, run kubectl consolidate catalog refresh",
        )
    if details["cause"] == "balanced":
        return Wording(
            f"The Balanced score needs the price of every node in NodePool {details['nodePool']}", [], _GET_PRICES
        )
    names = details["instanceTypes"]
    if details["cause"] == "node":
        return Wording(f"We do not know what this {names[0]} costs", [f"{_new_node(details)}."], _GET_PRICES)
    return Wording(
        f"We lack the {details['capacityType']} price of {plural(len(names), 'type')} that would fit",
        [f"{_new_node(details)}. {listed(names)} might be cheaper."],
        _GET_PRICES,
    )


def _not_readable(finding: Finding, context: Context) -> Wording:
    details = finding.details
    return Wording(
        f"Not checked: {listed(details['kinds'], 5)} could not be read",
        ["That could change the outcome."],
        f"ask for permission to {listed(details['permissions'], 5)}",
    )


def _not_simulated(finding: Finding, context: Context) -> Wording:
    details, advice = finding.details, "read Karpenter's own events on the node"
    if details["cause"] == "device-claims":
        uses = verb(len(paths(finding, "Pod")), "uses", "use")
        return Wording(
            "We do not simulate DRA device allocation",
            [f"That could change the outcome, because {pods_here(finding)} {uses} it."],
            advice,
        )
    if details["cause"] == "reservation":
        return Wording(
            f"We cannot see whether capacity reservation {listed(details['reservations'])} has a free slot",
            ["If it has, Karpenter moves the pods to it."],
            "pass a scrape of Karpenter's /metrics with --prices",
        )
    if details["cause"] == "instance-types":
        return Wording(
            f"Our catalog lacks {listed(details['instanceTypes'])}",
            ["That costs less than this node, and another generation of the same size would fit."],
            "run kubectl consolidate catalog refresh",
        )
    return Wording(
        f"We do not know how much {listed(details['resources'])} the cheaper types have",
        [f"{listed(details['instanceTypes'])} would fit otherwise."],
        advice,
    )


WORDINGS: dict[str, Worder] = {
    "Empty": _empty,
    "FitsElsewhere": _fits,
    "CheaperReplacement": _cheaper,
    "PodsUnschedulable": _unschedulable,
    "NeedsMultipleNodes": _multiple,
    "NoCheaperReplacement": _no_cheaper,
    "SpotToSpotDisabled": _spot_disabled,
    "SpotToSpotTooFewOptions": _spot_options,
    "MinValuesUnmet": _min_values,
    "BalancedScoreTooLow": _balanced,
    "PriceImprovementTooSmall": _too_small,
    "PriceUnknown": _price_unknown,
    "NotReadable": _not_readable,
    "NotSimulated": _not_simulated,
}
