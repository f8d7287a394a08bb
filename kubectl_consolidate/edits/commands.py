"""How to make an edit: with a kubectl command, or with a Kustomize strategic merge patch to put in Git."""

import json
from collections.abc import Iterable, Mapping
from math import gcd
from typing import Any

from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.value import Value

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


class Description(Value):
    """An edit in words, with its command."""

    summary: str
    field: str
    caution: str  # what to know beyond its impact on workloads
    arguments: tuple[str, ...] = ()  # of kubectl; empty if no command can make the edit
    patch: Patch | None = None  # the same edit as a strategic merge patch, without the object's identity
    patched: tuple[Ref, ...] = ()  # the objects that the patch is for, if they are not just the edit's target
    brief: str = ""  # a shorter summary for a table, as `OBJECT: what to do`


def annotating(
    target: Ref, objects: tuple[Ref, ...], value: str | None, summary: str, caution: str, brief: str = ""
) -> Description:
    """Describe setting do-not-disrupt on a node or on a workload's pods. A value of None removes it."""
    # A pod may already have a duration there.
    flags = ("--overwrite",) if value and target.kind != "Node" else ()
    annotation = f"{DO_NOT_DISRUPT}={value}" if value else f"{DO_NOT_DISRUPT}-"
    arguments = in_namespace_of(target, "annotate", *flags, *map(resource_name, objects), annotation)
    patch = field_patch("metadata.annotations", {DO_NOT_DISRUPT: value})
    return Description(summary, "metadata.annotations", caution, arguments, patch, objects, brief)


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
    """Return kubectl's arguments. The verb may be two words, as `set env` is."""
    return in_namespace_of(target, *verb.split(), resource_name(target), *words)


def patch_command(target: Ref, body: object) -> tuple[str, ...]:
    """Return the arguments that send a list as a JSON patch, and anything else as a merge patch."""
    kind = "json" if isinstance(body, list) else "merge"
    return command_on(target, "patch", f"--type={kind}", "-p", json.dumps(body, separators=(",", ":")))


def field_patch(field: str, value: object) -> Patch:
    """Return the patch that sets a field, which is a path such as `spec.replicas`."""
    key, _, rest = field.partition(".")
    return {key: field_patch(rest, value) if rest else value}


def container_patch(container: str, fields: Patch, *, listed_in: str = "containers") -> Patch:
    return field_patch(f"spec.template.spec.{listed_in}", [{"name": container, **fields}])


def patch_document(target: Ref, body: Patch) -> Patch:
    """Add what tells Kustomize which object the patch is for."""
    metadata = {"name": target.name, "namespace": target.namespace} if target.namespace else {"name": target.name}
    return _merged({"apiVersion": _API_VERSIONS[target.kind], "kind": target.kind, "metadata": metadata}, body)


def one_patch_per_object(documents: Iterable[Patch]) -> list[Patch]:
    """Merge the patches of each object, in order.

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
    """Merge two patches. Nulls stay, since they tell Kustomize to remove a field."""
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
