"""Why pods are pending: what Karpenter's provisioner does with each, grouped by cause, with the fix."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from kubectl_consolidate.advice.proposals import Admitter
from kubectl_consolidate.catalog.money import sum_if_known
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod, Toleration
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.quotas import RaiseQuota, refusals_of
from kubectl_consolidate.findings.pending import (
    NewNodes,
    NodeWillLaunch,
    NoNodePoolFits,
    PendingCause,
    PendingUnknown,
    PodIgnored,
    QuotaRefusesPod,
    RoomExpected,
)
from kubectl_consolidate.findings.simulation import PoolRefusal
from kubectl_consolidate.playback.provision import Provisioned, Provisioning
from kubectl_consolidate.scheduling.instance_types import lacks_every_type
from kubectl_consolidate.scheduling.pending import PodValidator
from kubectl_consolidate.scheduling.pod_requirements import PodRequirements
from kubectl_consolidate.scheduling.refusals import LimitRefusal, Refusal
from kubectl_consolidate.scheduling.templates import NodeClaimTemplate, is_eligible, is_static
from kubectl_consolidate.value import Value, replace

_VOLUME_KINDS = ("PersistentVolumeClaim", "PersistentVolume", "StorageClass")
# How far a NodePool is from taking a pod. A cause that is not listed is checked late, so the pod has passed the others.
_DISTANCE = {"limit": 0, "too-big": 3, "no-type": 3, "not-ready": 4, "label": 5, "static": 7, "taint": 8}
_ONLY_A_TAINT, _LATE_CHECK, _FIXED_LABEL = 1, 2, 6


class IfEdited(Value):
    """What a simulation gave for a group's fix."""

    pods: int  # of the group, that get a node
    other_pods: int
    new_nodes: NewNodes | None  # for all of them


class PendingGroup(Value):
    """Pods that wait for one reason."""

    finding: PendingCause
    count: int
    workloads: Sequence[Ref]
    pods: Sequence[Pod] = ()  # none, if they were never created
    edits: Sequence[Edit] = ()  # that together are the fix
    if_edited: IfEdited | None = None
    advice_leads: bool = True  # whether the finding's own advice comes before the edits


def explain_pending(engine: Engine, pods: Iterable[Pod]) -> list[PendingGroup]:
    """Return the groups of those of the pods that have no node: the lasting ones first, and then the largest."""
    waiting = sorted((pod for pod in pods if pod.active and not pod.node_name), key=lambda pod: pod.key)
    groups = _Explainer(engine).groups(waiting) if waiting else ()
    return sorted(groups, key=lambda group: (group.finding.clears != "never", -group.count))


def refused_by_quota(engine: Engine, selects: Callable[[Ref], bool]) -> Iterator[PendingGroup]:
    """Yield the replicas that the selected workloads want, and cannot create."""
    snapshot = engine.snapshot
    for ref, spec in snapshot.workloads.items():
        if ref.namespace not in snapshot.quotas or ref.kind not in ("Deployment", "StatefulSet") or not selects(ref):
            continue
        missing = (spec.replicas or 0) - len(snapshot.running_pods(ref))
        if missing > 0 and (next_pod := refusals_of(spec, spec, 1, snapshot)):
            first = next_pod[0]
            entries = first.unset or [name for name, _ in first.needed]
            finding = QuotaRefusesPod(quota=first.quota, entries=entries, is_unset=bool(first.unset))
            edit = RaiseQuota.to_admit(refusals_of(spec, spec, missing, snapshot), ref)
            yield PendingGroup(finding, missing, [ref], edits=[edit] if edit else [], advice_leads=edit is None)


class _Explainer:
    """Groups pending pods by what keeps them waiting."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._causes: dict[PodRequirements, PendingCause] = {}

    @cached_property
    def _after(self) -> Provisioned:
        return Provisioned(self._engine.snapshot, self._engine)

    @cached_property
    def _hosts_today(self) -> dict[str, str]:
        """Each pending pod's node, if the nodes of today have room for all. That spares a copy of the cluster."""
        engine = self._engine
        if engine.changed:
            return {}
        simulation = Provisioning(engine.index, (queued.pod for queued in engine.index.pending)).simulation
        if simulation.new_nodes or simulation.failures or engine.unchecked(simulation):
            return {}
        return {queued.pod.key: node.state.name for queued, node in simulation.placed}

    def groups(self, pods: Sequence[Pod]) -> Iterator[PendingGroup]:
        engine = self._engine
        validator = PodValidator(engine.snapshot, [each.index.catalog for each in engine.index.templates], engine.rules)
        unreadable = tuple(kind for kind in _VOLUME_KINDS if kind in engine.snapshot.unreadable)
        by_cause: defaultdict[PendingCause, list[Pod]] = defaultdict(list)
        launching: list[Pod] = []
        expected: defaultdict[bool, list[Pod]] = defaultdict(list)
        for pod in pods:
            if ignored := validator.ignores(pod):
                is_unsure = ignored.cause == "volume" and unreadable
                by_cause[PendingUnknown(kinds=unreadable) if is_unsure else PodIgnored(ignored=ignored)].append(pod)
            elif host := self._hosts_today.get(pod.key):
                expected[not engine.states[host].initialized].append(pod)
            elif self._after.unreadable:
                by_cause[PendingUnknown(kinds=tuple(self._after.unreadable))].append(pod)
            elif (host := self._after.hosts.get(pod.key)) is None:
                by_cause[self._refused(pod)].append(pod)
            elif host in self._after.launches:
                launching.append(pod)
            else:
                expected[not engine.states[host].initialized].append(pod)
        if launching:
            nodes = _new_nodes(self._after, (pod.key for pod in launching))
            overdue = engine.unbound_pods.longest_waiting(launching)
            assert nodes
            yield self._group(NodeWillLaunch(nodes=nodes, overdue=overdue, stalled=bool(engine.sync.stalls)), launching)
        for starting, its_pods in expected.items():
            yield self._group(self._room_expected(its_pods, starting=starting), its_pods)
        for cause, its_pods in sorted(by_cause.items(), key=lambda entry: -len(entry[1])):
            yield self._with_fix(self._group(cause, its_pods))

    def _group(self, finding: PendingCause, pods: Sequence[Pod]) -> PendingGroup:
        workloads = Counter(workload_of(pod, self._engine.snapshot.workloads) for pod in pods)
        return PendingGroup(finding, len(pods), [ref for ref, _ in workloads.most_common()], pods)

    def _room_expected(self, pods: Sequence[Pod], *, starting: bool) -> PendingCause:
        engine, hosts = self._engine, self._hosts_today or self._after.hosts
        oldest_first = sorted(pods, key=lambda pod: pod.created_at)
        nodes = list(dict.fromkeys(hosts[pod.key] for pod in oldest_first))
        state, unbound_pods = engine.states[nodes[0]], engine.unbound_pods
        unbound = unbound_pods.refused_by(state, pods) if state.claim else unbound_pods.longest_waiting(pods)
        return RoomExpected(nodes=nodes, starting=starting, unbound=None if starting else unbound)

    def _refused(self, pod: Pod) -> PendingCause:
        if pool := self._after.unknown_pools.get(pod.key):
            return PendingUnknown(node_pool=pool)
        pod_data = self._after.engine.index.pod_data.queued(pod, "pending").pod_data
        if pod_data not in self._causes:
            self._causes[pod_data] = self._by_pool(pod, pod_data)
        return self._causes[pod_data]

    def _by_pool(self, pod: Pod, pod_data: PodRequirements) -> PendingCause:
        engine = self._after.engine
        if pod_data.uses_devices and engine.rules.rejects_dra_pods:
            return NoNodePoolFits(node_pools=(PoolRefusal(node_pool="", refusal=Refusal("device-claims")),))
        ranked = []
        for template in engine.index.templates:
            name, refusal = template.pool.name, self._refusal(pod, template)
            if refusal.cause == "no-type" and lacks_every_type(template.index, pod_data.required):
                return PendingUnknown(node_pool=name)
            ranked.append((self._distance(pod, template, refusal), PoolRefusal(node_pool=name, refusal=refusal)))
        for pool in engine.snapshot.pools.values():
            if pool.deleted_at is None and not is_eligible(pool, engine.rules):
                refusal = Refusal("static" if is_static(pool, engine.rules) else "not-ready")
                ranked.append((_DISTANCE[refusal.cause], PoolRefusal(node_pool=pool.name, refusal=refusal)))
        refusals = tuple(each for _, each in sorted(ranked, key=lambda entry: entry[0]))
        return NoNodePoolFits(node_pools=refusals or (PoolRefusal(node_pool="", refusal=Refusal("no-pool")),))

    def _refusal(self, pod: Pod, template: NodeClaimTemplate) -> Refusal:
        """Return why a NodePool refuses a pod. Limits come last, or they would hide a rule that outlasts them."""
        pool, after = template.pool, self._after
        if not template.supplies_nodes:
            return Refusal("no-type")
        unlimited = after.without_limits([pod], pool.name)
        if failure := unlimited.simulation.failures.get(pod.key):
            return failure.refusals[0][1]
        used = after.engine.index.node_index.capacity_by_pool[pool.name]
        for name in after.limits_needed(unlimited.replacements, pool.name):
            limit = pool.limits[name]
            return LimitRefusal("limit", name, limit=limit, headroom=max(limit - used.get(name, 0), 0))
        return after.refusals.get((pod.key, pool.name), Refusal("no-type"))

    def _distance(self, pod: Pod, template: NodeClaimTemplate, refusal: Refusal) -> int:
        if refusal.cause == "taint":
            tolerant = replace(pod, shape=replace(pod.shape, tolerations=(Toleration(operator="Exists"),)))
            if self._after.without_limits([tolerant], template.pool.name).replacements:
                return _ONLY_A_TAINT
        if refusal.cause == "label" and not any(each.key == refusal.subject for each in template.pool.requirements):
            return _FIXED_LABEL
        return _DISTANCE.get(refusal.cause, _LATE_CHECK)

    @cached_property
    def _admitter(self) -> Admitter:
        return Admitter(self._after)

    def _with_fix(self, group: PendingGroup) -> PendingGroup:
        if not isinstance(group.finding, NoNodePoolFits):
            return group
        for each in group.finding.node_pools:
            if admission := self._admitter.admit(group.pods, each.node_pool, each.refusal):
                hosts = admission.after.hosts
                housed = sum(pod.key in hosts for pod in group.pods)
                result = IfEdited(housed, len(hosts) - housed, _new_nodes(admission.after, hosts))
                # An edit that stakes the pool's other pods comes second, as does one of a pool that is further off.
                has_stake = bool(admission.edits[0].stake(self._engine.snapshot))
                is_second = has_stake or each is not group.finding.node_pools[0]
                return replace(group, edits=admission.edits, if_edited=result, advice_leads=is_second)
        return group


def _new_nodes(after: Provisioned, pod_keys: Iterable[str]) -> NewNodes | None:
    names = dict.fromkeys(after.hosts[key] for key in pod_keys)
    launches = [after.launches[name] for name in names if name in after.launches]
    if not launches:
        return None
    return NewNodes(
        node_pools=sorted({each.node.template.pool.name for each in launches}),
        instance_types=dict(Counter(each.launched[0].name for each in launches).most_common()),
        price=sum_if_known(each.money for each in launches),
    )
