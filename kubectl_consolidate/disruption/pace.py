"""The times that Karpenter's disruption loop keeps, in seconds."""

from kubectl_consolidate.cluster.snapshot import Snapshot

# The pause after a pass that starts no command.
POLL_SECONDS = 10
# How long a consolidation command is held before it is checked again and started.
VALIDATION_SECONDS = 15
# While the cluster does not change, consolidation is computed again only after this long.
LONGEST_SLEEP = 300
# The shortest time from a node's first eviction until it is gone.
DRAIN_SECONDS = 5


def nomination_window(snapshot: Snapshot) -> float:
    """Return for how long a node that Karpenter has picked for a pod is no candidate."""
    return max(2 * snapshot.settings.batch_max_duration, 10)
