"""The snapshot file: one JSON document, with a header and then one object to a line."""

from collections.abc import Iterable, Iterator
from typing import Any

from kubectl_consolidate import API_VERSION, __version__
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import Recording, WatchEvent
from kubectl_consolidate.cluster.settings import Settings, format_version
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import format_time, parse_time
from kubectl_consolidate.findings.warnings.files import FieldsNotCaptured
from kubectl_consolidate.findings.warnings.logs import LogNotRead
from kubectl_consolidate.sources.catalog.loading import pricing_to_json
from kubectl_consolidate.sources.controller import parse_version
from kubectl_consolidate.sources.files.text import opened
from kubectl_consolidate.sources.metadata import SourceMetadata
from kubectl_consolidate.sources.parse.deployment import spread_to_json, spreads_from_json
from kubectl_consolidate.sources.parse.fields import ADVICE_ONLY, FIELDS, FLAG, INTEGER, POD_SPEC, SPREAD, TIME, WORD
from kubectl_consolidate.sources.parse.schema import Leaf, MapOf, paths, project
from kubectl_consolidate.sources.parse.values import MALFORMED, Raw
from kubectl_consolidate.sources.prices import Scrape
from kubectl_consolidate.sources.recording import record_of
from kubectl_consolidate.sources.snapshot.slim import compact_json
from kubectl_consolidate.sources.snapshot.stored_log import STORED_LOG, log_from_json, log_to_json
from kubectl_consolidate.sources.snapshot.stored_usage import STORED_USAGE, usage_from_json, usage_to_json
from kubectl_consolidate.sources.snapshot.stored_warnings import (
    STORED_WARNING,
    warning_from_json,
    warning_to_json,
    warnings_from_v1,
)

FORMAT_VERSION = 3
_IDENTITY = {"apiVersion": API_VERSION, "kind": "Snapshot"}


def _number_below(limit: float) -> Leaf:
    def check(number: float) -> None:
        if not 0 <= number < limit:
            raise ValueError(f"{number} is out of range")

    return Leaf("figure", "a number", (int, float), check)


_OBJECT = Leaf("word", "an object", (dict,))
_REF = {"namespace": WORD, "name": WORD}
# Settings that are stored as they are: by their name in the file, the field of Settings and its schema.
_PLAIN_SETTINGS = {
    "featureGates": ("gates", MapOf(FLAG)),
    "awsFeatureGates": ("aws_gates", MapOf(FLAG)),
    "ignorePreferences": ("ignores_preferences", FLAG),
    "bestEffortMinValues": ("best_effort_min_values", FLAG),
    "ignoreDRARequests": ("ignores_dra_requests", FLAG),
    "legacyNodeRepair": ("legacy_node_repair", FLAG),
    "batchMaxSeconds": ("batch_max_duration", _number_below(2**34)),
    "vmMemoryOverhead": ("vm_memory_overhead", _number_below(1)),
    "reservedENIs": ("reserved_enis", INTEGER),
    "container": ("container", WORD),
}
_HEADER = {
    "capturedAt": TIME,
    "redacted": FLAG,
    "context": WORD,
    "settings": {
        "version": WORD,
        "deployment": _REF,
        "setByFlag": [WORD],
        "defaultSpreads": [SPREAD],
        **{name: schema for name, (_, schema) in _PLAIN_SETTINGS.items()},
    },
    "lease": _REF,
    "unreadable": MapOf(WORD),
    "warnings": [STORED_WARNING],
    "fields": MapOf(Leaf("word", "a list", (list,), " ".join)),
    "metrics": _OBJECT,
    "catalog": _OBJECT,
    "churn": [_OBJECT],
    "log": STORED_LOG,
    "usage": STORED_USAGE,
}
_V1_HEADER = {**_HEADER, "warnings": [WORD]}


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
    """Raise ValueError."""
    if check_version(document) == 1:
        header = project(_V1_HEADER, document)
        warnings = warnings_from_v1(header.get("warnings", ()))
    else:
        header = project(_HEADER, document)
        warnings = [*map(warning_from_json, header.get("warnings", ()))]
    for required in ("capturedAt", "settings", "fields", "items"):
        if document.get(required) is None:
            raise ValueError(f"the snapshot has no {required}")
    return SourceMetadata(
        captured_at=parse_time(header["capturedAt"]),
        context=header.get("context", ""),
        redacted=header.get("redacted", False),
        settings=_settings_from(header["settings"]),
        lease=_ref_from("Lease", header.get("lease")),
        scrape=_scrape_from(header["metrics"]) if "metrics" in header else None,
        catalog=header.get("catalog", {}),
        log=log_from_json(header["log"]) if "log" in header else None,
        usage=usage_from_json(header.get("usage", ())),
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


def snapshot_text(saved: SourceMetadata, objects: Iterable[str], *, redacted: bool) -> Iterator[str]:
    """Yield the file, piece by piece. Each of `objects` is one line of JSON."""
    header = {
        **_IDENTITY,
        "formatVersion": FORMAT_VERSION,
        "writtenBy": __version__,
        "redacted": redacted or saved.redacted,
        "capturedAt": _exact_time(saved.captured_at or 0.0),
        "context": saved.context,
        "settings": _settings_to_json(saved.settings or Settings()),
        "lease": _ref_to_json(saved.lease),
        "unreadable": dict(saved.unreadable),
        "warnings": [warning_to_json(warning) for warning in saved.warnings],
        "fields": captured_fields(),
        "metrics": saved.scrape and saved.scrape.to_json(),
        "catalog": saved.catalog,
        "churn": saved.recording and _records(saved.recording),
        "log": saved.log and log_to_json(saved.log),
        "usage": usage_to_json(saved.usage) or None,
    }
    yield "{\n"
    yield from (f'"{key}":{compact_json(value)},\n' for key, value in header.items() if value is not None)
    yield '"items":['
    yield from (f"{',' if index else ''}\n{line}" for index, line in enumerate(objects))
    yield "\n]}\n"


def captured_fields() -> dict[str, list[str]]:
    """By kind. The pod spec, which many kinds hold, is listed once."""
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


def _settings_to_json(settings: Settings) -> dict[str, Any]:
    stored = {
        "version": settings.version and format_version(settings.version),
        "deployment": _ref_to_json(settings.deployment),
        "setByFlag": sorted(settings.set_by_flag),
        "defaultSpreads": [*map(spread_to_json, settings.default_spreads)] or None,
        **{name: getattr(settings, field) for name, (field, _) in _PLAIN_SETTINGS.items()},
    }
    stored["awsFeatureGates"] = dict(sorted(settings.aws_gates.items())) or None
    stored["featureGates"] = dict(sorted(settings.gates.items()))
    return {name: value for name, value in stored.items() if value is not None}


def _settings_from(stored: Raw) -> Settings:
    return Settings(
        version=parse_version(stored.get("version", "")),
        deployment=_ref_from("Deployment", stored.get("deployment")),
        set_by_flag=frozenset(stored.get("setByFlag", ())),
        default_spreads=spreads_from_json(stored.get("defaultSpreads")),
        **{field: stored[name] for name, (field, _) in _PLAIN_SETTINGS.items() if name in stored},
    )


def _ref_to_json(ref: Ref | None) -> dict[str, str] | None:
    return {"namespace": ref.namespace, "name": ref.name} if ref else None


def _ref_from(kind: str, stored: Raw | None) -> Ref | None:
    return Ref(kind, stored.get("namespace", ""), stored.get("name", "")) if stored else None


def _scrape_from(stored: Raw) -> Scrape:
    counters = {
        "timeouts": MapOf(INTEGER),
        "failed_validations": INTEGER,
        "failed_launches": INTEGER,
        "synced": FLAG,
        "unsynced_seconds": INTEGER,
    }
    project({"metrics": {"version": WORD, "counters": counters}}, {"metrics": stored})
    try:
        return Scrape.from_json(stored)
    except MALFORMED:
        raise ValueError("metrics: the stored prices are malformed") from None
