"""The interface between a cloud provider and everything else."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, ClassVar

from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.catalog.pricing_data import PriceSource, PricingData
from kubectl_consolidate.cluster.meta import is_true
from kubectl_consolidate.cluster.nodes import NodeClaim, NodeClass, NodePool
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import Value

NO_CATALOG = PoolCatalog({}, unknown_reason="no-catalog")
NO_NODE_CLASS = PoolCatalog({}, failure="node-class-missing")


class Drift(Value):
    """What a change of its node class does to a node."""

    reason: str = ""  # that of the Drifted condition, if the node drifts for certain
    is_possible: bool = False  # only the cloud can tell


class FieldType(Enum):
    """What a field of a node class holds. It decides how the field is checked, and whether `--redact` hides it."""

    WORD = auto()  # public text
    NAME = auto()  # private text, such as an ID
    TAGS = auto()  # private text by key
    INTEGER = auto()
    FLAG = auto()
    QUANTITY = auto()
    REQUIREMENT = auto()  # a key, an operator and values
    KUBELET = auto()  # the kubelet's pod limits, reservations and eviction thresholds
    PRESENT = auto()  # an object of which only the presence matters


# A mapping stands for an object, and a list of one entry for a list.
Field = FieldType | Mapping[str, "Field"] | list["Field"]


class Provider(ABC):
    """What one kind of node class gives to the NodePools that use it.

    A provider holds no state. Its class attributes are its traits, and `catalog/providers.py` registers it.
    """

    # The API group and kind of its node class.
    node_class: ClassVar[tuple[str, str]]
    # The cloud whose prices `catalog refresh` fetches for it, if any.
    cloud: ClassVar[str] = ""
    # The fields of the node class that parsing and snapshots keep. All others are dropped.
    spec_fields: ClassVar[Mapping[str, Field]] = {}
    status_fields: ClassVar[Mapping[str, Field]] = {}
    # Where its prices come from, if they are built in and so nothing has to be read for them.
    built_in_prices: ClassVar[PriceSource | None] = None
    # Whether a catalog file that names no `nodeClassKind` replaces its instance types.
    takes_any_catalog_file: ClassVar[bool] = True
    # Labels that it gives every node, whatever the instance type.
    node_labels: ClassVar[Mapping[str, str]] = {}
    # Whether its controller replaces spot with spot, whatever the feature gates of any other controller say.
    always_spot_to_spot: ClassVar[bool] = False
    # Whether its users can never read the controller's metrics.
    hides_metrics: ClassVar[bool] = False

    @abstractmethod
    def catalog(self, pool: NodePool, snapshot: Snapshot, pricing: PricingData, rules: Rules) -> PoolCatalog:
        """Return the pool's instance types before NodeOverlays, as the provider's `GetInstanceTypes` would.

        Equal inputs should give the same instance, because indexes are built on it. `pricing.remembered` keeps it.
        """

    def drift(self, before: NodeClass, after: NodeClass, claim: NodeClaim) -> Drift:
        """Tell whether the change of its class replaces the node."""
        return Drift(is_possible=not before.digests or before.digests != after.digests)

    def image_for(self, node_class: NodeClass, claim: NodeClaim) -> str | None:
        """Return the image that such a node would now be launched with, if the class shows it."""
        return None

    def status_after(self, before: NodeClass, after: NodeClass) -> Mapping[str, Any]:
        """Return the status that the changed class will have, as far as that is known."""
        return before.status


def is_node_class_hidden(snapshot: Snapshot, pool: NodePool) -> bool:
    """Tell whether the pool's node class is missing from our input, rather than from the cluster."""
    ref = pool.node_class
    if ref in snapshot.node_classes:
        return False
    if ref.kind in snapshot.unreadable or is_true(pool.conditions, "Ready"):
        return True
    return not pool.conditions and not any(other.provider == ref.provider for other in snapshot.node_classes)
