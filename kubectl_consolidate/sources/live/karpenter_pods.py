"""What only the pods of Karpenter's controller can tell: the leader's metrics, and every replica's log."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import LOG_KIND
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.findings.warnings import ControllerNotRunning, LogNotRead, MetricsNotRead
from kubectl_consolidate.sources.live.api import Api
from kubectl_consolidate.sources.live.failures import ApiError, Forbidden, TimedOut
from kubectl_consolidate.sources.live.portforward import get_from_pod
from kubectl_consolidate.sources.live.resources import PODS
from kubectl_consolidate.sources.logs.exports import read_log
from kubectl_consolidate.sources.logs.lines import LogBuilder
from kubectl_consolidate.sources.metadata import SourceMetadata
from kubectl_consolidate.sources.parse.deployment import DEFAULT_LEASE, Controller
from kubectl_consolidate.sources.parse.values import Raw, part
from kubectl_consolidate.sources.prices import Scrape, parse_scrape
from kubectl_consolidate.value import Value, replace

# Where to look when the Deployment was not found, or could not be read.
USUAL_CONTROLLER = Controller(
    Settings(), {"app.kubernetes.io/name": "karpenter"}, lease=Ref("Lease", "kube-system", DEFAULT_LEASE.name)
)
# Where a firewall drops the proxy's packets, as is common on EKS, only a timeout tells.
PROXY_TIMEOUT = 4.0
PORT_FORWARD_TIMEOUT = 15.0
MAX_REPLICAS = 3
# A kubelet that cannot be reached shows only as silence.
_LOG_TIMEOUT = 20.0


class Metrics(Value):
    scrape: Scrape | None = None
    warning: Caveat | None = None
    missing_permission: str = ""


class _Route(Value):
    name: str
    permission: str
    fetch: Callable[[Api, str, int], bytes]  # from a pod's path and port


def _through_proxy(api: Api, pod_path: str, port: int) -> bytes:
    return api.read(f"{pod_path}:{port}/proxy/metrics", accept="text/plain, */*", timeout=PROXY_TIMEOUT)


def _through_port_forward(api: Api, pod_path: str, port: int) -> bytes:
    return api.in_time(pod_path, partial(get_from_pod, api, pod_path, port, "/metrics", timeout=PORT_FORWARD_TIMEOUT))


_ROUTES = (
    _Route("API proxy", "get pods/proxy", _through_proxy),
    _Route("port-forward", "get,create pods/portforward", _through_port_forward),
)


def _replicas(api: Api, controller: Controller, field_selector: str = "") -> Sequence[Raw]:
    deployment = controller.settings.deployment
    labels = controller.pod_labels or USUAL_CONTROLLER.pod_labels
    selector = ",".join(f"{key}={value}" for key, value in sorted(labels.items()))
    query = {"labelSelector": selector, "fieldSelector": field_selector}
    return api.list_all(PODS, query, namespace=deployment.namespace if deployment else "").items


def _name(pod: Raw) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def _path(pod: Raw) -> str:
    return f"{PODS.path(pod['metadata']['namespace'])}/{pod['metadata']['name']}"


def _holds_lease(pod: Raw, holder: str) -> bool:
    """Return whether `<hostname>_<uuid>` names the pod. On the host's network, a pod has its node's name."""
    hostname, node = holder.rpartition("_")[0], pod["spec"].get("nodeName", "")
    return bool(hostname) and hostname in (pod["metadata"]["name"], node, node.partition(".")[0])


def _is_down(pod: Raw, controller: Controller) -> bool:
    """Return whether the controller's container waits or has exited. A pod in a crash loop stays in phase Running."""
    states = {each.get("name"): each.get("state", {}) for each in pod["status"].get("containerStatuses", ())}
    return not {"waiting", "terminated"}.isdisjoint(states.get(controller.settings.container, ()))


def read_metrics(api: Api, controller: Controller, holder: str) -> Metrics:
    """Scrape the Lease's holder, which may be unknown. A standby gives the version, but neither prices nor counters."""
    running = (pod for pod in _replicas(api, controller, "status.phase=Running") if not _is_down(pod, controller))
    pods = sorted(running, key=lambda pod: (not _holds_lease(pod, holder), _name(pod)))[:MAX_REPLICAS]
    deployment = controller.settings.deployment
    if not pods:
        return Metrics(warning=ControllerNotRunning(str(deployment)) if deployment else None)
    failures: dict[_Route, ApiError] = {}
    scrapes = []
    for pod in pods:
        scrape = _scrape(api, pod, controller.metrics_port, failures)
        if scrape and scrape.gauges:
            return Metrics(scrape)
        scrapes.append(scrape)
    if scrapes[0] and (_holds_lease(pods[0], holder) or len(pods) == 1):
        return Metrics(scrapes[0])
    standby = next((Scrape({}, scrape.version) for scrape in scrapes if scrape), None)
    if all(scrapes):
        return Metrics(standby)
    causes = tuple(f"{route.name}: {_cause(route, error)}" for route, error in failures.items())
    missing = next((route.permission for route, error in failures.items() if isinstance(error, Forbidden)), "")
    return Metrics(standby, MetricsNotRead(_name(pods[scrapes.index(None)]), causes), missing)


def _scrape(api: Api, pod: Raw, port: int, failures: dict[_Route, ApiError]) -> Scrape | None:
    """Try each route, and note in `failures` why it failed. One that would fail for every pod is not tried again."""
    for route in _ROUTES:
        if not isinstance(failures.get(route), Forbidden | TimedOut):
            try:
                return parse_scrape(route.fetch(api, _path(pod), port).decode().split("\n"))
            except ApiError as error:
                failures[route] = error
            except ValueError as error:
                failures[route] = ApiError(f"malformed metrics, {error}")
    return None


def _cause(route: _Route, error: ApiError) -> str:
    if isinstance(error, Forbidden):
        return f"needs permission to {route.permission}"
    return "timed out" if isinstance(error, TimedOut) else error.detail


def with_log(saved: SourceMetadata, api: Api, controller: Controller | None) -> SourceMetadata:
    """Add the log of every replica and of its previous run, since a standby may be a former leader.

    Nothing here is fatal, since the events still tell of the last hour. A hosted Karpenter has no pods.
    """
    controller = controller or USUAL_CONTROLLER
    try:
        pods = _replicas(api, controller)
    except ApiError as error:
        return replace(saved, warnings=(*saved.warnings, LogNotRead("Karpenter", error.detail)))
    builder, warnings = LogBuilder(), list(saved.warnings)
    runs = [(pod, query) for pod in pods for query in _runs(pod, controller.settings.container)]
    for pod, query in runs:
        path = f"{_path(pod)}/log"
        try:
            api.in_time(path, partial(_read_run, api, path, query, builder))
        except Forbidden:
            saved = replace(saved, unreadable={**saved.unreadable, LOG_KIND: "get pods/log"})
            break
        except (ApiError, ValueError) as error:
            run = "the previous run of " if "previous" in query else ""
            cause = error.detail if isinstance(error, ApiError) else str(error)
            warnings.append(LogNotRead(f"{run}pod {_name(pod)}", cause))
    return replace(saved, log=builder.build(), warnings=tuple(warnings))


def _runs(pod: Raw, container: str) -> list[dict[str, str]]:
    """Return a query for the container's current run, and one for its previous run if it has restarted."""
    names = [each["name"] for each in part(pod, "spec").get("containers", ())]
    status = part(pod, "status")
    if status.get("phase") == "Pending" or not names:
        return []
    container = container if container in names else names[0]
    restarted = any(
        each.get("name") == container and each.get("restartCount") for each in status.get("containerStatuses") or ()
    )
    current = {"container": container}
    return [current, {**current, "previous": "true"}] if restarted else [current]


def _read_run(api: Api, path: str, query: Mapping[str, str], builder: LogBuilder) -> None:
    with api.open(path, query, accept="*/*", timeout=_LOG_TIMEOUT) as response:
        chunks = codecs.iterdecode(response.stream(2**16), "utf-8", errors="replace")
        read_log(chunks, builder)
