"""What the simulation and the price rules decide for a node that nothing blocks."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.json_fields import Hidden, IfSet, Inline, RefPath, Shown
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.base import Clears, Finding, Involved, Verdict, Wording, waiting_if
from kubectl_consolidate.findings.simulation import SimulatedNode, SimulationSummary, describe_pools, describe_refusal
from kubectl_consolidate.scheduling.refusals import OverLimit
from kubectl_consolidate.text.phrases import Phrasing, listed, named, verb
from kubectl_consolidate.text.units import percent, plural
from kubectl_consolidate.value import KeywordValue


class Deciding(Finding):
    """A finding that gives a node its verdict, which is its group."""

    group: ClassVar[Verdict]
    # Whether cheaper types were refused, so that it is worth showing which came closest.
    has_near_misses: ClassVar[bool] = False
    # Whether the node might still be merged with others.
    may_still_merge: ClassVar[bool] = False

    # The engine decides far more often than it is asked why, so the analysis adds this before anything is worded.
    simulation: Annotated[SimulationSummary | None, Shown.INLINE, Shown.LAST] = None

    @property
    def ends_search(self) -> bool:
        """Whether Karpenter takes it for an error, and gives up its search for nodes to merge."""
        return False

    @property
    def seen(self) -> SimulationSummary:
        assert self.simulation, "only a finding that was explained can be worded"
        return self.simulation

    @property
    def new_node(self) -> SimulatedNode:
        return self.seen.new_nodes[0]


class BalancedScore(KeywordValue):
    """How a move scores under the Balanced policy."""

    score: float
    threshold: float
    savings_share: float
    disruption_share: float


def _describe_score(score: BalancedScore | None) -> str:
    if score is None:
        return ""
    saved, disrupted = percent(score.savings_share, 1), percent(score.disruption_share, 1)
    return (
        f"It saves {saved} of the pool's cost for {disrupted} of its disruption cost: "
        f"a Balanced score of {int(score.score * 100) / 100:.2f}, where {score.threshold:.2f} is needed."
    )


class Empty(Deciding):
    """The node runs only DaemonSet, mirror, finished or terminating pods. From 1.14, pods whose priority or deletion
    cost makes them free to evict do not count either, and are evicted without a search for room.
    """

    group = "delete"
    summary = "no pod needs moving"
    clears = "by-waiting"

    pods: Sequence[str]  # those that are free to evict

    def wording(self, phrasing: Phrasing) -> Wording:
        if not self.pods:
            return Wording("The node is empty, DaemonSets aside")
        return Wording(
            "Karpenter counts the node as empty",
            [f"Priority or deletion cost makes {listed(self.pods)} free to evict, so no room is sought for them."],
        )


class FitsElsewhere(Deciding):
    """Every pod fits on a node that already exists. Each node is judged alone, so two nodes may each be removable only
    because the other stays; `plan` counts such savings once.
    """

    group = "delete"
    summary = "its pods fit on other nodes"
    clears = "by-waiting"

    pods_left_pending: IfSet[int] = 0
    score: Inline[BalancedScore | None] = None

    def wording(self, phrasing: Phrasing) -> Wording:
        if self.pods_left_pending:
            return Wording(
                f"{plural(self.pods_left_pending, 'pod')} would be left pending",
                ["No NodePool has a usable instance type. This Karpenter release then takes a pod for placed."],
                "fix the NodePools' requirements, or upgrade to 1.7",
            )
        moved = self.seen.pods_moved
        title = verb(moved, "Its pod fits on another node", f"Its {moved:,} pods fit on other nodes")
        return Wording(title, [_describe_score(self.score)])


class CheaperReplacement(Deciding):
    """The pods that fit nowhere else fit on one new node that costs strictly less, even in its most expensive zone."""

    group = "replace"
    summary = "a cheaper type fits"
    clears = "by-waiting"

    launch_refused: OverLimit | None = None
    score: Inline[BalancedScore | None] = None

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording("A cheaper type fits", [f"{self.new_node.describe_need()}.", _describe_score(self.score)])


class PodsUnschedulable(Deciding):
    """Some pod fits neither an existing node nor a new one. It may be a pod draining from another node: one of those
    stops consolidation and drift in the whole cluster. A pod that would land on a node that is not initialized yet
    counts as not fitting.
    """

    group = "keep"
    summary = "a pod fits nowhere else"
    remedies = (
        "Relax the selector, affinity or spread rule that is named.",
        "Raise the NodePool's limits, or widen its requirements.",
    )
    event_fragments = ("not all pods would schedule",)

    pods: Involved[Hidden[Sequence[Ref]]] = ()
    awaits_booting_node: Hidden[bool] = False
    cause: Literal["no-ready-pool"] | None = None

    @property
    def clears(self) -> Clears:
        return waiting_if(self.awaits_booting_node)

    @property
    def stalls_other_nodes(self) -> bool:
        return self.simulation is not None and any(
            each.who.origin == "draining" for each in self.simulation.unschedulable
        )

    def wording(self, phrasing: Phrasing) -> Wording:
        if self.cause == "no-ready-pool":
            return Wording(
                "No NodePool is Ready, so Karpenter simulates nothing",
                [],
                "read the conditions of the NodePools and their node classes",
            )
        failures = self.seen.unschedulable
        failure = next((each for each in failures if each.who.origin == "draining"), failures[0])
        by_pool = describe_pools(failure.node_pools)
        if failure.node_pools[0].node_pool:
            why = f"No new node can take it. {by_pool}."
        else:
            why = f"{by_pool[0].upper()}{by_pool[1:]}."
        if failure.who.origin == "draining":
            return Wording(
                f"Draining pod {failure.who.pod} fits nowhere",
                [f"It is on {failure.who.draining_from}, and stalls consolidation of every node in the cluster.", why],
                f"make room for {failure.who.pod}, or delete it",
            )
        others = [pod.path for pod in self.pods if pod.path != failure.who.pod]
        more = f", nor {verb(len(others), 'does', 'do')} {listed(others, 0)}" if others else ""
        relax = f"relax that rule, in {named(failure.who.workload)} or in the NodePool"
        advice = "wait for that node" if self.awaits_booting_node else relax
        return Wording(f"Pod {failure.who.pod} does not fit elsewhere{more}", [why], advice)


class NeedsMultipleNodes(Deciding):
    """Karpenter replaces a node with at most one node. It gives each pod to the first NodePool that can hold it, by
    weight, and treats preferences as rules for as long as a new node could meet them.
    """

    group = "keep"
    summary = "its pods need several new nodes"
    remedies = (
        "Drop the preferred anti-affinity or ScheduleAnyway spread that keeps the pods apart.",
        "Let the highest-weight NodePool launch larger types, or lower its weight.",
    )
    event_fragments = ("can't remove without creating",)

    openers: Involved[Hidden[Sequence[Ref]]]  # the first pod of each new node

    def wording(self, phrasing: Phrasing) -> Wording:
        first, second = self.seen.new_nodes[:2]
        opener = second.opened_by.pod
        if second.opened_by.origin != "candidate":
            opener = f"{second.opened_by.origin} pod {opener}"
        return Wording(
            f"Its pods need {len(self.openers)} new nodes, and Karpenter allows only one",
            [
                f"The second is opened by {opener}, which cannot share the first with {first.opened_by.pod}: "
                f"{describe_refusal(second.not_shared[0])}.",
                first.describe_pool_order(),
            ],
        )


class NoCheaperReplacement(Deciding):
    """The pods need a new node, and no allowed type that fits costs less. Karpenter compares requests with allocatable
    after DaemonSets, never usage, and prices a spot type at its most expensive zone.
    """

    group = "keep"
    summary = "no cheaper replacement"
    remedies = (
        "Lower the request that misses the next smaller type.",
        "Allow more instance families or sizes in the NodePool.",
        "Lower VM_MEMORY_OVERHEAD_PERCENT, if running nodes show that it is too high.",
    )
    event_fragments = ("can't replace with a cheaper node",)
    has_near_misses = True
    may_still_merge = True

    node_pool: Involved[RefPath | None] = None
    cause: Literal["node-not-priced", "same-type"] | None = None
    ends_pass: IfSet[bool] = False
    cheaper_type_fits: Hidden[bool] = False  # but is ruled out, unavailable, or dearer in some zone

    @property
    def ends_search(self) -> bool:
        return self.ends_pass

    def wording(self, phrasing: Phrasing) -> Wording:
        if self.cause == "node-not-priced":
            return Wording(
                "Karpenter has no price for this node",
                ["It has no offering for this type, zone and capacity type, so it can delete but never replace it."],
            )
        node = self.new_node
        price = f" at {phrasing.monthly(node.cheapest_price)}" if node.cheapest_price else ""
        title, among = "Nothing cheaper fits", "that fits"
        if self.cheaper_type_fits:
            title, among = "The cheaper types that fit are ruled out", "that Karpenter can get"
        cheapest = f"{node.describe_need()}, and the cheapest {among} is {node.cheapest_type}{price}."
        return Wording(title, [cheapest, node.describe_pool_order()])


class KeptByPool(Deciding):
    """A rule or a setting of one NodePool keeps the node."""

    group = "keep"

    node_pool: Involved[RefPath]


class SpotToSpotDisabled(KeptByPool):
    """A spot node is replaced by another only with the SpotToSpotConsolidation feature gate. Karpenter says this before
    it compares prices, so it does not mean that something cheaper exists. Deletion needs no gate.
    """

    summary = "spot-to-spot is switched off"
    remedies = ("Turn the gate on. `--what-if feature-gates=SpotToSpotConsolidation=true` shows what that would do.",)
    event_fragments = ("spottospotconsolidation is disabled",)

    hosted_by: Hidden[str] = ""  # the service that runs the controller, if the user does not

    def wording(self, phrasing: Phrasing) -> Wording:
        title, need = "Replacing spot with spot is switched off", f"{self.new_node.describe_need()}."
        if self.hosted_by:
            assumed = f"The SpotToSpotConsolidation gate is assumed off, and {self.hosted_by} does not let you set it."
            advice = "only deletion can free this node, so make room for its pods on other nodes"
            return Wording(title, [need, assumed], advice)
        return Wording(title, [need, "Without the SpotToSpotConsolidation gate Karpenter does not compare prices."])


class PinnedToUnavailableSpot(KeptByPool):
    """A cheaper on-demand type fits. Before 1.16, Karpenter asks only for spot where the NodePool allows both. No
    cheaper type is available as spot, so the launch fails and the node stays.
    """

    summary = "its replacement needs spot, which is out"
    remedies = ("Allow more instance types or zones in the NodePool.", "Upgrade Karpenter to 1.16.")
    clears = "recurring"

    instance_type: str  # the cheapest on-demand option

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            "Karpenter asks only for spot, and none is available",
            [f"{self.instance_type} would be cheaper on-demand, but the launch fails for as long as spot is out."],
        )


class SpotToSpotTooFewOptions(KeptByPool):
    """To replace a single spot node, Karpenter needs 15 cheaper instance types that fit, so that it does not end up on
    the type most likely to be interrupted. Merging several spot nodes has no such minimum.
    """

    summary = "under 15 cheaper spot types"
    remedies = ("Allow more instance families, generations or sizes in the NodePool.",)
    event_fragments = ("spottospotconsolidation requires",)
    has_near_misses = True
    may_still_merge = True

    needed: int
    offered: int

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"It has {self.offered} of the {self.needed} cheaper spot types needed",
            [f"{self.new_node.describe_need()}. Karpenter swaps one spot node for another only with that much choice."],
            f"allow more instance types in {named(self.node_pool)}",
        )


class MinValuesUnmet(KeptByPool):
    """Cheaper types exist, but between them they offer fewer distinct values than a requirement's minValues.
    MIN_VALUES_POLICY=BestEffort does not relax this step.
    """

    summary = "too few cheaper types for minValues"
    remedies = ("Lower minValues, or allow more instance types.",)
    event_fragments = ("minvalues requirement",)
    has_near_misses = True

    key: str
    needed: int | None
    offered: int

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            "Too few cheaper types to meet minValues",
            [
                f"{named(self.node_pool)} needs {self.needed} values of {self.key};",
                f"the cheaper types have {self.offered}.",
            ],
        )


class BalancedScoreTooLow(KeptByPool):
    """Under the Balanced policy, the share of the pool's cost saved, divided by the share of its disruption cost spent,
    must reach 0.5. Karpenter's own score wavers when some of the pool's nodes are blocked.
    """

    summary = "not worth the disruption"
    remedies = ("Use WhenEmptyOrUnderutilized.", "Lower the priority or pod-deletion-cost of the node's pods.")

    score: Inline[BalancedScore]
    savings: Money | None

    def wording(self, phrasing: Phrasing) -> Wording:
        worth = f"The move would save {phrasing.monthly(self.savings)}." if self.savings else ""
        title = f"{named(self.node_pool)} is Balanced, and the move scores too low"
        return Wording(title, [worth, _describe_score(self.score)])


class PriceImprovementTooSmall(KeptByPool):
    """A cheaper type fits, but saves less than --min-price-improvement or the NodeClaim's
    spec.minimumPriceImprovementPercent. No Karpenter release has this setting.
    """

    summary = "saves less than the minimum"
    remedies = ("Lower the minimum.",)

    instance_type: str
    actual_percent: float
    required_percent: float
    savings: Money | None

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"The saving of {self.actual_percent:g}% does not beat the minimum of {self.required_percent:g}%",
            [
                f"{self.instance_type} would fit{phrasing.saving(self.savings)}.",
                "No Karpenter release has this setting.",
            ],
            "lower the minimum price improvement",
        )


class OutcomeSummary(KeywordValue):
    """What consolidation would do with a node in other circumstances."""

    verdict: Verdict
    reason: type[Finding]
    instance_type: str | None
    savings: Money | None
    launch_refused: OverLimit | None = None
    pods_left_pending: IfSet[int] = 0

    def describe(self, phrasing: Phrasing) -> str:
        """Return `replaced by m6i.large, saving $70/month`."""
        if self.verdict == "replace":
            over = self.launch_refused
            once = f" once NodePool {over.node_pool.name} is within its limit" if over else ""
            return f"replaced by {self.instance_type}{once}{phrasing.saving(self.savings)}"
        if self.verdict == "delete":
            pending = f" with {plural(self.pods_left_pending, 'pod')} left pending" if self.pods_left_pending else ""
            return f"deleted{pending}{phrasing.saving(self.savings)}"
        return f"{'kept' if self.verdict == 'keep' else 'undecided'} ({self.reason.summary})"
