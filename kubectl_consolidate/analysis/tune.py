"""`tune`: what other instance types, settings and requests would save or spare."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from kubectl_consolidate.advice.playbacks import Changes
from kubectl_consolidate.advice.pool_options import PoolOptions, TuningOption
from kubectl_consolidate.advice.requests import Overuse, cuts_by_workload, overuses
from kubectl_consolidate.advice.risk import RiskLevel, RiskRater
from kubectl_consolidate.advice.tuner import PricedOption, Tuned, Tuner
from kubectl_consolidate.analysis.plan.command import PlanRequest, left_alone, playbacks_of
from kubectl_consolidate.analysis.scenario import Scenario
from kubectl_consolidate.analysis.selection import check_pool_names, suggestion
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.edits.pools import needs_copy_of_pool
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.playback.ranges import Range
from kubectl_consolidate.progress import Progress, no_progress
from kubectl_consolidate.value import Value, replace


class TuneReport(Value):
    """The options of some NodePools, each with its price."""

    snapshot: Snapshot
    pools: Sequence[str]
    nodes: int  # of those pools, today
    final_price: Range[Money] | None  # where those pools end, left alone; None if a node has no price
    tuned: Tuned
    overuses: Sequence[Overuse]
    max_risk: RiskLevel

    @property
    def options(self) -> list[PricedOption]:
        return [each for each in self.tuned.options if each.status != "excluded"]


def analyze_tune(
    scenario: Scenario, request: PlanRequest, namespace: str | None, progress: Progress = no_progress
) -> TuneReport:
    """Price the options. `namespace` is that of the requests to lower: with no pools, only those are tried."""
    snapshot = scenario.snapshot
    check_pool_names(request.pools, list(snapshot.pools))
    namespaces = {pod.namespace for pod in snapshot.pods}
    if namespace and namespace not in namespaces:
        raise ConsolidateError(f"no pod is in {namespace!r}{suggestion(namespace, namespaces)}")
    # No replay repeats a what-if's rollout, so its harm must not excuse an option's.
    alone = left_alone(replace(scenario, rollouts=()), request, progress)
    today, plan, churning = alone.engine, alone.plan, alone.churning
    pools = list(dict.fromkeys(request.pools or snapshot.pools))
    nodes = {name: [each for each in today.states.values() if each.claim and each.pool_name == name] for name in pools}
    at_end = {name: [each.state.name for each in plan.after if each.state.pool_name == name] for name in pools}

    tunable = {name: own for name, own in nodes.items() if own and snapshot.pools[name].replicas is None}
    options: list[TuningOption] = []
    if request.pools or not namespace:
        rater = RiskRater(snapshot)
        for name, own in sorted(tunable.items(), key=lambda entry: -len(entry[1])):
            is_held = all(_is_held(each, rater) or each.name in churning for each in own)
            found = PoolOptions(today, snapshot.pools[name], own).all(is_held=is_held)
            options += (_if_editable(each, snapshot) for each in found)
    cuts = _cuts_by_pool(snapshot, tunable, namespace)
    if not snapshot.usage.is_known:
        options += (TuningOption(name, "requests", "Lower requests", unknown="no usage was read") for name in tunable)
    pods = [pod for own in nodes.values() for state in own for pod in state.pods]
    return TuneReport(
        snapshot=snapshot,
        pools=pools,
        nodes=sum(map(len, nodes.values())),
        final_price=None if any(each.unpriced for each in alone.trials.outcomes) else alone.final_price,
        tuned=Tuner(playbacks_of(alone, request, progress), request.search, nodes, at_end).run(options, cuts),
        overuses=overuses(snapshot, [pod for pod in pods if namespace in (None, pod.namespace)]),
        max_risk=request.search.max_risk,
    )


def _is_held(state: NodeState, rater: RiskRater) -> bool:
    return state.do_not_disrupt or any(pod.reschedulable and rater.is_held(pod) for pod in state.pods)


def _if_editable(option: TuningOption, snapshot: Snapshot) -> TuningOption:
    if any(needs_copy_of_pool(change, snapshot) for change in option.changes):
        return replace(option, unknown="the NodePool cannot be edited")
    return option


def _cuts_by_pool(
    snapshot: Snapshot, nodes: Mapping[str, Sequence[NodeState]], namespace: str | None
) -> dict[str, list[Changes]]:
    """Return the cuts of each workload, under the pool that runs most of its pods."""
    pods = [(name, pod) for name, own in nodes.items() for state in own for pod in state.pods]
    homes: defaultdict[Ref, Counter[str]] = defaultdict(Counter)
    for name, pod in pods:
        homes[workload_of(pod, snapshot.workloads)][name] += 1
    cuts = cuts_by_workload(snapshot, [pod for _, pod in pods if namespace in (None, pod.namespace)])
    return grouped(cuts, lambda own: homes[own[0].target].most_common(1)[0][0])
