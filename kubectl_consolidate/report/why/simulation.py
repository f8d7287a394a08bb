"""What the simulation saw for one node: who refused its pods, where they go, and the types that came closest."""

from collections import defaultdict
from collections.abc import Sequence

from kubectl_consolidate.advice.near_misses import NearMiss
from kubectl_consolidate.advice.offers import Outcome
from kubectl_consolidate.analysis.why.explanations import hosts_of
from kubectl_consolidate.catalog.model import MemoryAccount
from kubectl_consolidate.cluster.meta import MIB
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.findings.decisions import Deciding, SpotToSpotDisabled
from kubectl_consolidate.findings.simulation import SimulationSummary, describe_pools, describe_shortfall
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import Piece, Screen, Span
from kubectl_consolidate.report.why.fixes import INDENT
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import percent, quantity

# A type that lacks more than this share of what is needed gets a line, not a table.
CLOSE = 0.25
# Within this share, memory that Karpenter measured on an earlier node of the type could tip the verdict.
_UNCERTAIN = 0.05

# Unless the output is wide.
_DESTINATIONS_SHOWN = 3


def show_simulation(screen: Screen, outcome: Outcome, context: Context) -> None:
    deciding = outcome.causes[0].finding
    if isinstance(deciding, Deciding) and deciding.simulation:
        _show_refusals(screen, deciding.simulation)
    _show_near_misses(screen, outcome.near_misses, context)
    if outcome.why_no_cut:
        screen.text(outcome.why_no_cut, indent=INDENT)
    if outcome.decision.moves:
        _show_move(screen, outcome.decision, context)


def _show_refusals(screen: Screen, simulation: SimulationSummary) -> None:
    # A preference that keeps a pod off other nodes is the most useful thing to know.
    refused = sorted(simulation.refused, key=lambda pod: not pod.held_by_preference)
    if not screen.wide:
        if refused and refused[0].nodes:
            screen.text(refused[0].describe(most=3), indent=INDENT)
        return
    for pod in refused:
        screen.text(pod.describe(), indent=INDENT)
    for failure in simulation.unschedulable[1:]:
        screen.text(f"{failure.who.pod}: {describe_pools(failure.node_pools)}.", indent=INDENT, hang=2)
    for node in simulation.new_nodes:
        if node.pools_passed:
            screen.text(f"Tried first for {node.opened_by.pod}: {describe_pools(node.pools_passed)}.", indent=INDENT)


def _show_near_misses(screen: Screen, misses: Sequence[NearMiss], context: Context) -> None:
    if misses and misses[0].short_by and (misses[0].gap <= CLOSE or screen.wide):
        _show_sizes(screen, misses[0], context)
        misses = misses[1:] if screen.wide else [miss for miss in misses if not miss.short_by][:1]
    causes = set()
    for miss in misses:
        if screen.wide or miss.cause not in causes:
            price = f" ({context.monthly(miss.price)})" if miss.price else ""
            screen.text(f"{miss.instance_type.name}{price}: {_describe_miss(miss, context)}", indent=INDENT, hang=2)
        causes.add(miss.cause)


def _describe_miss(miss: NearMiss, context: Context) -> str:
    if miss.cause == "resources":
        return f"short by {describe_shortfall(miss.short_by)}"
    if miss.cause == "requirement":
        why = f"{'the NodePool' if miss.set_by_pool else 'a pod'} rules out its {miss.key.rpartition('/')[2]}"
    elif miss.cause == "limit":
        why = "not within the NodePool's limits"
    elif miss.kept_by:
        why = miss.kept_by.summary if miss.kept_by is SpotToSpotDisabled else f"there are {miss.kept_by.summary}"
    else:
        why = f"costs {context.column(miss.launch_price)} in its most expensive zone, which is what counts"
    if miss.picked_by_ec2:
        why += ". At launch, EC2 picks a spot type by spare capacity as well as by that day's price."
    return f"fits{context.saving(miss.savings)}, but {why}"


def _show_sizes(screen: Screen, miss: NearMiss, context: Context) -> None:
    allocatable, memory = miss.instance_type.allocatable, miss.instance_type.memory
    rows: list[list[Piece]] = [[miss.instance_type.name, "needed", "allocatable", ""]]
    for name in dict.fromkeys(("cpu", "memory", *miss.short_by)):
        short = Span(f"short by {quantity(name, miss.short_by[name])}", "bad") if name in miss.short_by else ""
        rows.append([name, quantity(name, miss.needed.get(name, 0)), quantity(name, allocatable.get(name, 0)), short])
    screen.table([], rows, right=(1, 2), indent=INDENT, gap=3)
    if memory is None or "memory" not in miss.short_by:
        return
    note = f"{_memory_sum(memory, context)}."
    if daemons := miss.daemons.get("memory"):
        note += f" DaemonSets take {quantity('memory', daemons)} of what is needed."
    if not memory.discovered and memory.vm_overhead >= miss.short_by["memory"] and miss.gap <= _UNCERTAIN:
        note += " Karpenter may hold a measured size for this type, which we cannot see."
    screen.text(note, indent=INDENT, style="dim")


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


def _show_move(screen: Screen, move: Decision, context: Context) -> None:
    new_node = ""
    if replacement := move.replacement:
        instance_type, offering = replacement.launched
        new_node = f"the new {instance_type.name}"
        price = f" at {context.monthly(replacement.money)}" if replacement.money else ""
        others = replacement.instance_types[1:]
        choice = f" Karpenter would also accept {listed(others, 30 if screen.wide else 2)}." if others else ""
        screen.text(f"Cheapest: {instance_type.name} {offering.key.capacity_type}{price}.{choice}", indent=INDENT)
    by_host = defaultdict(list)
    for pod, host in hosts_of(move).items():
        by_host[host or new_node].append(pod)
    with screen.at_most(_DESTINATIONS_SHOWN, list(by_host.items()), "every pod", INDENT) as shown:
        for host, pods in shown:
            screen.text(f"→ {host}: {listed(sorted(pods), len(pods) if screen.wide else 1)}", indent=INDENT, hang=2)
