"""The Services that may answer for Prometheus, and whether a store has this cluster's series."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from urllib.parse import quote

from kubectl_consolidate.cluster.owners import controller_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.sources.live.api import Api
from kubectl_consolidate.sources.live.failures import ApiError
from kubectl_consolidate.sources.live.resources import SERVICES
from kubectl_consolidate.sources.parse.values import Raw, part
from kubectl_consolidate.sources.prometheus.client import Prometheus, Route, ask_service, matchers
from kubectl_consolidate.sources.prometheus.history import MEMORY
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
_CLUSTER_LABEL = re.compile(r"((k8s|kube|kubernetes|eks)_?)?cluster(_?(name|id))?", re.IGNORECASE | re.ASCII)
_NODE_LABELS = ("node", "instance", "kubernetes_io_hostname")
_OWNERS_OF_RANDOM_NAMES = ("ReplicaSet", "DaemonSet", "Job")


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


def cluster_labels(prometheus: Prometheus, pods_by_namespace: Mapping[str, Sequence[Pod]]) -> dict[str, str]:
    """Return the labels that select this cluster's series. Raise ApiError if the store has none."""
    for namespace, pods in pods_by_namespace.items():
        recent = f"last_over_time({MEMORY}{{{matchers({'namespace': namespace})}}}[1h])"
        found = [each.labels for each in prometheus.query(f"max without (id, name, image, container) ({recent})")]
        # One that our series lack counts too: a central store often labels only the other clusters.
        names = sorted({"cluster", *(name for labels in found for name in labels if _CLUSTER_LABEL.fullmatch(name))})
        by_name = {pod.name: pod for pod in pods}
        votes = Counter(
            tuple((name, labels.get(name, "")) for name in names)
            for labels in found
            if (pod := by_name.get(labels.get("pod", ""))) and _is_about(pod, labels)
        )
        if votes:
            return dict(votes.most_common(1)[0][0])
    raise ApiError("it has no series of this cluster's pods")


def _is_about(pod: Pod, labels: Mapping[str, str]) -> bool:
    """Any cluster may have a `postgres-0`, so such a name proves nothing without its node."""
    if any(labels.get(name) == pod.node_name for name in _NODE_LABELS):
        return True
    owner = controller_of(pod.owners)
    return "node" not in labels and owner is not None and owner.kind in _OWNERS_OF_RANDOM_NAMES
