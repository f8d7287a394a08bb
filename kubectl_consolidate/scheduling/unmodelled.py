"""Instance types that Karpenter may have and our catalog lacks. Only their names say what they are."""

import re
from collections import defaultdict
from functools import lru_cache

from kubectl_consolidate.catalog.caches import MOST_CATALOGS
from kubectl_consolidate.cluster.requirements import Requirements, one_of, overlap
from kubectl_consolidate.scheduling.instance_types import TypeIndex

_NAME = re.compile(r"(?P<family>(?P<category>[a-z]+)(?P<generation>[0-9]+)(?P<traits>[^.]*))\.(?P<size>.+)")
# Labels, by the end of their key, whose values a new generation adds to.
_OPEN_ENDED = (
    "/instance-type",
    "/instance-family",
    "/instance-generation",
    "/sku-name",
    "/sku-family",
    "/sku-series",
    "/sku-version",
    "/sku-gpu-name",
    "/sku-gpu-manufacturer",
)


def _name_meets(name: str, requirements: Requirements) -> bool:
    parts = _NAME.fullmatch(name)
    facts = {"type": name, **(parts.groupdict() if parts else {})}
    wanted = ((key.rpartition("/instance-")[2], each) for key, each in requirements.items() if "/instance-" in key)
    return all(requirement.allows(facts[fact]) for fact, requirement in wanted if fact in facts)


def lacks_every_type(index: TypeIndex, requirements: Requirements) -> bool:
    """Return whether a pool asks only for types that we do not have, though Karpenter may."""
    catalog = index.catalog
    if catalog.failure or all(
        index.labels.meeting(key, wanted) or wanted.impossible
        for key, wanted in requirements.items()
        if key.endswith(_OPEN_ENDED)
    ):
        return False
    return not catalog.authoritative or any(_name_meets(name, requirements) for name in catalog.unmodelled)


@lru_cache(maxsize=MOST_CATALOGS)
def _lookalikes(index: TypeIndex) -> dict[str, int]:
    """Return, for each unmodelled type, the known ones that differ from it only in generation."""

    def kind_of(name: str) -> object:
        parts = _NAME.fullmatch(name)
        return parts.group("category", "traits", "size") if parts else name

    if not index.catalog.unmodelled:
        return {}
    known: defaultdict[object, int] = defaultdict(int)
    for name, position in index.position.items():
        known[kind_of(name)] |= 1 << position
    return {name: known[kind_of(name)] for name in sorted(index.catalog.unmodelled) if known[kind_of(name)]}


def likely_options(index: TypeIndex, requirements: Requirements, fitting: int) -> list[str]:
    """Return the unmodelled types of which another generation is among `fitting` and meets the requirements."""
    names = [name for name, types in _lookalikes(index).items() if types & fitting and _name_meets(name, requirements)]
    if not names:
        return []
    for key, wanted in requirements.items():
        if not key.endswith(_OPEN_ENDED):
            fitting &= index.labels.meeting(key, wanted)
    return [name for name in names if _lookalikes(index)[name] & fitting]


def outlined_options(index: TypeIndex, requirements: Requirements, cpu: int) -> list[str]:
    """Return the unmodelled types that have the cpu and meet the requirements, as far as their outlines tell."""
    return [
        name
        for name, outline in index.catalog.outlines.items()
        if outline.capacity["cpu"] > cpu
        and overlap(
            requirements, {key: one_of(values) for key, values in outline.labels.items() if key in requirements}
        )
    ]
