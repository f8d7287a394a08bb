"""Selectors: which bound pods one picks, where those are, and which one a pod has by default."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Generic, TypeVar

from kubectl_consolidate.cluster.meta import Anchor, Expression, Labels, Selector
from kubectl_consolidate.cluster.owners import controller_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.workloads import Service

Item = TypeVar("Item")
PodKey = tuple[str, str]


class SelectorIndex(Generic[Item]):
    """Items that each have a selector, looked up by the labels of a pod."""

    def __init__(self) -> None:
        # By namespace, and then by anchor. Selectors that span namespaces are under "", and those with no anchor
        # under None.
        self._entries: dict[str, dict[Anchor | None, list[tuple[int, frozenset[str], Selector, Item]]]] = {}
        self._numbers = count()
        # By namespace and the identity of the labels, which replicas share. Holding them keeps that identity taken.
        self._found: defaultdict[str, dict[int, tuple[Labels, list[Item]]]] = defaultdict(dict)

    def add(self, namespaces: frozenset[str], selector: Selector | None, item: Item) -> None:
        if selector is None:
            return
        by_anchor = self._entries.setdefault(min(namespaces) if len(namespaces) == 1 else "", {})
        anchors, entry = selector.anchors(), (next(self._numbers), namespaces, selector, item)
        for anchor in (None,) if anchors is None else anchors:
            by_anchor.setdefault(anchor, []).append(entry)
        for namespace in namespaces:
            self._found.pop(namespace, None)

    def selecting(self, namespace: str, labels: Labels) -> Sequence[Item]:
        """Return the items whose selectors match, in the order that they were added."""
        found = self._found[namespace].get(id(labels))
        if found is None:
            found = self._found[namespace][id(labels)] = labels, self._look_up(namespace, labels)
        return found[1]

    def _look_up(self, namespace: str, labels: Labels) -> list[Item]:
        entries: list[tuple[int, frozenset[str], Selector, Item]] = []
        for scope in ("", namespace) if namespace else ("",):
            if by_anchor := self._entries.get(scope):
                entries += by_anchor.get(None, ())
                for label in labels.items():
                    entries += by_anchor.get(label, ())
                    entries += by_anchor.get((label[0], None), ())
        entries.sort()
        return [item for _, scope, selector, item in entries if namespace in scope and selector.matches(labels)]


class PodSet:
    """Some pods, and where they are. One that has no node is still a member, but is not counted."""

    __slots__ = ("keys", "levels", "moves", "pods_on")

    def __init__(self) -> None:
        self.keys: set[PodKey] = set()
        self.pods_on: dict[int, list[PodKey]] = {}  # by the position of the node
        self.levels: list[int] = []  # level n holds the nodes with more than n pods
        self.moves = 0  # how often a pod came or went, so that counts know when they are stale

    def add(self, key: PodKey, position: int) -> None:
        pods = self.pods_on.setdefault(position, [])
        if len(pods) == len(self.levels):
            self.levels.append(0)
        self.levels[len(pods)] |= 1 << position
        pods.append(key)
        self.moves += 1

    def remove(self, key: PodKey, position: int) -> None:
        pods = self.pods_on[position]
        pods.remove(key)
        self.levels[len(pods)] ^= 1 << position
        if not self.levels[-1]:
            self.levels.pop()
        if not pods:
            del self.pods_on[position]
        self.moves += 1

    def count_on(self, nodes: int) -> int:
        pods = 0
        for level in self.levels:
            pods += (level & nodes).bit_count()
        return pods


class PodDirectory:
    """Finds the bound pods that a selector picks."""

    def __init__(self) -> None:
        self.position_of: dict[PodKey, int] = {}
        self._active: defaultdict[str, dict[str, Labels]] = defaultdict(dict)
        self._by_label: dict[tuple[str, str], dict[str, list[str]]] = {}
        self._selected: dict[tuple[frozenset[str], Selector], PodSet] = {}
        self._selectors: SelectorIndex[PodSet] = SelectorIndex()
        self._sets_of: defaultdict[PodKey, list[PodSet]] = defaultdict(list)

    def bind(self, pod: Pod, position: int) -> None:
        key = pod.namespace, pod.name
        if key in self.position_of:
            self.unbind(pod)
        self.position_of[key] = position
        for pod_set in self._sets_of.get(key, ()):
            pod_set.add(key, position)
        if pod.deleted_at is None and pod.name not in self._active[pod.namespace]:
            self._active[pod.namespace][pod.name] = pod.labels
            if self._selected:
                self._index_newcomer(pod)

    def _index_newcomer(self, pod: Pod) -> None:
        for label, value in pod.labels.items():
            if (by_value := self._by_label.get((pod.namespace, label))) is not None:
                by_value.setdefault(value, []).append(pod.name)
        for pod_set in self._selectors.selecting(pod.namespace, pod.labels):
            self.enrol((pod.namespace, pod.name), pod_set)

    def unbind(self, pod: Pod) -> None:
        key = pod.namespace, pod.name
        position = self.position_of.pop(key, None)
        if position is not None:
            for pod_set in self._sets_of.get(key, ()):
                pod_set.remove(key, position)

    def enrol(self, key: PodKey, pod_set: PodSet) -> None:
        if key not in pod_set.keys:
            pod_set.keys.add(key)
            self._sets_of[key].append(pod_set)
            if key in self.position_of:
                pod_set.add(key, self.position_of[key])

    def selected(self, namespaces: frozenset[str], selector: Selector) -> PodSet:
        """Return the active pods that the selector picks."""
        pod_set = self._selected.get((namespaces, selector))
        if pod_set is None:
            pod_set = self._selected[namespaces, selector] = PodSet()
            self._selectors.add(namespaces, selector, pod_set)
            for namespace in sorted(namespaces):
                pods = self._active[namespace]
                anchors = selector.anchors()
                names = pods if anchors is None else self._carrying(namespace, anchors)
                for name in names:
                    if selector.matches(pods[name]):
                        self.enrol((namespace, name), pod_set)
        return pod_set

    def _carrying(self, namespace: str, labels: Iterable[Anchor]) -> Iterator[str]:
        for key, value in labels:
            by_value = self._by_label.get((namespace, key))
            if by_value is None:
                by_value = self._by_label[namespace, key] = {}
                for name, pod_labels in self._active[namespace].items():
                    if key in pod_labels:
                        by_value.setdefault(pod_labels[key], []).append(name)
            if value is None:
                yield from chain.from_iterable(by_value.values())
            else:
                yield from by_value.get(value, ())


_SPREAD_BY_DEFAULT = ("ReplicaSet", "StatefulSet", "ReplicationController")
# A StatefulSet puts these on its pods, and does not select by them.
_PER_POD_LABELS = ("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "controller-revision-hash")


class DefaultSelectors:
    """Finds the selector of a pod's default spread constraints."""

    def __init__(self, services: Iterable[Service]) -> None:
        self._services: SelectorIndex[Selector] = SelectorIndex()
        # By the identity of the labels, which replicas share. Holding them keeps that identity taken.
        self._known: dict[object, tuple[Labels, Selector | None]] = {}
        for service in services:
            self._services.add(frozenset((service.ref.namespace,)), service.selector, service.selector)

    def of(self, pod: Pod) -> Selector | None:
        """Return the selectors of the pod's Services and controller as one, or None if it has neither."""
        key = pod.namespace, id(pod.labels), pod.owners
        if key not in self._known:
            self._known[key] = pod.labels, self._find(pod)
        return self._known[key][1]

    def _find(self, pod: Pod) -> Selector | None:
        expressions = {
            each for service in self._services.selecting(pod.namespace, pod.labels) for each in service.expressions
        }
        owner = controller_of(pod.owners)
        if owner and owner.kind in _SPREAD_BY_DEFAULT:
            # A controller's selector is not read. The labels that it gives to all of its pods pick the same ones.
            expressions.update(
                Expression(key, "In", (value,)) for key, value in pod.labels.items() if key not in _PER_POD_LABELS
            )
        return Selector(tuple(sorted(expressions))) if expressions else None
