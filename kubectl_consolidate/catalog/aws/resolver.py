"""Resolves a pool's node class into a catalog, as the AWS provider or EKS Auto Mode would."""

import json
from collections import defaultdict
from functools import cached_property

from kubectl_consolidate.catalog.aws import node_class as classes
from kubectl_consolidate.catalog.aws.auto_mode import auto_mode_sizing, corrected_by_siblings
from kubectl_consolidate.catalog.aws.expressions import ExpressionError
from kubectl_consolidate.catalog.aws.node_class import OfferingConfig, Sizing
from kubectl_consolidate.catalog.aws.observed import (
    AUTO_MODE,
    EC2,
    Observations,
    Sample,
    images_of,
    overwritten_zones,
    pool_that_stops_gauges,
)
from kubectl_consolidate.catalog.aws.offered_types import OfferedTypes
from kubectl_consolidate.catalog.aws.sizes import POD_ENI, Sizer
from kubectl_consolidate.catalog.aws.specs import Ec2Region
from kubectl_consolidate.catalog.caches import LruCache
from kubectl_consolidate.catalog.model import InstanceType, PoolCatalog
from kubectl_consolidate.catalog.overlays import types_priced_by
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.meta import Amounts
from kubectl_consolidate.cluster.nodes import NodeClass, NodeClassRef, NodePool
from kubectl_consolidate.cluster.rules import AwsRules, Rules
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.value import Value, replace

_NO_SUBNETS = PoolCatalog({}, failure="no-subnets")


class _CatalogInputs(Value):
    """All that a catalog depends on besides the pricing data."""

    offering_config: OfferingConfig
    sizer: Sizer
    discovered_memory: Amounts = ()
    pod_enis: Amounts = ()
    samples: tuple[tuple[str, Sample], ...] = ()
    unknown_reason: str = ""
    gauges_stopped_by: str = ""


class _AwsCaches:
    """What resolvers share, so that a what-if does not work it out again."""

    def __init__(self) -> None:
        self.catalogs: LruCache[_CatalogInputs, PoolCatalog] = LruCache()
        self.offered_types: LruCache[tuple[OfferingConfig, AwsRules], OfferedTypes] = LruCache()
        self.observations: LruCache[tuple[int, int], Observations] = LruCache(64)
        self.resolvers: LruCache[tuple[int, int, int], AwsResolver] = LruCache(1)


class AwsResolver:
    """Resolves node classes into the catalogs of one region."""

    def __init__(self, snapshot: Snapshot, pricing: PricingData, region: Ec2Region, rules: Rules) -> None:
        self._snapshot, self._pricing, self._region, self._rules = snapshot, pricing, region, rules
        self._caches = pricing.caches.of(_AwsCaches)

    @classmethod
    def of(cls, snapshot: Snapshot, pricing: PricingData, region: Ec2Region, rules: Rules) -> "AwsResolver":
        """Return the one resolver for all pools of a snapshot, since some of its work looks at every node class."""
        resolvers = pricing.caches.of(_AwsCaches).resolvers
        return resolvers.get((id(snapshot), id(rules), id(pricing)), lambda: cls(snapshot, pricing, region, rules))

    def resolve(self, pool: NodePool, node_class: NodeClass | None) -> PoolCatalog:
        """Without its node class, a pool gets a default one, which is good for prices and is marked as unknown."""
        try:
            if pool.node_class.provider == AUTO_MODE:
                inputs = self._auto_mode_inputs(node_class or NodeClass(pool.node_class, {}, {}))
            elif node_class is None:
                inputs = _CatalogInputs(self._offering_config(self._observed.zones), self._sizer(Sizing()))
            else:
                inputs = self._ec2_inputs(pool, node_class)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ConsolidateError(f"{pool.node_class.kind}/{pool.node_class.name} is not valid: {cause}") from error
        if node_class is None:
            inputs = replace(inputs, unknown_reason="node-class-unreadable")
        elif not inputs.offering_config.zones:
            return _NO_SUBNETS
        return self._caches.catalogs.get(inputs, lambda: self._build_or_give_up(inputs))

    def _build_or_give_up(self, inputs: _CatalogInputs) -> PoolCatalog:
        try:
            return self._build(inputs)
        except ExpressionError as error:
            catalog = self._build(replace(inputs, sizer=self._sizer(Sizing()), unknown_reason="kubelet-expression"))
            return replace(catalog, expression_error=str(error))

    @cached_property
    def _observed(self) -> Observations:
        # Observations holds on to both tuples, so their IDs cannot be reused while it is remembered.
        snapshot = self._snapshot
        return self._caches.observations.get((id(snapshot.nodes), id(snapshot.claims)), lambda: Observations(snapshot))

    @cached_property
    def _overwritten_zones(self) -> frozenset[str]:
        return overwritten_zones(self._snapshot, self._pricing.metrics, self._rules.aws)

    @cached_property
    def _gauges_stopped_by(self) -> str:
        return pool_that_stops_gauges(self._snapshot, self._rules.aws) if self._pricing.metrics else ""

    @cached_property
    def _classes_by_images(self) -> dict[str, frozenset[NodeClassRef]]:
        classes = defaultdict(list)
        for ref, node_class in self._snapshot.node_classes.items():
            if ref.provider == EC2:
                classes[_images_key(node_class)].append(ref)
        return {images: frozenset(refs) for images, refs in classes.items()}

    def _ec2_inputs(self, pool: NodePool, node_class: NodeClass) -> _CatalogInputs:
        spec, status, rules = node_class.spec, node_class.status, self._rules.aws
        legacy = pool.legacy_kubelet if rules.legacy_kubelet_annotation else None
        kubelet = (spec.get("kubelet") or {}) if legacy is None else legacy
        sizing = classes.sizing_of(spec, kubelet, soft_eviction_counts=rules.soft_eviction_counts)
        overlays_price = self._rules.node_overlays and rules.overlay_supplies_missing_price
        required = classes.NodeClassRequirements()
        if rules.checks_node_class_compatibility:
            required = classes.type_requirements_of(spec)
        offering_config = replace(
            self._offering_config(classes.subnet_zones(status)),
            windows_build=classes.WINDOWS_BUILDS.get(sizing.family, ""),
            type_requirements=required,
            reservations=classes.reservations_of(status) if self._rules.reserved_capacity else (),
            priced_by_overlay=types_priced_by(self._snapshot.overlays if overlays_price else ()),
            overwritten_zones=self._overwritten_zones,
        )
        metrics, specs = self._pricing.metrics, self._region.specs
        samples = tuple(
            (name, Sample.of(claim))
            for name, claim in sorted(self._observed.newest.get(node_class.ref, {}).items())
            if name not in specs and (metrics is None or name in metrics)
        )
        discovered = self._discovered_memory(node_class) if rules.discovers_memory else ()
        return _CatalogInputs(
            offering_config,
            self._sizer(sizing),
            discovered,
            self._observed.pod_enis,
            samples,
            gauges_stopped_by=self._gauges_stopped_by,
        )

    def _auto_mode_inputs(self, node_class: NodeClass) -> _CatalogInputs:
        sizing = auto_mode_sizing(node_class.spec)
        zones = classes.subnet_zones(node_class.status) or self._observed.zones
        defaults = Settings()
        claims = self._observed.newest.get(node_class.ref, {})
        return _CatalogInputs(
            replace(
                self._offering_config(zones), auto_mode=True, reservations=classes.reservations_of(node_class.status)
            ),
            Sizer(sizing, defaults.vm_memory_overhead, defaults.reserved_enis, self._rules.aws),
            samples=tuple((name, Sample.of(claim)) for name, claim in sorted(claims.items())),
        )

    def _offering_config(self, zones: dict[str, str]) -> OfferingConfig:
        others = [each for each in self._observed.zones.items() if each[0] not in zones]
        return OfferingConfig(tuple(sorted(zones.items())), tuple(sorted(others)))

    def _sizer(self, sizing: Sizing) -> Sizer:
        settings = self._snapshot.settings
        return Sizer(sizing, settings.vm_memory_overhead, settings.reserved_enis, self._rules.aws)

    def _discovered_memory(self, node_class: NodeClass) -> Amounts:
        sharers = self._classes_by_images.get(_images_key(node_class), frozenset())
        return self._observed.memory(images_of(node_class.status), sharers)

    def _build(self, inputs: _CatalogInputs) -> PoolCatalog:
        offering_config, rules = inputs.offering_config, inputs.sizer.rules
        metrics = self._pricing.metrics
        offered = self._caches.offered_types.get(
            (offering_config, rules), lambda: OfferedTypes(self._region, metrics, offering_config, rules)
        )
        discovered, pod_enis = dict(inputs.discovered_memory), dict(inputs.pod_enis)
        types = {}
        for name, (spec, labels, offerings) in offered.types.items():
            size = inputs.sizer.size(name, spec, discovered.get(name), pod_enis.get(name))
            types[name] = InstanceType(name, labels, size.capacity, size.allocatable, offerings, size.memory)
        if offering_config.auto_mode:
            types = corrected_by_siblings(types, dict(inputs.samples))
        for name, sample in inputs.samples:
            types[name] = _from_sample(name, sample, types.get(name), offered)
        return PoolCatalog(
            types=dict(sorted(types.items())) if inputs.samples else types,
            well_known=offered.labeller.well_known,
            restricted_domains=() if offering_config.auto_mode else (offered.domain,),
            reservation_key=next(iter(offered.labeller.reservation_keys), ""),
            authoritative=metrics is not None and not offering_config.auto_mode,
            unknown_reason=inputs.unknown_reason,
            unmodelled={name: offerings for name, offerings in offered.unmodelled.items() if name not in types},
            uncertain_resources=frozenset({POD_ENI}),
            list_prices=self._region.on_demand,
            gauges_stopped_by=inputs.gauges_stopped_by,
        )


def _images_key(node_class: NodeClass) -> str:
    return json.dumps(node_class.status.get("amis"), sort_keys=True, default=str)


def _from_sample(name: str, sample: Sample, computed: InstanceType | None, offered: OfferedTypes) -> InstanceType:
    capacity, allocatable = dict(sample.capacity), dict(sample.allocatable)
    if computed:
        return replace(computed, capacity=capacity, allocatable=allocatable, memory=None)
    offerings = offered.offerings_without_spec(name)
    labels = offered.labeller.labels_from_claim(dict(sample.labels))
    labels.update(offered.offering_labels(offerings, tuple(sorted({each.key.capacity_type for each in offerings}))))
    return InstanceType(name, labels, capacity, allocatable, offerings)
