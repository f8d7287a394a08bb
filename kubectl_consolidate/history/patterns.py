"""The signs that Karpenter does too much: moves that were undone, cascades, short lives, unused nodes and loops."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import takewhile
from math import inf

from kubectl_consolidate.catalog.money import Money, difference
from kubectl_consolidate.cluster.events import PodUnschedulable
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.history.lives import SAME_MOMENT, NodeLife
from kubectl_consolidate.history.moves import Move
from kubectl_consolidate.history.prices import PastPrices
from kubectl_consolidate.history.record import KarpenterRecord
from kubectl_consolidate.history.removals import Removal
from kubectl_consolidate.value import Value

UNDONE_WITHIN = 300
# Evicted pods that find no room have their nodes launched within this long.
_PROVISIONED_WITHIN = 60
SHORT_LIFE = 900
# A replacement that is itself replaced within this long continues a cascade.
CASCADE_WITHIN = 3600
# A node has shed the taints that it starts with by this age.
_STARTED_WITHIN = 600
_BUILT_IN_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter.sh/")


class BoughtBack(Value):
    """The nodes that were launched for pending pods soon after a move."""

    nodes: Sequence[NodeLife] = ()
    price: Money | None = Money()
    undoes: bool = False  # they are known to cost half of the move's saving or more


def bought_back(record: KarpenterRecord, prices: PastPrices, unused: Container[NodeLife]) -> dict[Move, BoughtBack]:
    found = {}
    for move, launched in _launched_after(record, unused).items():
        saved, price = prices.saved_by(move), difference(map(prices.of_node, launched), ())
        undoes = saved is not None and price is not None and 2 * price.total >= saved.total
        found[move] = BoughtBack(launched, price, undoes)
    return found


def _launched_after(record: KarpenterRecord, unused: Container[NodeLife]) -> dict[Move, list[NodeLife]]:
    """Lay each launch for pending pods to the last removal in its pool, so that an expiry accounts for its own.

    A second node, or one in another pool, may be new demand. It counts only if it took a workload just evicted.
    """
    steps: list[tuple[float, int, NodeLife, Removal | None]] = []
    for removal in record.removals:
        is_made_good = removal.replaced_by and removal.reason != "Underutilized"
        if removal.life.leaving_at and not is_made_good and removal.life not in unused:
            steps.append((removal.life.leaving_at, 0, removal.life, removal))
    lives = (life for life in record.lives.by_claim.values() if life not in unused)
    steps += [(life.born_at or 0.0, 1, life, None) for life in lives if _is_for_pending_pods(life)]
    waiting: defaultdict[str, list[Removal]] = defaultdict(list)
    launched: defaultdict[Move, list[NodeLife]] = defaultdict(list)
    gone: list[Removal] = []
    for at, _, life, leaving in sorted(steps, key=lambda step: (*step[:2], step[2].name)):
        if leaving:
            waiting[life.pool].append(leaving)
            gone.append(leaving)
            continue
        cause = waiting[life.pool].pop() if life.pool and waiting[life.pool] else None
        if cause is None or not _left_within(cause, at, UNDONE_WITHIN):
            cause = _evicted_onto(life, at, gone, record)
        if cause and cause.move and cause.move.consolidates:
            launched[cause.move].append(life)
    return launched


def _evicted_onto(life: NodeLife, at: float, gone: Sequence[Removal], record: KarpenterRecord) -> Removal | None:
    """Return the last removal that had just evicted a workload which then ran on this node."""
    workloads = {pod.owner for pod in record.pods.on(life.node)}
    recent = takewhile(lambda removal: _left_within(removal, at, _PROVISIONED_WITHIN), reversed(gone))
    return next(
        (each for each in recent if any(pod.workload in workloads for pod in record.evictions(each.life))), None
    )


def _left_within(removal: Removal, at: float, seconds: float) -> bool:
    return at - (removal.life.leaving_at or -inf) <= seconds


def _is_for_pending_pods(life: NodeLife) -> bool:
    """Without the log, it is one whose launch has an event but no DisruptionLaunching."""
    return life.for_pending_pods or bool(life.launched_at and not life.replaces_for and not life.reconcile_id)


def cascades(moves: Sequence[Move]) -> list[list[Move]]:
    """Run of two or more replacements in which each removed the node that the last had just launched."""
    runs: list[list[Move]] = []
    ends_in: dict[NodeLife, list[Move]] = {}
    for move in moves:
        if move.reason != "Underutilized" or not move.replacements:
            continue
        earlier = [ends_in.pop(life) for life in move.nodes if life in ends_in]
        recent = [run for run in earlier if move.decided_at - run[-1].decided_at <= CASCADE_WITHIN]
        run = max(recent, key=len, default=[])
        if not run:
            runs.append(run)
        run.append(move)
        ends_in[move.replacements[0]] = run
    return sorted((run for run in runs if len(run) > 1), key=len, reverse=True)


def is_short_lived(removal: Removal) -> bool:
    """Only consolidation counts: a short expireAfter is a choice, and an interruption is nobody's."""
    consolidated = removal.move is not None and removal.move.consolidates
    return consolidated and removal.lifetime is not None and removal.lifetime < SHORT_LIFE


def unused_nodes(record: KarpenterRecord) -> dict[NodeLife, list[Ref]]:
    """Return the nodes that went as empty and never ran a pod, each with the pods that it was launched for.

    Those pods' events show that the scheduler's were saved too, so a pod that ran on the node would have left one.
    """
    expected = defaultdict(list)
    for pod, nominations in record.nominations.items():
        for _, where in nominations:
            expected[where.claim].append(pod)
    found = {}
    for removal in record.removals:
        life = removal.life
        if removal.reason != "Empty" or not (life.node and life.claim and life.claim in expected) or life.replaces_for:
            continue
        joined_at, since = life.registered_at or life.joined_at or life.born_at, record.pods.events.since
        if since and joined_at and since <= joined_at and not (record.pods.on(life.node) or record.evictions(life)):
            found[life] = expected[life.claim]
    return found


def passing_taints(snapshot: Snapshot, pool: NodePool | None, pods: Container[Ref]) -> Iterator[str]:
    """Yield the key of each taint that kept one of these pods waiting, and that no NodePool or settled node has."""
    known = {taint.key for each in snapshot.pools.values() for taint in each.taints}
    known.update(taint.key for taint in (pool.startup_taints if pool else ()))
    settled = (node for node in snapshot.nodes if snapshot.now - node.created_at > _STARTED_WITHIN)
    known.update(taint.key for node in settled for taint in node.taints)
    for event in snapshot.events:
        if isinstance(event.fact, PodUnschedulable) and event.about in pods:
            yield from (key for key in event.fact.taints if key not in known and not key.startswith(_BUILT_IN_TAINTS))


def drift_generations(removals: Sequence[Removal]) -> list[Removal]:
    """Return the nodes that went as drifted soon after their launch, each launched since the last one was chosen."""
    run: list[Removal] = []
    for each in removals:
        is_young = each.reason == "Drifted" and each.age is not None and each.age <= CASCADE_WITHIN
        if is_young and (not run or (each.life.born_at or 0.0) >= run[-1].decided_at - SAME_MOMENT):
            run.append(each)
    return run
