"""Builds the arguments of kubectl commands, and the bodies of patches."""

import json
from collections.abc import Iterable, Mapping
from math import gcd
from typing import Any

from kubectl_consolidate.cluster.meta import Ref

Patch = Mapping[str, Any]

DELETION: Patch = {"$patch": "delete"}
_SHORT_NAMES = {"HorizontalPodAutoscaler": "hpa", "PodDisruptionBudget": "pdb"}

_API_VERSIONS = {
    **dict.fromkeys(("Node", "Pod", "ResourceQuota"), "v1"),
    **dict.fromkeys(("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"), "apps/v1"),
    **dict.fromkeys(("CronJob", "Job"), "batch/v1"),
    **dict.fromkeys(("NodeClaim", "NodePool"), "karpenter.sh/v1"),
    "HorizontalPodAutoscaler": "autoscaling/v2",
    "PodDisruptionBudget": "policy/v1",
    "ScaledObject": "keda.sh/v1alpha1",
}
# Kustomize merges these lists entry by entry, on this key. Any other list is replaced whole.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "topologySpreadConstraints": "topologyKey",
}


def exact_quantity(resource: str, amount: int, beside: int = 0) -> str:
    """Return an amount as one would write it in a manifest, in a unit that also suits the amount `beside` it."""
    common = gcd(amount, beside)
    if resource == "cpu":
        return f"{amount}m" if common % 1000 else str(amount // 1000)
    for suffix, size in (("Gi", 2**30), ("Mi", 2**20), ("G", 10**9), ("M", 10**6), ("Ki", 2**10)):
        if amount and common % size == 0:
            return f"{amount // size}{suffix}"
    return exact_quantity(resource, amount) if beside else str(amount)


def resource_name(target: Ref) -> str:
    return f"{_SHORT_NAMES.get(target.kind, target.kind.lower())}/{target.name}"


def in_namespace_of(target: Ref, *words: str) -> tuple[str, ...]:
    return ("-n", target.namespace, *words) if target.namespace else words


def command_on(target: Ref, verb: str, *words: str) -> tuple[str, ...]:
    """The verb may be two words, as `set env` is."""
    return in_namespace_of(target, *verb.split(), resource_name(target), *words)


def patch_command(target: Ref, body: object) -> tuple[str, ...]:
    """A list is sent as a JSON patch, and anything else as a merge patch."""
    kind = "json" if isinstance(body, list) else "merge"
    return command_on(target, "patch", f"--type={kind}", "-p", json.dumps(body, separators=(",", ":")))


def set_field_command(target: Ref, field: str, value: object) -> tuple[str, ...]:
    return patch_command(target, field_patch(field, value))


def field_patch(field: str, value: object) -> Patch:
    """The field is a path such as `spec.replicas`."""
    key, _, rest = field.partition(".")
    return {key: field_patch(rest, value) if rest else value}


def container_patch(container: str, fields: Patch, *, listed_in: str = "containers") -> Patch:
    return field_patch(f"spec.template.spec.{listed_in}", [{"name": container, **fields}])


def patch_document(target: Ref, body: Patch) -> Patch:
    """Add what tells Kustomize which object the patch is for."""
    metadata = {"name": target.name, "namespace": target.namespace} if target.namespace else {"name": target.name}
    return _merged({"apiVersion": _API_VERSIONS[target.kind], "kind": target.kind, "metadata": metadata}, body)


def one_patch_per_object(documents: Iterable[Patch]) -> list[Patch]:
    """Merges the patches of each object, in order.

    A patch of a NodePool holds whole lists, so word each edit for the cluster with those before it applied.
    """
    by_object: dict[Ref, Patch] = {}
    for document in documents:
        metadata = document["metadata"]
        ref = Ref(document["kind"], metadata.get("namespace", ""), metadata["name"])
        deletes = DELETION.items() <= document.items()
        by_object[ref] = document if deletes else _merged(by_object.get(ref, {}), document)
    return list(by_object.values())


def _merged(earlier: Patch, later: Patch) -> Patch:
    """Keep nulls, which tell Kustomize to remove a field."""
    result: dict[str, Any] = dict(earlier)
    for key, value in later.items():
        before = earlier.get(key)
        if isinstance(before, Mapping) and isinstance(value, Mapping):
            result[key] = _merged(before, value)
        elif before and value and key in _MERGE_KEYS:
            entries = {entry[_MERGE_KEYS[key]]: entry for entry in before}
            for entry in value:
                name = entry[_MERGE_KEYS[key]]
                entries[name] = _merged(entries.get(name, {}), entry)
            result[key] = list(entries.values())
        else:
            result[key] = value
    return result
