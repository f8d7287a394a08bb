"""The record of the controller's log as a snapshot stores it. No line of the log itself is kept."""

from typing import Any, NamedTuple

from kubectl_consolidate.cluster.recording import (
    ControllerLog,
    LoggedClaim,
    LoggedCommand,
    LoggedDrain,
    LoggedNode,
    LoggedRollback,
)
from kubectl_consolidate.sources.parse.fields import FLAG, INTEGER, NAME, WORD
from kubectl_consolidate.sources.parse.schema import Leaf
from kubectl_consolidate.sources.parse.values import Raw


def _between(lowest: float, highest: float) -> Leaf:
    def check(number: float) -> None:
        if not lowest <= number < highest:
            raise ValueError(f"{number} is out of range")

    return Leaf("figure", "a number", (int, float), check)


_SECONDS = _between(0, 2e11)  # since the epoch
_MACHINE = {"instance_type": WORD, "capacity_type": WORD}
_IDS = {"command_id": NAME, "reconcile_id": NAME}
# The keys are the fields of the types in cluster/recording.py. A leaf's role decides how it is redacted.
STORED_LOG = {
    "start": _SECONDS,
    "end": _SECONDS,
    "claims": [
        {
            **dict.fromkeys(("name", "node", "pool", "reconcile_id"), NAME),
            **dict.fromkeys(("zone", "created_by", "forced_by", "forced_detail", "drift"), WORD),
            **{name: _SECONDS for name in LoggedClaim._fields if name.endswith("_at")},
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


def log_to_json(log: ControllerLog) -> dict[str, Any]:
    return {
        "start": log.start,
        "end": log.end,
        "claims": [_told(claim) for claim in log.claims],
        "commands": [{**_told(each), "nodes": [_told(node) for node in each.nodes]} for each in log.commands],
        "rollbacks": [{**_told(each), "nodes": list(each.nodes)} for each in log.rollbacks],
        "drains": [_told(drain) for drain in log.drains],
        "restarts": list(log.restarts),
        "lines": log.lines,
        "skipped": log.skipped,
    }


def log_from_json(stored: Raw) -> ControllerLog:
    """Take what has been checked against STORED_LOG. Raise ValueError."""
    try:
        return ControllerLog(
            stored["start"],
            stored["end"],
            claims=tuple(LoggedClaim(**each) for each in stored["claims"]),
            commands=tuple(
                LoggedCommand(**{**each, "nodes": tuple(LoggedNode(**node) for node in each["nodes"])})
                for each in stored["commands"]
            ),
            rollbacks=tuple(LoggedRollback(**{**each, "nodes": tuple(each["nodes"])}) for each in stored["rollbacks"]),
            drains=tuple(LoggedDrain(**each) for each in stored["drains"]),
            restarts=tuple(stored["restarts"]),
            lines=stored["lines"],
            skipped=stored["skipped"],
        )
    except (KeyError, TypeError):
        raise ValueError("log: a required field is missing") from None


def _told(record: NamedTuple) -> dict[str, Any]:
    """Leave out the fields that no line told."""
    defaults = record._field_defaults
    return {name: value for name, value in record._asdict().items() if name not in defaults or value != defaults[name]}
