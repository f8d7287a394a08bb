"""The parts of an EC2NodeClass that shape its instance types, in hashable form."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kubectl_consolidate.catalog.aws.specs import Spec
from kubectl_consolidate.cluster.meta import Amounts, parse_quantity
from kubectl_consolidate.value import Value

GIB = 2**30
WINDOWS_BUILDS = {"windows2019": "10.0.17763", "windows2022": "10.0.20348", "windows2025": "10.0.26100"}
BOTTLEROCKET = "bottlerocket"
_CUSTOM = "custom"
AMI_FAMILIES = frozenset({"al2", "al2023", BOTTLEROCKET, _CUSTOM, *WINDOWS_BUILDS})


class Threshold(Value):
    """An eviction threshold: bytes, or a percentage of capacity."""

    amount: int = 0
    percent: float = 0.0


class Sizing(Value):
    """The settings of a node class that decide capacity and allocatable."""

    family: str = "al2023"
    volume_bytes: int = 20 * GIB
    raid0: bool = False
    max_pods: int | str | None = None  # a number or an expression
    host_network_pods: int = 2  # aws-node and kube-proxy, which need no address
    pods_per_core: int = 0
    pod_ceiling: int | None = None
    kube_reserved: Amounts = ()
    system_reserved: Amounts = ()
    # By resource, the reservations that are CEL expressions.
    kube_expressions: tuple[tuple[str, str], ...] = ()
    system_expressions: tuple[tuple[str, str], ...] = ()
    memory_eviction: tuple[Threshold, ...] = ()  # the largest counts
    disk_eviction: tuple[Threshold, ...] = ()
    efa_only_cards: tuple[int, ...] | None = None  # the card of each EFA-only interface, if interfaces are set

    @property
    def has_expressions(self) -> bool:
        return isinstance(self.max_pods, str) or bool(self.kube_expressions or self.system_expressions)


class Reservation(NamedTuple):
    """A capacity reservation. It is its own sort key."""

    id: str
    instance_type: str
    zone: str
    kind: str
    interruptible: bool
    expiring: bool


class NodeClassRequirements(Value):
    """What a type must support to suit the node class."""

    al2023: bool = False
    nested: bool = False
    nitro: bool = False
    interfaces: tuple[tuple[int, int, bool], ...] = ()  # card, device, EFA only

    def met_by(self, name: str, spec: Spec) -> bool:
        return (
            not (self.al2023 and name.startswith("a1."))
            and (not self.nested or "nested" in spec.features)
            and (not self.nitro or spec.hypervisor == "nitro")
            and (not self.interfaces or self._has_interfaces(spec))
        )

    def _has_interfaces(self, spec: Spec) -> bool:
        slots = spec.card_interfaces
        return (
            "ena" in spec.features
            and all(card < len(slots) and device < slots[card] for card, device, _ in self.interfaces)
            and sum(efa for _, _, efa in self.interfaces) <= spec.efa_interfaces
        )


class OfferingConfig(Value):
    """The settings of a node class that decide requirements and offerings."""

    zones: tuple[tuple[str, str], ...]  # name and ID of each zone with a subnet
    other_zones: tuple[tuple[str, str], ...] = ()  # those without one, where nodes still run
    windows_build: str = ""
    type_requirements: NodeClassRequirements = NodeClassRequirements()
    reservations: tuple[Reservation, ...] = ()
    priced_by_overlay: frozenset[str] = frozenset()
    auto_mode: bool = False
    overwritten_zones: frozenset[str] = frozenset()  # where the availability gauges are those of another node class


def ami_family(spec: Mapping[str, Any]) -> str:
    aliases = [term["alias"] for term in spec.get("amiSelectorTerms") or () if term.get("alias")]
    family: str = spec.get("amiFamily") or (aliases[0].partition("@")[0] if aliases else _CUSTOM)
    return family.lower()


def sizing_of(spec: Mapping[str, Any], kubelet: Mapping[str, Any], *, soft_eviction_counts: bool) -> Sizing:
    family = ami_family(spec)
    evictions = [kubelet.get("evictionHard") or {}]
    if soft_eviction_counts and family != BOTTLEROCKET:
        evictions.append(kubelet.get("evictionSoft") or {})
    interfaces = _interfaces(spec)
    return Sizing(
        family=family,
        volume_bytes=_volume_bytes(family, spec.get("blockDeviceMappings") or []),
        raid0=spec.get("instanceStorePolicy") == "RAID0",
        max_pods=kubelet.get("maxPods"),
        pods_per_core=0 if family == BOTTLEROCKET else int(kubelet.get("podsPerCore") or 0),
        kube_reserved=_amounts(kubelet.get("kubeReserved") or {}),
        system_reserved=_amounts(kubelet.get("systemReserved") or {}),
        kube_expressions=_expressions(kubelet.get("kubeReserved") or {}),
        system_expressions=_expressions(kubelet.get("systemReserved") or {}),
        memory_eviction=_thresholds(evictions, "memory.available"),
        disk_eviction=_thresholds(evictions, "nodefs.available"),
        efa_only_cards=tuple(card for card, _, efa in interfaces if efa) if interfaces else None,
    )


def type_requirements_of(spec: Mapping[str, Any]) -> NodeClassRequirements:
    return NodeClassRequirements(
        al2023=ami_family(spec) == "al2023",
        nested=(spec.get("cpuOptions") or {}).get("nestedVirtualization") == "enabled",
        nitro=spec.get("connectionTracking") is not None,
        interfaces=_interfaces(spec),
    )


def subnet_zones(status: Mapping[str, Any]) -> dict[str, str]:
    return {str(subnet["zone"]): str(subnet.get("zoneID") or "") for subnet in status.get("subnets") or ()}


def reservations_of(status: Mapping[str, Any]) -> tuple[Reservation, ...]:
    return tuple(
        sorted(
            Reservation(
                id=str(entry["id"]),
                instance_type=str(entry["instanceType"]),
                zone=str(entry["availabilityZone"]),
                kind=str(entry.get("reservationType") or "default"),
                interruptible=bool(entry.get("interruptible")),
                expiring=entry.get("state") == "expiring",
            )
            for entry in status.get("capacityReservations") or ()
        )
    )


def _interfaces(spec: Mapping[str, Any]) -> tuple[tuple[int, int, bool], ...]:
    return tuple(
        (int(each.get("networkCardIndex", 0)), int(each.get("deviceIndex", 0)), each.get("interfaceType") == "efa-only")
        for each in spec.get("networkInterfaces") or ()
    )


def _volume_bytes(family: str, mappings: list[Mapping[str, Any]]) -> int:
    if family in WINDOWS_BUILDS:
        device, default_gib = "/dev/sda1", 50
    elif family == BOTTLEROCKET:
        device, default_gib = "/dev/xvdb", 20
    else:
        device, default_gib = "/dev/xvda", 20
    roots = [each for each in mappings if each.get("rootVolume")]
    # Quirk: for a custom AMI, `ephemeralStorage` takes the last mapping, whatever its device.
    usual = mappings[-1:] if family == _CUSTOM else [each for each in mappings if each.get("deviceName") == device]
    for mapping in roots[:1] + usual[:1]:
        if size := (mapping.get("ebs") or {}).get("volumeSize"):
            return parse_quantity(str(size))
    return default_gib * GIB


def _amounts(quantities: Mapping[str, Any]) -> Amounts:
    plain = {name: str(value) for name, value in quantities.items() if _is_quantity(value)}
    return tuple(sorted((name, parse_quantity(text, name)) for name, text in plain.items()))


def _expressions(quantities: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    """As in `ResolveResourceMap`, whatever is not a quantity is an expression."""
    return tuple(sorted((name, str(value)) for name, value in quantities.items() if not _is_quantity(value)))


def _is_quantity(value: Any) -> bool:
    try:
        parse_quantity(str(value))
    except ValueError:
        return False
    return True


def _thresholds(evictions: list[Mapping[str, Any]], signal: str) -> tuple[Threshold, ...]:
    return tuple(_threshold(signal, str(eviction[signal])) for eviction in evictions if signal in eviction)


def _threshold(signal: str, text: str) -> Threshold:
    if not text.endswith("%"):
        return Threshold(amount=parse_quantity(text))
    percent = float(text[:-1])
    if not 0 <= percent <= 100:
        raise ValueError(f"{signal} is {text!r}, not a percentage")
    # Quirk: `mustParsePercentage` reads 100% as "off", as the kubelet does.
    return Threshold(percent=0.0 if percent == 100 else percent)
