"""Replaces what is private in a snapshot, consistently, so that every verdict stays the same.

Every string is replaced unless it is known to be public, so a field that is added later cannot leak.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import Recording, WatchedNode
from kubectl_consolidate.cluster.settings import Settings, format_version
from kubectl_consolidate.findings.warnings import FieldsNotCaptured, PdbsMissing, WarningsRedacted
from kubectl_consolidate.sources.controller import parse_version
from kubectl_consolidate.sources.metadata import SourceMetadata
from kubectl_consolidate.sources.parse import KINDS, fields
from kubectl_consolidate.sources.parse.deployment import DEFAULT_LEASE
from kubectl_consolidate.sources.parse.schema import Leaf, MapOf, Schema, plain
from kubectl_consolidate.sources.parse.values import Raw, part
from kubectl_consolidate.sources.prices import Scrape
from kubectl_consolidate.sources.snapshot.file import captured_fields, compact_json
from kubectl_consolidate.sources.snapshot.scrubber import Scrubber, aliases_for
from kubectl_consolidate.sources.snapshot.stored import (
    STORED_LOG,
    STORED_USAGE,
    log_from_json,
    usage_from_json,
    usage_to_json,
)
from kubectl_consolidate.sources.snapshot.vocabulary import Vocabulary
from kubectl_consolidate.value import asdict, replace

_TEMPLATE_HASHES = ("pod-template-hash", "rollouts-pod-template-hash")
_MINUTES_A_DAY = 24 * 60
_VERBS = ("get", "list", "watch", "create")
_RESOURCES = {"pods/log", "pods/portforward", "pods/proxy", "ec2nodeclasses"} | {
    kind.lower() + ("es" if kind.endswith("s") else "s") for kind in KINDS
}


def redact(saved: SourceMetadata, lines: Sequence[str]) -> tuple[SourceMetadata, Iterator[str]]:
    """Return the header and the lines, redacted. It takes two passes: to gather the names, and to replace them."""
    vocabulary = Vocabulary(saved.catalog)
    names: set[str] = set()

    def gather(name: str) -> str:
        names.add(name)
        return name

    gatherer = _Redactor(Scrubber(gather, vocabulary, ()), {})
    gatherer.header(saved)
    replica_sets: dict[str, str] = {}
    for raw in map(json.loads, lines):
        gatherer.object(raw)
        for template_hash, owner in _template_hashes(raw):
            replica_sets.setdefault(template_hash, owner)
    minute = int(saved.captured_at or 0) // 60
    recent_minutes = range(minute - 31 * _MINUTES_A_DAY, minute + _MINUTES_A_DAY)
    # A dump may lack the Lease, and then its events are known by this name.
    aliases = aliases_for(names, recent_minutes) | {DEFAULT_LEASE.name: DEFAULT_LEASE.name}
    scrubber = Scrubber(aliases.__getitem__, vocabulary, gatherer.compared_keys)
    # A ReplicaSet's name ends in its pods' template hash, which is how an unlisted one is traced to its Deployment.
    hashes = {template_hash: scrubber.name(name).rpartition("-")[2] for template_hash, name in replica_sets.items()}
    redactor = _Redactor(scrubber, hashes)
    return redactor.header(saved), (compact_json(redactor.object(raw)) for raw in map(json.loads, lines))


class _Redactor:
    """A walk through the header and the objects of one snapshot, which gives each string to the scrubber."""

    def __init__(self, scrubber: Scrubber, hashes: dict[str, str]) -> None:
        self.compared_keys: set[str] = set()
        self._scrubber = scrubber
        self._name, self._word = scrubber.name, scrubber.word
        self._hashes = hashes

    def header(self, saved: SourceMetadata) -> SourceMetadata:
        """Build the header afresh, so that a part which is added later is left out until it is handled here."""
        unreadable = {self._word(kind): self._permission(needed) for kind, needed in saved.unreadable.items()}
        warnings = [self._warning(warning) for warning in saved.warnings if warning.is_public]
        if left_out := len(saved.warnings) - len(warnings):
            warnings.append(WarningsRedacted(left_out, tuple(unreadable)))
        return SourceMetadata(
            redacted=True,
            captured_at=saved.captured_at,
            context=saved.context and "redacted",
            settings=saved.settings and self._settings(saved.settings),
            lease=self._ref(saved.lease),
            scrape=saved.scrape and self._scrape(saved.scrape),
            catalog=saved.catalog,
            unreadable=unreadable,
            warnings=tuple(warnings),
            recording=saved.recording and self._recording(saved.recording),
            log=saved.log and log_from_json(self._walk(STORED_LOG, plain(saved.log))),
            usage=usage_from_json(self._walk(STORED_USAGE, usage_to_json(saved.usage))),
        )

    def object(self, raw: dict[str, Any]) -> Any:
        if raw["kind"] == "Pod":
            _name_ephemeral_claims(raw)
        return self._walk(fields.fields_of(raw["apiVersion"], raw["kind"]), raw)

    def _walk(self, schema: Schema, value: Any) -> Any:
        if isinstance(schema, Leaf):
            return getattr(self._scrubber, schema.role)(value) if isinstance(value, str) else self._words(value)
        # In labels and expressions, the key decides whether a value is public.
        if schema is fields.LABELS:
            return {self._word(key): self._label_value(key, each) for key, each in value.items()}
        if schema is fields.EXPRESSION or schema is fields.LABEL_EXPRESSION:
            return self._expression(value)
        if schema is fields.legacy_kubelet:
            return value and json.dumps(self._walk(fields.KUBELET, json.loads(value)))
        if isinstance(schema, MapOf):
            return {self._word(key): self._walk(schema.each, each) for key, each in value.items()}
        if isinstance(schema, dict):
            return {key: self._walk(schema[key], each) for key, each in value.items()}
        if isinstance(schema, list):
            return [self._walk(schema[0], each) for each in value]
        return self._words(value)

    def _words(self, value: Any) -> Any:
        """Redact a value of any shape, about which nothing more is known."""
        if isinstance(value, str):
            return self._word(value)
        if isinstance(value, dict):
            return {self._word(key): self._words(each) for key, each in value.items()}
        if isinstance(value, list | tuple | frozenset):
            return type(value)(map(self._words, value))
        return value

    def _label_value(self, key: str, value: str) -> str:
        if key in _TEMPLATE_HASHES and value in self._hashes:
            return self._hashes[value]
        return self._scrubber.label_value(value, key)

    def _expression(self, expression: Raw) -> Raw:
        key = expression.get("key", "")
        if expression.get("operator") in ("Gt", "Lt", "Gte", "Lte"):
            self.compared_keys.add(key)
        listed = [self._label_value(key, value) for value in expression.get("values", ())]
        return {field: listed if field == "values" else self._words(each) for field, each in expression.items()}

    def _settings(self, settings: Settings) -> Settings:
        special = {
            "deployment": self._ref(settings.deployment),
            "container": self._name(settings.container),
            "default_spreads": tuple(
                each._replace(topology_key=self._word(each.topology_key)) for each in settings.default_spreads
            ),
        }
        others = {name: self._words(value) for name, value in asdict(settings).items() if name not in special}
        return Settings(**special, **others)  # type: ignore[arg-type]

    def _scrape(self, scrape: Scrape) -> Scrape:
        gauges = {
            self._word(name): {self._words(offering): quote for offering, quote in quotes.items()}
            for name, quotes in scrape.gauges.items()
        }
        version = parse_version(scrape.version)
        counters = scrape.counters and replace(scrape.counters, timeouts=self._words(scrape.counters.timeouts))
        return Scrape(gauges, format_version(version) if version else "", counters)

    def _warning(self, warning: Caveat) -> Caveat:
        if isinstance(warning, FieldsNotCaptured):
            known = {f"{kind}.{path}" for kind, paths in captured_fields().items() for path in paths}
            return FieldsNotCaptured(tuple(path if path in known else self._word(path) for path in warning.paths))
        if isinstance(warning, PdbsMissing):
            return PdbsMissing(tuple(map(self._scrubber.path, warning.names)))
        return replace(warning, **{name: self._words(value) for name, value in asdict(warning).items()})

    def _permission(self, permission: str) -> str:
        """Take `VERB RESOURCE.GROUP`, and drop what follows, such as a namespace."""
        verb, resource, *_ = [*permission.split(), "", ""]
        plural, dot, group = resource.partition(".")
        if verb not in _VERBS:
            return ""
        return f"{verb} {plural if plural in _RESOURCES else self._name(plural)}{dot}{self._word(group)}"

    def _recording(self, recording: Recording) -> Recording:
        claims = {}
        for claim, seen in recording.claims.items():
            resets = [
                each._replace(pod=self._scrubber.path(each.pod), owner=self._ref(each.owner)) for each in seen.resets
            ]
            claims[self._name(claim)] = WatchedNode(
                self._name(seen.node), self._name(seen.pool), tuple(resets), seen.marks
            )
        return replace(recording, claims=claims)

    def _ref(self, ref: Ref | None) -> Ref | None:
        return ref and Ref(self._word(ref.kind), self._name(ref.namespace), self._name(ref.name))


def _name_ephemeral_claims(pod: dict[str, Any]) -> None:
    # Such a claim is named `<pod>-<volume>`, and the alias of the whole is not made of the aliases of its parts.
    for volume in part(pod, "spec").get("volumes", ()):
        if volume.pop("ephemeral", None) is not None:
            volume["persistentVolumeClaim"] = {"claimName": f"{pod['metadata']['name']}-{volume.get('name', '')}"}


def _template_hashes(raw: Raw) -> Iterator[tuple[str, str]]:
    if template_hash := next(filter(None, map(part(raw, "metadata", "labels").get, _TEMPLATE_HASHES)), None):
        owners = (owner.get("name", "") for owner in raw["metadata"].get("ownerReferences", ()))
        yield from ((template_hash, name) for name in owners if name.endswith(f"-{template_hash}"))
