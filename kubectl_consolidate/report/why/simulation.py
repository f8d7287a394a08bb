"""What the simulation saw for one node: who refused its pods, where they go, and the types that came closest."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from kubectl_consolidate.advice.near_misses import NearMiss
from kubectl_consolidate.catalog.model import MemoryAccount
from kubectl_consolidate.cluster.meta import MIB
from kubectl_consolidate.disruption.decisions import Decision, Replacement
from kubectl_consolidate.findings.decisions import SpotToSpotDisabled
from kubectl_consolidate.findings.refusals import describe_shortfall
from kubectl_consolidate.findings.simulation import SimulationSummary, describe_pools
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import Screen, Span
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import percent, plural, quantity

# A type that lacks more than this share of what is needed gets a line, not a table.
CLOSE = 0.25
# Within this share, memory that Karpenter measured on an earlier node of the type could tip the verdict.
_UNCERTAIN = 0.05

# Unless the output is wide.
_DESTINATIONS_SHOWN = 3


def _why_not_taken(miss: NearMiss, context: Context) -> str:
    """For a type that fits."""
    if miss.cause == "requirement":
        return f"{'the NodePool' if miss.set_by_pool else 'a pod'} rules out its {miss.key.rpartition('/')[2]}"
    if miss.cause == "limit":
        return "not within the NodePool's limits"
    if miss.kept_by:
        return miss.kept_by.summary if miss.kept_by is SpotToSpotDisabled else f"there are {miss.kept_by.summary}"
    return f"costs {context.column(miss.launch_price)} in its most expensive zone, which is what counts"


def describe_miss(miss: NearMiss, context: Context) -> str:
    price = f" ({context.monthly(miss.price)})" if miss.price else ""
    if miss.cause == "resources":
        return f"{miss.instance_type.name}{price}: short by {describe_shortfall(miss.short_by)}"
    why = f"fits{context.saving(miss.savings)}, but {_why_not_taken(miss, context)}"
    if miss.picked_by_ec2:
        why += ". At launch, EC2 picks a spot type by spare capacity as well as by that day's price."
    return f"{miss.instance_type.name}{price}: {why}"


def show_near_misses(
    screen: Screen, misses: Sequence[NearMiss], context: Context, indent: int, gap: Callable[[], None]
) -> None:
    closest = misses[0] if misses and misses[0].short_by and (misses[0].gap <= CLOSE or screen.wide) else None
    others = misses[1:] if closest else misses
    if closest:
        gap()
        _show_sizes(screen, closest, context, indent)
        gap()
    if closest and not screen.wide:
        others = [miss for miss in others if not miss.short_by][:1]
    if not screen.wide:
        closest_by_cause = {miss.cause: miss for miss in reversed(others)}
        others = list(reversed(closest_by_cause.values()))
    for miss in others:
        screen.text(describe_miss(miss, context), indent=indent, hang=2)


def _show_sizes(screen: Screen, miss: NearMiss, context: Context, indent: int) -> None:
    allocatable = miss.instance_type.allocatable
    rows = [
        [
            name,
            quantity(name, miss.needed.get(name, 0)),
            quantity(name, allocatable.get(name, 0)),
            Span(f"short by {quantity(name, miss.short_by[name])}", "bad") if name in miss.short_by else "",
        ]
        for name in dict.fromkeys(("cpu", "memory", *miss.short_by))
    ]
    screen.table(
        [], [[miss.instance_type.name, "needed", "allocatable", ""], *rows], right=(1, 2), indent=indent, gap=3
    )
    memory = miss.instance_type.memory
    if memory and "memory" in miss.short_by:
        daemons = (
            f" DaemonSets take {quantity('memory', miss.daemons['memory'])} of what is needed."
            if miss.daemons.get("memory")
            else ""
        )
        screen.text(f"{_memory_sum(memory, context)}.{daemons}", indent=indent, style="dim")
        if not memory.discovered and memory.vm_overhead >= miss.short_by["memory"] and miss.gap <= _UNCERTAIN:
            screen.text(
                "Karpenter may hold a measured size for this type, which we cannot see.",
                indent=indent,
                style="dim",
            )


def _memory_sum(memory: MemoryAccount, context: Context) -> str:
    overhead = "measured" if memory.discovered else percent(context.snapshot.settings.vm_memory_overhead, 2)
    parts = {
        "Graviton": memory.firmware,
        f"{overhead} VM overhead": memory.vm_overhead,
        "kube-reserved": memory.kube_reserved,
        "system-reserved": memory.system_reserved,
        "eviction": memory.eviction,
    }
    taken = "".join(f" − {round(amount / MIB):,} ({name})" for name, amount in parts.items() if amount)
    return f"{quantity('memory', memory.nominal)} nominal{taken}"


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
