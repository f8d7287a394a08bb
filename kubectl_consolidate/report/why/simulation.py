"""What the simulation saw for one node: who refused its pods, or where they go."""

from collections import defaultdict

from kubectl_consolidate.disruption.decisions import Decision, Replacement
from kubectl_consolidate.findings.simulation import SimulationSummary, describe_pools
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import Screen
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural

# Unless the output is wide.
_DESTINATIONS_SHOWN = 3


def show_refusals(screen: Screen, simulation: SimulationSummary, indent: int) -> None:
    # A preference that keeps a pod off other nodes is the most useful thing to know.
    refused = sorted(simulation.refused, key=lambda pod: not pod.held_by_preference)
    if not screen.wide:
        if refused and refused[0].nodes:
            screen.text(refused[0].describe(most=3), indent=indent)
        return
    for pod in refused:
        screen.text(pod.describe(), indent=indent)
    for failure in simulation.unschedulable[1:]:
        screen.text(f"{failure.who.pod}: {describe_pools(failure.node_pools)}.", indent=indent, hang=2)
    for node in simulation.new_nodes:
        if node.pools_passed:
            screen.text(f"Tried first for {node.opened_by.pod}: {describe_pools(node.pools_passed)}.", indent=indent)


def show_move(screen: Screen, decision: Decision, context: Context, indent: int) -> None:
    if decision.replacement:
        screen.text(_describe_replacement(decision.replacement, context, wide=screen.wide), indent=indent)
    destinations = list(_pods_by_destination(decision).items())
    shown = destinations if screen.wide else destinations[:_DESTINATIONS_SHOWN]
    for name, pods in shown:
        screen.text(f"→ {name}: {listed(sorted(pods), len(pods) if screen.wide else 1)}", indent=indent, hang=2)
    if hidden := len(destinations) - len(shown):
        screen.text(f"→ {plural(hidden, 'more node')}; -o wide lists every pod", indent=indent)


def _describe_replacement(replacement: Replacement, context: Context, *, wide: bool) -> str:
    instance_type, offering = replacement.launched
    price = f" at {context.monthly(replacement.money)}" if replacement.money else ""
    others = replacement.instance_types[1:]
    choice = f" Karpenter would also accept {listed(others, 30 if wide else 2)}." if others else ""
    return f"Cheapest: {instance_type.name} {offering.key.capacity_type}{price}.{choice}"


def _pods_by_destination(decision: Decision) -> dict[str, list[str]]:
    """The node's own pods. A replacement comes first."""
    pods = defaultdict(list)
    if replacement := decision.replacement:
        new_node = f"the new {replacement.launched[0].name}"
        for queued in replacement.node.queued_pods:
            if queued.origin == "candidate":
                pods[new_node].append(queued.pod.key)
    if decision.simulation:
        for queued, node in decision.simulation.placed:
            if queued.origin == "candidate":
                pods[node.state.name].append(queued.pod.key)
    return pods
