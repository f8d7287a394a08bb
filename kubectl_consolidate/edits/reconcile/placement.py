"""Starting and stopping pods: kube-scheduler binds them, and Karpenter buys nodes for those that fit nowhere."""

from functools import cached_property
from random import Random

from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.nodes import NodeClaim, recompute_consolidatable
from kubectl_consolidate.cluster.pods import Pod, PodShape
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.cluster_view import ClusterView
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.playback.launching import boot, claim_for
from kubectl_consolidate.playback.provision import Provisioning
from kubectl_consolidate.scheduling.kube_scheduler.scheduler import KubeScheduler
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.pending import pending_pods
from kubectl_consolidate.scheduling.quotas import QuotaLedger, QuotaRefusal
from kubectl_consolidate.value import Value, replace


class PodOverQuota(Value):
    """A pod that its controller wants, and keeps failing to create."""

    pod: Pod
    refusal: QuotaRefusal


class Placement:
    """The pods that have come and gone. The cluster is indexed only when the first of them does."""

    def __init__(self, snapshot: Snapshot, pricing: PricingData, random: Random, observed: Snapshot | None) -> None:
        self._snapshot = snapshot
        self._observed = observed
        self._pricing = pricing
        self.random = random
        self.now = snapshot.now
        self.stopped: list[Pod] = []
        self.victims: list[tuple[Pod, Pod]] = []  # each preempted pod, with the pod that took its room
        self.started: dict[str, Pod] = {}  # by key, each as it is now: bound, or pending
        self.refused: dict[str, PodOverQuota] = {}
        self._launched: list[ExistingNode] = []
        self._waiting: list[Pod] = []
        self._ledger = QuotaLedger(snapshot)
        self._preempted: set[str] = set()
        self._disturbed: set[str] = set()  # the provider IDs of the nodes whose timers restart

    @cached_property
    def _view(self) -> ClusterView:
        return ClusterView(self._snapshot, self._pricing, observed=self._observed)

    @cached_property
    def _scheduler(self) -> KubeScheduler:
        return KubeScheduler(self._view.index, self._snapshot, self.random)

    @property
    def provisioned(self) -> list[NodeState]:
        return [node.state for node in self._launched]

    def is_bound(self, pod: Pod) -> bool:
        return pod.key in self.started and bool(self.started[pod.key].node_name)

    def nodes_for_daemon(self, shape: PodShape) -> set[str]:
        return {node.state.name for node in self._scheduler.nodes_selected_by(shape)}

    def create(self, pod: Pod) -> None:
        """Take the pod as it will be once it runs. It waits for `schedule`."""
        if self._admit(pod):
            self._waiting.append(pod)

    def _admit(self, pod: Pod) -> bool:
        if refusals := self._ledger.refusals(pod):
            self.refused[pod.key] = PodOverQuota(pod, refusals[0])
            return False
        self.refused.pop(pod.key, None)
        self._ledger.charge(pod)
        self.started[pod.key] = _unschedulable(pod)
        return True

    def create_on(self, pod: Pod, node_name: str) -> bool:
        """Start a DaemonSet's pod, which has no other node to go to. Return whether it fits."""
        if not self._admit(pod):
            return False
        node = self._view.index.node_index.by_name.get(node_name)
        if node is None or not (self._scheduler.bind_to(pod, node) or self._preempt(pod, node)):
            return False
        self._note_bind(pod, node)
        return True

    def _preempt(self, pod: Pod, node: ExistingNode) -> bool:
        """Evict pods of lower priority, the lowest first, until it fits. If it never does, they all stay."""
        lower = (each for each in node.state.pods if each.active and not each.daemon and each.priority < pod.priority)
        victims = []
        for victim in sorted(lower, key=lambda each: (each.priority, -each.created_at)):
            self._view.index.unbind(victim, node)
            victims.append(victim)
            if self._scheduler.bind_to(pod, node):
                for each in victims:
                    self.victims.append((each, pod))
                    self._start_again(each, node)
                return True
        if victims:
            self._view.index.bind(victims, node)
        return False

    def _start_again(self, victim: Pod, node: ExistingNode) -> None:
        """Replace a preempted pod. Its successor keeps its name, so that its own rollout can still stop it."""
        self._restart_timer(victim, node)
        self.stopped.append(victim)
        self._ledger.release(victim)
        if victim.owners:
            self._preempted.add(victim.key)
            self.create(replace(victim, node_name=""))

    def stop(self, pod: Pod) -> None:
        if pod.key in self._preempted:
            self._preempted.remove(pod.key)
            self._waiting = [each for each in self._waiting if each.key != pod.key]
            if self.refused.pop(pod.key, None):
                return
            pod = self.started.pop(pod.key)
        self.stopped.append(pod)
        self._ledger.release(pod)
        if node := self._view.index.node_index.by_name.get(pod.node_name):
            self._view.index.unbind(pod, node)
            self._restart_timer(pod, node)

    def schedule(self) -> bool:
        """Bind the waiting pods that fit, and return whether any did."""
        for each in list(self.refused.values()):
            if not each.pod.daemon:
                self.create(each.pod)  # A pod that has stopped since may have left room in its quota.
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return False
        for pod, node in self._scheduler.schedule(waiting):
            if node:
                self._note_bind(pod, node)
            else:
                self._waiting.append(pod)
        return len(self._waiting) < len(waiting)

    def provision(self) -> bool:
        """Buy nodes for the waiting pods, and bind each where the provisioner means it to go."""
        if not self._waiting:
            return False
        view, index = self._view, self._view.index
        waiting = {pod.key: pod for pod in self._waiting}
        unschedulable = replace(self._snapshot, pods=tuple(self.started[pod.key] for pod in self._waiting))
        accepted = pending_pods(unschedulable, [each.index.catalog for each in index.templates], view.rules)
        provisioning = Provisioning(index, (waiting[pod.key] for pod in accepted))
        # A pod that is meant for a NodeClaim with no Node yet stays pending, and nothing is bought for it.
        arrivals = provisioning.carry_out(self._launch, binds_to_booting=False)
        for node, pods in arrivals.items():
            for pod in pods:
                self._note_bind(waiting.pop(pod.key), node)
        self._waiting = list(waiting.values())
        return bool(arrivals)

    def _launch(self, replacement: Replacement) -> ExistingNode:
        index, rules, now = self._view.index, self._view.rules, self._snapshot.now
        number = max((claim.planned for claim in self._snapshot.claims), default=0) + len(self._launched) + 1
        claim = claim_for(replacement, replacement.launched, number, rules, now)
        node = boot(index, claim, replacement.node.template.pool, now)
        self.started.update((pod.key, replace(pod, ready="True")) for pod in node.state.pods)
        self._launched.append(node)
        return node

    def _note_bind(self, pod: Pod, node: ExistingNode) -> None:
        self.started[pod.key] = replace(pod, node_name=node.state.name)
        self._restart_timer(pod, node)

    def _restart_timer(self, pod: Pod, node: ExistingNode) -> None:
        if node.state.claim and not pod.daemon:
            self._disturbed.add(node.state.claim.provider_id)

    def result(self) -> Snapshot:
        snapshot = self._snapshot
        if not (self.stopped or self.started):
            return snapshot
        gone = {pod.key for pod in self.stopped} | self.started.keys()
        pods = [*(pod for pod in snapshot.pods if pod.key not in gone), *self.started.values()]
        claims = (*snapshot.claims, *(state.claim for state in self.provisioned if state.claim))
        return replace(
            snapshot,
            pods=tuple(sorted(pods, key=lambda pod: (pod.namespace, pod.name))),
            quotas=self._ledger.result(),
            nodes=(*snapshot.nodes, *(state.node for state in self.provisioned if state.node)),
            claims=tuple(map(self._with_timer, claims)),
        )

    def _with_timer(self, claim: NodeClaim) -> NodeClaim:
        if claim.provider_id not in self._disturbed:
            return claim
        pool = self._snapshot.pools.get(claim.labels.get(NODE_POOL, ""))
        return recompute_consolidatable(replace(claim, last_pod_event_at=self.now), pool, self.now)


def _unschedulable(pod: Pod) -> Pod:
    return replace(
        pod, phase="Pending", unschedulable=True, ready="", waiting_reason="", scheduled_at=None, started_at=None
    )
