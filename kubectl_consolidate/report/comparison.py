"""A report's JSON, with that of its baseline inside it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, TypeVar

from kubectl_consolidate.analysis.scenario import Compared
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.report.context import Context, Json


class AboutSnapshot(Protocol):
    @property
    def snapshot(self) -> Snapshot: ...


Report = TypeVar("Report", bound=AboutSnapshot)


def compared_json(compared: Compared[Report], context: Context, to_json: Callable[[Report, Context], Json]) -> Json:
    document = to_json(compared.report, context)
    if baseline := compared.baseline:
        document["baseline"] = to_json(baseline, replace(context, snapshot=baseline.snapshot, what_ifs=()))
    return document
