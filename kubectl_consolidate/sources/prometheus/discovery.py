"""The Services that may answer for Prometheus, by the labels that the usual charts give them."""

from collections.abc import Sequence
from functools import partial
from urllib.parse import quote

from kubectl_consolidate.sources.live.api import Api
from kubectl_consolidate.sources.live.failures import ApiError
from kubectl_consolidate.sources.live.resources import SERVICES
from kubectl_consolidate.sources.parse.values import Raw, part
from kubectl_consolidate.sources.prometheus.client import Route, ask_service
from kubectl_consolidate.value import Value

# By name, or by name and component: the prefix of the query API. Long-term stores come first, because the Prometheus
# that feeds one may keep only hours.
_PREFIXES = {
    "thanos-query": "",
    "thanos-querier": "",
    "thanos/query": "",
    "vmsingle": "",
    "victoria-metrics-single": "",
    "vmselect": "/select/0/prometheus",
    "victoria-metrics-cluster/vmselect": "/select/0/prometheus",
    "mimir/query-frontend": "/prometheus",
    "kube-prometheus-stack-prometheus": "",
    "prometheus-operator-prometheus": "",
    "rancher-monitoring-prometheus": "",
    "prometheus-prometheus": "",
    "stack-prometheus": "",
    "prometheus-server": "",
    "prometheus/server": "",
    "prometheus/prometheus": "",
    "prometheus": "",
    "prometheus-operated": "",
}
_HTTP_PORTS = ("http-web", "web", "http", "http-metrics")


class ListedServices(Value):
    """The Services that came with the rest of a live cluster, or why they did not."""

    api: Api
    items: Sequence[Raw] | ApiError


def find_services(services: ListedServices) -> dict[str, Route]:
    """Return a route for each, by namespace and name, the likeliest first."""
    if isinstance(services.items, ApiError):
        raise services.items
    routes: dict[str, Route] = {}
    for product, prefix in _PREFIXES.items():
        for raw in services.items:
            if product in _names(raw) and (port := _http_port(raw)):
                namespace, name = raw["metadata"]["namespace"], raw["metadata"]["name"]
                path = f"{SERVICES.path(quote(namespace, safe=''))}/{quote(name, safe='')}:{port}/proxy{prefix}"
                routes.setdefault(f"{namespace}/{name}", partial(ask_service, services.api, path))
    return routes


def _names(service: Raw) -> set[str]:
    labels = part(service, "metadata", "labels")
    names = {labels.get("app.kubernetes.io/name"), labels.get("app")}
    if component := labels.get("app.kubernetes.io/component") or labels.get("component"):
        # A chart may give its name to its exporters too.
        names = {f"{name}/{component}" for name in names} | (names - {"prometheus"})
    return {*filter(None, names), service["metadata"]["name"]}


def _http_port(service: Raw) -> int | None:
    ports = [each for each in part(service, "spec").get("ports") or () if "grpc" not in each.get("name", "")]
    ports.sort(key=lambda each: each.get("name") not in _HTTP_PORTS)
    return ports[0].get("port") if ports else None
