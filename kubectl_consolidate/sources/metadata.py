"""What a source gives besides objects."""

from collections.abc import Mapping
from typing import Any

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import ControllerLog, Recording
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.usage import UsageHistory
from kubectl_consolidate.sources.files.census import Census, refuse_mixed_dumps
from kubectl_consolidate.sources.files.cross_checks import cross_check
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.sources.prices import Scrape
from kubectl_consolidate.value import Value, replace


class SourceMetadata(Value):
    """What a dump, a snapshot file or a live cluster gives besides objects."""

    captured_at: float | None = None
    context: str = ""
    settings: Settings | None = None  # only a snapshot file has these
    lease: Ref | None = None
    scrape: Scrape | None = None
    catalog: Mapping[str, Any] | None = None  # as `pricing_to_json` gave it
    unreadable: Mapping[str, str] = {}
    warnings: tuple[Caveat, ...] = ()
    recording: Recording | None = None
    log: ControllerLog | None = None
    usage: tuple[UsageHistory, ...] = ()
    # For a plain dump, which may lack whole kinds: those that a typed list vouches for, even if it is empty.
    listed_kinds: frozenset[str] | None = None
    census: Census | None = None  # of a plain dump too
    redacted: bool = False

    def snapshot(self, collector: Collector, *, now: float | None = None) -> Snapshot:
        """Return the cluster. `now` is the value of the flag, if given."""
        snapshot = collector.snapshot(
            now=self.captured_at if now is None else now,
            context=self.context,
            settings=self.settings,
            lease=self.lease,
            unreadable=self.unreadable,
            warnings=self.warnings,
        )
        if self.log and not collector.kinds():
            # A log is no part of a dump, so nothing is missing from it and no release has to be assumed.
            return replace(snapshot, now=snapshot.now or self.log.end, log=self.log, warnings=self.warnings)
        if self.listed_kinds is not None and self.census:
            refuse_mixed_dumps(self.census.lists, snapshot)
            kinds = self.listed_kinds | collector.kinds()
            partial = cross_check(replace(snapshot, now=collector.newest_time), self.census, kinds)
            snapshot = replace(snapshot, warnings=(*partial, *snapshot.warnings))
        usage = replace(snapshot.usage, histories={(each.workload, each.container): each for each in self.usage})
        return replace(snapshot, usage=usage, redacted=self.redacted, recording=self.recording, log=self.log)
