"""Finds this cluster's Prometheus and reads it, within a deadline. Nothing here is fatal."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.usage import DAYS_OF_PROOF, UsageHistory
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.findings.warnings.live import (
    PrometheusNotFound,
    PrometheusNotRead,
    UsageCaveat,
    UsageHistoryShort,
    UsagePartlyRead,
)
from kubectl_consolidate.sources.live.api import MAX_PARALLEL
from kubectl_consolidate.sources.live.failures import ApiError, Forbidden
from kubectl_consolidate.sources.live.jobs import Jobs
from kubectl_consolidate.sources.prometheus.client import Prometheus, Route, ask_url
from kubectl_consolidate.sources.prometheus.discovery import ListedServices, cluster_labels, find_services
from kubectl_consolidate.sources.prometheus.flags import PrometheusAddress
from kubectl_consolidate.sources.prometheus.history import PodLineage, read_histories
from kubectl_consolidate.value import Value, replace

DEADLINE_SECONDS = 45.0
# A security group that does not admit the control plane shows only as silence.
PROBE_SECONDS = 5.0
_MOST_SERVICES = 4

_Namespaces = Mapping[str, Sequence[Pod]]


class UsageReading(Value):
    histories: tuple[UsageHistory, ...] = ()
    warning: UsageCaveat | None = None
    was_found: bool = True


def read_usage(
    source: PrometheusAddress | ListedServices,
    pods: Sequence[Pod],
    workloads: Mapping[Ref, Workload],
    *,
    at: float,
    nodes: Collection[str] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> UsageReading:
    """If `nodes` are given, only the namespaces with a pod on one of them are read."""
    namespaces = _by_namespace(pods)
    wanted = {
        name: members
        for name, members in namespaces.items()
        if not nodes or any(pod.node_name in nodes for pod in members)
    }
    if not wanted:
        return UsageReading()
    progress("Looking for Prometheus")
    try:
        routes = _routes(source)
    except ApiError as error:
        cause = "you may not list services" if isinstance(error, Forbidden) else error.detail
        return UsageReading(warning=PrometheusNotRead("", cause), was_found=False)
    if not routes:
        return UsageReading(warning=PrometheusNotFound(), was_found=False)
    deadline = time.monotonic() + DEADLINE_SECONDS
    refusals = []
    for service, route in list(routes.items())[:_MOST_SERVICES]:
        prometheus = Prometheus(route, at, deadline)
        try:
            replace(prometheus, deadline=min(deadline, time.monotonic() + PROBE_SECONDS)).query("vector(1)")
            labels = cluster_labels(prometheus, namespaces)
        except ApiError as error:
            refusals.append(PrometheusNotRead(service, str(error)))
        else:
            return _read_namespaces(prometheus, service, labels, wanted, workloads, progress)
    return UsageReading(warning=refusals[0])


def _routes(source: PrometheusAddress | ListedServices) -> Mapping[str, Route]:
    return {"": partial(ask_url, source)} if isinstance(source, PrometheusAddress) else find_services(source)


def _by_namespace(pods: Sequence[Pod]) -> _Namespaces:
    """The largest come first, so that the deadline cuts off those that matter least."""
    found: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.active and pod.node_name:
            found[pod.namespace].append(pod)
    return dict(sorted(found.items(), key=lambda entry: -len(entry[1])))


def _read_namespaces(
    prometheus: Prometheus,
    service: str,
    labels: Mapping[str, str],
    namespaces: _Namespaces,
    workloads: Mapping[Ref, Workload],
    progress: Callable[[str], None],
) -> UsageReading:
    histories: list[UsageHistory] = []
    outcomes: list[ApiError | None] = []

    def finish(failure: ApiError | None) -> None:
        outcomes.append(failure)
        progress(f"Reading usage from Prometheus: {len(outcomes)} of {len(namespaces)} namespaces")

    jobs = Jobs(MAX_PARALLEL)
    for namespace, pods in namespaces.items():
        lineage = PodLineage(pods, workloads)
        jobs.add(read_histories(prometheus, {**labels, "namespace": namespace}, lineage), histories.append, finish)
    progress("Reading usage from Prometheus")
    jobs.run()

    causes = sorted(str(failure) for failure in outcomes if failure)
    days = max((each.days for each in histories), default=0)
    warning: UsageCaveat | None = None
    if len(causes) == len(namespaces):
        warning = PrometheusNotRead(service, causes[0])
    elif causes:
        warning = UsagePartlyRead(len(causes), len(namespaces), causes[0])
    elif days < DAYS_OF_PROOF:
        warning = UsageHistoryShort(round(days * 86400))
    return UsageReading(tuple(sorted(histories, key=lambda each: (each.workload, each.container))), warning)
