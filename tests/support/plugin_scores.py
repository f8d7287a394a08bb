"""kube-scheduler's scores, node by node and without the shortcuts, as it logs them."""

from kubectl_consolidate.scheduling.bits import members
from kubectl_consolidate.scheduling.kube_scheduler.scores import balanced_allocation
from kubectl_consolidate.scheduling.resources import admitted_requests, cpu_and_memory, scored_requests


def plugin_scores(scheduler, pod):
    """Return each plugin's weighted score for each feasible node, by name."""
    scheduler._ledger.catch_up()
    feasible = scheduler._feasible(pod)
    if not feasible:
        return {}
    loads, requested = scheduler._ledger.loads, cpu_and_memory(admitted_requests(pod.shape))
    by_node = {
        position: {
            "NodeResourcesFit": scheduler._fit(loads[position], *scored_requests(pod.shape)),
            "NodeResourcesBalancedAllocation": balanced_allocation(loads[position], *requested),
        }
        for position in members(feasible)
    }
    for plugin, weight, by_score in scheduler._set_scores(pod, feasible):
        for score, having in by_score.items():
            for position in members(having):
                by_node[position][plugin] = weight * int(score)
    nodes = scheduler._index.node_index.nodes
    return {nodes[position].state.name: each for position, each in by_node.items()}
