"""The instance types that each NodePool may launch, for the `catalog` command."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence

from kubectl_consolidate.analysis.selection import check_pool_names
from kubectl_consolidate.catalog.model import InstanceType, PoolCatalog
from kubectl_consolidate.catalog.pricing_data import PriceSource, PricingData
from kubectl_consolidate.catalog.providers import Catalogs
from kubectl_consolidate.cluster.caveats import Caveat, Notice
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.requirements import from_expressions, from_labels, merge, one_of, overlap
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.text.phrases import refresh_command
from kubectl_consolidate.value import Value, replace

# By the failure or the unknown reason of a NodePool's catalog.
_WHY_LEFT_OUT = {
    "node-class-missing": "its node class does not exist",
    "no-subnets": "its node class has no subnets",
    "no-catalog": "there is no catalog for its provider",
    "no-skus": "it selects by what only Azure's list of SKUs tells; run '{refresh} --skus FILE'",
    "node-class-unreadable": "its node class was not read",
    "kubelet-expression": "a kubelet expression of its node class could not be evaluated",
}


class LaunchableType(Value):
    instance_type: InstanceType  # with only the offerings that are available and that the pools allow
    pools: tuple[str, ...]


class CatalogListing(Value):
    types: Sequence[LaunchableType]  # by family, then size
    source: PriceSource
    needs_refresh: bool  # the prices are the embedded ones, which `catalog refresh` would replace
    now: float
    context: str
    warnings: Sequence[Caveat]


def list_catalog(snapshot: Snapshot, pricing: PricingData, pool_names: Collection[str] = ()) -> CatalogListing:
    """List what the named pools can launch, or what all pools can if none is named."""
    check_pool_names(pool_names, list(snapshot.pools))
    if not snapshot.pools:
        raise ConsolidateError("there are no NodePools; to see a whole AWS region, give --region")

    catalogs = Catalogs(snapshot, pricing, rules_of(snapshot))
    usable, left_out = [], []
    for name, pool in snapshot.pools.items():
        if pool_names and name not in pool_names:
            continue
        catalog = catalogs.for_pool(pool)
        if cause := catalog.failure or catalog.unknown_reason:
            why = _WHY_LEFT_OUT[cause].format(refresh=refresh_command(pricing.source.region))
            left_out.append(Notice(f"NodePool/{name} is left out: {why}."))
        else:
            usable.append((pool, catalog))
    return CatalogListing(
        types=sorted(_merged(usable), key=_order),
        source=pricing.source,
        needs_refresh=pricing.source.kind == "embedded" and pricing.region is not None,
        now=snapshot.now,
        context=snapshot.context,
        # With no prices at all, one warning has already said so for every pool.
        warnings=(*snapshot.warnings, *(() if pricing.source.kind == "none" else left_out)),
    )


def _merged(catalogs: Iterable[tuple[NodePool, PoolCatalog]]) -> list[LaunchableType]:
    """Give one entry to all the pools that get a type at the same size and prices."""
    merged: dict[Hashable, LaunchableType] = {}
    for pool, catalog in catalogs:
        for each in _launchable(pool, catalog):
            figures = each.name, frozenset(each.capacity.items()), frozenset(each.allocatable.items()), each.offerings
            known = merged.get(figures, LaunchableType(each, ()))
            merged[figures] = replace(known, pools=(*known.pools, pool.name))
    return list(merged.values())


def _launchable(pool: NodePool, catalog: PoolCatalog) -> Iterator[InstanceType]:
    wanted = merge(from_expressions(pool.requirements), from_labels(pool.labels))
    keys = {offering.key for each in catalog.types.values() for offering in each.offerings}
    allowed = {key for key in keys if overlap(wanted, key.requirements())}
    for each in catalog.types.values():
        offerings = tuple(offering for offering in each.offerings if offering.available and offering.key in allowed)
        if offerings and overlap(wanted, {key: one_of(each.labels[key]) for key in wanted if key in each.labels}):
            yield replace(each, offerings=offerings)


def _order(launchable: LaunchableType) -> tuple[str, int, int, str]:
    name, capacity = launchable.instance_type.name, launchable.instance_type.capacity
    family = name.partition(".")[0] if "." in name else ""
    return family, capacity.get("cpu", 0), capacity.get("memory", 0), name
