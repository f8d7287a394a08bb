"""Refuses dumps of different times, whose nodes and pods would add up to a cluster that never was."""

from collections.abc import Sequence
from itertools import combinations

from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.files.census import SavedList
from kubectl_consolidate.text.units import plural

_LONGEST_DUMP = 3600.0
# Each pair is compared, so only the largest lists are. Many small ones are a dump by namespace.
_MOST_COMPARED = 12


def refuse_mixed_dumps(lists: Sequence[SavedList], snapshot: Snapshot) -> None:
    """Raise ConsolidateError."""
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
    """Lists of two days overlap, and each has many that the other lacks. Neither pages nor a subset do both."""
    shared = len(ones & others)
    return shared > 0 and min(len(ones), len(others)) - shared > max(1, shared // 10)
