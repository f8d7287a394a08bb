"""The leader's /metrics: through the API server's proxy, or else through a port-forward."""

from collections.abc import Callable
from functools import partial

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.findings.warnings.live import ControllerNotRunning, MetricsNotRead
from kubectl_consolidate.sources.live.api import Api
from kubectl_consolidate.sources.live.failures import ApiError, Forbidden, TimedOut
from kubectl_consolidate.sources.live.leader import Replica, running_replicas
from kubectl_consolidate.sources.live.portforward import get_from_pod
from kubectl_consolidate.sources.parse.deployment import Controller
from kubectl_consolidate.sources.prices import Scrape, parse_scrape
from kubectl_consolidate.value import Value

# Where a firewall drops the proxy's packets, as is common on EKS, only a timeout tells.
PROXY_TIMEOUT = 4.0
PORT_FORWARD_TIMEOUT = 15.0
MAX_REPLICAS = 3


class Metrics(Value):
    scrape: Scrape | None = None
    warning: Caveat | None = None
    missing_permission: str = ""


class _Route(Value):
    name: str
    permission: str
    fetch: Callable[[Api, Replica, int], bytes]


def _through_proxy(api: Api, replica: Replica, port: int) -> bytes:
    return api.read(f"{replica.path}:{port}/proxy/metrics", accept="text/plain, */*", timeout=PROXY_TIMEOUT)


def _through_port_forward(api: Api, replica: Replica, port: int) -> bytes:
    fetch = partial(get_from_pod, api, replica.path, port, "/metrics", timeout=PORT_FORWARD_TIMEOUT)
    return api.in_time(replica.path, fetch)


_ROUTES = (
    _Route("API proxy", "get pods/proxy", _through_proxy),
    _Route("port-forward", "get,create pods/portforward", _through_port_forward),
)


def read_metrics(api: Api, controller: Controller, holder: str) -> Metrics:
    """`holder` is the Lease's, or empty. A standby gives the version, but neither prices nor counters."""
    replicas = running_replicas(api, controller, holder)[:MAX_REPLICAS]
    deployment = controller.settings.deployment
    if not replicas:
        return Metrics(warning=ControllerNotRunning(str(deployment)) if deployment else None)
    scraper = _Scraper(api, controller.metrics_port)
    answers = {}
    for replica in replicas:
        if scrape := scraper.scrape(replica):
            if scrape.gauges:
                return Metrics(scrape)
            answers[replica] = scrape
    first = replicas[0]
    if first in answers and (first.is_holder(holder) or len(replicas) == 1):
        return Metrics(answers[first])
    standby = next((Scrape({}, scrape.version) for scrape in answers.values()), None)
    if len(answers) == len(replicas):
        return Metrics(standby)
    unread = next(replica for replica in replicas if replica not in answers)
    return Metrics(standby, scraper.explain(unread), scraper.missing_permission)


class _Scraper:
    """Remembers why each route failed, and does not retry one that would fail for every pod."""

    def __init__(self, api: Api, port: int) -> None:
        self._api = api
        self._port = port
        self._failures: dict[_Route, ApiError] = {}

    def scrape(self, replica: Replica) -> Scrape | None:
        for route in _ROUTES:
            if not isinstance(self._failures.get(route), Forbidden | TimedOut):
                try:
                    return parse_scrape(route.fetch(self._api, replica, self._port).decode().split("\n"))
                except ApiError as error:
                    self._failures[route] = error
                except ValueError as error:
                    self._failures[route] = ApiError(f"malformed metrics, {error}")
        return None

    @property
    def missing_permission(self) -> str:
        return next((route.permission for route, error in self._failures.items() if isinstance(error, Forbidden)), "")

    def explain(self, replica: Replica) -> MetricsNotRead:
        causes = tuple(f"{route.name}: {_cause(route, error)}" for route, error in self._failures.items())
        return MetricsNotRead(f"{replica.namespace}/{replica.name}", causes)


def _cause(route: _Route, error: ApiError) -> str:
    if isinstance(error, Forbidden):
        return f"needs permission to {route.permission}"
    return "timed out" if isinstance(error, TimedOut) else error.detail
