"""Finds this cluster's Prometheus and reads it, within a deadline. Nothing here is fatal."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.usage import DAYS_OF_PROOF, UsageHistory
from kubectl_consolidate.findings.warnings.live import (
    PrometheusNotFound,
    PrometheusNotRead,
    UsageCaveat,
    UsageHistoryShort,
    UsagePartlyRead,
)
from kubectl_consolidate.progress import Progress
from kubectl_consolidate.sources.live.failures import ApiError, Forbidden
from kubectl_consolidate.sources.live.jobs import a_few_at_a_time
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.sources.parse.fields import WORKLOAD_KINDS
from kubectl_consolidate.sources.prometheus.client import Prometheus, PrometheusAddress, Route, ask_url
from kubectl_consolidate.sources.prometheus.discovery import ListedServices, cluster_labels, find_services
from kubectl_consolidate.sources.prometheus.history import PodLineage, read_histories
from kubectl_consolidate.value import Value, replace

DEADLINE_SECONDS = 45.0
# A security group that does not admit the control plane shows only as silence.
PROBE_SECONDS = 5.0
_MOST_SERVICES = 4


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
            find_services(source) if isinstance(source, ListedServices) else {"": partial(ask_url, source)}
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
            labels = cluster_labels(prometheus, namespaces)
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
    found: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.active and pod.node_name:
            found[pod.namespace].append(pod)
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
