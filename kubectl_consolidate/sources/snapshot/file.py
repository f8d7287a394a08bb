"""The snapshot file: one JSON document, with a header and then one object to a line."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from kubectl_consolidate import API_VERSION, __version__
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.events import Event
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.recording import Recording, WatchEvent
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.cluster.snapshot import Lease, Snapshot
from kubectl_consolidate.cluster.times import format_time, parse_time
from kubectl_consolidate.findings.warnings import FieldsNotCaptured, LogNotRead
from kubectl_consolidate.sources.catalog.loading import pricing_to_json
from kubectl_consolidate.sources.files.text import opened
from kubectl_consolidate.sources.metadata import SourceMetadata
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.sources.parse.fields import (
    ADVICE_ONLY,
    FIELDS,
    FLAG,
    INTEGER,
    POD_SPEC,
    TIME,
    WORD,
    fields_of,
)
from kubectl_consolidate.sources.parse.schema import Leaf, MapOf, Typed, paths, plain, project
from kubectl_consolidate.sources.parse.values import Raw
from kubectl_consolidate.sources.prices import Scrape
from kubectl_consolidate.sources.recording import record_of
from kubectl_consolidate.sources.snapshot import stored

FORMAT_VERSION = 3
_IDENTITY = {"apiVersion": API_VERSION, "kind": "Snapshot"}
_HEADER = {
    "capturedAt": TIME,
    "redacted": FLAG,
    "context": WORD,
    "settings": stored.STORED_SETTINGS,
    "lease": stored.STORED_REF,
    "unreadable": MapOf(WORD),
    "warnings": [stored.STORED_WARNING],
    "fields": MapOf(Leaf("word", "a list", (list,), " ".join)),
    "metrics": stored.ANY_OBJECT,
    "catalog": stored.ANY_OBJECT,
    "churn": [stored.ANY_OBJECT],
    "log": stored.STORED_LOG,
    "usage": stored.STORED_USAGE,
}
_V1_HEADER = {**_HEADER, "warnings": [WORD]}
compact_json = json.JSONEncoder(separators=(",", ":")).encode


class SlimCollector(Collector):
    """A collector that also keeps each object as one line of JSON, in a tenth of the memory of its decoded form."""

    def lines(self, lease: Lease | None) -> list[str]:
        """Return the lines by kind, namespace and name. Of the Leases, only the one given is stored."""
        return [
            entries[ref].line
            for _, entries in sorted(self._entries.items())
            for ref in sorted(entries)
            if ref.kind != "Lease" or (lease and ref == lease.ref)
        ]

    def _line(self, ref: Ref, typed: Typed, parsed: Any) -> str:
        slim = project(fields_of(typed.apiVersion, typed.kind), plain(typed))
        if ref.namespace:
            slim["metadata"]["namespace"] = ref.namespace
        if isinstance(parsed, Event):
            slim = {key: value for key, value in slim.items() if key not in ("message", "note")}
            if parsed.message:
                slim["note" if typed.note else "message"] = parsed.message
        if isinstance(parsed, Pod):
            if parsed.heaps:
                slim["heaps"] = [{"name": name, "bytes": size} for name, size in parsed.heaps]
            # Other messages, such as a failed readiness gate's, are anyone's text.
            for condition in slim.get("status", {}).get("conditions", ()):
                if condition.get("type") != "PodScheduled":
                    condition.pop("message", None)
        return compact_json(slim)


def is_snapshot(document: Raw) -> bool:
    return all(document.get(key) == value for key, value in _IDENTITY.items())


def is_snapshot_file(path: str) -> bool:
    """Return whether it starts as every release has written a snapshot. Raise ConsolidateError if it cannot be read."""
    with opened(path) as text:
        start = "".join(text.preview.split())
    return start.startswith(compact_json(_IDENTITY).removesuffix("}"))


def check_version(document: Raw) -> int:
    """Return the version of the format. Raise ValueError if this release cannot read it."""
    found: int | None = project({"formatVersion": INTEGER}, document).get("formatVersion")
    if found is None:
        raise ValueError("the snapshot has no formatVersion")
    if not 1 <= found <= FORMAT_VERSION:
        problem = f"the snapshot has format {found}, and this release reads formats 1 to {FORMAT_VERSION}"
        raise ValueError(f"{problem}; upgrade kubectl-consolidate")
    return found


def read_header(document: Raw) -> SourceMetadata:
    """Return what the snapshot holds besides objects and a recording. Raise ValueError."""
    if check_version(document) == 1:
        header = project(_V1_HEADER, document)
        warnings = stored.warnings_from_v1(header.get("warnings", ()))
    else:
        header = project(_HEADER, document)
        warnings = [*map(stored.warning_from_json, header.get("warnings", ()))]
    for required in ("capturedAt", "settings", "fields", "items"):
        if document.get(required) is None:
            raise ValueError(f"the snapshot has no {required}")
    return SourceMetadata(
        captured_at=parse_time(header["capturedAt"]),
        context=header.get("context", ""),
        redacted=header.get("redacted", False),
        settings=stored.settings_from_json(header["settings"]),
        lease=stored.ref_from_json("Lease", header.get("lease")),
        scrape=stored.scrape_from_json(header["metrics"]) if "metrics" in header else None,
        catalog=header.get("catalog", {}),
        log=stored.log_from_json(header["log"]) if "log" in header else None,
        usage=stored.usage_from_json(header.get("usage", ())),
        unreadable=header.get("unreadable", {}),
        warnings=(*warnings, *_uncaptured_warnings(header["fields"])),
    )


def header_of(snapshot: Snapshot, pricing: PricingData, scrape: Scrape | None) -> SourceMetadata:
    """Return the time and settings in force, so flags given at capture need not be repeated."""
    return SourceMetadata(
        captured_at=snapshot.now,
        context=snapshot.context,
        redacted=snapshot.redacted,
        settings=snapshot.settings,
        lease=snapshot.lease.ref if snapshot.lease else None,
        scrape=scrape,
        catalog=pricing_to_json(pricing),
        unreadable=snapshot.unreadable,
        recording=snapshot.recording,
        log=snapshot.log,
        usage=tuple(snapshot.usage.histories.values()),
        # A replay works out the warnings about prices again, for the prices that it is given.
        warnings=tuple(
            warning
            for warning in snapshot.warnings
            if warning not in pricing.warnings and not isinstance(warning, LogNotRead)
        ),
    )


def snapshot_text(saved: SourceMetadata, objects: Iterable[str]) -> Iterator[str]:
    """Yield the file, piece by piece. Each of `objects` is one line of JSON."""
    header = {
        **_IDENTITY,
        "formatVersion": FORMAT_VERSION,
        "writtenBy": __version__,
        "redacted": saved.redacted,
        "capturedAt": _exact_time(saved.captured_at or 0.0),
        "context": saved.context,
        "settings": stored.settings_to_json(saved.settings or Settings()),
        "lease": stored.ref_to_json(saved.lease),
        "unreadable": dict(saved.unreadable),
        "warnings": [stored.warning_to_json(warning) for warning in saved.warnings],
        "fields": captured_fields(),
        "metrics": saved.scrape and saved.scrape.to_json(),
        "catalog": saved.catalog,
        "churn": saved.recording and _records(saved.recording),
        "log": saved.log and plain(saved.log),
        "usage": stored.usage_to_json(saved.usage) or None,
    }
    yield "{\n"
    yield from (f'"{key}":{compact_json(value)},\n' for key, value in header.items() if value is not None)
    yield '"items":['
    yield from (f"{',' if index else ''}\n{line}" for index, line in enumerate(objects))
    yield "\n]}\n"


def captured_fields() -> dict[str, list[str]]:
    """Return the paths of the stored fields, by kind. The pod spec, which many kinds hold, is listed once."""
    return {kind: list(paths(schema, POD_SPEC)) for kind, schema in FIELDS.items()} | {"PodSpec": list(paths(POD_SPEC))}


def _records(recording: Recording) -> list[dict[str, Any]]:
    events = [
        WatchEvent(claim, seen.node, seen.pool, change)
        for claim, seen in recording.claims.items()
        for changes in (seen.resets, seen.marks)
        for change in changes
    ]
    return [*map(record_of, recording.spans), *map(record_of, events)]


def _uncaptured_warnings(captured: Raw) -> tuple[Caveat, ...]:
    lacking = []
    for kind, fields in captured_fields().items():
        if kind in captured:
            lacking += [f"{kind}.{field}" for field in fields if field not in captured[kind]]
        else:
            lacking.append(kind)
    lacking = [path for path in lacking if not path.startswith(ADVICE_ONLY)]
    return (FieldsNotCaptured(tuple(lacking)),) if lacking else ()


def _exact_time(seconds: float) -> str:
    microseconds = min(round(seconds % 1 * 10**6), 10**6 - 1)
    return format_time(seconds).replace("Z", f".{microseconds:06}Z" if microseconds else "Z")
