"""A recording read with no cluster beside it."""

from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.meta import Condition
from kubectl_consolidate.cluster.nodes import Node, NodeClaim, NodeClassRef
from kubectl_consolidate.cluster.recording import Recording
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import replace


def is_recording_alone(snapshot: Snapshot) -> bool:
    return snapshot.recording is not None and not (snapshot.claims or snapshot.nodes or snapshot.pools)


def cluster_of(recording: Recording, now: float | None = None) -> Snapshot:
    """Return the nodes that a recording names, as it last saw them. `now` defaults to its end."""
    times = [span.end for span in recording.spans]
    for watched in recording.claims.values():
        times += [reset.at for reset in watched.resets] + [mark.at for mark in watched.marks]
    now = now or max(times)
    nodes, claims = [], []
    for name, watched in recording.claims.items():
        labels = {keys.NODE_POOL: watched.pool, keys.REGISTERED: "true", keys.INITIALIZED: "true"}
        reset_at = max((reset.at for reset in watched.resets if reset.at <= now), default=None)
        mark = max((mark for mark in watched.marks if mark.at <= now), default=None)
        conditions = {"Consolidatable": Condition("True", since=mark.at)} if mark and mark.marked else {}
        nodes.append(Node(watched.node or name, labels, {}, {}, {}, provider_id=name))
        claim = NodeClaim(name, labels, NodeClassRef("", "", ""), {}, {}, {}, conditions, provider_id=name)
        claims.append(replace(claim, last_pod_event_at=reset_at))
    return Snapshot(now, nodes=tuple(nodes), claims=tuple(claims), recording=recording)
