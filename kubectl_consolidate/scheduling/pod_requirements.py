"""What a pod asks of a node, worked out once for all the pods that ask the same."""

from dataclasses import replace
from typing import Literal, NamedTuple

from kubectl_consolidate.cluster.meta import Expressions, Labels
from kubectl_consolidate.cluster.pods import Pod, PodShape
from kubectl_consolidate.cluster.requirements import Requirements, from_expressions
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.scheduling.daemons import uses_devices
from kubectl_consolidate.scheduling.groups import Group, Topology
from kubectl_consolidate.scheduling.preferences import (
    preferred_expressions,
    relax,
    required_expressions,
    without_preferences,
)
from kubectl_consolidate.scheduling.resources import requests_of
from kubectl_consolidate.scheduling.volumes import PodVolumes, volumes_of

Origin = Literal["candidate", "draining", "pending", "buffer"]


class PodRequirements:
    """One shape at one stage of relaxation."""

    def __init__(
        self, shape: PodShape, namespace: str, labels: Labels, volumes: tuple[Expressions, ...], topology: Topology
    ) -> None:
        self.shape = shape
        self.namespace = namespace
        self.labels = labels
        self.volume_terms = volumes
        self.requests = requests_of(shape, topology.rules)
        self.required: Requirements = from_expressions(required_expressions(shape))
        self.requirements: Requirements = from_expressions(required_expressions(shape) + preferred_expressions(shape))
        self.volume_options: list[Requirements] = [from_expressions(term) for term in volumes]
        self.optional_keys = [key for key, wanted in self.requirements.items() if wanted.accepts_absence]
        self.uses_devices = uses_devices(shape, topology.rules)
        # Each group comes with whether it counts this pod itself.
        self.own_groups: list[tuple[Group, bool]] = [
            (group, group.constraint.selects(namespace, labels))
            for group in topology.groups_of(shape, namespace, labels)
        ]
        self.repelling = topology.repelling(shape, namespace)
        self.groups = self.own_groups + [(group, True) for group in topology.repelled_by(namespace, labels)]
        # The hosts that suit it before a simulation changes any, as of a count of the fleet's changes.
        self.suitable_at = -1
        self.suitable = 0


class QueuedPod(NamedTuple):
    """A pod in the queue. Movers sort into Karpenter's queue order."""

    order: tuple[int, int, float, str, str]
    pod: Pod
    needs: PodRequirements
    volumes: PodVolumes
    origin: Origin

    @property
    def ignores_timers(self) -> bool:
        return self.origin == "draining" or self.pod.phase == "Pending"


class NeedsCache:
    def __init__(self, snapshot: Snapshot, topology: Topology, rules: Rules, *, pools_prefer_no_schedule: bool) -> None:
        self._snapshot = snapshot
        self._topology = topology
        self._rules = rules
        self._pools_prefer_no_schedule = pools_prefer_no_schedule
        self._needs: dict[object, PodRequirements] = {}
        self._movers: dict[tuple[str, str, Origin], QueuedPod] = {}
        self._relaxed: dict[PodRequirements, PodRequirements | None] = {}

    def mover(self, pod: Pod, origin: Origin) -> QueuedPod:
        mover = self._movers.get((pod.namespace, pod.name, origin))
        if mover is None or mover.pod is not pod:
            volumes = volumes_of(pod, self._snapshot, self._rules)
            needs = self._needs_of(pod, volumes.alternatives)
            order = -needs.requests.get("cpu", 0), -needs.requests.get("memory", 0), pod.created_at, pod.uid, pod.key
            mover = self._movers[pod.namespace, pod.name, origin] = QueuedPod(order, pod, needs, volumes, origin)
        return mover

    def _needs_of(self, pod: Pod, volumes: tuple[Expressions, ...]) -> PodRequirements:
        key = pod.shape, pod.namespace, tuple(pod.labels.items()), volumes
        needs = self._needs.get(key)
        if needs is None:
            shape = without_preferences(pod.shape) if self._rules.ignores_preferences else pod.shape
            if volumes and not self._rules.volumes_narrow_node_only:
                shape = replace(
                    shape, required_terms=tuple(term + volumes[0] for term in shape.required_terms or ((),))
                )
                volumes = ()
            needs = self._needs[key] = PodRequirements(shape, pod.namespace, pod.labels, volumes, self._topology)
        return needs

    def relaxed(self, needs: PodRequirements) -> PodRequirements | None:
        if needs not in self._relaxed:
            shape = relax(needs.shape, self._pools_prefer_no_schedule)
            self._relaxed[needs] = (
                PodRequirements(shape, needs.namespace, needs.labels, needs.volume_terms, self._topology)
                if shape
                else None
            )
        return self._relaxed[needs]
