"""From the flags to a Snapshot and a PricingData, whether they come from files or from a cluster."""

import time
from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING

from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.progress import progress_line
from kubectl_consolidate.cli.usage import UsageRequest, prometheus_address, with_usage
from kubectl_consolidate.cli.workers import map_slices
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import parse_time
from kubectl_consolidate.disruption.lifecycle import with_drains_held
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.findings.warnings.live import MetricsNotRead
from kubectl_consolidate.sources.catalog.loading import load_pricing
from kubectl_consolidate.sources.controller import corrected, parse_version, with_overrides
from kubectl_consolidate.sources.files.reader import read_files
from kubectl_consolidate.sources.metadata import SourceMetadata
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.sources.prices import Scrape, read_scrape
from kubectl_consolidate.sources.setting_flags import parse_setting_flags, with_setting_flags
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import Value, replace

if TYPE_CHECKING:
    from kubectl_consolidate.playback.trials import TrialMap
    from kubectl_consolidate.sources.live.api import Api
    from kubectl_consolidate.sources.prometheus.discovery import ListedServices

_COUNTED = ("Node", "Pod", "Event")


class Inputs(Value):
    snapshot: Snapshot
    pricing: PricingData


class Capture(Value):
    inputs: Inputs
    scrape: Scrape | None  # the one in use


class LogRequest(Value):
    """Asks for the controller's log as well, if the cluster is live."""

    nodes: tuple[str, ...] = ()  # if any are given, the log is read only when one of them is not in the cluster

    def is_needed(self, collector: Collector) -> bool:
        present = [each.name for kind in ("Node", "NodeClaim") for each in collector.parsed(kind)]
        wanted = (text.rpartition("/")[2] for text in self.nodes)
        return not self.nodes or not all(any(name.startswith(start) for name in present) for start in wanted)


def load(
    options: Options,
    log: LogRequest | None = None,
    collector: Collector | None = None,
    usage: UsageRequest | None = None,
    api: "Api | None" = None,
) -> Inputs:
    """Print no warning: they are all in `snapshot.warnings`. Pass `api` if it has already signed in."""
    return capture(options, collector or Collector(), log, None if collector else map_slices, usage, api).inputs


def capture(
    options: Options,
    collector: Collector,
    log: LogRequest | None = None,
    slice_map: "TrialMap | None" = None,
    usage: UsageRequest | None = None,
    api: "Api | None" = None,
) -> Capture:
    """`load` for a command that saves what it reads. The collector is given every raw object."""
    check_flags(options)
    now = parse_now(options.evaluation.now)
    scrape = read_scrape(options.input.prices) if options.input.prices else None

    if options.input.files:
        saved = with_usage(read_files(options.input.files, collector, slice_map), collector, options.input, usage, now)
    else:
        from kubectl_consolidate.sources.live.api import connect

        api = api or connect(options.connection)
        with closing(api):
            saved, services = _read_cluster(api, options, collector, log)
            saved = with_usage(saved, collector, options.input, usage, now, services)
    if scrape:
        kept = tuple(warning for warning in saved.warnings if not isinstance(warning, MetricsNotRead))
        saved = replace(saved, warnings=kept)
    # A snapshot's settings already hold the version that its own scrape gave.
    states_version = scrape or (None if saved.settings else saved.scrape)
    scrape = scrape or saved.scrape
    snapshot = corrected(
        replace(saved.snapshot(collector, now=now), counters=scrape.counters if scrape else None),
        version=options.evaluation.karpenter_version,
        gates=options.evaluation.feature_gates,
        running=parse_version(states_version.version) if states_version else None,
    )
    snapshot = with_drains_held(snapshot)
    snapshot = with_setting_flags(snapshot, options.settings.by_variable())
    pricing = load_pricing(snapshot, scrape, options.input.catalog, saved.catalog)
    pricing = _with_commitments(pricing, options, saved, snapshot)
    warnings = tuple(dict.fromkeys((*snapshot.warnings, *pricing.warnings)))
    return Capture(Inputs(replace(snapshot, warnings=warnings), pricing), scrape)


def check_flags(options: Options) -> None:
    """A mistake in a flag should not wait for a long read."""
    parse_now(options.evaluation.now)
    with_overrides(Settings(), version=options.evaluation.karpenter_version, gates=options.evaluation.feature_gates)
    parse_setting_flags(options.settings.by_variable())
    prometheus_address(options.input)


def _with_commitments(pricing: PricingData, options: Options, saved: SourceMetadata, snapshot: Snapshot) -> PricingData:
    paths, stored = options.input.commitments, (saved.catalog or {}).get("commitments")
    if not paths and stored is None:
        return pricing
    if options.output.discount:
        raise UsageError(
            f"--discount cannot go with {'--commitments' if paths else 'the commitments in this snapshot'}: they hold "
            "their own discounts, and a saving under them is not a share of its list price. Leave out --discount"
        )
    from kubectl_consolidate.sources.commitments.loading import with_commitments

    return with_commitments(pricing, paths, stored, snapshot)


def _read_cluster(
    api: "Api", options: Options, collector: Collector, log: LogRequest | None
) -> tuple[SourceMetadata, "ListedServices"]:
    from kubectl_consolidate.sources.live.logs import LogReading, read_logs
    from kubectl_consolidate.sources.live.reader import read_cluster
    from kubectl_consolidate.sources.prometheus.discovery import ListedServices

    with progress_line() as show:

        def show_counts(counts: Mapping[str, int]) -> None:
            so_far = ", ".join(plural(counts.get(kind, 0), kind.lower()) for kind in _COUNTED)
            show(f"Reading {so_far} from {api.context}")

        show(f"Connecting to {api.context}")
        reading = read_cluster(api, collector, metrics=not options.input.prices, progress=show_counts)
        logged = LogReading()
        if log and log.is_needed(collector):
            show(f"Reading Karpenter's log from {api.context}")
            logged = read_logs(api, collector.controller)
    # Whole seconds, as a snapshot file stores them, so that a replay gives the same report.
    saved = SourceMetadata(
        captured_at=time.time() // 1,
        context=api.context,
        scrape=reading.scrape,
        unreadable={**reading.unreadable, **logged.unreadable},
        warnings=(*reading.warnings, *logged.warnings),
        log=logged.log,
    )
    return saved, ListedServices(api, reading.services)


def parse_now(text: str | None) -> float | None:
    try:
        return None if text is None else parse_time(text)
    except ValueError as error:
        raise UsageError(f"--now: {error}") from None
