"""Notices prices and specifications that cannot be trusted."""

from collections.abc import Iterator

from kubectl_consolidate.catalog.overlays import PoolOverlay, valid_overlays
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.catalog.providers import catalog_provider, provider_of, uses_catalog_file
from kubectl_consolidate.cluster.caveats import Caveat, Notice, SevereNotice
from kubectl_consolidate.cluster.labels import CAPACITY_TYPE, INSTANCE_TYPE, ZONE
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.sources import unknown_values
from kubectl_consolidate.sources.aws import checks as aws_checks
from kubectl_consolidate.sources.azure.loading import SNAPSHOT_LACKS_PRICES
from kubectl_consolidate.text.phrases import REFRESH, listed


def catalog_warnings(snapshot: Snapshot, pricing: PricingData) -> list[Caveat]:
    checks = (
        _check_catalogs_known,
        aws_checks.check_node_classes_read,
        aws_checks.check_prices,
        aws_checks.check_gauges,
        aws_checks.check_kubelet_expressions,
        aws_checks.check_priced_types_known,
        aws_checks.check_auto_mode,
        _check_overlays,
        _check_file_labels,
        _check_file_offerings,
        aws_checks.check_launched_sizes,
        unknown_values.check_gates,
        unknown_values.check_values,
    )
    return list(dict.fromkeys(warning for check in checks for warning in check(snapshot, pricing)))


def _check_catalogs_known(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    lacking = {
        name: provider_of(pool.node_class)
        for name, pool in snapshot.pools.items()
        if pricing.source.kind == "none" or not catalog_provider(pricing.catalog_file, pool.node_class)
    }
    if lacking and SNAPSHOT_LACKS_PRICES not in pricing.warnings:
        whose = "" if len(lacking) == len(snapshot.pools) else f" for NodePool {listed(sorted(lacking))}"
        can_refresh = all(provider.cloud for provider in lacking.values())
        message = f"No instance types or prices are known{whose}."
        hint = f"Run '{REFRESH}', or give --catalog FILE." if can_refresh else "Give --catalog FILE."
        yield SevereNotice(message, hint, short=f"{message} {hint}")


def _check_overlays(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    if not pricing.metrics_include_overlays:
        return
    for overlay in valid_overlays(snapshot.overlays):
        applied = {PoolOverlay.of(overlay, pool) for pool in snapshot.pools.values()}
        if len(applied) > 1 and (overlay.price or overlay.price_adjustment):
            yield Notice(
                f"NodeOverlay/{overlay.name} prices some NodePools only, but Karpenter's metrics hold one price for "
                "all, so each pool's are worked out from list prices."
            )


def _check_file_labels(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    if not pricing.catalog_file:
        return
    given = {key for each in pricing.catalog_file.types.values() for key in each.labels}
    for pool in snapshot.pools.values():
        own = f"{pool.node_class.group}/"
        missing = {each.key for each in pool.requirements if each.key.startswith(own)} - given
        if missing and uses_catalog_file(pricing.catalog_file, pool.node_class):
            keys = listed(sorted(missing))
            yield Notice(f"NodePool/{pool.name} requires {keys}, which the catalog gives no type: all types pass.")
    if not any(uses_catalog_file(pricing.catalog_file, pool.node_class) for pool in snapshot.pools.values()):
        yield Notice("The catalog file applies to no NodePool: set its nodeClassKind to the kind of their node class.")


def _check_file_offerings(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    if not pricing.catalog_file:
        return
    in_file = {
        (each.name, offering.key.capacity_type, offering.key.zone)
        for each in pricing.catalog_file.types.values()
        for offering in each.offerings
    }
    running = {
        tuple(claim.labels.get(key, "") for key in (INSTANCE_TYPE, CAPACITY_TYPE, ZONE))
        for claim in snapshot.claims
        if uses_catalog_file(pricing.catalog_file, claim.node_class)
    }
    if lacking := {"{} {} in {}".format(*each) for each in running - in_file if all(each)}:
        yield Notice(
            f"The catalog file lacks what some nodes run as ({listed(sorted(lacking))}). "
            "Nothing that it leaves out is tried as a replacement, so a keep could be wrong."
        )
