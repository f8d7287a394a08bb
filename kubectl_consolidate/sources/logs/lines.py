"""Folds the controller's log lines, in any order and any release's shape, into a ControllerLog."""

import re
from collections.abc import Callable
from datetime import datetime
from sys import intern
from typing import Any

from kubectl_consolidate.cluster.recording import (
    ControllerLog,
    LoggedClaim,
    LoggedCommand,
    LoggedDrain,
    LoggedNode,
    LoggedRollback,
)
from kubectl_consolidate.sources.parse.values import MALFORMED
from kubectl_consolidate.value import astuple, replace

Line = dict[str, Any]

# Before 1.3 the decision is all in the message.
_OLD_DECISION = "disrupting nodeclaim(s) via "
_OLD_NODES = re.compile(r"terminating \d+ nodes \((\d+) pods\) (.*?)(?: and replacing with (.*))?$")
_OLD_SEVERAL = re.compile(r"(\d+) spot and (\d+) on-demand")
# Another decision, such as `reboot`, leaves the node in place.
_REMOVING_DECISIONS = ("delete", "replace", "terminate-first")
# From 1.9 the reason and the ID are only in the key `command`.
_COMMAND = re.compile(r"(\w+)/([^:]*): ")
_SAVINGS = re.compile(r"\(savings: \$(-?\d{1,12}\.\d+)\)")
_COMMAND_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LAST_YEAR = 221_845_392_000  # the year 9000, which leaves room to add any duration

# The lines that only date a step of a NodeClaim's life.
_STEPS = {
    "registered nodeclaim": "registered_at",
    "initialized nodeclaim": "initialized_at",
    "tainted node": "tainted_at",
    "deleted node": "node_deleted_at",
    "deleted nodeclaim": "deleted_at",
}
_FORCED = {
    "deleting expired nodeclaim": "Expired",
    "deleting unhealthy node": "Repaired",
    "initiating delete from interruption message": "Interrupted",
    "initiating delete for capacity block expiration": "Interrupted",
}


class LogBuilder:
    """A log in the making. Its memory grows with nodes, not lines, and a line that is read twice changes nothing."""

    def __init__(self) -> None:
        self.lines = 0
        self.skipped = 0
        self._start, self._end = float("inf"), float("-inf")
        self._claims: dict[str, LoggedClaim] = {}
        self._commands: set[LoggedCommand] = set()
        self._rollbacks: set[LoggedRollback] = set()
        self._drains: set[LoggedDrain] = set()
        self._restarts: set[float] = set()
        self._readers: dict[str, Callable[[Line, float], None]] = {
            **dict.fromkeys(_STEPS, self._step),
            **dict.fromkeys(_FORCED, self._forced),
            "created nodeclaim": self._created,
            "launched nodeclaim": self._launched,
            "marking drifted": self._drifted,
            "disrupting node(s)": self._decision,
            "failed terminating nodes while executing a disruption command": self._rollback,
            "Reconciler error": self._error,
            "Starting Controller": self._started,
        }

    def add(self, line: Line) -> None:
        """Take one decoded line of Karpenter's. One that makes no sense is counted as skipped."""
        try:
            message, moment = line["message"], datetime.fromisoformat(line["time"])
            at = moment.timestamp()
            if moment.tzinfo is None or not 0 < at < _LAST_YEAR:
                raise ValueError(at)
            if reader := self._readers.get(message):
                reader(line, at)
            elif message.startswith(_OLD_DECISION):
                self._old_decision(line, at)
        except MALFORMED:
            self.skipped += 1
            return
        self.lines += 1
        if at < self._start:
            self._start = at
        if at > self._end:
            self._end = at

    def merge(self, log: ControllerLog) -> None:
        """Take a log that was read before, as a snapshot holds."""
        self.lines += log.lines
        self.skipped += log.skipped
        self._start, self._end = min(self._start, log.start), max(self._end, log.end)
        for claim in log.claims:
            fields = zip(astuple(self._claims.get(claim.name, claim)), astuple(claim), strict=True)
            self._claims[claim.name] = LoggedClaim(*(ours or theirs for ours, theirs in fields))
        self._commands.update(log.commands)
        self._rollbacks.update(log.rollbacks)
        self._drains.update(log.drains)
        self._restarts.update(log.restarts)

    def build(self) -> ControllerLog | None:
        """Return None if no line was Karpenter's."""
        if self._start > self._end:
            return None
        return ControllerLog(
            self._start,
            self._end,
            claims=tuple(self._claims[name] for name in sorted(self._claims)),
            commands=tuple(sorted(self._commands, key=lambda command: (command.at, command.nodes))),
            rollbacks=tuple(sorted(self._rollbacks)),
            drains=tuple(sorted(self._drains)),
            restarts=tuple(sorted(self._restarts)),
            lines=self.lines,
            skipped=self.skipped,
        )

    def _claim(self, line: Line) -> LoggedClaim:
        name = line["NodeClaim"]["name"]
        return self._claims.get(name) or LoggedClaim(intern(name))

    def _note(self, line: Line, step: str, at: float, **told: Any) -> None:
        """Note when the line's NodeClaim first took the step, and what else the line told of it."""
        claim = self._claim(line)
        told[step] = min(at, getattr(claim, step) or at)
        if claim.name:
            self._claims[claim.name] = replace(claim, node=claim.node or _name(line, "Node"), **told)

    def _step(self, line: Line, at: float) -> None:
        if "NodeClaim" in line and line["NodeClaim"]["name"]:
            self._note(line, _STEPS[line["message"]], at)
        elif line["message"] in ("tainted node", "deleted node") and (node := _name(line, "Node")):
            self._drains.add(LoggedDrain(at, node, finished=line["message"] == "deleted node"))

    def _created(self, line: Line, at: float) -> None:
        controller = _word(line, "controller")
        its_pass = _word(line, "reconcileID") if controller == "disruption" else ""
        self._note(line, "created_at", at, pool=_name(line, "NodePool"), created_by=controller, reconcile_id=its_pass)

    def _launched(self, line: Line, at: float) -> None:
        size, zone, capacity = _word(line, "instance-type"), _word(line, "zone"), _word(line, "capacity-type")
        self._note(line, "launched_at", at, instance_type=size, zone=zone, capacity_type=capacity)

    def _forced(self, line: Line, at: float) -> None:
        block = "capacity_block_expiration" if "capacity-reservation-id" in line else ""
        cause = {"forced_by": _FORCED[line["message"]], "forced_detail": _word(line, "messageKind") or block}
        is_first = at <= (self._claim(line).forced_at or at)
        self._note(line, "forced_at", at, **(cause if is_first else {}))

    def _drifted(self, line: Line, _at: float) -> None:
        claim = self._claim(line)
        self._claims[claim.name] = replace(claim, drift=max(claim.drift, _word(line, "reason")))

    def _decision(self, line: Line, at: float) -> None:
        if line.get("decision", "delete") not in _REMOVING_DECISIONS:
            return
        command = line.get("command", "")
        named, savings = _COMMAND.match(command), _SAVINGS.search(command)
        self._commands.add(
            LoggedCommand(
                at,
                intern((named[1] if named else line["reason"]).title()),
                tuple(map(_logged_node, line["disrupted-nodes"])),
                replacements=_count(line, "replacement-node-count"),
                pods=_count(line, "pod-count"),
                savings=float(savings[1]) if savings else None,
                command_id=named[2] if named else _word(line, "command-id"),
                reconcile_id=_word(line, "reconcileID"),
            )
        )

    def _old_decision(self, line: Line, at: float) -> None:
        parts = _OLD_NODES.search(line["message"])
        if parts is None:
            raise ValueError(line["message"])
        nodes = (each.split("/") for each in parts[2].split(", "))
        several = _OLD_SEVERAL.match(parts[3] or "")
        self._commands.add(
            LoggedCommand(
                at,
                intern(line["reason"].title()),
                tuple(LoggedNode(intern(node), "", intern(size), intern(capacity)) for node, size, capacity in nodes),
                # A replacement that may be either is counted twice, so this is a most.
                replacements=int(several[1]) + int(several[2]) if several else int(bool(parts[3])),
                pods=int(parts[1]),
                command_id=_word(line, "command-id"),
                reconcile_id=_word(line, "reconcileID"),
            )
        )

    def _rollback(self, line: Line, at: float) -> None:
        nodes = [_name(each, "Node") for each in line.get("disrupted-nodes", ())] or _word(line, "nodes").split(",")
        self._rollbacks.add(LoggedRollback(at, tuple(node.strip() for node in nodes), _word(line, "command-id")))

    def _error(self, line: Line, at: float) -> None:
        error = line.get("error", "")
        if "marking disrupted" in error or "launching replacement nodeclaim" in error:
            command = _COMMAND_ID.search(error)
            self._rollbacks.add(LoggedRollback(at, (), command[0] if command else "", _word(line, "reconcileID")))

    def _started(self, line: Line, at: float) -> None:
        if line.get("controller") == "disruption":
            self._restarts.add(at)


def _logged_node(node: Line) -> LoggedNode:
    names = _name(node, "Node"), _name(node, "NodeClaim")
    if not any(names):
        raise ValueError(node)
    return LoggedNode(*names, _word(node, "instance-type"), _word(node, "capacity-type"))


def _name(line: Line, kind: str) -> str:
    return intern(line[kind]["name"]) if kind in line else ""


def _word(line: Line, key: str) -> str:
    # Interning saves memory, and raises TypeError on anything but text.
    return intern(line.get(key, ""))


def _count(line: Line, key: str) -> int:
    return max(int(line.get(key, 0)), 0)
