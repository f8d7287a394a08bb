"""The fee and sizes of EKS Auto Mode's nodes, for which AWS publishes no formula."""

from collections.abc import Mapping
from typing import Any

from kubectl_consolidate.catalog.aws.node_class import BOTTLEROCKET, Sizing
from kubectl_consolidate.catalog.aws.observed import Sample
from kubectl_consolidate.catalog.model import InstanceType
from kubectl_consolidate.cluster.meta import MIB, parse_quantity
from kubectl_consolidate.value import replace

FEE_SHARE = 0.12  # of the on-demand price, however the node is bought
_MOST_PODS = 110
# What a real c6a.large (1780m and 27 pods, with 727Mi of memory held back) shows beyond Bottlerocket's rules. Auto Mode
# runs its networking on the host, so no pod slots are added for aws-node and kube-proxy.
_SYSTEM_RESERVED = (("cpu", 150), ("memory", 75 * MIB))


def auto_mode_sizing(spec: Mapping[str, Any]) -> Sizing:
    size = (spec.get("ephemeralStorage") or {}).get("size", "80Gi")
    return Sizing(
        BOTTLEROCKET,
        parse_quantity(str(size)),
        pod_ceiling=_MOST_PODS,
        system_reserved=_SYSTEM_RESERVED,
        host_network_pods=0,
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
    allocatable["pods"] = min(allocatable["pods"], _MOST_PODS)
    account = estimate.memory
    return replace(
        estimate,
        capacity={**estimate.capacity, "pods": allocatable["pods"]},
        allocatable=allocatable,
        memory=account and replace(account, system_reserved=account.system_reserved - error.get("memory", 0)),
    )
