"""Capacity and allocatable of an EC2 instance type under a node class."""

from collections.abc import Mapping
from functools import cache
from math import ceil
from typing import Any

from kubectl_consolidate.catalog.aws.expressions import Variables, evaluate
from kubectl_consolidate.catalog.aws.node_class import (
    BOTTLEROCKET,
    CUSTOM,
    WINDOWS_BUILDS,
    ami_family,
    network_interfaces,
)
from kubectl_consolidate.catalog.aws.region import Spec
from kubectl_consolidate.catalog.model import InstanceType, MemoryAccount
from kubectl_consolidate.cluster.meta import MIB, Amounts, parse_quantity
from kubectl_consolidate.cluster.nodes import NodeClaim
from kubectl_consolidate.cluster.rules import AwsRules
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.value import Value, replace

GIB = 2**30
POD_ENI = "vpc.amazonaws.com/pod-eni"
_DISK = "ephemeral-storage"
_GRAVITON_CMA_MIB = 64
_WINDOWS_PODS = 110
# The unit of an expression's result for each resource, and the multiple to which `formatResourceResult` rounds it up.
_EXPRESSION_UNITS = {"cpu": (1, 10), "memory": (MIB, 16), _DISK: (GIB, 1)}
_TRAINIUM_DEVICES = {"trn1.2xlarge": 1, "trn1.32xlarge": 16, "trn1n.32xlarge": 16}
_GPU_RESOURCES = {"NVIDIA": "nvidia.com/gpu", "AMD": "amd.com/gpu", "Habana": "habana.ai/gaudi"}

# AWS publishes no formula for Auto Mode. This is what a real c6a.large (1780m and 27 pods, with 727Mi of memory held
# back) shows beyond Bottlerocket's rules.
_AUTO_MODE_RESERVED = (("cpu", 150), ("memory", 75 * MIB))
_AUTO_MODE_PODS = 110

# By resource, an amount or a CEL expression.
_Reserved = tuple[tuple[str, int | str], ...]
# Eviction thresholds, each in bytes or as a percentage of capacity. The largest counts.
_Thresholds = tuple[tuple[int, float], ...]


class Sizer(Value):
    """The settings that decide capacity and allocatable. It computes them as the provider's `NewInstanceType` does."""

    rules: AwsRules
    vm_memory_overhead: float
    reserved_enis: int
    family: str = "al2023"
    volume_bytes: int = 20 * GIB
    raid0: bool = False
    max_pods: int | str | None = None  # a number or an expression
    host_network_pods: int = 2  # aws-node and kube-proxy, which need no address
    pods_per_core: int = 0
    pod_ceiling: int | None = None
    kube_reserved: _Reserved = ()
    system_reserved: _Reserved = ()
    memory_eviction: _Thresholds = ()
    disk_eviction: _Thresholds = ()
    efa_only_cards: tuple[int, ...] | None = None  # the card of each EFA-only interface, if interfaces are set

    def for_node_class(self, spec: Mapping[str, Any], kubelet: Mapping[str, Any]) -> "Sizer":
        family, interfaces = ami_family(spec), network_interfaces(spec)
        evictions = [kubelet.get("evictionHard") or {}]
        if self.rules.soft_eviction_counts and family != BOTTLEROCKET:
            evictions.append(kubelet.get("evictionSoft") or {})
        return replace(
            self,
            family=family,
            volume_bytes=_volume_bytes(family, spec.get("blockDeviceMappings") or []),
            raid0=spec.get("instanceStorePolicy") == "RAID0",
            max_pods=kubelet.get("maxPods"),
            pods_per_core=0 if family == BOTTLEROCKET else int(kubelet.get("podsPerCore") or 0),
            kube_reserved=_reserved(kubelet, "kubeReserved"),
            system_reserved=_reserved(kubelet, "systemReserved"),
            memory_eviction=_thresholds(evictions, "memory.available"),
            disk_eviction=_thresholds(evictions, "nodefs.available"),
            efa_only_cards=tuple(card for card, _, efa in interfaces if efa) if interfaces else None,
        )

    def for_auto_mode(self, spec: Mapping[str, Any]) -> "Sizer":
        defaults = Settings()
        return Sizer(
            self.rules,
            defaults.vm_memory_overhead,
            defaults.reserved_enis,
            BOTTLEROCKET,
            parse_quantity(str((spec.get("ephemeralStorage") or {}).get("size", "80Gi"))),
            pod_ceiling=_AUTO_MODE_PODS,
            system_reserved=_AUTO_MODE_RESERVED,
            host_network_pods=0,  # its networking runs on the host
        )

    def sized(self, offered: InstanceType, spec: Spec, discovered: int | None, pod_enis: int | None) -> InstanceType:
        """Return the type with its resources. `discovered` is the memory that a running node has shown."""
        name = offered.name
        firmware_mib = _GRAVITON_CMA_MIB if spec.arch == "arm64" else 0
        visible_mib = spec.memory_mib - firmware_mib
        computed_memory = (visible_mib - ceil(visible_mib * self.vm_memory_overhead)) * MIB
        memory = discovered or computed_memory
        disk = spec.disk_gb * 10**9 if self.raid0 and spec.disk_gb else self.volume_bytes
        pods = self._pods(name, spec)
        capacity = {"cpu": spec.cpus * 1000, "memory": memory, "pods": pods, _DISK: disk, **self._devices(name, spec)}
        if pod_enis is not None:
            capacity[POD_ENI] = pod_enis

        kube = {"cpu": _reserved_cpu(spec.cpus), "memory": self._reserved_memory(spec, pods), _DISK: GIB}
        kube.update(_amounts(self.kube_reserved, name, spec, pods))
        # Quirk: `evictionThreshold` takes a percentage of the computed memory, even if another amount was discovered.
        eviction = _eviction(self.memory_eviction, computed_memory, 100 * MIB)
        allocatable = capacity.copy()
        allocatable["memory"] -= eviction
        allocatable[_DISK] -= _eviction(self.disk_eviction, disk, ceil(disk / 100 * 10))
        for resource, amount in (*kube.items(), *_amounts(self.system_reserved, name, spec, pods).items()):
            if resource in allocatable:
                allocatable[resource] -= amount

        account = MemoryAccount(
            nominal=spec.memory_mib * MIB,
            firmware=firmware_mib * MIB,
            vm_overhead=visible_mib * MIB - memory,
            kube_reserved=kube["memory"],
            system_reserved=memory - eviction - kube["memory"] - allocatable["memory"],
            eviction=eviction,
            discovered=bool(discovered),
        )
        return InstanceType(name, offered.labels, capacity, allocatable, offered.offerings, account)

    def _pods(self, name: str, spec: Spec) -> int:
        max_pods = self.max_pods
        if isinstance(max_pods, str):
            max_pods = _evaluated(max_pods, name, spec, self._limited_pods(spec, None))
        return self._limited_pods(spec, max_pods)

    def _limited_pods(self, spec: Spec, pods: int | None) -> int:
        if pods is None:
            pods = _WINDOWS_PODS if self.family in WINDOWS_BUILDS else self._eni_pods(spec, self.reserved_enis)
        if self.pods_per_core > 0:
            pods = min(pods, self.pods_per_core * spec.cpus)
        return min(pods, self.pod_ceiling) if self.pod_ceiling else pods

    def _eni_pods(self, spec: Spec, reserved: int) -> int:
        usable = spec.card_interfaces[spec.default_card] - reserved - (self.efa_only_cards or ()).count(0)
        return usable * (spec.addresses_per_interface - 1) + self.host_network_pods if usable > 0 else 0

    def _reserved_memory(self, spec: Spec, pods: int) -> int:
        # Quirk: `NewInstanceType` reserves memory for the pods that the ENIs allow, whatever `maxPods` says.
        if self.family != BOTTLEROCKET and self.family not in WINDOWS_BUILDS:
            pods = self._eni_pods(spec, self.reserved_enis if self.rules.reserved_enis_lower_kube_reserved else 0)
        return (11 * pods + 255) * MIB

    def _devices(self, name: str, spec: Spec) -> dict[str, int]:
        """Return the type's extended resources, leaving out those that it has none of."""
        devices: dict[str, int] = {}
        for _, maker, count, _ in spec.gpus:
            if count and (resource := _GPU_RESOURCES.get(maker)):
                devices[resource] = devices.get(resource, 0) + count
        if not self.rules.reads_neuron_info:
            if neurons := _TRAINIUM_DEVICES.get(name) or sum(count for _, _, count in spec.accelerators):
                devices["aws.amazon.com/neuron"] = neurons
        elif spec.neurons:
            _, count, cores = spec.neurons[0]
            devices["aws.amazon.com/neuron"] = sum(count for _, count, _ in spec.neurons)
            devices["aws.amazon.com/neuroncore"] = count * cores
        cards = self.efa_only_cards
        if efas := spec.efa_interfaces if cards is None else len(cards):
            devices["vpc.amazonaws.com/efa"] = efas
        if self.family in WINDOWS_BUILDS and spec.arch == "amd64":
            devices["vpc.amazonaws.com/PrivateIPv4Address"] = spec.addresses_per_interface - 1
        return devices


def has_expressions(kubelet: Mapping[str, Any]) -> bool:
    reserved = (amount for key in ("kubeReserved", "systemReserved") for _, amount in _reserved(kubelet, key))
    return any(isinstance(each, str) for each in (kubelet.get("maxPods"), *reserved))


def _volume_bytes(family: str, mappings: list[Mapping[str, Any]]) -> int:
    if family in WINDOWS_BUILDS:
        device, default_gib = "/dev/sda1", 50
    elif family == BOTTLEROCKET:
        device, default_gib = "/dev/xvdb", 20
    else:
        device, default_gib = "/dev/xvda", 20
    roots = [each for each in mappings if each.get("rootVolume")]
    # Quirk: for a custom AMI, `ephemeralStorage` takes the last mapping, whatever its device.
    usual = mappings[-1:] if family == CUSTOM else [each for each in mappings if each.get("deviceName") == device]
    for mapping in roots[:1] + usual[:1]:
        if size := (mapping.get("ebs") or {}).get("volumeSize"):
            return parse_quantity(str(size))
    return default_gib * GIB


def _reserved(kubelet: Mapping[str, Any], key: str) -> _Reserved:
    """Return the reservations. As in `ResolveResourceMap`, whatever is not a quantity is an expression."""
    reserved: dict[str, int | str] = {}
    for resource, written in sorted((kubelet.get(key) or {}).items()):
        try:
            reserved[resource] = parse_quantity(str(written), resource)
        except ValueError:
            reserved[resource] = str(written)
    return tuple(reserved.items())


def _amounts(reserved: _Reserved, name: str, spec: Spec, max_pods: int) -> dict[str, int]:
    amounts = {}
    for resource, amount in reserved:
        if isinstance(amount, int):
            amounts[resource] = amount
        elif resource in _EXPRESSION_UNITS:
            unit, step = _EXPRESSION_UNITS[resource]
            amounts[resource] = ceil(_evaluated(amount, name, spec, max_pods) / step) * step * unit
    return amounts


def _evaluated(expression: str, name: str, spec: Spec, max_pods: int) -> int:
    variables: Variables = {
        "instance_type": name,
        "vcpus": spec.cpus,
        "memory_mib": spec.memory_mib,
        "default_enis": spec.card_interfaces[spec.default_card],
        "ips_per_eni": spec.addresses_per_interface,
        "max_pods": max_pods,
    }
    return evaluate(expression, variables)


@cache
def _reserved_cpu(cores: int) -> int:
    """Return in millicores 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest."""
    second = 10 if cores > 1 else 0
    next_two = 5 * min(max(cores - 2, 0), 2)
    rest = max(cores - 4, 0) * 5 // 2
    return 60 + second + next_two + rest


def _thresholds(evictions: list[Mapping[str, Any]], signal: str) -> _Thresholds:
    return tuple(_threshold(signal, str(eviction[signal])) for eviction in evictions if signal in eviction)


def _threshold(signal: str, text: str) -> tuple[int, float]:
    if not text.endswith("%"):
        return parse_quantity(text), 0.0
    percent = float(text[:-1])
    if not 0 <= percent <= 100:
        raise ValueError(f"{signal} is {text!r}, not a percentage")
    # Quirk: `mustParsePercentage` reads 100% as "off", as the kubelet does.
    return 0, 0.0 if percent == 100 else percent


def _eviction(thresholds: _Thresholds, capacity: int, default: int) -> int:
    if not thresholds:
        return default
    return max(amount or ceil(capacity / 100 * percent) for amount, percent in thresholds)


class Sample(Value):
    """The provider's own model of a type, which `instanceToNodeClaim` copies into a NodeClaim at launch."""

    labels: tuple[tuple[str, str], ...]
    capacity: Amounts
    allocatable: Amounts

    @classmethod
    def of(cls, claim: NodeClaim) -> "Sample":
        return cls(
            tuple(sorted(claim.labels.items())),
            tuple(sorted(claim.capacity.items())),
            tuple(sorted(claim.allocatable.items())),
        )


def corrected_by_siblings(types: Mapping[str, InstanceType], samples: Mapping[str, Sample]) -> dict[str, InstanceType]:
    """Apply the error that a NodeClaim shows in our estimate of its type to the types with as many vCPUs.

    Other types are corrected only in cpu, and only downwards: a pod that we wrongly fit promises a false saving.
    """
    errors: dict[int, dict[str, int]] = {}
    for name, sample in samples.items():
        if name in types:
            error = _error(types[name], sample)
            earlier = errors.get(types[name].capacity["cpu"], error)
            errors[types[name].capacity["cpu"]] = {key: min(error[key], earlier[key]) for key in error}
    if not errors:
        return dict(types)

    def correction(cpu: int) -> Mapping[str, int]:
        if cpu in errors:
            return errors[cpu]
        nearest = min(errors, key=lambda other: (abs(other - cpu), other))
        return {"cpu": min(errors[nearest]["cpu"], 0)}

    return {name: _corrected(each, correction(each.capacity["cpu"])) for name, each in types.items()}


def _error(estimate: InstanceType, sample: Sample) -> dict[str, int]:
    """Return what to add to allocatable. Memory that the VM takes differs by type, so it is left out."""
    capacity, allocatable = dict(sample.capacity), dict(sample.allocatable)
    error = {
        name: allocatable.get(name, estimate.allocatable[name]) - estimate.allocatable[name]
        for name in ("cpu", "memory", "pods")
    }
    if "memory" in allocatable and "memory" in capacity:
        error["memory"] -= capacity["memory"] - estimate.capacity["memory"]
    return error


def _corrected(estimate: InstanceType, error: Mapping[str, int]) -> InstanceType:
    allocatable = {name: amount + error.get(name, 0) for name, amount in estimate.allocatable.items()}
    allocatable["pods"] = min(allocatable["pods"], _AUTO_MODE_PODS)
    account = estimate.memory
    return replace(
        estimate,
        capacity={**estimate.capacity, "pods": allocatable["pods"]},
        allocatable=allocatable,
        memory=account and replace(account, system_reserved=account.system_reserved - error.get("memory", 0)),
    )
