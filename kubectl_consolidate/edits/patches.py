"""Edits as Kustomize strategic merge patches, to put in Git."""

from collections.abc import Iterable, Mapping
from typing import Any

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.edits.commands import DELETION, Patch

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
