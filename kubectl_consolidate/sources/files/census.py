"""What the lists of a dump say about themselves, which the model does not keep, and whether they are of one time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import format_time, parse_time
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.schema import Typed
from kubectl_consolidate.text.units import plural

# The field of the status that every stored object of a kind has, and that a tool such as kubectl-neat takes out.
VITAL_FIELDS = {
    "Node": "allocatable",
    "NodeClaim": "conditions",
    "Pod": "phase",
    "PodDisruptionBudget": "disruptionsAllowed",
}
_UNSET: tuple[object, ...] = (None, "", [], {})
_COUNT_READY_PODS = ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")
_LONGEST_DUMP = 3600.0
# Each pair is compared, so only the largest lists are. Many small ones are a dump by namespace.
_MOST_COMPARED = 12


class SavedList:
    """One list in a file, or the loose objects of a file."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.nodes: set[str] = set()
        self.pods: defaultdict[str, set[str]] = defaultdict(set)  # the names in each namespace
        self.last_heartbeat = 0.0  # of any node. A kubelet reports every five minutes, so this dates the list.

    def add_node(self, node: Typed) -> None:
        self.nodes.add(node.metadata.name)
        for each in node.status.conditions:
            if (each.type, each.status) == ("Ready", "True") and each.lastHeartbeatTime:
                with suppress(ValueError):  # No verdict reads it, so a malformed one is only one clue fewer.
                    self.last_heartbeat = max(self.last_heartbeat, parse_time(each.lastHeartbeatTime))


class Census:
    """The counts of a dump's objects, taken as its lists are read."""

    def __init__(self) -> None:
        self.lists: list[SavedList] = []
        self.counts: Counter[str] = Counter()
        self.stripped: Counter[str] = Counter()
        self.ready_pods: dict[Ref, int] = {}  # of the workloads that have a status

    def start_list(self, origin: str) -> None:
        if self.lists and not _size(self.lists[-1]):
            self.lists.pop()
        self.lists.append(SavedList(origin))

    def add(self, typed: Typed) -> None:
        """Count an object of the list that was started last."""
        kind, status = typed.kind, typed.status
        if kind in VITAL_FIELDS:
            self.counts[kind] += 1
            if getattr(status, VITAL_FIELDS[kind]) in _UNSET:
                self.stripped[kind] += 1
        if kind == "Pod":
            self.lists[-1].pods[typed.metadata.namespace or "default"].add(typed.metadata.name)
        elif kind == "Node":
            self.lists[-1].add_node(typed)
        elif kind in _COUNT_READY_PODS and status != status.absent:
            self.ready_pods[values.ref(typed)] = status.readyReplicas or status.numberReady or 0


def refuse_mixed_dumps(lists: Sequence[SavedList], snapshot: Snapshot) -> None:
    """Raise ConsolidateError for dumps of different times, which would add up to a cluster that never was."""
    largest = sorted(lists, key=lambda each: (-_size(each), each.origin))[:_MOST_COMPARED]
    for first, second in combinations(largest, 2):
        if difference := _difference(first, second):
            names = " and ".join(sorted({first.origin, second.origin}))
            raise ConsolidateError(
                f"{names}: two dumps of different times, which differ by {difference}; give only one"
            )
    dated = [each for each in lists if each.last_heartbeat]
    if not dated or not snapshot.pods:
        return
    oldest = min(dated, key=lambda each: each.last_heartbeat)
    newest_pod = max(snapshot.pods, key=lambda pod: pod.created_at)
    is_same_list = newest_pod.name in oldest.pods.get(newest_pod.namespace, ())
    if newest_pod.created_at > oldest.last_heartbeat + _LONGEST_DUMP and not is_same_list:
        raise ConsolidateError(
            f"{oldest.origin}: its nodes were saved at about {format_time(oldest.last_heartbeat)}, but the input has "
            f"pods from {format_time(newest_pod.created_at)}; save every kind again, at one time"
        )


def _size(saved: SavedList) -> int:
    return len(saved.nodes) + sum(map(len, saved.pods.values()))


def _difference(first: SavedList, second: SavedList) -> str:
    """Return how two lists of the same things disagree, or "" if they could be parts of one dump."""
    namespaces = first.pods.keys() & second.pods.keys()
    pods = [{f"{space}/{name}" for space in namespaces for name in each.pods[space]} for each in (first, second)]
    are_whole_dumps = bool(first.nodes & second.nodes and pods[0] & pods[1])
    for noun, (ones, others) in {"node": (first.nodes, second.nodes), "pod": pods}.items():
        differing = len(ones ^ others)
        if differing and (are_whole_dumps or _have_diverged(ones, others)):
            return plural(differing, noun)
    return ""


def _have_diverged(ones: set[str], others: set[str]) -> bool:
    # Lists of two days overlap, and each has many that the other lacks. Neither pages nor a subset do both.
    shared = len(ones & others)
    return shared > 0 and min(len(ones), len(others)) - shared > max(1, shared // 10)
