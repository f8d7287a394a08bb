"""Warnings about prices, instance types and commitments that cannot be trusted."""

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.text.phrases import listed

_REFRESH = "kubectl consolidate catalog refresh"
_WHY_LEFT_OUT = {
    "node-class-missing": "its node class does not exist",
    "no-subnets": "its node class has no subnets",
    "no-catalog": "there is no catalog for its provider",
    "no-skus": f"it selects by what only Azure's list of SKUs tells; run '{_REFRESH} --skus FILE'",
    "node-class-unreadable": "its node class was not read",
    "kubelet-expression": "a kubelet expression of its node class could not be evaluated",
}


class MetricsHoldNoPrices(Caveat):
    from_leader: bool = False

    @property
    def text(self) -> str:
        if self.from_leader:
            return "Karpenter's leader has published no prices yet, so prices are estimated. Try again in a minute."
        return "Karpenter's metrics hold no prices, so prices are estimated. A standby has none: scrape the leader."


class GaugesStopped(Caveat):
    is_severe = True
    brief_template = "NodePool/{pool} has no subnets, which stops the price gauges: prices may be stale."

    pool: str
    absent: bool  # They stopped before their first update. Otherwise they keep their last values.

    @property
    def text(self) -> str:
        prices = "estimated and may be stale" if self.absent else "as last published and may be stale"
        return (
            f"NodePool/{self.pool} has no subnets, which stops Karpenter's price gauges, so prices are {prices}. "
            "Fix the subnetSelectorTerms of its EC2NodeClass, or delete the NodePool."
        )


class GaugesOfOtherNodeClass(Caveat):
    is_severe = True
    brief_template = "Another EC2NodeClass overwrote the availability gauges."

    zones: tuple[str, ...]

    @property
    def text(self) -> str:
        return (
            f"Another EC2NodeClass overwrote Karpenter's availability gauges for {_some(self.zones)}, so whatever EC2 "
            "sells there counts as available. Karpenter 1.4 keeps them apart."
        )


class SpotPricesNotFetched(Caveat):
    is_severe = True
    template = (
        "Karpenter prices spot the same as on-demand, so it sees no saving in spot. It has not fetched spot prices: "
        "check that it may call ec2:DescribeSpotPriceHistory."
    )


class ExpressionNotEvaluated(Caveat):
    is_severe = True
    brief_template = "A kubelet expression of EC2NodeClass/{node_class} was not evaluated."
    template = (
        "A kubelet expression of EC2NodeClass/{node_class} could not be evaluated ({problem}), so the size of its new "
        "nodes is not known."
    )

    node_class: str
    problem: str


class ExpressionsSwitchedOff(Caveat):
    is_severe = True
    brief_template = "EC2NodeClass/{node_class} needs the NodeClassCEL gate."
    template = (
        "EC2NodeClass/{node_class} has kubelet expressions, which Karpenter rejects without NodeClassCEL=true in "
        "AWS_FEATURE_GATES."
    )

    node_class: str


class MetricsOfOtherRegion(Caveat):
    template = (
        "Karpenter's metrics are for {metrics_region} but the cluster is in {cluster_region}, so prices are estimated."
    )

    metrics_region: str
    cluster_region: str


class MetricsHoldNoSizes(Caveat):
    template = "Karpenter's metrics hold no sizes, so their prices are used only on AWS."


class CachedCatalogUnusable(Caveat):
    template = f"{{problem}}, so it is not used; '{_REFRESH}' writes it again."

    problem: str


class NoCatalog(Caveat):
    is_severe = True

    pools: tuple[str, ...]  # none if it is all of them
    can_refresh: bool

    @property
    def text(self) -> str:
        whose = f" for NodePool {_some(self.pools)}" if self.pools else ""
        remedy = f"run '{_REFRESH}', or give --catalog FILE" if self.can_refresh else "give --catalog FILE"
        return f"No instance types or prices are known{whose}: {remedy}."


class SnapshotLacksPrices(Caveat):
    is_severe = True
    template = f"The snapshot holds no prices: take it again after '{_REFRESH}', or give --catalog FILE."


class SkusLackRunningTypes(Caveat):
    instance_types: tuple[str, ...]

    @property
    def text(self) -> str:
        return (
            f"The list of SKUs lacks what some nodes run as ({_some(self.instance_types)}), so a keep could be wrong. "
            f"Give the whole list to '{_REFRESH} --skus FILE'."
        )


class RegionalZoneSkewsSpreads(Caveat):
    pools: tuple[str, ...]

    @property
    def text(self) -> str:
        return (
            'Karpenter counts Azure\'s empty zone "0" in zone spreads, which can keep nodes. '
            f'Require topology.kubernetes.io/zone NotIn ["0"] in NodePool {listed(self.pools, 20)}.'
        )


class NodeClassesMissing(Caveat):
    node_classes: tuple[str, ...]

    @property
    def text(self) -> str:
        return f"The input lacks {_some(self.node_classes)}, so the size and zones of new nodes are not known."


class RegionNotEmbedded(Caveat):
    region: str
    can_scrape: bool = True

    @property
    def text(self) -> str:
        scrape = "use --prices, or " if self.can_scrape else ""
        return f"The embedded catalog has no prices for {self.region}: {scrape}run '{_REFRESH}'."


class FetchedPricesStale(Caveat):
    template = f"The prices in use were fetched on {{fetched_on}}; '{_REFRESH}' renews them."

    fetched_on: str


class PricedTypesUnknown(Caveat):
    instance_types: tuple[str, ...]

    @property
    def text(self) -> str:
        return f"Karpenter prices types that this catalog lacks ({_some(self.instance_types)}); '{_REFRESH}' adds them."


class AutoModeEstimated(Caveat):
    template = "EKS Auto Mode hides its controller, so its types, sizes, prices and fee are estimates."


class OverlayPricesSomePools(Caveat):
    template = (
        "NodeOverlay/{overlay} prices some NodePools only, but Karpenter's metrics hold one price for all, so each "
        "pool's are worked out from list prices."
    )

    overlay: str


class LabelsNotInCatalog(Caveat):
    pool: str
    keys: tuple[str, ...]

    @property
    def text(self) -> str:
        return f"NodePool/{self.pool} requires {_some(self.keys)}, which the catalog gives no type: all types pass."


class CatalogFileUnused(Caveat):
    template = "The catalog file applies to no NodePool: set its nodeClassKind to the kind of their node class."


class OfferingsNotInCatalog(Caveat):
    offerings: tuple[str, ...]  # Each reads like "m6i.large spot in us-east-1a".

    @property
    def text(self) -> str:
        return (
            f"The catalog file lacks what some nodes run as ({_some(self.offerings)}). "
            "Nothing that it leaves out is tried as a replacement, so a keep could be wrong."
        )


class LaunchedSizeDiffers(Caveat):
    claim: str
    node_class: str  # It is written as Kind/name.
    resource: str  # It is pods, cpu (in millicores) or memory (in MiB).
    launched: int
    computed: int

    @property
    def text(self) -> str:
        unit, noun = {"cpu": ("m", "allocatable cpu"), "memory": ("Mi", "of memory")}.get(
            self.resource, ("", f"allocatable {self.resource}")
        )
        return (
            f"NodeClaim/{self.claim} was launched with {self.launched}{unit} {noun}, not the {self.computed}{unit} "
            f"that we compute: a setting of the controller or of {self.node_class} has just changed or was not "
            "detected."
        )


class PoolLeftOut(Caveat):
    """`catalog` cannot list the instance types of a NodePool."""

    pool: str
    cause: str  # It is the failure or the unknown reason of the pool's catalog.

    @property
    def text(self) -> str:
        return f"NodePool/{self.pool} is left out: {_WHY_LEFT_OUT[self.cause]}."


def _some(names: tuple[str, ...]) -> str:
    return listed(names) if len(names) > 3 else ", ".join(names)


class CommitmentsLeftOut(Caveat):
    names: tuple[str, ...]
    cause: str

    @property
    def text(self) -> str:
        return f"The bill leaves out the {listed(self.names)}: {self.cause}."


class NoCommitmentsListed(Caveat):
    template = "{path} lists no commitment. AWS lists only the caller's own: ask in the account that bought them."

    path: str


class ReservationCostUnknown(Caveat):
    names: tuple[str, ...]

    @property
    def text(self) -> str:
        return f"Totals lack the cost of the {listed(self.names)}: give its `hourly`. Savings do not depend on it."


class UsageElsewhereUnknown(Caveat):
    template = (
        "This cluster alone does not use up the Savings Plans, so savings may be larger than shown. If other machines "
        "use them, give usageElsewhere, or the output of `aws ce get-savings-plans-utilization` and "
        "`get-savings-plans-coverage`."
    )
