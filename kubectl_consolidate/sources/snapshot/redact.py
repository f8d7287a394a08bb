"""Replaces what is private in a snapshot, consistently, so that every verdict stays the same."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from kubectl_consolidate.cluster.events import KARPENTER_SOURCES
from kubectl_consolidate.cluster.labels import HOSTNAME, NODE_POOL
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import Recording, WatchedNode
from kubectl_consolidate.findings.warnings.files import WarningsRedacted
from kubectl_consolidate.sources.metadata import SourceMetadata
from kubectl_consolidate.sources.parse import fields
from kubectl_consolidate.sources.parse.deployment import DEFAULT_LEASE
from kubectl_consolidate.sources.parse.schema import Leaf, MapOf, Role, Schema
from kubectl_consolidate.sources.parse.values import Raw, part
from kubectl_consolidate.sources.snapshot.aliases import aliases_for
from kubectl_consolidate.sources.snapshot.messages import redact_message
from kubectl_consolidate.sources.snapshot.slim import compact_json
from kubectl_consolidate.sources.snapshot.stored_log import STORED_LOG, log_from_json, log_to_json

_TEMPLATE_HASH = "pod-template-hash"
_PUBLIC_KEY = re.compile(
    r"(?!node-role\.|node-restriction\.)([a-z0-9.-]+\.)?(kubernetes\.io|k8s\.io|karpenter\.sh|k8s\.aws|amazonaws\.com"
    r"|csi\.aws\.com|azure\.com|google\.com|gke\.io|k8s\.gcp|kwok\.sh|nvidia\.com)/.+"
    rf"|app|k8s-app|{_TEMPLATE_HASH}|controller-revision-hash|job-name|controller-uid|CriticalAddonsOnly"
)
# Of public keys, those whose values describe a type of machine or a place. Catalogs are matched against them.
_DESCRIBES_MACHINE = re.compile(
    r".*/(arch|os|os-sku|zone|zone-id|region|windows-build|compute-type|(instance|sku)-.*"
    r"|capacity-type|capacity-reservation-type)"
)
_HOLDS_NAME = re.compile(rf"{HOSTNAME}|{NODE_POOL}|kubernetes\.io/metadata\.name|.*nodeclass")
# Twelve digits are an AWS account.
_PUBLIC_VALUE = re.compile(r"|true|false|[+-]?(?![0-9]{12}$)[0-9]+")
_PROVIDER_PREFIX = re.compile(r"([a-z]+:/+([a-z]{2}(-[a-z]+)+-[0-9][a-z]/)?)?")


def redact(saved: SourceMetadata, lines: Sequence[str]) -> tuple[SourceMetadata, Iterator[str]]:
    """Goes through the objects twice: to gather the names, and to replace them."""
    catalog_keys = frozenset(_label_keys_in((saved.catalog or {}).get("file")))
    names: set[str] = set()

    def gather(name: str) -> str:
        names.add(name)
        return name

    gatherer = _Redactor(gather, catalog_keys, {})
    gatherer.header(saved)
    replica_sets: dict[str, str] = {}
    for raw in map(json.loads, lines):
        gatherer.object(raw)
        for template_hash, owner in _template_hashes(raw):
            replica_sets.setdefault(template_hash, owner)
    # A dump may lack the Lease, and then its events are known by this name.
    aliases = aliases_for(names) | {DEFAULT_LEASE.name: DEFAULT_LEASE.name}
    # A ReplicaSet's name ends in its pods' template hash, which is how an unlisted one is traced to its Deployment.
    hashes = {template_hash: aliases[name].rpartition("-")[2] for template_hash, name in replica_sets.items()}
    redactor = _Redactor(aliases.__getitem__, catalog_keys, hashes)
    return redactor.header(saved), (compact_json(redactor.object(raw)) for raw in map(json.loads, lines))


class _Redactor:
    def __init__(self, alias: Callable[[str], str], catalog_keys: frozenset[str], hashes: dict[str, str]) -> None:
        self._alias = alias
        self._catalog_keys = catalog_keys
        self._hashes = hashes
        self._key = lru_cache(maxsize=4096)(self._redacted_key)
        self._value = lru_cache(maxsize=65536)(self._redacted_value)
        self._by_role: dict[Role, Callable[[Any], Any]] = {
            "public": lambda value: value,
            "name": alias,
            "label-key": self._key,
            "label-value": lambda value: self._value("", value),
            "message": lambda message: redact_message(message, alias),
            "provider-id": self._provider_id,
            "component": lambda name: name if name in (*KARPENTER_SOURCES, "kubelet") else alias(name),
            "host-ip": lambda ip: ip if ip in ("0.0.0.0", "::") else alias(ip),
        }

    def header(self, saved: SourceMetadata) -> SourceMetadata:
        settings = saved.settings and replace(
            saved.settings,
            deployment=self._ref(saved.settings.deployment),
            container=self._alias(saved.settings.container),
            default_spreads=tuple(
                each._replace(topology_key=self._key(each.topology_key)) for each in saved.settings.default_spreads
            ),
        )
        # A permission may go on to name a namespace.
        unreadable = {kind: " ".join(permission.split()[:2]) for kind, permission in saved.unreadable.items()}
        warnings = [warning for warning in saved.warnings if warning.is_public]
        if left_out := len(saved.warnings) - len(warnings):
            warnings.append(WarningsRedacted(left_out, tuple(unreadable)))
        return replace(
            saved,
            context=saved.context and "redacted",
            settings=settings,
            lease=self._ref(saved.lease),
            unreadable=unreadable,
            warnings=tuple(warnings),
            recording=saved.recording and self._recording(saved.recording),
            log=saved.log and log_from_json(self._walk(STORED_LOG, log_to_json(saved.log))),
        )

    def object(self, raw: dict[str, Any]) -> Any:
        if raw["kind"] == "Pod":
            _name_ephemeral_claims(raw)
        return self._walk(fields.fields_of(raw), raw)

    def _walk(self, schema: Schema, value: Any) -> Any:
        if isinstance(schema, Leaf):
            return self._by_role[schema.role](value)
        # In labels and expressions, the key decides whether a value is public.
        if schema is fields.LABELS:
            return self._labels(value)
        if schema is fields.EXPRESSION:
            return self._expression(value)
        if isinstance(schema, MapOf):
            return {key: self._walk(schema.each, each) for key, each in value.items()}
        if isinstance(schema, dict):
            return {key: self._walk(schema[key], each) for key, each in value.items()}
        if isinstance(schema, list):
            return [self._walk(schema[0], each) for each in value]
        return value

    def _recording(self, recording: Recording) -> Recording:
        claims = {}
        for claim, seen in recording.claims.items():
            resets = tuple(each._replace(pod=self._path(each.pod), owner=self._ref(each.owner)) for each in seen.resets)
            claims[self._alias(claim)] = WatchedNode(self._alias(seen.node), self._alias(seen.pool), resets, seen.marks)
        return replace(recording, claims=claims)

    def _path(self, path: str) -> str:
        return "/".join(map(self._alias, path.split("/")))

    def _ref(self, ref: Ref | None) -> Ref | None:
        return ref and Ref(ref.kind, self._alias(ref.namespace), self._alias(ref.name))

    def _labels(self, labels: Raw) -> Raw:
        return {self._key(key): self._value(key, value) for key, value in labels.items()}

    def _expression(self, expression: Raw) -> Raw:
        key = expression.get("key", "")
        listed = [self._value(key, value) for value in expression.get("values", ())]
        return {**expression, "key": self._key(key), **({"values": listed} if listed else {})}

    def _redacted_key(self, key: str) -> str:
        if key in self._catalog_keys or _PUBLIC_KEY.fullmatch(key):
            return key
        domain, slash, name = key.rpartition("/")
        return f"{domain if domain.endswith('.kubernetes.io') else self._alias(domain)}{slash}{self._alias(name)}"

    def _redacted_value(self, key: str, value: str) -> str:
        if key == _TEMPLATE_HASH and value in self._hashes:
            return self._hashes[value]
        describes_machine = key in self._catalog_keys or (_PUBLIC_KEY.fullmatch(key) and _DESCRIBES_MACHINE.match(key))
        public = describes_machine or _PUBLIC_VALUE.fullmatch(value)
        return value if public and not _HOLDS_NAME.fullmatch(key) else self._alias(value)

    def _provider_id(self, provider_id: str) -> str:
        prefix = next(_PROVIDER_PREFIX.finditer(provider_id))[0]
        return prefix + self._path(provider_id.removeprefix(prefix))


def _name_ephemeral_claims(pod: dict[str, Any]) -> None:
    """Such a claim is named `<pod>-<volume>`, and the alias of the whole is not made of the aliases of its parts."""
    for volume in part(pod, "spec").get("volumes", ()):
        if volume.pop("ephemeral", None) is not None:
            volume["persistentVolumeClaim"] = {"claimName": f"{pod['metadata']['name']}-{volume.get('name', '')}"}


def _template_hashes(raw: Raw) -> Iterator[tuple[str, str]]:
    if template_hash := part(raw, "metadata", "labels").get(_TEMPLATE_HASH):
        owners = (owner.get("name", "") for owner in raw["metadata"].get("ownerReferences", ()))
        yield from ((template_hash, name) for name in owners if name.endswith(f"-{template_hash}"))


def _label_keys_in(catalog: Any) -> Iterator[str]:
    if isinstance(catalog, dict):
        yield from catalog.get("labels") or ()
        # KWOK's own format has requirements in place of labels.
        yield from (value for field, value in catalog.items() if field in ("key", "Key") and isinstance(value, str))
        for each in catalog.values():
            yield from _label_keys_in(each)
    elif isinstance(catalog, list):
        for each in catalog:
            yield from _label_keys_in(each)
