"""From the flags to a Snapshot and a PricingData, whether they come from files or from a cluster."""

import gc
import time
from contextlib import closing
from typing import TYPE_CHECKING, Any

from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.reporting import progress_line
from kubectl_consolidate.cluster.settings import Settings, flag_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import parse_time
from kubectl_consolidate.disruption.lifecycle import with_drains_held
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.findings.warnings import MetricsNotRead, SettingHidden, SettingInvalid, UsageCaveat
from kubectl_consolidate.sources.catalog.loading import load_pricing
from kubectl_consolidate.sources.controller import corrected, parse_version, with_overrides
from kubectl_consolidate.sources.files.reader import read_files
from kubectl_consolidate.sources.metadata import SourceMetadata
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.sources.parse.deployment import SETTINGS
from kubectl_consolidate.sources.prices import Scrape, read_scrape
from kubectl_consolidate.value import Value, replace

if TYPE_CHECKING:
    from kubectl_consolidate.sources.live.api import Api
    from kubectl_consolidate.sources.prometheus.client import PrometheusAddress
    from kubectl_consolidate.sources.prometheus.reader import ListedServices


class Inputs(Value):
    snapshot: Snapshot
    pricing: PricingData
    scrape: Scrape | None = None  # the one in use


class LogRequest(Value):
    """A request for the controller's log as well, if the cluster is live."""

    nodes: tuple[str, ...] = ()  # if any are given, the log is read only when one of them is not in the cluster

    def is_needed(self, collector: Collector) -> bool:
        present = [each.name for kind in ("Node", "NodeClaim") for each in collector.parsed(kind)]
        wanted = (text.rpartition("/")[2] for text in self.nodes)
        return not self.nodes or not all(any(name.startswith(start) for name in present) for start in wanted)


class UsageRequest(Value):
    """A request for usage from Prometheus as well."""

    nodes: tuple[str, ...] = ()  # if each is the name of a node, only what runs on them matters
    is_extra: bool = False  # if so, a cluster in which no Prometheus is found gets no warning


def load(
    options: Options,
    log: LogRequest | None = None,
    collector: Collector | None = None,
    usage: UsageRequest | None = None,
    api: "Api | None" = None,
) -> Inputs:
    """Read the cluster. No warning is printed: they are all in `snapshot.warnings`.

    A `collector` is given every raw object. Pass `api` if it has already signed in.
    """
    check_flags(options)
    scrape = read_scrape(options.prices) if options.prices else None
    collector = collector or Collector()
    if options.files:
        saved = _with_usage(read_files(options.files, collector), collector, options, usage)
    else:
        from kubectl_consolidate.sources.live.api import connect
        from kubectl_consolidate.sources.live.karpenter_pods import with_log
        from kubectl_consolidate.sources.live.reader import ClusterReader
        from kubectl_consolidate.sources.prometheus.reader import ListedServices

        with closing(api or connect(options.connection)) as api:
            gc.collect(0)  # Importing the client leaves megabytes of garbage, which the cluster can then reuse.
            with progress_line() as progress:
                reader = ClusterReader(api, collector, progress, with_metrics=not options.prices)
                saved = reader.read()
                if log and log.is_needed(collector):
                    progress(f"Reading Karpenter's log from {api.context}")
                    saved = with_log(saved, api, collector.controller)
            saved = _with_usage(saved, collector, options, usage, ListedServices(api, reader.services))
    if scrape:
        saved = replace(saved, warnings=tuple(each for each in saved.warnings if not isinstance(each, MetricsNotRead)))
    # A snapshot's settings already hold the version that its own scrape gave.
    states_version = scrape or (None if saved.settings else saved.scrape)
    scrape = scrape or saved.scrape
    snapshot = corrected(
        replace(saved.snapshot(collector, now=parse_now(options.now)), counters=scrape.counters if scrape else None),
        version=options.karpenter_version,
        gates=options.feature_gates,
        running=parse_version(states_version.version) if states_version else None,
    )
    snapshot = _with_setting_flags(with_drains_held(snapshot), options)
    pricing = load_pricing(snapshot, scrape, options.catalog, saved.catalog)
    pricing = _with_commitments(pricing, options, saved, snapshot)
    warnings = tuple(dict.fromkeys((*snapshot.warnings, *pricing.warnings)))
    return Inputs(replace(snapshot, warnings=warnings), pricing, scrape)


def check_flags(options: Options) -> None:
    """Refuse a mistake in a flag, which should not wait for a long read."""
    parse_now(options.now)
    with_overrides(Settings(), version=options.karpenter_version, gates=options.feature_gates)
    _parse_setting_flags(options)
    prometheus_address(options)


def parse_now(text: str | None) -> float | None:
    try:
        return None if text is None else parse_time(text)
    except ValueError as error:
        raise UsageError(f"--now: {error}") from None


def _parse_setting_flags(options: Options) -> dict[str, Any]:
    """Return the fields of Settings that flags correct. Each flag is read as the variable of the same name is."""
    fields = {}
    for variable, text in options.settings.items():
        field, read = SETTINGS[variable]
        try:
            fields[field] = read(text)
        except ValueError as error:
            raise UsageError(f"{flag_of(variable)}: {error}") from None
    return fields


def _with_setting_flags(snapshot: Snapshot, options: Options) -> Snapshot:
    """Correct the settings, and withdraw the warnings that the flags answer."""
    answered = {warning(variable) for variable in options.settings for warning in (SettingHidden, SettingInvalid)}
    return replace(
        snapshot,
        settings=replace(snapshot.settings, **_parse_setting_flags(options)),
        warnings=tuple(warning for warning in snapshot.warnings if warning not in answered),
    )


def prometheus_address(options: Options) -> "PrometheusAddress | None":
    if options.prometheus is None and options.prometheus_headers:
        raise UsageError("--prometheus-header needs --prometheus URL")
    if options.prometheus is None or options.prometheus.lower() == "off":
        return None
    from kubectl_consolidate.sources.prometheus.client import parse_address

    return parse_address(options.prometheus, options.prometheus_headers)


def _with_usage(
    saved: SourceMetadata,
    collector: Collector,
    options: Options,
    request: UsageRequest | None,
    services: "ListedServices | None" = None,
) -> SourceMetadata:
    """Add the usage that Prometheus has. Files keep the usage that they hold, unless --prometheus says otherwise."""
    others = tuple(each for each in saved.warnings if not isinstance(each, UsageCaveat))
    if (options.prometheus or "").lower() == "off":
        return replace(saved, usage=(), warnings=others)
    if request is None:
        return replace(saved, warnings=others)
    source = prometheus_address(options) or services
    if source is None:
        return saved
    from kubectl_consolidate.sources.prometheus.reader import read_usage

    at = min(parse_now(options.now) or saved.captured_at or collector.newest_time, time.time())
    with progress_line() as progress:
        reading = read_usage(source, collector, at, request.nodes, progress)
    if reading.warning and (reading.was_found or not request.is_extra):
        others += (reading.warning,)
    return replace(saved, usage=reading.histories, warnings=others)


def _with_commitments(pricing: PricingData, options: Options, saved: SourceMetadata, snapshot: Snapshot) -> PricingData:
    paths, stored = options.commitments, (saved.catalog or {}).get("commitments")
    if not paths and stored is None:
        return pricing
    if options.output.discount:
        raise UsageError(
            f"--discount cannot go with {'--commitments' if paths else 'the commitments in this snapshot'}: they hold "
            "their own discounts, and a saving under them is not a share of its list price. Leave out --discount"
        )
    from kubectl_consolidate.sources.catalog.commitments import with_commitments

    return with_commitments(pricing, paths, stored, snapshot)
