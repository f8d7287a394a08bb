"""Churn recordings: the JSON lines that `churn --watch --record` appends, and raw watch events."""

import json
import math
import os
import re
from sys import intern
from typing import Any, BinaryIO, get_args

from msgspec import convert

from kubectl_consolidate import API_VERSION
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import NodeClaim
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.recording import (
    Cause,
    MarkChange,
    Period,
    Recording,
    Reset,
    Transition,
    WatchedNode,
    WatchEvent,
)
from kubectl_consolidate.cluster.times import format_time, parse_time
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.history.resets.tracker import Tracker
from kubectl_consolidate.sources.parse.fields import decoder_of
from kubectl_consolidate.sources.parse.nodes import parse_claim
from kubectl_consolidate.sources.parse.pods import parse_pod
from kubectl_consolidate.sources.parse.values import MALFORMED, Raw, part

VERSION = 1
KIND = "ChurnRecord"
_HEADER = {"apiVersion": API_VERSION, "kind": KIND, "version": VERSION}
# Every line starts with these bytes, which is how a torn line is told from a file that is not ours.
LINE_START = json.dumps(_HEADER, separators=(",", ":")).partition(',"version"')[0].encode()
_LONGEST_LINE = 4096


def is_recorded(document: Any) -> bool:
    """Return whether a JSON document is a line for `RecordingReader`, rather than a Kubernetes object."""
    return isinstance(document, dict) and (document.get("kind") == KIND or {"receivedAt", "object"} <= document.keys())


def record_of(entry: WatchEvent | Period) -> dict[str, Any]:
    if isinstance(entry, Period):
        return {**_HEADER, "type": "watched", "time": format_time(entry.end), "since": format_time(entry.start)}
    change = entry.change
    record = {**_HEADER, "type": "reset" if isinstance(change, Reset) else "mark", "time": format_time(change.at)}
    record |= {"node": entry.node, "nodeClaim": entry.claim, "nodePool": entry.pool}
    if isinstance(change, MarkChange):
        return record | {"marked": change.marked}
    if change.owner:
        record |= {"pod": change.pod, "transition": change.transition, "owner": str(change.owner)}
    return record | {"cause": change.cause, "confidence": "certain" if change.certain else "likely"}


def watched_object(raw: Raw) -> Pod | NodeClaim | None:
    """Return the pod or NodeClaim of a watch event, without a pod's spec, which no reset depends on."""
    if raw.get("kind") not in ("Pod", "NodeClaim"):
        return None
    if not raw["metadata"]["name"]:
        raise ValueError("metadata.name is missing")
    if raw["kind"] == "NodeClaim":
        return parse_claim(decoder_of("karpenter.sh/v1", "NodeClaim").from_raw(raw))
    return parse_pod(decoder_of("v1", "Pod").from_raw({**raw, "spec": {"nodeName": part(raw, "spec").get("nodeName")}}))


def feed(tracker: Tracker, event_type: str, changed: Pod | NodeClaim, received_at: float) -> None:
    if isinstance(changed, Pod):
        (tracker.pod_deleted if event_type == "DELETED" else tracker.pod_changed)(changed, received_at)
    else:
        (tracker.claim_deleted if event_type == "DELETED" else tracker.claim_changed)(changed, received_at)


class RecordingReader:
    """A gatherer of the lines of any number of recordings, which may overlap."""

    def __init__(self) -> None:
        self._watch_events: list[WatchEvent] = []
        self._span_ends: dict[float, float] = {}
        self._replays: dict[str, tuple[Tracker, float]] = {}  # by file, with when it began

    def add(self, document: Raw, origin: str) -> None:
        """Take one line that `is_recorded`, or raise ConsolidateError naming `origin`, the file."""
        try:
            if document.get("kind") == KIND:
                self._add_record(document, origin)
            else:
                self._replay(document, origin)
        except KeyError as error:
            raise ConsolidateError(f"{origin}: a line of the recording has no {error}") from error
        except MALFORMED as error:
            raise ConsolidateError(f"{origin}: a line of the recording is malformed: {error}") from error

    def recording(self) -> Recording | None:
        """Return None if no line was added."""
        for tracker, _ in self._replays.values():
            self._watch_events += tracker.settled(math.inf)
        if not self._watch_events and not self._span_ends:
            return None
        by_claim = grouped(self._watch_events, lambda each: each.claim)
        spans = tuple(Period(*span) for span in sorted(self._span_ends.items()))
        return Recording({name: _watched_node(by_claim[name]) for name in sorted(by_claim)}, spans)

    def _add_record(self, record: Raw, origin: str) -> None:
        if record["version"] != VERSION:
            version = record["version"]
            raise ConsolidateError(f"{origin}: the recording has format {version!r}, and this release reads {VERSION}")
        at = parse_time(record["time"])
        if record["type"] == "watched":
            self._watched(parse_time(record["since"]), at)
        elif record["type"] in ("reset", "mark"):
            change = (
                _reset(record, at) if record["type"] == "reset" else MarkChange(at, convert(record["marked"], bool))
            )
            claim, node, pool = (_text(record, field) for field in ("nodeClaim", "node", "nodePool"))
            self._watch_events.append(WatchEvent(claim, node, pool, change))
        elif not re.fullmatch(r"[a-z-]+", _text(record, "type")):  # Any other word may be a later release's.
            raise ValueError(f"{record['type']!r:.40} is not watched, reset or mark")

    def _replay(self, event: Raw, origin: str) -> None:
        received_at = parse_time(event["receivedAt"])
        tracker, began_at = self._replays.get(origin) or self._replays.setdefault(origin, (Tracker(), received_at))
        self._watched(began_at, received_at)
        self._watch_events += tracker.settled(received_at)
        if event["type"] in ("ADDED", "MODIFIED", "DELETED") and (changed := watched_object(event["object"])):
            feed(tracker, event["type"], changed, received_at)

    def _watched(self, start: float, end: float) -> None:
        self._span_ends[start] = max(end, self._span_ends.get(start, end))


def _text(record: Raw, field: str) -> str:
    return intern(convert(record[field], str))


def _reset(record: Raw, at: float) -> Reset:
    cause, certain = record["cause"], record["confidence"] == "certain"
    if cause != "pod":
        return Reset(at, cause if cause in get_args(Cause) else "unknown", certain=certain)
    transition, owner = record["transition"], _text(record, "owner").split("/")
    if transition not in get_args(Transition):
        raise ValueError(f"{transition!r} is not one of {', '.join(get_args(Transition))}")
    if len(owner) != len(Ref._fields):
        raise ValueError(f"{record['owner']!r} is not KIND/NAMESPACE/NAME")
    return Reset(at, "pod", _text(record, "pod"), transition, Ref(*owner), certain)


def _watched_node(watch_events: list[WatchEvent]) -> WatchedNode:
    changes = [watch_event.change for watch_event in watch_events]
    resets = [change for change in changes if isinstance(change, Reset)]
    # Of two accounts of one reset, the better informed is kept.
    resets.sort(key=lambda reset: (reset.at, reset.certain, reset.cause != "unknown", repr(reset)))
    marks = {change for change in changes if isinstance(change, MarkChange)}
    node, pool = max((watch_event.node, watch_event.pool) for watch_event in watch_events)
    return WatchedNode(node, pool, tuple({reset.at: reset for reset in resets}.values()), tuple(sorted(marks)))


class Recorder:
    """A writer that appends to a recording, one unbuffered write for each line."""

    def __init__(self, path: str) -> None:
        self._file: BinaryIO = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "r+b", 0)
        try:
            self._mend(path)
        except BaseException:
            self.close()
            raise

    def write(self, entry: WatchEvent | Period) -> None:
        self._file.write(json.dumps(record_of(entry), separators=(",", ":")).encode() + b"\n")

    def close(self) -> None:
        self._file.close()

    def _mend(self, path: str) -> None:
        """End a whole last line and remove a torn one, which the next line would otherwise run into."""
        if not self._file.seekable():
            raise ConsolidateError(f"{path} is not a regular file. To pipe the records, use --watch -o json")
        if not LINE_START.startswith(self._file.read(len(LINE_START))):
            raise ConsolidateError(f"{path} exists and is not a churn recording, so nothing was written to it")
        size = self._file.seek(0, os.SEEK_END)
        self._file.seek(max(0, size - _LONGEST_LINE))
        last_line = self._file.read().rpartition(b"\n")[2]
        if not last_line:
            return
        if not last_line.endswith(b"}") and LINE_START.startswith(last_line[: len(LINE_START)]):
            self._file.truncate(size - len(last_line))
        else:
            self._file.write(b"\n")
