"""What the lists of a dump say about themselves, which the typed objects do not keep."""

from collections import Counter, defaultdict
from typing import Any

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.sources.parse.kinds import is_read
from kubectl_consolidate.sources.parse.values import MALFORMED, Raw, integer, part, time

# The field that every stored object of a kind has, and that a tool such as kubectl-neat takes out.
VITAL_FIELDS = {
    "Node": ("status", "allocatable"),
    "NodeClaim": ("status", "conditions"),
    "Pod": ("status", "phase"),
    "PodDisruptionBudget": ("status", "disruptionsAllowed"),
}
_READY_COUNTS = {
    "DaemonSet": "numberReady",
    "Deployment": "readyReplicas",
    "ReplicaSet": "readyReplicas",
    "StatefulSet": "readyReplicas",
}


class SavedList:
    """One list in a file, or the loose objects of a file."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.nodes: set[str] = set()
        self.pods: defaultdict[str, set[str]] = defaultdict(set)  # the names in each namespace
        self.last_heartbeat = 0.0  # of any node. A kubelet reports every five minutes, so this dates the list.


class Census:
    """Counts the objects of a dump as its lists are read."""

    def __init__(self) -> None:
        self.lists: list[SavedList] = []
        self.counts: Counter[str] = Counter()
        self.stripped: Counter[str] = Counter()
        self.ready_pods: dict[Ref, int] = {}  # of the workloads that have a status

    def new_list(self, origin: str) -> SavedList:
        self.lists.append(SavedList(origin))
        return self.lists[-1]

    def merge(self, other: "Census", saved: SavedList) -> None:
        """Take in the census of a part of that list."""
        self.counts.update(other.counts)
        self.stripped.update(other.stripped)
        self.ready_pods |= other.ready_pods
        for each in other.lists:
            saved.nodes |= each.nodes
            saved.last_heartbeat = max(saved.last_heartbeat, each.last_heartbeat)
            for namespace, names in each.pods.items():
                saved.pods[namespace] |= names

    def add(self, raw: Raw, saved: SavedList) -> None:
        # No verdict reads these fields, so one that is malformed is only one clue fewer.
        try:
            kind = raw["kind"]
            if (kind in VITAL_FIELDS or kind in _READY_COUNTS) and is_read(raw["apiVersion"], kind):
                self._count(
                    Ref(kind, raw["metadata"].get("namespace") or "default", raw["metadata"]["name"]), raw, saved
                )
        except MALFORMED:
            return

    def _count(self, ref: Ref, raw: Raw, saved: SavedList) -> None:
        status = part(raw, "status")
        self.counts[ref.kind] += 1
        if ref.kind in VITAL_FIELDS and status.get(VITAL_FIELDS[ref.kind][1]) is None:
            self.stripped[ref.kind] += 1
        if ref.kind == "Pod":
            saved.pods[ref.namespace].add(ref.name)
        elif ref.kind == "Node":
            saved.nodes.add(ref.name)
            saved.last_heartbeat = max(saved.last_heartbeat, _last_heartbeat(status.get("conditions") or ()))
        elif ref.kind in _READY_COUNTS and status:
            self.ready_pods[ref] = integer(status.get(_READY_COUNTS[ref.kind]))


def _last_heartbeat(conditions: Any) -> float:
    ready = (each for each in conditions if each.get("type") == "Ready" and each.get("status") == "True")
    return max((time(each.get("lastHeartbeatTime")) or 0.0 for each in ready), default=0.0)
