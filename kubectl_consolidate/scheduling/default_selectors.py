"""The selector that kube-scheduler, and from 1.15 Karpenter, gives to a pod's default spread constraints."""

from collections.abc import Iterable

from kubectl_consolidate.cluster.meta import Expression, Labels, Selector
from kubectl_consolidate.cluster.owners import controller_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.workloads import Service
from kubectl_consolidate.scheduling.pod_sets import SelectorIndex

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
