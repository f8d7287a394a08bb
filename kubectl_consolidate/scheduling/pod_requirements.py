"""What a pod asks of a node, worked out once for all the pods that ask the same."""

from functools import cached_property
from typing import Literal

from kubectl_consolidate.cluster.meta import Expressions, Labels, Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod, PodShape, Spread
from kubectl_consolidate.cluster.requirements import Requirements, from_expressions, merge
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.scheduling.groups import Group, Topology
from kubectl_consolidate.scheduling.pod_sets import DefaultSelectors
from kubectl_consolidate.scheduling.preferences import (
    preferred_expressions,
    relax,
    required_expressions,
    without_preferences,
)
from kubectl_consolidate.scheduling.refusals import Refusal
from kubectl_consolidate.scheduling.resources import cpu_and_memory, predicted_shape, requests_of
from kubectl_consolidate.scheduling.templates import NodeClaimTemplate, uses_devices
from kubectl_consolidate.scheduling.volumes import PodVolumes, volumes_of
from kubectl_consolidate.value import Value, replace

Origin = Literal["candidate", "draining", "pending", "buffer"]


class PodRequirements:
    """What the pods of one shape require, at one stage of relaxation. Karpenter calls this PodData."""

    def __init__(
        self, shape: PodShape, namespace: str, labels: Labels, volumes: tuple[Expressions, ...], topology: Topology
    ) -> None:
        self.shape = shape
        self.namespace = namespace
        self.labels = labels
        self.volume_terms = volumes
        self.requests = requests_of(shape, topology.rules)
        self.required: Requirements = from_expressions(required_expressions(shape))
        self.requirements: Requirements = merge(self.required, from_expressions(preferred_expressions(shape)))
        self.volume_options: list[Requirements] = [from_expressions(term) for term in volumes]
        self.optional_keys = [key for key, wanted in self.requirements.items() if wanted.accepts_absence]
        self.uses_devices = uses_devices(shape, topology.rules)
        # Each group comes with whether it counts this pod itself.
        self.own_groups: list[tuple[Group, bool]] = [
            (group, group.constraint.selects(namespace, labels))
            for group in topology.groups_of(shape, namespace, labels)
        ]
        self.repelling = topology.repelling(shape, namespace)
        repelled_by = topology.inverse_groups.selecting(namespace, labels)
        self.groups = self.own_groups + [(group, True) for group in repelled_by]
        self.pool_refusals: dict[NodeClaimTemplate, Refusal | None] = {}  # filled by `pool_refusal`


class QueuedPod(Value):
    """A pod in the scheduling queue. Sorting by `order` gives Karpenter's queue order."""

    order: tuple[int, int, float, str, str]
    pod: Pod
    pod_data: PodRequirements
    volumes: PodVolumes
    origin: Origin

    @property
    def ignores_timers(self) -> bool:
        return self.origin == "draining" or self.pod.phase == "Pending"


class PodRequirementsCache:
    """Works out a pod's requirements once for all the pods that share them."""

    def __init__(self, snapshot: Snapshot, topology: Topology, rules: Rules, *, pools_prefer_no_schedule: bool) -> None:
        self._snapshot = snapshot
        self._topology = topology
        self._rules = rules
        self._pools_prefer_no_schedule = pools_prefer_no_schedule
        self._pod_data: dict[object, PodRequirements] = {}
        self._queued_pods: dict[tuple[str, str, Origin], QueuedPod] = {}
        self._predicted: dict[tuple[PodShape, Ref], PodShape] = {}  # so that replicas still share a shape
        self._relaxed: dict[PodRequirements, PodRequirements | None] = {}

    def queued(self, pod: Pod, origin: Origin) -> QueuedPod:
        queued = self._queued_pods.get((pod.namespace, pod.name, origin))
        if queued is None or queued.pod is not pod:
            volumes = volumes_of(pod, self._snapshot, self._rules)
            pod_data = self._pod_data_of(self._as_recreated(pod, origin), volumes.alternatives)
            cpu, memory = cpu_and_memory(pod_data.requests)
            queued = QueuedPod((-cpu, -memory, pod.created_at, pod.uid, pod.key), pod, pod_data, volumes, origin)
            self._queued_pods[pod.namespace, pod.name, origin] = queued
        return queued

    def _as_recreated(self, pod: Pod, origin: Origin) -> Pod:
        if not self._rules.sizes_pods_by_vpa or origin in ("pending", "buffer"):
            return pod
        key = pod.shape, workload_of(pod, self._snapshot.workloads)
        if key not in self._predicted:
            self._predicted[key] = predicted_shape(*key, self._snapshot, self._rules)
        return replace(pod, shape=self._predicted[key])

    def _pod_data_of(self, pod: Pod, volumes: tuple[Expressions, ...]) -> PodRequirements:
        defaults = self._default_spreads(pod)
        key = pod.shape, pod.namespace, tuple(pod.labels.items()), volumes, defaults
        pod_data = self._pod_data.get(key)
        if pod_data is None:
            shape = replace(pod.shape, spreads=defaults) if defaults else pod.shape
            if self._rules.ignores_preferences:
                shape = without_preferences(shape)
            if volumes and not self._rules.volumes_narrow_node_only:
                shape = replace(
                    shape, required_terms=tuple(term + volumes[0] for term in shape.required_terms or ((),))
                )
                volumes = ()
            pod_data = self._pod_data[key] = PodRequirements(shape, pod.namespace, pod.labels, volumes, self._topology)
        return pod_data

    def _default_spreads(self, pod: Pod) -> tuple[Spread, ...]:
        """Return the constraints that `DefaultTopologySpreadInjector` adds to a pod that has none."""
        configured = self._snapshot.settings.default_spreads
        if not (configured and self._rules.default_spreads) or pod.shape.spreads:
            return ()
        selector = self._default_selectors.of(pod)
        return tuple(each._replace(selector=selector) for each in configured) if selector else ()

    @cached_property
    def _default_selectors(self) -> DefaultSelectors:
        return DefaultSelectors(self._snapshot.services)

    def relaxed(self, pod_data: PodRequirements) -> PodRequirements | None:
        if pod_data not in self._relaxed:
            shape = relax(pod_data.shape, self._pools_prefer_no_schedule)
            self._relaxed[pod_data] = (
                PodRequirements(shape, pod_data.namespace, pod_data.labels, pod_data.volume_terms, self._topology)
                if shape
                else None
            )
        return self._relaxed[pod_data]
