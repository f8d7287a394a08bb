"""The cheaper types that came closest, on screen."""

from collections.abc import Callable, Sequence

from kubectl_consolidate.advice.near_misses import NearMiss
from kubectl_consolidate.catalog.model import MemoryAccount
from kubectl_consolidate.cluster.quantities import MIB
from kubectl_consolidate.findings.decisions import SpotToSpotDisabled
from kubectl_consolidate.findings.refusals import describe_shortfall
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import Screen, Span
from kubectl_consolidate.text.units import percent, quantity

# A type that lacks more than this share of what is needed gets a line, not a table.
CLOSE = 0.25
# Within this share, memory that Karpenter measured on an earlier node of the type could tip the verdict.
_UNCERTAIN = 0.05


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
