"""Reads manifests, as `helm template` and `kustomize build` write them, into the edit that applies them."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.kinds import find_kind
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.edits.commands import DELETION
from kubectl_consolidate.edits.manifests import ApplyManifests
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.warnings.files import FilesSkipped
from kubectl_consolidate.findings.warnings.manifests import (
    GivenTwice,
    KindsSkipped,
    KustomizationNotBuilt,
    SelectorMissesTemplate,
    UnknownField,
)
from kubectl_consolidate.sources.files.reader import read_files
from kubectl_consolidate.sources.manifests.unknown_fields import unknown_fields
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.sources.parse.kinds import KINDS, NODE_CLASS, family_of, intended_kind, is_read
from kubectl_consolidate.sources.parse.values import Raw, part

_WORKLOAD_KINDS = ("CronJob", "DaemonSet", "Deployment", "Job", "StatefulSet")
# An autoscaler is here because it decides how many replicas a workload has.
APPLIED_KINDS = (*_WORKLOAD_KINDS, "HorizontalPodAutoscaler", "PodDisruptionBudget", "NodePool", "NodeOverlay")
_NODE_CLASS_KINDS = ("EC2NodeClass", "AKSNodeClass", "KWOKNodeClass", NODE_CLASS)
# The API server sets these, and ignores what a manifest says of them.
_SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp")
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_LARGEST_BLANK_FILE = 2**16


class _Documents(Collector):
    """Keeps the raw objects of the kinds that are applied, and counts the others."""

    def __init__(self, namespace: str) -> None:
        super().__init__()
        self._namespace = namespace
        self.objects: dict[Ref, tuple[Raw, str]] = {}  # each with its origin
        self.without_namespace: set[Ref] = set()
        self.skipped: Counter[str] = Counter()
        self.warnings: list[Caveat] = []
        self.priorities = dict(_SYSTEM_PRIORITIES)  # by the name of the PriorityClass

    def read(self, paths: Sequence[str]) -> None:
        for path in paths:
            warnings = read_files([path], self, every_subfolder=True).warnings
            self.warnings += (each for each in warnings if isinstance(each, FilesSkipped))

    def kinds(self) -> set[str]:
        return {ref.kind for ref in self.objects} | self.skipped.keys()

    def add(self, raw: Any, origin: str, *, api_version: str = "", kind: str = "") -> None:
        if isinstance(raw, dict):
            raw = {"kind": kind, "apiVersion": api_version, **raw}
            kind, api_version = raw["kind"], raw["apiVersion"]
        if not (
            isinstance(raw, dict) and kind and api_version and isinstance(kind, str) and isinstance(api_version, str)
        ):
            # The base class says what is wrong with it.
            super().add(raw, origin)
        elif is_read(api_version, kind) and family_of(kind) in (*APPLIED_KINDS, NODE_CLASS):
            self._keep(raw, origin)
        elif not is_read(api_version, kind) and intended_kind(api_version, kind):
            super().add(raw, origin)
        else:
            self.skipped[kind] += 1
            if kind == "PriorityClass" and isinstance(raw.get("value"), int) and isinstance(raw.get("metadata"), dict):
                self.priorities[str(raw["metadata"].get("name"))] = raw["value"]

    def _keep(self, raw: Raw, origin: str) -> None:
        kind, metadata = raw["kind"], raw.get("metadata")
        name = (metadata.get("name") or metadata.get("generateName")) if isinstance(metadata, dict) else None
        if not (isinstance(metadata, dict) and name and isinstance(name, str)):
            raise ConsolidateError(f"{origin}: a {kind} needs text as its metadata.name")
        metadata = {key: value for key, value in metadata.items() if key not in _SET_BY_SERVER} | {"name": name}
        ref = _ref(kind, str(metadata.get("namespace") or self._namespace), name)
        if ref.namespace and not metadata.get("namespace"):
            metadata["namespace"] = ref.namespace
            self.without_namespace.add(ref)
        kept = {**raw, "metadata": metadata}
        # A status is not applied. That of a node class is kept, since it is all that says what a new one finds.
        if family_of(kind) != NODE_CLASS:
            kept.pop("status", None)
        if ref in self.objects and self.objects[ref][0] != kept:
            self.warnings.append(GivenTwice(ref))
        self.objects[ref] = kept, origin


def read_manifests(paths: Sequence[str], deletions: Sequence[str], namespace: str | None) -> ApplyManifests:
    """Each deletion is `KIND/[NAMESPACE/]NAME`, or a path. An object that is both deleted and applied is applied."""
    documents = _Documents(namespace or "default")
    # A pull request may add the first object or remove the last. Alone, an empty file is a render that failed.
    documents.read([path for path in paths if not (deletions and _is_blank(path))])
    deleted = _deleted(deletions, namespace or "default") - documents.objects.keys()
    collector, warnings, without_replicas = Collector(), documents.warnings, set()
    priorities = {}
    for ref, (raw, origin) in documents.objects.items():
        if DELETION.items() <= raw.items():
            deleted.add(ref)
            continue
        collector.add(raw, origin)
        if problem := _refusal(raw):
            raise ConsolidateError(f"{origin}: {ref}: {problem}")
        warnings += (UnknownField(ref, path, meant) for path, meant in unknown_fields(raw))
        if part(raw, "spec").get("replicas") is None:
            without_replicas.add(ref)
        if ref.kind in _WORKLOAD_KINDS:
            if (name := str(part(_pod_template(raw), "spec").get("priorityClassName"))) in documents.priorities:
                priorities[ref] = documents.priorities[name]
            if _misses_own_pods(raw):
                warnings.append(SelectorMissesTemplate(ref))
    if documents.skipped["Kustomization"]:
        warnings.append(KustomizationNotBuilt())
    if documents.skipped:
        warnings.append(KindsSkipped(tuple(sorted(documents.skipped.items()))))
    return ApplyManifests(
        objects=collector.snapshot(now=0),
        deleted=frozenset(deleted),
        without_replicas=frozenset(without_replicas),
        without_namespace=frozenset(() if namespace else documents.without_namespace),
        priorities=priorities,
        warnings=tuple(warnings),
    )


def _deleted(deletions: Sequence[str], namespace: str) -> set[Ref]:
    documents, named = _Documents(namespace), set()
    for text in deletions:
        spelling, *path = text.split("/")
        kind = find_kind(spelling, (*APPLIED_KINDS, *_NODE_CLASS_KINDS))
        if kind and len(path) in (1, 2) and all(path) and not os.path.exists(text):
            named.add(_ref(kind, path[0] if len(path) == 2 else namespace, path[-1]))
        elif text == "-" or os.path.exists(text):
            documents.read([] if _is_blank(text) else [text])
        else:
            raise ConsolidateError(f"{text}: neither a file nor an object that can be deleted, such as pdb/shop/api")
    return named | documents.objects.keys()


def _is_blank(path: str) -> bool:
    """Whether it is a file with nothing but comments and separators."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK) and os.path.getsize(path) < _LARGEST_BLANK_FILE):
        return False
    return all(line.partition(b"#")[0].strip() in (b"", b"---") for line in Path(path).read_bytes().splitlines())


def _pod_template(raw: Raw) -> Raw:
    return part(raw, "spec", "jobTemplate", "spec", "template") or part(raw, "spec", "template")


def _ref(kind: str, namespace: str, name: str) -> Ref:
    return Ref(kind, namespace if KINDS[family_of(kind)].namespaced else "", name)


def _misses_own_pods(raw: Raw) -> bool:
    selector, labels = raw["spec"].get("selector"), part(_pod_template(raw), "metadata", "labels")
    wanted = selector.get("matchLabels") if isinstance(selector, dict) else None
    return isinstance(wanted, dict) and any(labels.get(key) != value for key, value in wanted.items())


def _refusal(raw: Raw) -> str:
    """Says why the API server would refuse the object, where taking it as it is would give a wrong answer."""
    kind, spec = raw["kind"], part(raw, "spec")
    whole = "give the whole object, not a patch"
    if kind in _WORKLOAD_KINDS and not part(_pod_template(raw), "spec").get("containers"):
        return f"its pod template has no containers; {whole}"
    if isinstance(spec.get("replicas"), int) and spec["replicas"] < 0:
        return "replicas cannot be negative"
    if kind == "NodePool" and not part(spec, "template", "spec", "nodeClassRef"):
        return f"it has no spec.template.spec.nodeClassRef; {whole}"
    if kind == "PodDisruptionBudget" and None not in (spec.get("minAvailable"), spec.get("maxUnavailable")):
        return "minAvailable and maxUnavailable cannot both be set"
    return ""
