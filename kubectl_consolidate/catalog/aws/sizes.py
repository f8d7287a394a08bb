"""Capacity and allocatable of an EC2 instance type under a node class."""

from math import ceil
from typing import NamedTuple

from kubectl_consolidate.catalog.aws.expressions import Variables, evaluate
from kubectl_consolidate.catalog.aws.node_class import BOTTLEROCKET, GIB, WINDOWS_BUILDS, Sizing, Threshold
from kubectl_consolidate.catalog.aws.specs import Spec
from kubectl_consolidate.catalog.model import MemoryAccount
from kubectl_consolidate.cluster.meta import MIB
from kubectl_consolidate.cluster.rules import AwsRules
from kubectl_consolidate.value import Value

POD_ENI = "vpc.amazonaws.com/pod-eni"
_DISK = "ephemeral-storage"
_GRAVITON_CMA_MIB = 64
_WINDOWS_PODS = 110
# The unit of an expression's result for each resource, and the multiple to which `formatResourceResult` rounds it up.
_EXPRESSION_UNITS = {"cpu": (1, 10), "memory": (MIB, 16), _DISK: (GIB, 1)}
_TRAINIUM_DEVICES = {"trn1.2xlarge": 1, "trn1.32xlarge": 16, "trn1n.32xlarge": 16}


class Size(NamedTuple):
    capacity: dict[str, int]
    allocatable: dict[str, int]
    memory: MemoryAccount


class Sizer(Value):
    """Computes sizes as the provider's `NewInstanceType` does."""

    sizing: Sizing
    vm_memory_overhead: float
    reserved_enis: int
    rules: AwsRules

    def size(self, name: str, spec: Spec, discovered_memory: int | None, pod_enis: int | None) -> Size:
        sizing = self.sizing
        firmware_mib = _GRAVITON_CMA_MIB if spec.arch == "arm64" else 0
        visible_mib = spec.memory_mib - firmware_mib
        computed_memory = (visible_mib - ceil(visible_mib * self.vm_memory_overhead)) * MIB
        memory = discovered_memory or computed_memory
        disk = spec.disk_gb * 10**9 if sizing.raid0 and spec.disk_gb else sizing.volume_bytes
        pods = self._pods(name, spec)
        capacity = {"cpu": spec.cpus * 1000, "memory": memory, "pods": pods, _DISK: disk, **self._devices(name, spec)}
        if pod_enis is not None:
            capacity[POD_ENI] = pod_enis

        kube = {"cpu": _reserved_cpu(spec.cpus), "memory": self._reserved_memory(spec, pods), _DISK: GIB}
        kube.update(sizing.kube_reserved)
        system = dict(sizing.system_reserved)
        if sizing.has_expressions:
            variables = _variables(name, spec, pods)
            kube.update(_evaluated(sizing.kube_expressions, variables))
            system.update(_evaluated(sizing.system_expressions, variables))
        # Quirk: `evictionThreshold` takes a percentage of the computed memory, even if another amount was discovered.
        eviction = _eviction(sizing.memory_eviction, computed_memory, 100 * MIB)
        allocatable = dict(capacity)
        allocatable["memory"] -= eviction
        allocatable[_DISK] -= _eviction(sizing.disk_eviction, disk, ceil(disk / 100 * 10))
        for resource, amount in (*kube.items(), *system.items()):
            if resource in allocatable:
                allocatable[resource] -= amount

        account = MemoryAccount(
            nominal=spec.memory_mib * MIB,
            firmware=firmware_mib * MIB,
            vm_overhead=visible_mib * MIB - memory,
            kube_reserved=kube["memory"],
            system_reserved=memory - eviction - kube["memory"] - allocatable["memory"],
            eviction=eviction,
            discovered=bool(discovered_memory),
        )
        return Size(capacity, allocatable, account)

    def _pods(self, name: str, spec: Spec) -> int:
        max_pods = self.sizing.max_pods
        if isinstance(max_pods, str):
            max_pods = evaluate(max_pods, _variables(name, spec, self._limited_pods(spec, None)))
        return self._limited_pods(spec, max_pods)

    def _limited_pods(self, spec: Spec, pods: int | None) -> int:
        sizing = self.sizing
        if pods is None:
            pods = _WINDOWS_PODS if sizing.family in WINDOWS_BUILDS else self._eni_pods(spec, self.reserved_enis)
        if sizing.pods_per_core > 0:
            pods = min(pods, sizing.pods_per_core * spec.cpus)
        return min(pods, sizing.pod_ceiling or pods)

    def _eni_pods(self, spec: Spec, reserved: int) -> int:
        usable = spec.card_interfaces[spec.default_card] - reserved - (self.sizing.efa_only_cards or ()).count(0)
        return usable * (spec.addresses_per_interface - 1) + self.sizing.host_network_pods if usable > 0 else 0

    def _reserved_memory(self, spec: Spec, pods: int) -> int:
        # Quirk: `NewInstanceType` reserves memory for the pods that the ENIs allow, whatever `maxPods` says.
        if self.sizing.family != BOTTLEROCKET and self.sizing.family not in WINDOWS_BUILDS:
            pods = self._eni_pods(spec, self.reserved_enis if self.rules.reserved_enis_lower_kube_reserved else 0)
        return (11 * pods + 255) * MIB

    def _devices(self, name: str, spec: Spec) -> dict[str, int]:
        """Return the type's extended resources, leaving out those that it has none of."""
        devices = spec.gpu_resources() if spec.gpus else {}
        if not self.rules.reads_neuron_info:
            if neurons := _TRAINIUM_DEVICES.get(name) or sum(count for _, _, count in spec.accelerators):
                devices["aws.amazon.com/neuron"] = neurons
        elif spec.neurons:
            _, count, cores = spec.neurons[0]
            devices["aws.amazon.com/neuron"] = sum(count for _, count, _ in spec.neurons)
            devices["aws.amazon.com/neuroncore"] = count * cores
        cards = self.sizing.efa_only_cards
        if efas := spec.efa_interfaces if cards is None else len(cards):
            devices["vpc.amazonaws.com/efa"] = efas
        if self.sizing.family in WINDOWS_BUILDS and spec.arch == "amd64":
            devices["vpc.amazonaws.com/PrivateIPv4Address"] = spec.addresses_per_interface - 1
        return devices


def _variables(name: str, spec: Spec, max_pods: int) -> Variables:
    return {
        "instance_type": name,
        "vcpus": spec.cpus,
        "memory_mib": spec.memory_mib,
        "default_enis": spec.card_interfaces[spec.default_card],
        "ips_per_eni": spec.addresses_per_interface,
        "max_pods": max_pods,
    }


def _evaluated(expressions: tuple[tuple[str, str], ...], variables: Variables) -> dict[str, int]:
    amounts = {}
    for resource, expression in expressions:
        if resource in _EXPRESSION_UNITS:
            unit, step = _EXPRESSION_UNITS[resource]
            amounts[resource] = ceil(evaluate(expression, variables) / step) * step * unit
    return amounts


def _reserved_cpu(cores: int) -> int:
    """Return in millicores 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest."""
    second = 10 if cores > 1 else 0
    next_two = 5 * min(max(cores - 2, 0), 2)
    rest = max(cores - 4, 0) * 5 // 2
    return 60 + second + next_two + rest


def _eviction(thresholds: tuple[Threshold, ...], capacity: int, default: int) -> int:
    if not thresholds:
        return default
    return max(each.amount or ceil(capacity / 100 * each.percent) for each in thresholds)
