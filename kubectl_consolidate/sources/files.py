"""Reading a cluster from the paths given to `-f`."""

import gzip
import json
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from kubectl_consolidate.cluster.recording import Recording
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.sources.parse import Collector


class Saved(NamedTuple):
    """What the files hold besides objects."""

    captured_at: float | None = None
    context: str = ""
    settings: Settings | None = None
    scrape: Any = None  # the stored prices.Scrape, counters included; `--prices` replaces it
    catalog: Any = None  # the stored catalog, in the JSON form of `--catalog`, which replaces it
    unreadable: Mapping[str, str] = MappingProxyType({})
    warnings: tuple[str, ...] = ()
    recording: Recording | None = None

    def snapshot(self, collector: Collector, *, now: float | None = None) -> Snapshot:
        """The Snapshot of a run on files. `now` is the flag's value."""
        return collector.snapshot(
            now=self.captured_at if now is None else now,
            context=self.context,
            settings=self.settings,
            unreadable=self.unreadable,
            warnings=self.warnings,
        )._replace(recording=self.recording)


def read_files(paths: Iterable[str], collector: Collector) -> Saved:
    for path in paths:
        with gzip.open(path) if path.endswith(".gz") else open(path, "rb") as stream:
            document = json.load(stream)
        for raw in document.get("items", [document]):
            collector.add(raw, path)
    return Saved()
