"""What the record says about a node that is gone or going."""

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.lifecycle import Deleting, Gone, Successor
from kubectl_consolidate.history.record import KarpenterRecord
from kubectl_consolidate.history.removals import Removal
from kubectl_consolidate.history.surprises import surprises_of
from kubectl_consolidate.value import Value, replace

_CAUSES = {"Interrupted": "interrupted", "Unknown": "unknown"}


class Departure(Value):
    name: str
    kind: str  # Node or NodeClaim
    finding: Gone


def successors(removal: Removal) -> list[Successor]:
    return [
        Successor(node_claim=each.claim, node=each.node or None, instance_type=each.instance_type or None)
        for each in removal.replaced_by
    ]


def with_successors(deleting: Deleting, record: KarpenterRecord) -> Deleting:
    """Names the replacements of a node that is on its way out."""
    removal = record.under_way.get(deleting.node.name)
    return replace(deleting, replaced_by=successors(removal)) if removal else deleting


def departure(record: KarpenterRecord, name: str) -> Departure:
    removal = record.departed[name]
    life = removal.life
    ref = Ref("Node" if name == life.node else "NodeClaim", "", name)
    started_at = life.leaving_at or removal.decided_at
    gone = Gone(
        node=ref,
        started_at=started_at,
        gone_at=life.removed_at or life.drained_at or started_at,
        cause=_CAUSES.get(removal.reason, removal.reason),
        confidence="certain" if removal.certain else "likely",
        interruption=life.detail if removal.reason == "Interrupted" else None,
        surprises=surprises_of(record, removal),
    )
    if removal.move:
        together = [each.name for each in removal.together]
        gone = replace(gone, method=removal.move.method, together=together, replaced_by=successors(removal))
    return Departure(name, ref.kind, gone)
