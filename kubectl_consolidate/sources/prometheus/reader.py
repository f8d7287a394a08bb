"""Finds this cluster's Prometheus among its Services and reads it, within a deadline. Nothing here is fatal."""

import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from urllib.parse import quote

from kubectl_consolidate.cluster.owners import controller_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.usage import DAYS_OF_PROOF, UsageHistory
from kubectl_consolidate.findings.warnings import (
    PrometheusNotFound,
    PrometheusNotRead,
    UsageCaveat,
    UsageHistoryShort,
    UsagePartlyRead,
)
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.progress import Progress
from kubectl_consolidate.sources.live.api import Api
from kubectl_consolidate.sources.live.failures import ApiError, Forbidden
from kubectl_consolidate.sources.live.jobs import a_few_at_a_time
from kubectl_consolidate.sources.live.resources import SERVICES
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.sources.parse.fields import WORKLOAD_KINDS
from kubectl_consolidate.sources.parse.values import Raw, part
from kubectl_consolidate.sources.prometheus.client import (
    Prometheus,
    PrometheusAddress,
    Route,
    ask_service,
    ask_url,
    matchers,
)
from kubectl_consolidate.sources.prometheus.history import MEMORY, PodLineage, read_histories
from kubectl_consolidate.value import Value, replace

DEADLINE_SECONDS = 45.0
# A security group that does not admit the control plane shows only as silence.
PROBE_SECONDS = 5.0
_MOST_SERVICES = 4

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


class UsageReading(Value):
    histories: tuple[UsageHistory, ...] = ()
    warning: UsageCaveat | None = None
    was_found: bool = True


def read_usage(
    source: PrometheusAddress | ListedServices,
    collector: Collector,
    at: float,
    nodes: Collection[str],
    progress: Progress,
) -> UsageReading:
    """Read the usage up to a time. If `nodes` are names of nodes, only the namespaces with a pod on one are read."""
    namespaces = wanted = _by_namespace(collector.parsed("Pod"))
    if nodes and set(nodes) <= {node.name for node in collector.parsed("Node")}:
        wanted = {name: pods for name, pods in namespaces.items() if any(pod.node_name in nodes for pod in pods)}
    if not wanted:
        return UsageReading()
    progress("Looking for Prometheus")
    try:
        routes: Mapping[str, Route] = (
            _find_services(source) if isinstance(source, ListedServices) else {"": partial(ask_url, source)}
        )
    except ApiError as error:
        cause = "you may not list services" if isinstance(error, Forbidden) else error.detail
        return UsageReading(warning=PrometheusNotRead("", cause), was_found=False)
    if not routes:
        return UsageReading(warning=PrometheusNotFound(), was_found=False)
    workloads = {each.ref: each for kind in WORKLOAD_KINDS for each in collector.parsed(kind)}
    deadline = time.monotonic() + DEADLINE_SECONDS
    refusals = []
    for service, route in list(routes.items())[:_MOST_SERVICES]:
        prometheus = Prometheus(route, at, deadline)
        try:
            replace(prometheus, deadline=min(deadline, time.monotonic() + PROBE_SECONDS)).query("vector(1)")
            labels = _cluster_labels(prometheus, namespaces)
        except ApiError as error:
            refusals.append(PrometheusNotRead(service, str(error)))
            continue
        jobs = [
            partial(read_histories, prometheus, {**labels, "namespace": namespace}, PodLineage(pods, workloads))
            for namespace, pods in wanted.items()
        ]
        return _read_namespaces(service, jobs, progress)
    return UsageReading(warning=refusals[0])


def _by_namespace(pods: Sequence[Pod]) -> Mapping[str, Sequence[Pod]]:
    """Group the running pods. The largest namespace comes first, so the deadline cuts off those that matter least."""
    found = grouped((pod for pod in pods if pod.active and pod.node_name), lambda pod: pod.namespace)
    return dict(sorted(found.items(), key=lambda entry: -len(entry[1])))


def _read_namespaces(
    service: str, jobs: Sequence[Callable[[], list[UsageHistory]]], progress: Progress
) -> UsageReading:
    """Run the job of each namespace, and say what is missing."""
    histories: list[UsageHistory] = []
    causes = []
    progress("Reading usage from Prometheus")
    for done, job in enumerate(a_few_at_a_time(jobs), 1):
        try:
            histories += job.result()
        except ApiError as failure:
            causes.append(str(failure))
        progress(f"Reading usage from Prometheus: {done} of {len(jobs)} namespaces")

    days = max((each.days for each in histories), default=0)
    warning: UsageCaveat | None = None
    if len(causes) == len(jobs):
        warning = PrometheusNotRead(service, min(causes))
    elif causes:
        warning = UsagePartlyRead(len(causes), len(jobs), min(causes))
    elif days < DAYS_OF_PROOF:
        warning = UsageHistoryShort(round(days * 86400))
    return UsageReading(tuple(sorted(histories, key=lambda each: (each.workload, each.container))), warning)


def _find_services(services: ListedServices) -> dict[str, Route]:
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


def _cluster_labels(prometheus: Prometheus, pods_by_namespace: Mapping[str, Sequence[Pod]]) -> dict[str, str]:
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
