"""The Services that may answer for Prometheus, by the labels that the usual charts give them."""

from functools import partial
from urllib.parse import quote

from kubectl_consolidate.sources.live.api import Api
from kubectl_consolidate.sources.live.jobs import optional_list
from kubectl_consolidate.sources.live.resources import SERVICES
from kubectl_consolidate.sources.parse.values import Raw, part
from kubectl_consolidate.sources.prometheus.client import Route, ask_service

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


def find_services(api: Api) -> dict[str, Route]:
    """Return a route for each, by namespace and name, the likeliest first."""
    services = [raw for page in optional_list(api.pages(SERVICES)) for raw in page.items]
    routes: dict[str, Route] = {}
    for product, prefix in _PREFIXES.items():
        for raw in services:
            if product in _names(raw) and (port := _http_port(raw)):
                namespace, name = raw["metadata"]["namespace"], raw["metadata"]["name"]
                path = f"{SERVICES.path(quote(namespace, safe=''))}/{quote(name, safe='')}:{port}/proxy{prefix}"
                routes.setdefault(f"{namespace}/{name}", partial(ask_service, api, path))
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
