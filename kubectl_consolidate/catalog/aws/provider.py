"""The AWS provider and EKS Auto Mode: what they read of a node class, and how they resolve it into a catalog."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

from kubectl_consolidate.catalog.aws.expressions import ExpressionError
from kubectl_consolidate.catalog.aws.labels import DOMAIN, ZONE_ID
from kubectl_consolidate.catalog.aws.node_class import (
    AMIS,
    AUTO_MODE,
    EC2,
    GROUPS,
    RESERVATIONS,
    SUBNETS,
    WINDOWS_BUILDS,
    Images,
    drift_of,
    images_of,
    remaining_subnets,
    subnet_zones,
)
from kubectl_consolidate.catalog.aws.offerings import (
    NodeClassRequirements,
    OfferedTypes,
    OfferingConfig,
    reservations_of,
)
from kubectl_consolidate.catalog.aws.region import Ec2Region
from kubectl_consolidate.catalog.aws.sizes import POD_ENI, Sample, Sizer, corrected_by_siblings
from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.catalog.overlays import types_priced_by
from kubectl_consolidate.catalog.pricing_data import OfferingMetrics, PricingData
from kubectl_consolidate.catalog.provider import (
    NO_CATALOG,
    NO_NODE_CLASS,
    Drift,
    Field,
    FieldType,
    Provider,
    is_node_class_hidden,
)
from kubectl_consolidate.cluster.labels import INSTANCE_TYPE, ON_DEMAND, REGISTERED, ZONE
from kubectl_consolidate.cluster.meta import Amounts, Labels
from kubectl_consolidate.cluster.nodes import NodeClaim, NodeClass, NodeClassRef, NodePool
from kubectl_consolidate.cluster.requirements import conflict, from_expressions, from_labels
from kubectl_consolidate.cluster.rules import AwsRules, Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.value import Value, replace

_NO_SUBNETS = PoolCatalog({}, failure="no-subnets")
_TERM = {"id": FieldType.NAME, "name": FieldType.NAME, "tags": FieldType.TAGS}


class AwsProvider(Provider):
    """What both kinds of node class on AWS have in common."""

    cloud = "aws"
    takes_any_catalog_file = False
    spec_fields: ClassVar[Mapping[str, Field]] = {
        "amiFamily": FieldType.WORD,
        AMIS: [{"alias": FieldType.WORD, **_TERM}],
        GROUPS: [_TERM],
        RESERVATIONS: [_TERM],
        SUBNETS: [_TERM],
        "blockDeviceMappings": [
            {"deviceName": FieldType.WORD, "rootVolume": FieldType.FLAG, "ebs": {"volumeSize": FieldType.QUANTITY}}
        ],
        "connectionTracking": FieldType.PRESENT,
        "cpuOptions": {"nestedVirtualization": FieldType.WORD},
        "ephemeralStorage": {"size": FieldType.QUANTITY},  # on Auto Mode only
        "instanceStorePolicy": FieldType.WORD,
        "kubelet": FieldType.KUBELET,
        "networkInterfaces": [
            {"networkCardIndex": FieldType.INTEGER, "deviceIndex": FieldType.INTEGER, "interfaceType": FieldType.WORD}
        ],
        "placementGroupSelector": {"name": FieldType.NAME, "id": FieldType.NAME},
    }
    status_fields: ClassVar[Mapping[str, Field]] = {
        "amis": [{"id": FieldType.NAME, "name": FieldType.NAME, "requirements": [FieldType.REQUIREMENT]}],
        "securityGroups": [{"id": FieldType.NAME, "name": FieldType.NAME}],
        "subnets": [{"id": FieldType.NAME, "zone": FieldType.WORD, "zoneID": FieldType.WORD}],
        "capacityReservations": [
            {
                "id": FieldType.NAME,
                "instanceType": FieldType.WORD,
                "availabilityZone": FieldType.WORD,
                "reservationType": FieldType.WORD,
                "state": FieldType.WORD,
                "interruptible": FieldType.FLAG,
            }
        ],
    }

    def catalog(self, pool: NodePool, snapshot: Snapshot, pricing: PricingData, rules: Rules) -> PoolCatalog:
        region = pricing.region
        if not isinstance(region, Ec2Region):
            return NO_CATALOG
        node_class = snapshot.node_classes.get(pool.node_class)
        if node_class is None and not is_node_class_hidden(snapshot, pool):
            return NO_NODE_CLASS
        key = id(snapshot), id(rules), id(pricing)
        resolver = pricing.remembered(
            "resolver", key, lambda: _AwsResolver(snapshot, pricing, region, rules), capacity=1
        )
        return resolver.resolve(pool, node_class)


class Ec2Provider(AwsProvider):
    """The open-source provider, whose node class is the EC2NodeClass."""

    node_class = EC2

    def drift(self, before: NodeClass, after: NodeClass, claim: NodeClaim) -> Drift:
        return drift_of(before, after, claim)

    def image_for(self, node_class: NodeClass, claim: NodeClaim) -> str | None:
        labels = from_labels(claim.labels)
        images = images_of(node_class.status)
        return next((name for name, wants in images if not conflict(labels, from_expressions(wants))), None)

    def status_after(self, before: NodeClass, after: NodeClass) -> Mapping[str, Any]:
        subnets = remaining_subnets(before, after)
        return before.status if subnets is None else {**before.status, "subnets": subnets}


class AutoModeProvider(AwsProvider):
    """EKS Auto Mode, whose controller AWS runs out of sight."""

    node_class = AUTO_MODE
    node_labels: ClassVar[Mapping[str, str]] = {"eks.amazonaws.com/compute-type": "auto"}
    always_spot_to_spot = True
    hides_metrics = True


def with_default_pool(snapshot: Snapshot, pricing: PricingData) -> Snapshot:
    """Add the pool that stands for a region with no cluster: it allows everything, in every zone that we know."""
    zone_ids = {}
    if pricing.metrics:
        zone_ids = {zone: "" for offerings in pricing.metrics.values() for zone, _ in offerings}
    elif isinstance(pricing.region, Ec2Region):
        zone_ids = {zone_id: zone_id for zone_id in pricing.region.zones}
    if not zone_ids:
        return snapshot
    ref = NodeClassRef(*EC2, "default")
    subnets = [{"zone": zone, "zoneID": zone_id} for zone, zone_id in zone_ids.items()]
    return replace(
        snapshot,
        pools={ref.name: NodePool(ref.name, ref, labels={}, limits={}, conditions={})},
        node_classes={ref: NodeClass(ref, {"amiFamily": "AL2023"}, {"subnets": subnets})},
    )


class _CatalogInputs(Value):
    """All that a catalog depends on besides the pricing data."""

    offering_config: OfferingConfig
    sizer: Sizer
    discovered_memory: Amounts = ()
    pod_enis: Amounts = ()
    samples: tuple[tuple[str, Sample], ...] = ()
    gauges_stopped_by: str = ""
    unknown_reason: str = ""


class _AwsResolver:
    """Resolves the node classes of one snapshot. It serves all pools, since some of its work looks at every class."""

    def __init__(self, snapshot: Snapshot, pricing: PricingData, region: Ec2Region, rules: Rules) -> None:
        self._snapshot, self._pricing, self._region, self._rules = snapshot, pricing, region, rules
        self._default_sizer = Sizer(rules.aws, snapshot.settings.vm_memory_overhead, snapshot.settings.reserved_enis)
        self._overwritten_zones = overwritten_zones(snapshot, pricing.metrics, rules.aws)
        self._gauges_stopped_by = pool_that_stops_gauges(snapshot, rules.aws) if pricing.metrics else ""
        # Observations holds on to both tuples, so their IDs cannot be reused while it is remembered.
        key = id(snapshot.nodes), id(snapshot.claims)
        self._observed = pricing.remembered("observations", key, lambda: _Observations(snapshot), capacity=64)

    def resolve(self, pool: NodePool, node_class: NodeClass | None) -> PoolCatalog:
        """Return the pool's catalog. Without its node class it gets a default one, which is good only for prices."""
        try:
            if pool.node_class.provider == AUTO_MODE:
                inputs = self._auto_mode_inputs(node_class or NodeClass(pool.node_class, {}, {}))
            elif node_class is None:
                inputs = _CatalogInputs(self._offering_config(self._observed.zones), self._default_sizer)
            else:
                inputs = self._ec2_inputs(pool, node_class)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ConsolidateError(f"{pool.node_class.kind}/{pool.node_class.name} is not valid: {cause}") from error
        if node_class is None:
            inputs = replace(inputs, unknown_reason="node-class-unreadable")
        elif not inputs.offering_config.zones:
            return _NO_SUBNETS
        return self._pricing.remembered("catalogs", inputs, lambda: self._build_or_give_up(inputs))

    @cached_property
    def _classes_by_images(self) -> dict[str, frozenset[NodeClassRef]]:
        classes = grouped(
            (each for each in self._snapshot.node_classes.values() if each.ref.provider == EC2), _images_key
        )
        return {images: frozenset(each.ref for each in group) for images, group in classes.items()}

    def _ec2_inputs(self, pool: NodePool, node_class: NodeClass) -> _CatalogInputs:
        spec, status, rules = node_class.spec, node_class.status, self._rules.aws
        legacy = pool.legacy_kubelet if rules.legacy_kubelet_annotation else None
        sizer = self._default_sizer.for_node_class(spec, (spec.get("kubelet") or {}) if legacy is None else legacy)
        overlays_price = self._rules.node_overlays and rules.overlay_supplies_missing_price
        offering_config = replace(
            self._offering_config(subnet_zones(status)),
            windows_build=WINDOWS_BUILDS.get(sizer.family, ""),
            type_requirements=NodeClassRequirements.of(spec if rules.checks_node_class_compatibility else {}),
            reservations=reservations_of(status) if self._rules.reserved_capacity else (),
            priced_by_overlay=types_priced_by(self._snapshot.overlays if overlays_price else ()),
            overwritten_zones=self._overwritten_zones,
        )
        metrics, specs = self._pricing.metrics, self._region.specs
        samples = tuple(
            (name, Sample.of(claim))
            for name, claim in sorted(self._observed.newest.get(node_class.ref, {}).items())
            if name not in specs and (metrics is None or name in metrics)
        )
        discovered: Amounts = ()
        if rules.discovers_memory:
            sharers = self._classes_by_images.get(_images_key(node_class), frozenset())
            discovered = self._observed.memory(images_of(status), sharers)
        pod_enis = self._observed.pod_enis
        return _CatalogInputs(offering_config, sizer, discovered, pod_enis, samples, self._gauges_stopped_by)

    def _auto_mode_inputs(self, node_class: NodeClass) -> _CatalogInputs:
        offering_config = self._offering_config(subnet_zones(node_class.status) or self._observed.zones)
        claims = self._observed.newest.get(node_class.ref, {})
        return _CatalogInputs(
            replace(offering_config, auto_mode=True, reservations=reservations_of(node_class.status)),
            self._default_sizer.for_auto_mode(node_class.spec),
            samples=tuple((name, Sample.of(claim)) for name, claim in sorted(claims.items())),
        )

    def _offering_config(self, zones: dict[str, str]) -> OfferingConfig:
        others = [each for each in self._observed.zones.items() if each[0] not in zones]
        return OfferingConfig(tuple(sorted(zones.items())), tuple(sorted(others)))

    def _build_or_give_up(self, inputs: _CatalogInputs) -> PoolCatalog:
        try:
            return self._build(inputs)
        except ExpressionError as error:
            catalog = self._build(replace(inputs, sizer=self._default_sizer, unknown_reason="kubelet-expression"))
            return replace(catalog, expression_error=str(error))

    def _build(self, inputs: _CatalogInputs) -> PoolCatalog:
        config, rules = inputs.offering_config, inputs.sizer.rules
        region, metrics = self._region, self._pricing.metrics
        offered = self._pricing.remembered(
            "offered types", (config, rules), lambda: OfferedTypes(region, metrics, config, rules)
        )
        discovered, pod_enis = dict(inputs.discovered_memory), dict(inputs.pod_enis)
        types = {}
        for each in offered.types:
            name = each.name
            types[name] = inputs.sizer.sized(each, region.specs[name], discovered.get(name), pod_enis.get(name))
        if config.auto_mode:
            types = corrected_by_siblings(types, dict(inputs.samples))
        for name, sample in inputs.samples:
            known = types.get(name) or offered.without_spec(name, dict(sample.labels))
            capacity, allocatable = dict(sample.capacity), dict(sample.allocatable)
            types[name] = replace(known, capacity=capacity, allocatable=allocatable, memory=None)
        return PoolCatalog(
            types=dict(sorted(types.items())) if inputs.samples else types,
            well_known=offered.labeller.well_known,
            restricted_domains=() if config.auto_mode else (DOMAIN,),
            reservation_key=next(iter(offered.labeller.reservation_keys), ""),
            authoritative=metrics is not None and not config.auto_mode,
            unknown_reason=inputs.unknown_reason,
            unmodelled={name: offerings for name, offerings in offered.unmodelled.items() if name not in types},
            uncertain_resources=frozenset({POD_ENI}),
            list_prices=region.on_demand,
            gauges_stopped_by=inputs.gauges_stopped_by,
        )


def _images_key(node_class: NodeClass) -> str:
    return json.dumps(node_class.status.get("amis"), sort_keys=True, default=str)


class _Observations:
    """The zones, NodeClaims and memory sizes that a cluster shows."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._nodes = snapshot.nodes
        self._claims = snapshot.claims
        self._memory: dict[tuple[Images, frozenset[NodeClassRef]], Amounts] = {}
        self.zones: dict[str, str] = {}  # name to ID
        for labels in (each.labels for group in (snapshot.claims, snapshot.nodes) for each in group):
            if (zone := labels.get(ZONE)) and not self.zones.get(zone):
                self.zones[zone] = labels.get(ZONE_ID, "")
        # A planned node was sized from the catalog, so it has nothing to teach it.
        self._launched = [claim for claim in snapshot.claims if not claim.planned]
        self.newest: dict[NodeClassRef, dict[str, NodeClaim]] = {}  # of each instance type
        pod_enis = {}
        for claim in sorted(self._launched, key=lambda claim: claim.created_at):
            if (name := claim.labels.get(INSTANCE_TYPE)) and claim.capacity and claim.allocatable:
                self.newest.setdefault(claim.node_class, {})[name] = claim
                if claim.node_class.provider == EC2:
                    pod_enis[name] = claim.capacity.get(POD_ENI, 0)
        self.pod_enis: Amounts = tuple(sorted(pod_enis.items()))

    def memory(self, images: Images, sharers: frozenset[NodeClassRef]) -> Amounts:
        """Return the least memory seen on a node of each type that runs its current image.

        `sharers` are the node classes with this list of images. `UpdateInstanceTypeCapacityFromNode` pools what it
        learns from them.
        """
        if (images, sharers) not in self._memory:
            self._memory[images, sharers] = self._discover(images, sharers)
        return self._memory[images, sharers]

    def _discover(self, images: Images, sharers: frozenset[NodeClassRef]) -> Amounts:
        launched = {each.provider_id: each.image_id for each in self._launched if each.node_class in sharers}
        smallest: dict[str, int] = {}
        for node in self._nodes:
            name, memory = node.labels.get(INSTANCE_TYPE), node.capacity.get("memory")
            if not (name and memory and node.provider_id in launched and node.labels.get(REGISTERED) == "true"):
                continue
            if memory < smallest.get(name, memory + 1) and launched[node.provider_id] == _image(images, node.labels):
                smallest[name] = memory
        return tuple(sorted(smallest.items()))


def _image(images: Images, labels: Labels) -> str | None:
    """Return the first image that suits the labels. Images require only well-known keys, which a node may lack."""
    offered = from_labels(labels)
    for image, expressions in images:
        wanted = from_expressions(expressions)
        if conflict(offered, wanted, may_be_undefined=wanted) is None:
            return image
    return None


def pool_that_stops_gauges(snapshot: Snapshot, rules: AwsRules) -> str:
    """Return a NodePool whose instance types cannot be listed, if that ends every update of the gauges."""
    if rules.failing_pool_stops_gauges:
        for pool in snapshot.pools.values():
            node_class = snapshot.node_classes.get(pool.node_class)
            if pool.node_class.provider == EC2 and node_class and not node_class.status.get("subnets"):
                return pool.name
    return ""


def overwritten_zones(snapshot: Snapshot, metrics: OfferingMetrics | None, rules: AwsRules) -> frozenset[str]:
    """Return the zones in which nothing is marked available because another node class has no subnet there."""
    if not (metrics and rules.gauges_show_last_node_class):
        return frozenset()
    subnets = [each.status.get("subnets") for ref, each in snapshot.node_classes.items() if ref.provider == EC2]
    classes = [{subnet.get("zone", "") for subnet in each} for each in subnets if each]
    not_shared = set.union(*classes) - set.intersection(*classes) if classes else set()
    return frozenset(zone for zone in not_shared if not _has_anything_available(metrics, zone))


def _has_anything_available(metrics: OfferingMetrics, zone: str) -> bool:
    return any(quotes.get((zone, ON_DEMAND), (0.0, False))[1] for quotes in metrics.values())
