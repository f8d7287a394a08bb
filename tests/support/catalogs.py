"""Scrapes and resolved catalogs for tests."""

from kubectl_consolidate.catalog.providers import Catalogs
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.sources.catalog.loading import load_pricing
from kubectl_consolidate.sources.prices import parse_scrape
from tests.support.objects import ZONE_IDS, snapshot

OFFERING = "karpenter_cloudprovider_instance_type_offering"


def gauges(name, price, *, capacity_type="on-demand", zones=tuple(ZONE_IDS), available=True):
    """The lines that the controller's /metrics has for one instance type."""
    return [
        f'{OFFERING}_{gauge}{{capacity_type="{capacity_type}",instance_type="{name}",zone="{zone}"}} {value}'
        for zone in zones
        for gauge, value in (("available", int(available)), ("price_estimate", price))
    ]


def pricing_of(cluster, metrics=None, catalog=None):
    return load_pricing(cluster, None if metrics is None else parse_scrape(metrics), catalog and str(catalog))


def catalogs_of(cluster, pricing):
    catalogs = Catalogs(cluster, pricing, rules_of(cluster))
    return {name: catalogs.for_pool(pool) for name, pool in cluster.pools.items()}


def resolve(*objects, metrics=None, catalog=None):
    """The catalog of the pool named "default"."""
    cluster = snapshot(*objects)
    return catalogs_of(cluster, pricing_of(cluster, metrics, catalog))["default"]


def warnings_of(*objects, metrics=None, catalog=None):
    return tuple(warning.text for warning in pricing_of(snapshot(*objects), metrics, catalog).warnings)


def offering(instance_type, capacity_type="on-demand", zone="us-east-1a"):
    (found,) = (each for each in instance_type.offerings if each.key[:2] == (zone, capacity_type))
    return found


def provided_by(group, kind):
    """A patch that gives a NodePool another provider."""
    return {"spec": {"template": {"spec": {"nodeClassRef": {"group": group, "kind": kind}}}}}
