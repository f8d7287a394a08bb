"""Which objects and fields of a change are applied, and which of the others could still bear on consolidation."""

import json
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import Any

from kubectl_consolidate.cluster.owners import ROLLOUT
from kubectl_consolidate.cluster.snapshot import AUTO_MODE_GROUP
from kubectl_consolidate.sources.parse import is_read
from kubectl_consolidate.sources.parse.fields import NODE_CLASS, family_of, fields_of
from kubectl_consolidate.sources.parse.schema import Schema
from kubectl_consolidate.sources.parse.values import Raw, part

WORKLOAD_KINDS = ("CronJob", "DaemonSet", "Deployment", "Job", "ReplicaSet", ROLLOUT, "StatefulSet")
APPLIED_KINDS = (
    *WORKLOAD_KINDS,
    "HorizontalPodAutoscaler",
    "NodeOverlay",
    "NodePool",
    "PodDisruptionBudget",
    "ResourceQuota",
)
# These do nothing by themselves, but the pods of the applied workloads refer to them.
STORAGE_KINDS = ("PersistentVolume", "PersistentVolumeClaim", "StorageClass")
# These render other objects, or size, scale or remove pods, and need none of the fields below for that.
_INDIRECT_KINDS = (
    *("Application", "ApplicationSet", "HelmChart", "HelmRelease", "Kustomization"),
    *("CapacityBuffer", "LimitRange", "Node", "NodeClaim", "ScaledObject", "VerticalPodAutoscaler"),
)
# An operator's kind that has one of these, at any depth of its spec, runs, counts, sizes, places or rewrites pods.
_POD_FIELDS = frozenset(
    (
        *("container", "containers", "image", "podTemplate"),
        *("instances", "minReplicas", "nodeSets", "replicas"),
        *("cpu", "memory"),
        *("affinity", "nodeSelector", "tolerations"),
        *("assign", "mutate", "mutations"),
    )
)
# These have such fields in another sense.
_PODLESS_KINDS = ("CustomResourceDefinition", "ImageRepository", "KafkaTopic", *STORAGE_KINDS)
_AUTO_MODE_EXPIRE_AFTER = "336h"


def is_applied(raw: Raw) -> bool:
    if _is_rollout(raw):
        return not (isinstance(raw.get("spec"), dict) and "workloadRef" in raw["spec"])
    return is_read(raw["apiVersion"], raw["kind"]) and family_of(raw["kind"]) in (*APPLIED_KINDS, NODE_CLASS)


def _is_rollout(raw: Raw) -> bool:
    return bool(raw["kind"] == ROLLOUT and raw["apiVersion"].startswith("argoproj.io/"))


def is_helm_test(raw: Raw) -> bool:
    """Return whether it is a chart's test, which `helm template` prints and no install or upgrade runs."""
    annotations = raw["metadata"].get("annotations")
    return isinstance(annotations, dict) and str(annotations.get("helm.sh/hook")).startswith("test")


def is_irrelevant(raw: Raw, *, deleted: bool) -> bool:
    """Return whether an object that is not applied has no bearing on where pods run."""
    kind = raw["kind"]
    if is_helm_test(raw) or kind in _PODLESS_KINDS:
        return True
    if kind in (*_INDIRECT_KINDS, *APPLIED_KINDS) or (kind == "Namespace" and deleted):
        return False
    return not _has_pod_field([raw.get("spec"), raw.get("template"), raw.get("objects")])


def _has_pod_field(value: Any) -> bool:
    if isinstance(value, dict):
        return not _POD_FIELDS.isdisjoint(value) or any(map(_has_pod_field, value.values()))
    return isinstance(value, list) and any(map(_has_pod_field, value))


def as_stored(raw: Raw) -> Raw:
    """Return an applied object as it is read: a Rollout as a Deployment, and a NodePool with Auto Mode's default."""
    if raw["kind"] == "NodePool":
        spec = part(raw, "spec", "template", "spec")
        if part(spec, "nodeClassRef").get("group") == AUTO_MODE_GROUP:
            raw["spec"]["template"]["spec"].setdefault("expireAfter", _AUTO_MODE_EXPIRE_AFTER)
    return _rollout_as_deployment(raw) if _is_rollout(raw) else raw


def _rollout_as_deployment(raw: Raw) -> Raw:
    """Return the Deployment that ends with the same pods as an Argo Rollout, and has as many at once on the way."""
    strategy = part(raw, "spec", "strategy")
    pace = {"maxSurge": "100%", "maxUnavailable": 0} if "blueGreen" in strategy else part(strategy, "canary")
    rolling = {key: pace[key] for key in ("maxSurge", "maxUnavailable") if key in pace}
    spec = {**part(raw, "spec"), "strategy": {"rollingUpdate": rolling}}
    return {**raw, "apiVersion": "apps/v1", "kind": "Deployment", "spec": spec}


@cache
def _known_types() -> dict[str, dict[str, str]]:
    """Return the fields that the API server knows, as `tools/build_known_fields.py` wrote them."""
    types: dict[str, dict[str, str]] = json.loads(files(__package__).joinpath("data/known-fields.json").read_bytes())
    return types


def unknown_fields(raw: Raw) -> Iterator[tuple[str, str]]:
    """Yield the path of each unknown field, and the known name that is most like it, if any is."""
    is_older_autoscaler = raw["apiVersion"] == "autoscaling/v1"
    if raw["kind"] in _known_types() and not is_older_autoscaler:
        yield from _unknown_in(raw, raw["kind"], fields_of(raw["apiVersion"], raw["kind"]), "")


def _unknown_in(value: Any, type_name: str, read: Schema, path: str) -> Iterator[tuple[str, str]]:
    # `read` has the fields that we read here, which are known even if they are newer than the list.
    if isinstance(read, list):
        read = read[0]
    if isinstance(value, list):
        for index, entry in enumerate(value):
            yield from _unknown_in(entry, type_name, read, f"{path}[{index}]")
    elif isinstance(value, dict):
        known, also_known = _known_types()[type_name], read if isinstance(read, dict) else {}
        for name, entry in value.items():
            here = f"{path}.{name}".removeprefix(".")
            if known.get(name):
                yield from _unknown_in(entry, known[name], also_known.get(name), here)
            elif name not in known and name not in also_known:
                yield here, next(iter(get_close_matches(str(name), known, n=1, cutoff=0.8)), "")
