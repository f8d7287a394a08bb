"""The log of every controller replica, and of its previous run. A standby may be a former leader."""

import codecs
from collections.abc import Mapping
from functools import partial

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.recording import LOG_KIND, ControllerLog
from kubectl_consolidate.findings.warnings.logs import LogNotRead
from kubectl_consolidate.sources.live.api import Api
from kubectl_consolidate.sources.live.failures import ApiError, Forbidden
from kubectl_consolidate.sources.live.leader import USUAL_CONTROLLER, controller_pods
from kubectl_consolidate.sources.live.resources import PODS
from kubectl_consolidate.sources.logs.exports import read_log
from kubectl_consolidate.sources.logs.lines import LogBuilder
from kubectl_consolidate.sources.parse.deployment import Controller
from kubectl_consolidate.sources.parse.values import Raw, part
from kubectl_consolidate.value import Value

PERMISSION = "get pods/log"
# A kubelet that cannot be reached shows only as silence.
_TIMEOUT = 20.0


class LogReading(Value):
    log: ControllerLog | None = None
    unreadable: Mapping[str, str] = {}
    warnings: tuple[Caveat, ...] = ()


def read_logs(api: Api, controller: Controller | None) -> LogReading:
    """Nothing here is fatal, since the events still tell of the last hour. A hosted Karpenter has no pods."""
    controller = controller or USUAL_CONTROLLER
    try:
        pods = controller_pods(api, controller)
    except ApiError as error:
        return LogReading(warnings=(LogNotRead("Karpenter", error.detail),))
    builder = LogBuilder()
    warnings: list[Caveat] = []
    for pod in pods:
        namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        path = f"{PODS.path(namespace)}/{name}/log"
        for query in _runs(pod, controller.settings.container):
            try:
                api.in_time(path, partial(_read_run, api, path, query, builder))
            except Forbidden:
                return LogReading(builder.build(), {LOG_KIND: PERMISSION}, tuple(warnings))
            except (ApiError, ValueError) as error:
                run = "the previous run of " if "previous" in query else ""
                cause = error.detail if isinstance(error, ApiError) else str(error)
                warnings.append(LogNotRead(f"{run}pod {namespace}/{name}", cause))
    return LogReading(builder.build(), warnings=tuple(warnings))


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
    with api.open(path, query, accept="*/*", timeout=_TIMEOUT) as response:
        chunks = codecs.iterdecode(response.stream(2**16), "utf-8", errors="replace")
        read_log(chunks, builder)
