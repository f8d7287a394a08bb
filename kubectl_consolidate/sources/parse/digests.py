"""Digests of the fields that drift a node when they change, and that are too large or too private to keep."""

import json
from hashlib import sha256
from typing import Any

from kubectl_consolidate.sources.parse.values import Raw, part

# Not a field of Kubernetes: a snapshot stores the digests under this key of the object.
DIGESTS = "digests"
_SET_BY_OTHERS = ("kubectl.kubernetes.io/last-applied-configuration", "karpenter.sh/nodepool-hash")
# The API server fills these in, so a manifest that leaves them out has not changed them.
_EC2_METADATA_OPTIONS = {
    "httpEndpoint": "enabled",
    "httpProtocolIPv6": "disabled",
    "httpPutResponseHopLimit": 1,
    "httpTokens": "required",
}


def of_pool(raw: Raw) -> dict[str, str]:
    """The pool's own metadata drifts nothing. Its digest tells whether a snapshot holds all of it."""
    annotations = part(raw, "spec", "template", "metadata").get("annotations")
    return _digests({"annotations": annotations, "metadata": written_metadata(raw)})


def written_metadata(pool: Raw) -> Raw:
    """Return the labels and annotations that the NodePool's owner gave it."""
    every = part(pool, "metadata", "annotations")
    annotations = {key: text for key, text in every.items() if not str(key).startswith(_SET_BY_OTHERS)}
    fields = {"labels": part(pool, "metadata", "labels"), "annotations": annotations}
    return {name: value for name, value in fields.items() if value}


def of_node_class(raw: Raw, kept: Raw) -> dict[str, str]:
    """An older snapshot has only fields that we keep, and no subnet selector. It says nothing of the others."""
    spec = part(raw, "spec")
    if spec == part(kept, "spec") and "subnetSelectorTerms" not in spec:
        return {}
    if raw["kind"] == "EC2NodeClass":
        spec = {**spec, "metadataOptions": {**_EC2_METADATA_OPTIONS, **part(spec, "metadataOptions")}}
    return _digests(spec)


def _digests(fields: Raw) -> dict[str, str]:
    written = {str(name): _canonical(value) for name, value in fields.items()}
    return {name: sha256(text.encode()).hexdigest()[:16] for name, text in sorted(written.items()) if text}


def _canonical(value: Any) -> str:
    """Karpenter's hash takes lists as sets, and an empty field as an absent one."""
    if isinstance(value, dict):
        parts = [f"{key!r}:{text}" for key, each in value.items() if (text := _canonical(each))]
    elif isinstance(value, list):
        parts = list(map(_canonical, value))
    else:
        return "" if value in (None, "") else json.dumps(str(value))
    return f"({','.join(sorted(parts))})" if parts else ""
