"""How full a node is."""

from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.scheduling.resources import requested_on


def requested_shares(state: NodeState, rules: Rules) -> dict[str, float]:
    """Return the share of the node's cpu and memory that its pods request."""
    requested = requested_on(state.pods, rules)
    return {
        name: requested.get(name, 0) / total for name in ("cpu", "memory") if (total := state.allocatable.get(name))
    }
