"""Workloads ranked by the resets they cause and the nodes and money they hold."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.findings.contradictions import MissedReset
from kubectl_consolidate.history.resets.forecast import Forecast
from kubectl_consolidate.history.resets.history import Histories, History
from kubectl_consolidate.value import Value, replace

# Each takes a forecast. Beyond so many, a culprit is taken to share the node with the others.
_MOST_CULPRITS_TRIED_ALONE = 50


class PotentialSavings(Value):
    """What consolidation would do about a node if nothing blocked it."""

    savings: float | None = 0.0  # per hour; None if it cannot be told
    other_blockers: tuple[str, ...] = ()  # codes, besides the timer's
    amount: Money = Money()  # of which `savings` is the figure


class NodeChurn(Value):
    node: NodeState
    history: History  # the part asked about
    whole_history: History
    forecast: Forecast
    timer_ends_at: float | None
    potential: PotentialSavings | None = None  # only of a node that churn holds
    freed_without: frozenset[Ref] = frozenset()  # the culprits whose absence alone would let the timer run out
    missed_reset: MissedReset | None = None


class WorkloadChurn(Value):
    workload: Ref
    resets: int
    nodes: int
    held: tuple[str, ...]  # the nodes whose timers it keeps from running out
    savings: float  # per hour, if only its churn went away
    shared_savings: float  # per hour, on nodes that another workload or blocker also holds


def with_potential_savings(churn: NodeChurn, potential: PotentialSavings, histories: Histories) -> NodeChurn:
    node, timer = churn.node, churn.forecast.consolidate_after
    worst = churn.forecast.culprits[:_MOST_CULPRITS_TRIED_ALONE]
    enough = (ref for ref in worst if not histories.forecast(node, timer, without=ref).starves)
    return replace(churn, potential=potential, freed_without=frozenset(enough))


def ranked_workloads(nodes: Iterable[NodeChurn]) -> list[WorkloadChurn]:
    """By money held, then nodes held, then resets."""
    resets: Counter[Ref] = Counter()
    reach: Counter[Ref] = Counter()
    held: defaultdict[Ref, list[NodeChurn]] = defaultdict(list)
    for churn in nodes:
        for workload, count in churn.history.by_workload():
            resets[workload] += count
            reach[workload] += 1
        if churn.forecast.starves:
            for workload in churn.forecast.culprits:
                held[workload].append(churn)
    rows = [_row(workload, resets[workload], reach[workload], held[workload]) for workload in {*resets, *held}]
    return sorted(rows, key=lambda row: (-row.savings, -row.shared_savings, -len(row.held), -row.resets, row.workload))


def _row(workload: Ref, resets: int, nodes: int, held: Sequence[NodeChurn]) -> WorkloadChurn:
    alone = shared = 0.0
    for churn in held:
        potential = churn.potential or PotentialSavings()
        if workload in churn.freed_without and not potential.other_blockers:
            alone += potential.savings or 0.0
        else:
            shared += potential.savings or 0.0
    return WorkloadChurn(workload, resets, nodes, tuple(churn.node.name for churn in held), alone, shared)
