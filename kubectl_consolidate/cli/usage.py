"""From --prometheus and a command's needs to the usage that it works with."""

import time
from typing import TYPE_CHECKING

from kubectl_consolidate.cli.options import InputOptions
from kubectl_consolidate.cli.progress import progress_line
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.findings.warnings.live import UsageCaveat
from kubectl_consolidate.sources.metadata import SourceMetadata
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.sources.parse.kinds import WORKLOAD_KINDS
from kubectl_consolidate.value import Value, replace

if TYPE_CHECKING:
    from kubectl_consolidate.sources.prometheus.discovery import ListedServices
    from kubectl_consolidate.sources.prometheus.flags import PrometheusAddress


class UsageRequest(Value):
    """Asks for usage from Prometheus as well."""

    nodes: tuple[str, ...] = ()  # if each is the name of a node, only what runs on them matters
    is_extra: bool = False  # if so, a cluster in which no Prometheus is found gets no warning


def prometheus_address(flags: InputOptions) -> "PrometheusAddress | None":
    if flags.prometheus is None or _is_off(flags):
        if flags.prometheus_headers and not _is_off(flags):
            raise UsageError("--prometheus-header needs --prometheus URL")
        return None
    from kubectl_consolidate.sources.prometheus.flags import parse_address

    return parse_address(flags.prometheus, flags.prometheus_headers)


def with_usage(
    saved: SourceMetadata,
    collector: Collector,
    flags: InputOptions,
    request: UsageRequest | None,
    now: float | None,
    services: "ListedServices | None" = None,
) -> SourceMetadata:
    """Files keep the usage that they hold, unless --prometheus says otherwise."""
    others = tuple(each for each in saved.warnings if not isinstance(each, UsageCaveat))
    if _is_off(flags):
        return replace(saved, usage=(), warnings=others)
    if request is None:
        return replace(saved, warnings=others)
    source = prometheus_address(flags) or services
    if source is None:
        return saved
    from kubectl_consolidate.sources.prometheus.reader import read_usage

    are_nodes = set(request.nodes) <= {node.name for node in collector.parsed("Node")}
    with progress_line() as show:
        reading = read_usage(
            source,
            collector.parsed("Pod"),
            {each.ref: each for kind in WORKLOAD_KINDS for each in collector.parsed(kind)},
            at=min(now or saved.captured_at or collector.newest_time, time.time()),
            nodes=request.nodes if are_nodes else (),
            progress=show,
        )
    if reading.warning and (reading.was_found or not request.is_extra):
        others += (reading.warning,)
    return replace(saved, usage=reading.histories, warnings=others)


def _is_off(flags: InputOptions) -> bool:
    return (flags.prometheus or "").lower() == "off"
