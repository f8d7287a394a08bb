"""Decides which strings are public: the listed words, those of the catalogs, and figures."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from msgspec import to_builtins

from kubectl_consolidate.catalog.aws.labels import AUTO_MODE_DOMAIN, DOMAIN, PROVIDER_LABELS, ZONE_ID
from kubectl_consolidate.catalog.azure.skus import parse_name
from kubectl_consolidate.catalog.providers import PROVIDERS
from kubectl_consolidate.cluster.events import KARPENTER_SOURCES
from kubectl_consolidate.cluster.labels import ALIASES, NODE_POOL, WELL_KNOWN
from kubectl_consolidate.cluster.owners import ONE_OFF_KINDS, SERIES_LABELS
from kubectl_consolidate.sources.catalog.regions import embedded_specs
from kubectl_consolidate.sources.controller import AWS_GATES, GATES
from kubectl_consolidate.sources.files.census import VITAL_FIELDS
from kubectl_consolidate.sources.parse import KINDS
from kubectl_consolidate.sources.parse.deployment import SETTINGS
from kubectl_consolidate.sources.snapshot import public_words

_UNIT = r"(?:[nuµμm]?s|[kmgtpe]i?|[nuhdw%])"


def _figure(digits: str) -> re.Pattern[str]:
    number = rf"(?:[0-9]{digits}(?:\.[0-9]*)?|\.[0-9]+)"
    return re.compile(rf"\s*[+-]?(?:(?:{number}{_UNIT}){{1,8}}|{number}(?:e[+-]?[0-9]{{1,2}})?)?\s*", re.IGNORECASE)


# A quantity, duration, price or percentage. In free text, a number of over ten digits is more likely an ID.
ANY_FIGURE = _figure("+")
_SHORT_FIGURE = _figure("{1,10}")
# AWS adds zones and types faster than we release, so these few are known by forms too narrow to spell a name.
_AREA = r"(?:af|ap|ca|cn|eu|eusc|il|me|mx|sa|us)"
_FAMILY = r"(?:[acdfghimprtuxz]|dl|gr|hpc|im|inf|is|trn|vt)[0-9]{1,2}[abdefginqsz]{0,4}(?:-flex|-[0-9]{1,2}tb)?"
_SIZE = r"(?:nano|micro|small|medium|[0-9]{0,3}x?large|metal(?:-[0-9]{1,3}xl)?)"
INSTANCE_TYPE_FORM = re.compile(rf"{_FAMILY}\.{_SIZE}")
_FORMS = re.compile(
    rf"{_AREA}(?:-gov|-de|-iso[bef]?)?-(?:central|(?:north|south)?(?:east|west)|north|south)-[0-9]"
    r"(?:[a-z]|-[a-z]{3}-[0-9][a-z])?"
    rf"|{_AREA}g?[censw]{{1,2}}[0-9]-az[0-9]"
    rf"|{INSTANCE_TYPE_FORM.pattern}|{_FAMILY}|{_SIZE}"
    r"|[csm]-[0-9]{1,3}x-(?:amd64|arm64)-(?:linux|windows)|test-zone-[a-d]"  # KWOK's
    r"|hugepages-[0-9]{1,4}[KMG]i|/dev/(?:xvd|sd)[a-z]{1,2}[0-9]?"
    r"|v[0-9]{1,2}(?:(?:alpha|beta)[0-9])?|v?[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}"  # versions
)


class Vocabulary:
    """`catalog` is what the snapshot stores of catalogs. It is kept whole, so every string in it is public."""

    def __init__(self, catalog: Any = None) -> None:
        catalog = catalog or {}
        own = set(_strings_in(catalog.get("file")))
        self.machine_keys = _machine_keys() | frozenset(_label_keys_in(catalog.get("file")))
        self._words = _built_in_words() | self.machine_keys | own | set(map(_as_label, _strings_in(catalog.get("aws"))))
        self._words |= set(_azure_words(catalog.get("azure")))
        self._words |= {part for provider in PROVIDERS for part in provider.node_class}

    def __contains__(self, text: str) -> bool:
        return text in self._words or bool(_SHORT_FIGURE.fullmatch(text) or _FORMS.fullmatch(text))


@cache
def _machine_keys() -> frozenset[str]:
    of_aws = {f"{domain}/{name}" for domain in (DOMAIN, AUTO_MODE_DOMAIN) for name in PROVIDER_LABELS}
    return frozenset({*public_words.MACHINE_KEYS, *WELL_KNOWN - {NODE_POOL}, *ALIASES, ZONE_ID, *of_aws})


@cache
def _built_in_words() -> frozenset[str]:
    words = {*public_words.WORDS, *public_words.DOMAINS, *KARPENTER_SOURCES, *GATES, *AWS_GATES, *SETTINGS, *KINDS}
    words.update(ONE_OFF_KINDS, SERIES_LABELS, SERIES_LABELS.values())
    words.update(group for kind in KINDS.values() for group in kind.groups)
    words.update(f"status.{field}" for field in VITAL_FIELDS.values())
    for name, spec in embedded_specs().items():
        category = re.split(r"[^a-z]", name)[0]
        words.update((name, category, *name.split("."), *map(_as_label, _strings_in(to_builtins(spec)))))
    return frozenset(words)


def _azure_words(region: Any) -> Iterator[str]:
    """Yield what a stored region holds, and the labels that follow from it."""
    for text in _strings_in(region):
        yield text
        if name := parse_name(text):
            yield from (name.family[0], name.series, name.accelerator)
    if region:
        yield from (f"{region['region']}-{number}" for number in "123")


def _as_label(fact: str) -> str:
    return fact.lower().replace(" ", "-")


def _strings_in(document: Any) -> Iterator[str]:
    if isinstance(document, str):
        yield document
    elif isinstance(document, dict):
        yield from _strings_in([*document, *document.values()])
    elif isinstance(document, list | tuple):
        for each in document:
            yield from _strings_in(each)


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
