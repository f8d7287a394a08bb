"""The cluster as it would be if some workloads' pods did not reset the timer."""

from kubectl_consolidate.cluster.meta import BUILT_IN_KINDS, Ref, find_kind
from kubectl_consolidate.cluster.nodes import recompute_consolidatable
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import join_nodes
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.history.resets.history import Histories
from kubectl_consolidate.value import replace


def parse_selection(text: str) -> Ref:
    """Parse `KIND` or `KIND/NAMESPACE/NAME`, with the kind spelled in any way that kubectl takes."""
    parts = text.split("/")
    if len(parts) not in (1, 3) or not all(parts):
        raise UsageError(f"churn-ignored takes KIND or KIND/NAMESPACE/NAME, such as CronJob/shop/report, not {text!r}")
    kind, namespace, name = (*parts, "", "")[:3]
    return Ref(find_kind(kind, BUILT_IN_KINDS) or kind, namespace, name)


def ignoring_churn(snapshot: Snapshot, workloads: str | Ref) -> Snapshot:
    """Rewind each timer to the last reset by another workload. The workloads' pods stay where they are.

    Karpenter has no such setting, which whoever shows the result must say.
    """
    selection = parse_selection(workloads) if isinstance(workloads, str) else workloads
    changed = replace(snapshot, churn_ignored=(*snapshot.churn_ignored, selection))
    histories = Histories(changed)
    rewound = {}
    for node in join_nodes(snapshot, rules_of(snapshot)):
        if node.claim and histories.last_reset_is_ignored(node):
            other = histories.last_reset_without_ignored(node)
            claim = replace(node.claim, last_pod_event_at=other.at if other else None)
            rewound[claim.name] = recompute_consolidatable(claim, snapshot.pools.get(node.pool_name), snapshot.now)
    return replace(changed, claims=tuple(rewound.get(claim.name, claim) for claim in snapshot.claims))
