"""Resolves a pool's node class into a catalog, as the AWS provider or EKS Auto Mode would."""

from dataclasses import replace
from functools import cached_property

from kubectl_consolidate.catalog.aws import node_class as classes
from kubectl_consolidate.catalog.aws.node_class import OfferingConfig, Sizing
from kubectl_consolidate.catalog.aws.observed import AUTO_MODE, EC2, Observations, Sample, images_of
from kubectl_consolidate.catalog.aws.offered_types import OfferedTypes
from kubectl_consolidate.catalog.aws.sizes import POD_ENI, Sizer
from kubectl_consolidate.catalog.aws.specs import Ec2Region
from kubectl_consolidate.catalog.model import InstanceType, PoolCatalog
from kubectl_consolidate.catalog.overlays import types_priced_by
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.meta import Amounts
from kubectl_consolidate.cluster.nodes import NodeClass, NodePool
from kubectl_consolidate.cluster.quantities import parse_quantity
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.value import Value

_AUTO_MODE_PODS = 110


class _Recipe(Value):
    """All that a catalog depends on besides the market."""

    siting: OfferingConfig
    sizer: Sizer
    discovered_memory: Amounts = ()
    pod_enis: Amounts = ()
    samples: tuple[tuple[str, Sample], ...] = ()
    unknown_reason: str = ""


class AwsResolver:
    def __init__(self, snapshot: Snapshot, market: PricingData, region: Ec2Region, rules: Rules) -> None:
        self._snapshot, self._market, self._region, self._rules = snapshot, market, region, rules

    def resolve(self, pool: NodePool, node_class: NodeClass | None) -> PoolCatalog:
        """Without its node class, a pool gets a default one: good for prices, but marked as a blind spot."""
        try:
            if pool.node_class.provider == AUTO_MODE:
                recipe = self._auto_mode_recipe(node_class or NodeClass(pool.node_class, {}, {}))
            elif node_class is None:
                recipe = _Recipe(self._siting(self._seen.zones), self._sizer(Sizing()))
            else:
                recipe = self._ec2_recipe(pool, node_class)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ConsolidateError(f"{pool.node_class.kind}/{pool.node_class.name} is not valid: {cause}") from error
        if node_class is None:
            recipe = replace(recipe, unknown_reason="node-class-unreadable")
        elif not recipe.siting.zones:
            return self._market.memo.get("no-subnets", lambda: PoolCatalog({}, failure="no-subnets"))
        return self._market.memo.get(recipe, lambda: self._build(recipe))

    @cached_property
    def _seen(self) -> Observations:
        # Observations holds on to both tuples, so their IDs cannot be reused while it is remembered.
        snapshot = self._snapshot
        return self._market.memo.get((id(snapshot.nodes), id(snapshot.claims)), lambda: Observations(snapshot))

    def _ec2_recipe(self, pool: NodePool, node_class: NodeClass) -> _Recipe:
        spec, status, rules = node_class.spec, node_class.status, self._rules.aws
        legacy = pool.legacy_kubelet if rules.legacy_kubelet_annotation else None
        kubelet = (spec.get("kubelet") or {}) if legacy is None else legacy
        sizing = classes.sizing_of(spec, kubelet, soft_eviction_counts=rules.soft_eviction_counts)
        overlays_price = self._rules.node_overlays and rules.overlay_supplies_missing_price
        siting = replace(
            self._siting(classes.subnet_zones(status)),
            windows_build=classes.WINDOWS_BUILDS.get(sizing.family, ""),
            needs=classes.needs_of(spec) if rules.checks_node_class_compatibility else classes.NodeClassRequirements(),
            reservations=classes.reservations_of(status) if self._rules.reserved_capacity else (),
            priced_by_overlay=types_priced_by(self._snapshot.overlays if overlays_price else ()),
        )
        gauges, specs = self._market.gauges, self._region.specs
        samples = tuple(
            (name, Sample.of(claim))
            for name, claim in sorted(self._seen.newest.get(node_class.ref, {}).items())
            if name not in specs and (gauges is None or name in gauges)
        )
        discovered = self._discovered_memory(node_class) if rules.discovers_memory else ()
        return _Recipe(siting, self._sizer(sizing), discovered, self._seen.pod_enis, samples)

    def _auto_mode_recipe(self, node_class: NodeClass) -> _Recipe:
        """AWS does not publish Auto Mode's formulas. Its nodes run Bottlerocket, and a NodeClaim beats any formula."""
        size = (node_class.spec.get("ephemeralStorage") or {}).get("size", "80Gi")
        sizing = Sizing(classes.BOTTLEROCKET, parse_quantity(str(size)), pod_ceiling=_AUTO_MODE_PODS)
        zones = classes.subnet_zones(node_class.status) or self._seen.zones
        defaults = Settings()
        claims = self._seen.newest.get(node_class.ref, {})
        return _Recipe(
            replace(self._siting(zones), auto_mode=True),
            Sizer(sizing, defaults.vm_memory_overhead, defaults.reserved_enis, self._rules.aws),
            samples=tuple((name, Sample.of(claim)) for name, claim in sorted(claims.items())),
        )

    def _siting(self, zones: dict[str, str]) -> OfferingConfig:
        others = [each for each in self._seen.zones.items() if each[0] not in zones]
        return OfferingConfig(tuple(sorted(zones.items())), tuple(sorted(others)))

    def _sizer(self, sizing: Sizing) -> Sizer:
        settings = self._snapshot.settings
        return Sizer(sizing, settings.vm_memory_overhead, settings.reserved_enis, self._rules.aws)

    def _discovered_memory(self, node_class: NodeClass) -> Amounts:
        listed = node_class.status.get("amis")
        sharers = frozenset(
            ref
            for ref, other in self._snapshot.node_classes.items()
            if ref.provider == EC2 and other.status.get("amis") == listed
        )
        return self._seen.memory(images_of(node_class.status), sharers)

    def _build(self, recipe: _Recipe) -> PoolCatalog:
        siting, rules = recipe.siting, recipe.sizer.rules
        gauges = None if siting.auto_mode else self._market.gauges
        shelf = self._market.memo.get((siting, rules), lambda: OfferedTypes(self._region, gauges, siting, rules))
        discovered, pod_enis = dict(recipe.discovered_memory), dict(recipe.pod_enis)
        types = {}
        for name, (spec, labels, offerings) in shelf.entries.items():
            size = recipe.sizer.size(name, spec, discovered.get(name), pod_enis.get(name))
            types[name] = InstanceType(name, labels, size.capacity, size.allocatable, offerings, size.memory)
        for name, sample in recipe.samples:
            types[name] = _from_sample(name, sample, types.get(name), shelf)
        return PoolCatalog(
            types=dict(sorted(types.items())) if recipe.samples else types,
            well_known=shelf.labeller.well_known,
            restricted_domains=() if siting.auto_mode else (shelf.domain,),
            reservation_key=next(iter(shelf.labeller.reservation_keys), ""),
            authoritative=gauges is not None,
            unknown_reason=recipe.unknown_reason,
            unmodelled={name: offerings for name, offerings in shelf.unmodelled.items() if name not in types},
            uncertain_resources=frozenset({POD_ENI}),
        )


def _from_sample(name: str, sample: Sample, computed: InstanceType | None, shelf: OfferedTypes) -> InstanceType:
    capacity, allocatable = dict(sample.capacity), dict(sample.allocatable)
    if computed:
        return computed._replace(capacity=capacity, allocatable=allocatable, memory=None)
    offerings = shelf.offerings_without_spec(name)
    labels = shelf.labeller.labels_from_claim(dict(sample.labels))
    labels.update(shelf.offering_labels(offerings, tuple(sorted({each.place.capacity_type for each in offerings}))))
    return InstanceType(name, labels, capacity, allocatable, offerings)
