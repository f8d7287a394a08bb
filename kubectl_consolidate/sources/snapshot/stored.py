"""How a snapshot's header stores the settings, the warnings, the record of the log, usage and the scrape.

Each part has a schema, whose leaves also tell `--redact` what is private. A `..._from_json` takes what fits it.
"""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import ValidationError, convert

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.pods import Spread
from kubectl_consolidate.cluster.recording import ControllerLog, LoggedClaim
from kubectl_consolidate.cluster.settings import Settings, format_version
from kubectl_consolidate.cluster.usage import UsageHistory
from kubectl_consolidate.findings import warnings
from kubectl_consolidate.sources.controller import parse_version
from kubectl_consolidate.sources.parse.deployment import spreads_from_json
from kubectl_consolidate.sources.parse.fields import FLAG, INTEGER, NAME, SPREAD, WORD
from kubectl_consolidate.sources.parse.schema import Leaf, MapOf, project
from kubectl_consolidate.sources.parse.values import MALFORMED, Raw
from kubectl_consolidate.sources.prices import Scrape
from kubectl_consolidate.value import asdict


def _between(lowest: float, highest: float, *, is_whole: bool = False) -> Leaf:
    def check(number: float) -> None:
        if not lowest <= number < highest:
            raise ValueError(f"{number} is out of range")

    return (
        Leaf("figure", "a whole number", (int,), check) if is_whole else Leaf("figure", "a number", (int, float), check)
    )


ANY_OBJECT = Leaf("word", "an object", (dict,))
STORED_REF = {"namespace": WORD, "name": WORD}
# Settings that are stored as they are: by their name in the file, the field of Settings and its schema.
_PLAIN_SETTINGS = {
    "featureGates": ("gates", MapOf(FLAG)),
    "awsFeatureGates": ("aws_gates", MapOf(FLAG)),
    "ignorePreferences": ("ignores_preferences", FLAG),
    "bestEffortMinValues": ("best_effort_min_values", FLAG),
    "ignoreDRARequests": ("ignores_dra_requests", FLAG),
    "legacyNodeRepair": ("legacy_node_repair", FLAG),
    "batchMaxSeconds": ("batch_max_duration", _between(0, 2**34)),
    "vmMemoryOverhead": ("vm_memory_overhead", _between(0, 1)),
    "reservedENIs": ("reserved_enis", INTEGER),
    "container": ("container", WORD),
}
STORED_SETTINGS = {
    "version": WORD,
    "deployment": STORED_REF,
    "setByFlag": [WORD],
    "defaultSpreads": [SPREAD],
    **{name: schema for name, (_, schema) in _PLAIN_SETTINGS.items()},
}

STORED_WARNING = {"type": WORD, "fields": ANY_OBJECT, "text": WORD}
# Warnings about prices and what-ifs are not stored, because a replay works them out again.
STORED_TYPES: dict[str, type[Caveat]] = {
    name: member
    for name, member in vars(warnings).items()
    if isinstance(member, type) and issubclass(member, warnings.Stored) and not member.__subclasses__()
}
# What format 1 said of the version and the Deployment. A replay works those out again, for the flags that it is given.
_V1_ASSUMPTION = re.compile(
    r"Karpenter('s version was not detected|'s Deployment was not read| [0-9.]+ is (new|old)er)"
)

_SECONDS = _between(0, 2e11)  # since the epoch
_MACHINE = {"instance_type": WORD, "capacity_type": WORD}
_IDS = {"command_id": NAME, "reconcile_id": NAME}
# The keys are the fields of the types in cluster/recording.py. No line of the log itself is kept.
STORED_LOG = {
    "start": _SECONDS,
    "end": _SECONDS,
    "claims": [
        {
            **dict.fromkeys(("name", "node", "pool", "reconcile_id"), NAME),
            **dict.fromkeys(("zone", "created_by", "forced_by", "forced_detail", "drift"), WORD),
            **{name: _SECONDS for name in LoggedClaim.__struct_fields__ if name.endswith("_at")},
            **_MACHINE,
        }
    ],
    "commands": [
        {
            "at": _SECONDS,
            "reason": WORD,
            "nodes": [{"node": NAME, "claim": NAME, **_MACHINE}],
            "replacements": INTEGER,
            "pods": INTEGER,
            "savings": _between(-1e12, 1e12),
            **_IDS,
        }
    ],
    "rollbacks": [{"at": _SECONDS, "nodes": [NAME], **_IDS}],
    "drains": [{"at": _SECONDS, "node": NAME, "finished": FLAG}],
    "restarts": [_SECONDS],
    "lines": INTEGER,
    "skipped": INTEGER,
}

_AMOUNT = _between(0, 2**63, is_whole=True)
STORED_USAGE = [
    {
        "kind": WORD,
        "namespace": NAME,
        "name": NAME,
        "container": NAME,
        "seconds": _AMOUNT,
        "used": {"cpu": _AMOUNT, "memory": _AMOUNT},  # in millicores and bytes
        "oomKilled": FLAG,
    }
]
_STORED_COUNTERS = {
    "timeouts": MapOf(INTEGER),
    **dict.fromkeys(("failed_validations", "failed_launches", "unsynced_seconds"), INTEGER),
    "synced": FLAG,
}


def settings_to_json(settings: Settings) -> dict[str, Any]:
    stored = {
        "version": settings.version and format_version(settings.version),
        "deployment": ref_to_json(settings.deployment),
        "setByFlag": sorted(settings.set_by_flag),
        "defaultSpreads": [*map(_spread_to_json, settings.default_spreads)] or None,
        **{name: getattr(settings, field) for name, (field, _) in _PLAIN_SETTINGS.items()},
    }
    stored["awsFeatureGates"] = dict(sorted(settings.aws_gates.items())) or None
    stored["featureGates"] = dict(sorted(settings.gates.items()))
    return {name: value for name, value in stored.items() if value is not None}


def _spread_to_json(spread: Spread) -> dict[str, Any]:
    return {
        "topologyKey": spread.topology_key,
        "maxSkew": spread.max_skew,
        "whenUnsatisfiable": "DoNotSchedule" if spread.required else "ScheduleAnyway",
        "minDomains": spread.min_domains,
        "nodeAffinityPolicy": "Honor" if spread.honors_affinity else "Ignore",
        "nodeTaintsPolicy": "Honor" if spread.honors_taints else "Ignore",
    }


def settings_from_json(stored: Raw) -> Settings:
    return Settings(
        version=parse_version(stored.get("version", "")),
        deployment=ref_from_json("Deployment", stored.get("deployment")),
        set_by_flag=frozenset(stored.get("setByFlag", ())),
        default_spreads=spreads_from_json(stored.get("defaultSpreads")),
        **{field: stored[name] for name, (field, _) in _PLAIN_SETTINGS.items() if name in stored},
    )


def ref_to_json(ref: Ref | None) -> dict[str, str] | None:
    return {"namespace": ref.namespace, "name": ref.name} if ref else None


def ref_from_json(kind: str, stored: Raw | None) -> Ref | None:
    return Ref(kind, stored.get("namespace", ""), stored.get("name", "")) if stored else None


def warning_to_json(warning: Caveat) -> dict[str, Any]:
    return {"type": type(warning).__name__, "fields": asdict(warning), "text": warning.text}


def warning_from_json(stored: Raw) -> Caveat:
    """Return the warning. A type or fields that this release does not know give its stored text."""
    name = stored.get("type", "")
    try:
        return convert(stored.get("fields", {}), STORED_TYPES[name])
    except (KeyError, ValidationError):
        return warnings.UnknownWarning(
            stored.get("text", f"The snapshot holds a warning of the unknown type {name!r}.")
        )


def warnings_from_v1(sentences: Iterable[str]) -> list[Caveat]:
    """Return the warnings of format 1, which stored only their text."""
    return [warnings.UnknownWarning(each) for each in sentences if not _V1_ASSUMPTION.match(each)]


def log_from_json(stored: Raw) -> ControllerLog:
    try:
        return convert(stored, ControllerLog)
    except ValidationError:
        raise ValueError("log: a required field is missing") from None


def usage_to_json(histories: Iterable[UsageHistory]) -> list[Raw]:
    return [
        {
            **each.workload._asdict(),
            "container": each.container,
            "seconds": round(each.days * 86400),
            "used": dict(each.used),
            "oomKilled": each.oom_killed,
        }
        for each in histories
    ]


def usage_from_json(stored: Iterable[Raw]) -> tuple[UsageHistory, ...]:
    return tuple(
        UsageHistory(
            workload=Ref(each.get("kind", ""), each.get("namespace", ""), each.get("name", "")),
            container=each.get("container", ""),
            days=each.get("seconds", 0) / 86400,
            used=each.get("used", {}),
            oom_killed=each.get("oomKilled", False),
        )
        for each in stored
    )


def scrape_from_json(stored: Raw) -> Scrape:
    project({"metrics": {"version": WORD, "counters": _STORED_COUNTERS}}, {"metrics": stored})
    try:
        return Scrape.from_json(stored)
    except MALFORMED:
        raise ValueError("metrics: the stored prices are malformed") from None
