"""What a new node could launch as if no offering were marked unavailable."""

from functools import lru_cache

from kubectl_consolidate.catalog.aws.labels import ZONE_ID
from kubectl_consolidate.catalog.caches import MOST_CATALOGS
from kubectl_consolidate.catalog.model import Offering, PoolCatalog
from kubectl_consolidate.cluster.labels import CAPACITY_TYPE, SPOT, ZONE
from kubectl_consolidate.cluster.requirements import exactly
from kubectl_consolidate.scheduling.bits import mask_of
from kubectl_consolidate.scheduling.instance_types import TypeIndex, index_of
from kubectl_consolidate.scheduling.new_nodes import NewNode
from kubectl_consolidate.value import replace

# A type's values for these follow from its available offerings, so the offerings are tested instead.
_OFFERING_KEYS = (ZONE, ZONE_ID, CAPACITY_TYPE)


class UnavailableOptions:
    """The types that suit a new node and have an offering marked unavailable. Positions are those of its index."""

    def __init__(self, node: NewNode, *, spot_only: bool) -> None:
        self._node, self._spot_only = node, spot_only
        index = node.template.index
        over_limits = node.template.options & ~node.within_limits
        self._types = marked_types(index.catalog) & index.usable & ~over_limits
        if self._types:
            self._types &= node.template.fitting(node.requests)
            for key, wanted in node.requirements.items():
                if key not in _OFFERING_KEYS:
                    self._types &= index.labels.meeting(key, wanted)

    def below(self, ceiling: float) -> int:
        """Return those that would cost less than the ceiling, even in their most expensive zone."""
        if not self._types:
            return 0
        return self._types & self._index.prices_in(self._offering_keys).by_launch.below(ceiling)

    def cheapest(self, types: int) -> tuple[int, Offering]:
        """Return the position and the offering of the cheapest of these types."""
        index, offering_keys = self._index, self._offering_keys
        position = index.prices_in(offering_keys).by_cheapest.lowest(types)[0]
        return position, index.cheapest_offering(position, offering_keys)

    @property
    def _index(self) -> TypeIndex:
        return index_of(all_available(self._node.template.index.catalog))

    @property
    def _offering_keys(self) -> int:
        labels = self._index.offering_labels
        keys = labels.meeting_all(self._node.requirements)
        return keys & labels.meeting(CAPACITY_TYPE, exactly(SPOT)) if self._spot_only else keys


@lru_cache(maxsize=MOST_CATALOGS)
def marked_types(catalog: PoolCatalog) -> int:
    return mask_of(
        position
        for position, instance_type in enumerate(catalog.types.values())
        if any(each.marked_unavailable for each in instance_type.offerings)
    )


@lru_cache(maxsize=MOST_CATALOGS)
def all_available(catalog: PoolCatalog) -> PoolCatalog:
    def available(offerings: tuple[Offering, ...]) -> tuple[Offering, ...]:
        return tuple(replace(each, available=True) if each.marked_unavailable else each for each in offerings)

    types = {name: replace(each, offerings=available(each.offerings)) for name, each in catalog.types.items()}
    return replace(catalog, types=types)
