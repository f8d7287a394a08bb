"""`churn`: which workloads reset each node's timer, whether it will run out, and what that costs."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

from kubectl_consolidate.analysis.scenario import Compared, Scenario
from kubectl_consolidate.analysis.selection import select_nodes
from kubectl_consolidate.analysis.why.contradictions import missed_reset
from kubectl_consolidate.analysis.why.reports import NodeAnalyzer
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.caveats import Notice
from kubectl_consolidate.cluster.meta import Condition, Ref
from kubectl_consolidate.cluster.nodes import Node, NodeClaim, NodeClassRef
from kubectl_consolidate.cluster.recording import Recording
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.what_ifs import with_warning
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.findings.informing import MissedReset
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.history.resets.forecast import Forecast
from kubectl_consolidate.history.resets.history import History
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import Value, replace

# Each takes a forecast. Beyond so many, a culprit is taken to share the node with the others.
_MOST_CULPRITS_TRIED_ALONE = 50


class ChurnRequest(Value):
    names: Sequence[str] = ()  # none means every node that Karpenter manages
    pools: Sequence[str] = ()
    since: float | None = None  # how many seconds back to count resets
    discount: float = 0.0  # percent; workloads are ranked by the savings as shown
    now_given: bool = False  # if not, a recording alone is read as of its end
    check_action: bool = False  # whether to work out `needs_action`, which simulates every node


class NodeChurn(Value):
    """One node's timer. The last three fields are set only if churn holds the node."""

    node: NodeState
    history: History  # the part asked about
    whole_history: History
    forecast: Forecast
    timer_ends_at: float | None
    missed_reset: MissedReset | None
    savings: Money | None = None  # if nothing blocked it; None if that cannot be told
    other_blockers: Sequence[str] = ()  # codes, besides the timer's
    freed_without: Container[Ref] = ()  # the culprits whose absence alone would let the timer run out

    @property
    def is_quiet(self) -> bool:
        """Whether its timer has run out, with nothing else to tell."""
        eventful = self.forecast.recurring or self.missed_reset or self.history.marks
        return self.node.marked_consolidatable and not eventful


class WorkloadChurn(Value):
    workload: Ref
    resets: int
    nodes: int
    nodes_held: Sequence[str]  # those whose timers it keeps from running out
    savings: Money  # if only its churn went away
    shared_savings: Money  # on nodes that another workload or blocker also holds


class ChurnReport(Value):
    """The answer of `churn`."""

    snapshot: Snapshot
    nodes: Sequence[NodeChurn]  # the most urgent first
    workloads: Sequence[WorkloadChurn]  # the most costly first
    start: float | None  # where --since begins; the nodes' histories are already cut to it
    named: bool  # whether the nodes were asked for by name
    needs_action: bool = False

    @property
    def held(self) -> list[NodeChurn]:
        return [churn for churn in self.nodes if churn.forecast.starves]


def analyze_churn(scenario: Scenario, request: ChurnRequest) -> Compared[ChurnReport]:
    def analyzer_of(cluster: Snapshot) -> NodeAnalyzer:
        return NodeAnalyzer(Engine(cluster, scenario.pricing), fixes="none", pods_explained=0)

    snapshot = _with_recording(scenario, request)
    analyzer = analyzer_of(snapshot)
    chosen = _managed(analyzer.engine, request)
    report = _report(analyzer, chosen, request)
    if _lacks_schedules(report):
        note = Notice("CronJobs reset timers, but none was read, so their schedules are not in the forecasts.")
        report = replace(report, snapshot=with_warning(snapshot, note))
    if request.check_action:
        blocked = (analyzer.report(churn.node).needs_action for churn in report.nodes)
        report = replace(report, needs_action=bool(report.held) or any(blocked))
    return scenario.compare(report, lambda as_is: _report(analyzer_of(as_is), chosen, request))


def _with_recording(scenario: Scenario, request: ChurnRequest) -> Snapshot:
    """Return the snapshot to analyse. A recording alone stands in for a cluster."""
    snapshot, recording = scenario.snapshot, scenario.snapshot.recording
    if recording is None:
        return snapshot
    if snapshot.is_recording_alone:
        if scenario.baseline or request.check_action:
            raise UsageError("--what-if and --exit-code need a cluster beside the recording: add it with a second -f")
        note = Notice("A recording alone gives no forecast or savings.", "For those, add a snapshot with a second -f.")
        return with_warning(_cluster_of(recording, snapshot.now if request.now_given else None), note)
    later = sum(reset.at > snapshot.now for watched in recording.claims.values() for reset in watched.resets)
    message = f"The recording has {plural(later, 'reset')} after the snapshot, left out here."
    return with_warning(snapshot, Notice(message, "Take a newer snapshot.")) if later else snapshot


def _cluster_of(recording: Recording, now: float | None) -> Snapshot:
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


def _lacks_schedules(report: ChurnReport) -> bool:
    snapshot = report.snapshot
    if not snapshot.pools or any(ref.kind == "CronJob" for ref in snapshot.workloads):
        return False
    return any(ref.kind == "CronJob" for churn in report.nodes for ref, _ in churn.whole_history.by_workload())


def _managed(engine: Engine, request: ChurnRequest) -> list[str]:
    """Return the selected nodes that have a timer. Naming one that has none is an error."""
    selected = select_nodes(engine, request.names, request.pools)
    timed = [name for name in selected if engine.states[name].claim and engine.states[name].node]
    if request.names and (others := set(selected).difference(timed)):
        name = min(others)
        cause = "has no Node yet" if engine.states[name].claim else "is not managed by Karpenter"
        raise ConsolidateError(f"{name} {cause}, so it has no consolidateAfter timer")
    return timed


def _report(analyzer: NodeAnalyzer, chosen: Sequence[str], request: ChurnRequest) -> ChurnReport:
    def urgency(churn: NodeChurn) -> tuple[bool, float, bool, int, str]:
        forecast, savings = churn.forecast, (churn.savings or Money()).discounted(request.discount)
        return not forecast.starves, -savings, not forecast.recurring, -len(churn.history.resets), churn.node.name

    def cost(row: WorkloadChurn) -> tuple[float, float, int, int, Ref]:
        alone, shared = row.savings.discounted(request.discount), row.shared_savings.discounted(request.discount)
        return -alone, -shared, -len(row.nodes_held), -row.resets, row.workload

    engine = analyzer.engine
    start = None if request.since is None else engine.now - request.since
    nodes = sorted((_node_churn(analyzer, engine.states[name], start) for name in chosen), key=urgency)
    return ChurnReport(engine.snapshot, nodes, sorted(_workloads(nodes), key=cost), start, bool(request.names))


def _node_churn(analyzer: NodeAnalyzer, node: NodeState, start: float | None) -> NodeChurn:
    histories, forecast = analyzer.histories, analyzer.forecast(node) or Forecast("settles", None)
    history, timer = histories.of(node), forecast.consolidate_after
    missed = missed_reset(histories, node, timer, analyzer.engine.now)
    churn = NodeChurn(node, history.since(start or 0), history, forecast, timer_ends_at(node, timer), missed)
    if not forecast.starves:
        return churn
    report = analyzer.report(node)
    is_kept = report.outcome is not None and report.outcome.decision.verdict == "keep"
    savings = report.savings or (Money() if is_kept else None)
    lasting = (cause.finding.code for cause in report.blockers if cause.finding.clears != "by-waiting")
    worst = forecast.culprits[:_MOST_CULPRITS_TRIED_ALONE]
    return replace(
        churn,
        savings=savings and savings.at_list_price,
        other_blockers=list(dict.fromkeys(code for code in lasting if code != ConsolidateAfter.code)),
        freed_without={ref for ref in worst if not histories.forecast(node, timer, without=ref).starves},
    )


def _workloads(nodes: Iterable[NodeChurn]) -> Iterator[WorkloadChurn]:
    resets: defaultdict[Ref, list[int]] = defaultdict(list)  # on each node
    held: defaultdict[Ref, list[NodeChurn]] = defaultdict(list)
    for churn in nodes:
        for workload, count in churn.history.by_workload():
            resets[workload].append(count)
        for workload in churn.forecast.culprits if churn.forecast.starves else ():
            held[workload].append(churn)
    for workload in {*resets, *held}:
        counts, own = resets[workload], held[workload]
        alone = known_sum(each.savings for each in own if workload in each.freed_without and not each.other_blockers)
        shared = known_sum(each.savings for each in own).minus(alone)
        yield WorkloadChurn(workload, sum(counts), len(counts), sorted(each.node.name for each in own), alone, shared)
