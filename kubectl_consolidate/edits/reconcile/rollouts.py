"""The workload controllers: pods follow their template and their replica count."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import count
from random import Random

from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.pods import Pod, Toleration
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import UpdateStrategy, Workload
from kubectl_consolidate.disruption.cluster_view import ClusterView
from kubectl_consolidate.disruption.protections import scaled
from kubectl_consolidate.edits.reconcile.placement import Placement
from kubectl_consolidate.edits.reconcile.templates import (
    TEMPLATE_HASH,
    in_replica_set,
    pod_from,
    template_changed,
    workload_in,
)
from kubectl_consolidate.scheduling.kube_scheduler.scheduler import KubeScheduler
from kubectl_consolidate.scheduling.quotas import missing_replicas
from kubectl_consolidate.value import replace

# The DaemonSet controller adds these to each of its pods.
_DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{name}", "Exists")
    for name in ("not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
)


class Rollout:
    """One workload's way from its old spec to its new one. This base leaves its pods as they are, as a CronJob does."""

    def __init__(self, old: Workload, new: Workload, pods: Sequence[Pod], placement: Placement) -> None:
        self._old, self._new = old, new
        self._pods = [pod for pod in pods if pod.active]
        self._names = {pod.name for pod in pods}
        self._placement = placement
        self._created: list[Pod] = []
        self._stopped: list[Pod] = []
        self._strategy = strategy = new.strategy
        self._restarts = template_changed(old, new) and strategy.type != "OnDelete" and not strategy.paused
        # A dump may hold only some of the pods, so their number stands unless the replica count was changed.
        self._wanted = len(self._pods) if old.replicas == new.replicas else new.replicas or 0
        self._steps = self._run()

    @property
    def restarted(self) -> Sequence[Pod]:
        return self._stopped[: len(self._created)]

    @property
    def added(self) -> Sequence[Pod]:
        started = self._placement.started
        return [started[pod.key] for pod in self._created[len(self._stopped) :] if pod.key in started]

    @property
    def removed(self) -> Sequence[Pod]:
        return self._stopped[len(self._created) :]

    def advance(self) -> bool:
        """Create and stop what can be without waiting for a new pod to run. Return whether there was anything."""
        before = len(self._created), len(self._stopped)
        next(self._steps, None)
        return before != (len(self._created), len(self._stopped))

    def _run(self) -> Iterator[None]:
        """Yield whenever it has to wait for new pods to be bound."""
        return iter(())

    def _model(self, template: Workload) -> Pod:
        sibling = max(self._pods, key=lambda pod: (pod.ready == "True", pod.created_at), default=None)
        return pod_from(self._old, template, sibling, self._placement.now)

    def _named(self, model: Pod, name: str = "") -> Pod:
        if not name:
            stem = model.owners[0].name if model.owners else self._new.ref.name
            names = (f"{stem}-new{number}" for number in count(len(self._created) + 1))
            name = next(each for each in names if each not in self._names)
        self._names.add(name)
        return replace(model, name=name, uid=name)

    def _create(self, pod: Pod) -> None:
        self._created.append(pod)
        self._placement.create(pod)

    def _stop(self, pod: Pod) -> None:
        self._stopped.append(pod)
        self._placement.stop(pod)


def _like(model: Pod, predecessor: Pod | None) -> Pod:
    """Give a successor the same volumes, and the same failure: nothing says that a restart cures one."""
    if predecessor is None:
        return model
    model = replace(model, claims=predecessor.claims)
    if predecessor.ready == "True" or predecessor.waiting_reason in ("", "ContainerCreating"):
        return model
    return replace(model, ready=predecessor.ready, waiting_reason=predecessor.waiting_reason)


def _in_order_of_deletion(pods: Sequence[Pod], random: Random) -> list[Pod]:
    """Order pods as a ReplicaSet gives them up. Among pods of about one age it goes by UID, which is a draw."""
    drawn = random.sample(pods, len(pods)) if len(pods) > 1 else list(pods)
    # Each pod that goes leaves its node less crowded for the next choice.
    on_node: Counter[str] = Counter()
    crowding = {}
    for pod in drawn:
        on_node[pod.node_name] += 1
        crowding[pod.name] = on_node[pod.node_name]

    def rank(pod: Pod) -> tuple[bool, bool, bool, float, int]:
        progress = bool(pod.node_name), pod.phase == "Running", pod.ready == "True"
        return *progress, pod.deletion_cost, -crowding[pod.name]

    return sorted(drawn, key=rank)


class _Deletion(Rollout):
    """The end of a workload that is deleted."""

    def _run(self) -> Iterator[None]:
        for pod in self._pods:
            self._stop(pod)
        yield


class _Scaling(Rollout):
    """A ReplicaSet only counts its pods. A change of its template reaches none of those that run."""

    def _run(self) -> Iterator[None]:
        model = self._model(self._old if self._strategy.paused else self._new)
        for pod in _in_order_of_deletion(self._pods, self._placement.random)[: max(len(self._pods) - self._wanted, 0)]:
            self._stop(pod)
        for _ in range(self._wanted - len(self._pods)):
            self._create(self._named(model))
        yield


class _JobStart(Rollout):
    """A Job's template cannot be changed, so only a new Job starts a pod."""

    def _run(self) -> Iterator[None]:
        if not self._new.suspended:
            self._create(self._named(self._model(self._new)))
        yield


class _DeploymentRollout(_Scaling):
    """A rolling update within maxSurge and maxUnavailable, or a Recreate."""

    def _run(self) -> Iterator[None]:
        if not self._restarts:
            yield from super()._run()
            return
        model = self._model(self._new)
        if self._new.ref.kind == "Deployment":
            model = in_replica_set(model, self._new, model.labels.get(TEMPLATE_HASH, "") + "n")
        old = deque(_in_order_of_deletion(self._pods, self._placement.random))
        predecessors = iter(list(old))
        while old and (self._strategy.type == "Recreate" or len(old) > self._wanted):
            self._stop(old.popleft())
        surge, unavailable = fenceposts(self._strategy, self._wanted)
        while old or len(self._created) < self._wanted:
            while len(self._created) < self._wanted and len(old) + len(self._created) < self._wanted + surge:
                self._create(self._named(_like(model, next(predecessors, None))))
            if not all(map(self._placement.is_bound, self._created)):
                yield
            running = sum(map(self._placement.is_bound, self._created))
            while old and len(old) + running > self._wanted - unavailable:
                self._stop(old.popleft())


def fenceposts(strategy: UpdateStrategy, replicas: int) -> tuple[int, int]:
    """Return a Deployment's surge, rounded up, and the pods that may be unavailable, rounded down."""
    surge, written = scaled(strategy.max_surge, replicas), strategy.max_unavailable
    unavailable = int(written[:-1]) * replicas // 100 if written.endswith("%") else int(written)
    return surge, unavailable if surge or unavailable else 1


class _StatefulSetRollout(Rollout):
    """Each pod is stopped before its successor, which has its name and its volumes, is created."""

    def _run(self) -> Iterator[None]:
        pods = sorted(self._pods, key=_ordinal)
        while len(pods) > self._wanted:
            self._stop(pods.pop())
        # A new ordinal gets new volumes, which tie it to no zone yet.
        model = replace(self._model(self._new), claims=())
        taken = set(map(_ordinal, pods))
        free = (ordinal for ordinal in count(min(taken, default=0)) if ordinal not in taken)
        for _ in range(self._wanted - len(pods)):
            yield from self._start(self._named(model, f"{self._new.ref.name}-{next(free)}"))
        for pod in reversed(pods):
            if self._restarts and _ordinal(pod) >= self._strategy.partition:
                self._stop(pod)
                successor = _like(pod_from(self._old, self._new, pod, self._placement.now), pod)
                yield from self._start(self._named(successor, pod.name))

    def _start(self, pod: Pod) -> Iterator[None]:
        self._create(pod)
        while not self._placement.is_bound(pod):
            yield


def _ordinal(pod: Pod) -> int:
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else 0


class _DaemonSetRollout(Rollout):
    """A DaemonSet's move to the nodes that it now selects, and its update on each."""

    def _run(self) -> Iterator[None]:
        model = self._model(self._new)
        nodes = self._nodes_of(self._new)
        was_on = self._nodes_of(self._old)
        for pod in self._pods:
            if pod.node_name in was_on and pod.node_name not in nodes:
                self._stop(pod)
        for name in sorted(nodes - was_on - {pod.node_name for pod in self._pods}):
            self._create_on(model, name)
        # A pod that no longer fits its node stays unavailable, and enough of those stop the rollout.
        may_fail = max(scaled(self._strategy.max_unavailable, len(nodes)), 1) if self._restarts else 0
        for pod in self._pods:
            if may_fail and pod.node_name in nodes:
                self._stop(pod)
                may_fail -= not self._create_on(_like(model, pod), pod.node_name)
        yield

    def _nodes_of(self, workload: Workload) -> set[str]:
        if workload.template is None:
            return set()
        shape = replace(workload.template, tolerations=workload.template.tolerations + _DAEMON_TOLERATIONS)
        return self._placement.nodes_for_daemon(shape)

    def _create_on(self, model: Pod, node_name: str) -> bool:
        pod = self._named(model)
        self._created.append(pod)
        return self._placement.create_on(pod, node_name)


# An operator's kind is taken to replace its pods one at a time, as a Deployment without a surge does.
_BY_KIND: dict[str, type[Rollout]] = {
    **dict.fromkeys(("CronJob", "Job", "Pod", "PodTemplate"), Rollout),
    "DaemonSet": _DaemonSetRollout,
    "Deployment": _DeploymentRollout,
    "ReplicaSet": _Scaling,
    "StatefulSet": _StatefulSetRollout,
}


def roll_out(before: Snapshot, edited: Snapshot, placement: Placement) -> list[Rollout]:
    """Run the controllers of all changed workloads side by side, until each has finished or is stuck."""
    rollouts = list(_rollouts(before, edited, placement))
    while True:
        advanced = [rollout.advance() for rollout in rollouts]
        # A node is bought only for a pod that still has none once the old pods that may go have gone.
        if not (placement.schedule() or any(advanced) or placement.provision()):
            return rollouts


def _rollouts(before: Snapshot, edited: Snapshot, placement: Placement) -> Iterator[Rollout]:
    if edited.workloads is before.workloads and edited.quotas is before.quotas:
        return
    changed = {ref for ref, workload in edited.workloads.items() if before.workloads.get(ref) is not workload}
    # A controller that a quota held back tries again once the quota changes.
    namespaces = {name for name, quotas in before.quotas.items() if edited.quotas.get(name) != quotas}
    scalable = (ref for ref, each in before.workloads.items() if ref.namespace in namespaces and each.replicas)
    held_back = {ref for ref in scalable if missing_replicas(ref, before)}
    for ref in sorted(changed | held_back | (before.workloads.keys() - edited.workloads.keys())):
        old, new = workload_in(before, ref), edited.workloads.get(ref)
        pods = before.pods_by_workload.get(ref, ())
        if old and ref in held_back:
            old = replace(old, replicas=len(before.running_pods(ref)))
        if new is None:
            assert old
            yield _Deletion(old, old, pods, placement)
        elif old is None:
            kind = _JobStart if ref.kind == "Job" else _BY_KIND.get(ref.kind, _DeploymentRollout)
            yield kind(Workload(ref, {}, replicas=0), new, (), placement)
        elif template_changed(old, new) or old.replicas != new.replicas:
            yield _BY_KIND.get(ref.kind, _DeploymentRollout)(old, new, pods, placement)


def with_runs_expected(before: Snapshot, after: Snapshot, pricing: PricingData, random: Random) -> Snapshot:
    """Note where each changed CronJob's next run lands, for the churn forecast, if past runs do not tell.

    Later runs find the same cluster, and so that node.
    """
    if after.workloads is before.workloads:
        return after
    cron_jobs = (each for each in after.workloads.values() if each.ref.kind == "CronJob" and not each.suspended)
    changed = [each for each in cron_jobs if each is not before.workloads.get(each.ref)]
    if not changed:
        return after
    scheduler = KubeScheduler(ClusterView(after, pricing).index, after, random)
    runs = {
        each.ref: replace(pod_from(each, each, None, after.now), name=f"{each.ref.name}-next")
        for each in changed
        if not _past_runs_tell(each, before, scheduler)
    }
    nodes = {pod.key: node.state.name for pod, node in scheduler.schedule(runs.values()) if node}
    expected = {ref: replace(after.workloads[ref], expected_on=nodes.get(pod.key, "")) for ref, pod in runs.items()}
    return replace(after, workloads={**after.workloads, **expected})


def _past_runs_tell(new: Workload, before: Snapshot, scheduler: KubeScheduler) -> bool:
    old = before.workloads.get(new.ref)
    if old is None or old.template is None or new.template is None:
        return False
    if scheduler.nodes_selected_by(old.template) != scheduler.nodes_selected_by(new.template):
        return False
    # One that ran rarely, or not at all, may have left no trace.
    return (old.schedule, old.suspended) == (new.schedule, False) or bool(before.pods_by_workload.get(new.ref))
