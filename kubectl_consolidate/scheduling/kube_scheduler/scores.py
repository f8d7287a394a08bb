"""kube-scheduler's scoring plugins, from 0 to 100 and before their weights.

All but the two for resources give few distinct scores, so they work on sets of nodes and never visit a single one.
"""

from collections.abc import Callable, Mapping, Sequence
from math import floor, log

from kubectl_consolidate.cluster.labels import HOSTNAME
from kubectl_consolidate.cluster.pods import Pod, PodShape, Spread
from kubectl_consolidate.scheduling.groups import Topology
from kubectl_consolidate.scheduling.kube_scheduler import filters
from kubectl_consolidate.scheduling.kube_scheduler.ledger import Ledger, Load
from kubectl_consolidate.scheduling.preferences import untolerated

# Each score with the nodes that have it. No node is in two of the sets, and no set is empty.
Scores = dict[float, int]


def plus(scores: Scores, by_amount: Mapping[int, int] | Scores, times: float = 1, offset: float = 0) -> Scores:
    """Add `amount * times + offset` to the scores of the nodes that have an amount."""
    result: Scores = {}
    for score, nodes in scores.items():
        for amount, having in by_amount.items():
            if both := nodes & having:
                total = score + (amount * times + offset)
                result[total] = result.get(total, 0) | both
                nodes ^= both
                if not nodes:
                    break
        if nodes:
            result[score] = result.get(score, 0) | nodes
    return result


def _mapped(scores: Scores, change: Callable[[float], float]) -> Scores:
    result: Scores = {}
    for score, nodes in scores.items():
        changed = change(score)
        result[changed] = result.get(changed, 0) | nodes
    return result


def _share_of_highest(raw: Scores) -> Scores:
    highest = max(raw)
    return _mapped(raw, lambda score: 100 * score // highest) if highest else raw


def least_allocated(load: Load, cpu: int, memory: int) -> int:
    if not (load.cpu and load.memory):
        return 0
    free_cpu = max(load.cpu - load.scored_cpu - cpu, 0)
    free_memory = max(load.memory - load.scored_memory - memory, 0)
    return (free_cpu * 100 // load.cpu + free_memory * 100 // load.memory) // 2


def most_allocated(load: Load, cpu: int, memory: int) -> int:
    if not (load.cpu and load.memory):
        return 0
    used_cpu = min(load.scored_cpu + cpu, load.cpu)
    used_memory = min(load.scored_memory + memory, load.memory)
    return (used_cpu * 100 // load.cpu + used_memory * 100 // load.memory) // 2


def balanced_allocation(load: Load, cpu: int, memory: int) -> int:
    # From Kubernetes 1.33 it is skipped for a pod that requests neither resource.
    if not (cpu or memory):
        return 0
    if not (load.cpu and load.memory):
        return 100
    cpu_share = min((load.requested_cpu + cpu) / load.cpu, 1)
    memory_share = min((load.requested_memory + memory) / load.memory, 1)
    return int((1 - abs(cpu_share - memory_share) / 2) * 100)


def taint_toleration(ledger: Ledger, shape: PodShape, feasible: int) -> Scores:
    by_count: dict[int, int] = {}
    for taints, nodes in ledger.by_taints.items():
        if taints and nodes & feasible:
            count = sum(1 for taint in taints if untolerated((taint,), shape.tolerations, True))
            by_count[count] = by_count.get(count, 0) | nodes
    if not any(by_count):
        return {100: feasible}
    return _mapped(_share_of_highest(plus({0: feasible}, by_count)), lambda score: 100 - score)


def node_affinity(ledger: Ledger, shape: PodShape, feasible: int) -> Scores:
    raw: Scores = {0: feasible}
    for term in shape.preferred_terms:
        if term.expressions:
            raw = plus(raw, {term.weight: filters.meeting(ledger, term.expressions)})
    return _share_of_highest(raw)


def topology_spread(ledger: Ledger, spreads: Sequence[Spread], pod: Pod, feasible: int) -> Scores:
    """Score by the pod's ScheduleAnyway constraints or, if it has no constraint at all, by the default ones."""
    labelled = filters.with_keys(ledger, [each.topology_key for each in spreads if pod.shape.spreads])
    scored = feasible & labelled
    if not (spreads and scored):
        return {0: feasible}
    raw: Scores = {0: scored}
    for spread in spreads:
        key = spread.topology_key
        counted = -1 if key == HOSTNAME else labelled & filters.spread_over(ledger, spread, pod.shape)
        domains = filters.domain_count(ledger, key, scored)
        if key != HOSTNAME and scored & ledger.labels.without(key):
            domains += 1  # the nodes that lack the key are taken for one more domain
        by_count = ledger.domain_totals(filters.spread_pods(ledger, spread, pod), key, counted)
        raw = plus(raw, by_count, log(domains + 2), spread.max_skew - 1)
    lowest, highest = floor(min(raw) + 0.5), floor(max(raw) + 0.5)
    scores = _mapped(raw, lambda score: 100 * (highest + lowest - floor(score + 0.5)) // highest if highest else 100)
    return scores if scored == feasible else plus({0: feasible}, scores)


def inter_pod_affinity(ledger: Ledger, topology: Topology, pod: Pod, feasible: int) -> Scores:
    raw: Scores = {0: feasible}
    for terms, sign in (pod.shape.affinity, 1), (pod.shape.anti_affinity, -1):
        for term in terms:
            if term.weight:
                pods = ledger.pods_by_node((topology.namespaces_of(term, pod.namespace), term.selector))
                raw = plus(raw, ledger.domain_totals(pods, term.topology_key), sign * term.weight)
    for held in ledger.terms_selecting(pod.namespace, pod.labels):
        if held.weight:
            raw = plus(raw, ledger.domain_totals(held.holders, held.topology_key), held.weight)
    lowest, highest = min(raw), max(raw)
    if lowest == highest:
        return {0: feasible}
    return _mapped(raw, lambda score: int(100 * ((score - lowest) / (highest - lowest))))


def image_locality(ledger: Ledger, shape: PodShape, feasible: int) -> Scores:
    # An image counts for less the fewer nodes have it, so that pods do not all crowd onto one.
    raw: Scores = {0: feasible}
    if not ledger.images:
        return raw
    for container in shape.containers:
        tagged = container.image.rfind(":") > container.image.rfind("/")
        size, nodes = ledger.images.get(container.image if tagged else f"{container.image}:latest", (0, 0))
        nodes &= ledger.present
        if nodes:
            raw = plus(raw, {int(size * (nodes.bit_count() / ledger.present.bit_count())): nodes})
    lowest, highest = 23 * 2**20, 1000 * 2**20 * max(len(shape.containers), 1)
    return _mapped(raw, lambda size: 100 * (min(max(size, lowest), highest) - lowest) // (highest - lowest))
