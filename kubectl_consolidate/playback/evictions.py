"""Where evicted pods go: kube-scheduler binds them, and Karpenter buys nodes for those that fit nowhere."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.playback.chance import Chance
from kubectl_consolidate.playback.fleet import Fleet
from kubectl_consolidate.playback.provision import provision_in_rounds
from kubectl_consolidate.playback.start import evicted
from kubectl_consolidate.playback.steps import Drain
from kubectl_consolidate.scheduling.kube_scheduler.scheduler import KubeScheduler
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.value import replace

# The priority of system-cluster-critical. A drain evicts such pods last.
_CRITICAL = 2_000_000_000


class Drainer:
    """Evicts the pods of a node, and finds each a new place."""

    def __init__(self, fleet: Fleet, chance: Chance, boot_times: Sequence[float]) -> None:
        self.pending: list[Pod] = []  # the pods left without a node
        self._fleet = fleet
        self._engine = fleet.engine
        self._chance = chance
        self._boot_times = boot_times
        self._evictions: Counter[str] = Counter()
        self._ties = Random(0)
        self._scheduler: KubeScheduler | None = None

    def boot_time(self, subject: str) -> float:
        return self._chance.pick(self._boot_times, f"boot/{subject}")

    def place_pending_pods(self) -> Drain:
        """Place the pods that are pending at the start, and those of the drains that were under way."""
        waiting = [pod for pod in self._engine.snapshot.pods if pod.provisionable]
        if not waiting:
            return Drain({})
        accepted = {queued.pod.key for queued in self._engine.take_pending()}
        self.pending += [pod for pod in waiting if pod.key not in accepted]
        return self._place([pod for pod in waiting if pod.key in accepted], self._engine.now)

    def evict(self, pods: Sequence[Pod], at: float) -> Drain:
        """Place the replacements of pods whose nodes have been removed."""
        self._evictions.update(pod.key for pod in pods)
        drain = self._place([evicted(pod, at) for pod in self._in_order_of_arrival(pods)], at)
        return replace(drain, pods=pods, at=at)

    def _in_order_of_arrival(self, pods: Sequence[Pod]) -> list[Pod]:
        """Order pods as their replacements reach kube-scheduler.

        Evictions go out together. A PDB lets through only so many at a time, critical pods go last, and a StatefulSet
        waits until the old pod is gone.
        """
        ahead: Counter[Ref] = Counter()
        turns = {}
        shuffled = sorted(pods, key=lambda pod: self._chance.fraction(self._subject(pod)))
        for pod in shuffled:
            turn = 0
            for pdb in self._engine.protections.pdbs_selecting(pod):
                turn = max(turn, ahead[pdb.ref] // max(pdb.allowed, 1))
                ahead[pdb.ref] += 1
            turns[pod.key] = pod.priority >= _CRITICAL, turn, pod.stateful
        return sorted(shuffled, key=lambda pod: turns[pod.key])

    def _subject(self, pod: Pod) -> str:
        """Name this eviction of the pod, so that the next one draws afresh."""
        return f"{pod.key}/{self._evictions[pod.key]}"

    def _place(self, pods: Sequence[Pod], at: float) -> Drain:
        if not pods:
            return Drain({})
        self._ties.seed(self._chance.fraction(f"ties/{self._subject(pods[0])}"))
        if self._scheduler is None:
            self._scheduler = KubeScheduler(self._engine.index, self._engine.snapshot, self._ties)
        bound = self._scheduler.schedule(pods)
        self._fleet.note_binds((node for _, node in bound if node), at)
        moves = {pod.key: node.state.name if node else None for pod, node in bound}
        unschedulable = [pod for pod, node in bound if node is None]
        if not unschedulable:
            return Drain(moves)
        bought = self._provision(unschedulable, at)
        housed = {*bought.moves, *bought.on_unknown_nodes}
        self.pending += [pod for pod in unschedulable if pod.key not in housed]
        return replace(bought, moves=moves | bought.moves)

    def _provision(self, pods: Sequence[Pod], at: float) -> Drain:
        """Buy nodes for pending pods, and bind the pods where the provisioner meant them to go."""
        subject = self._subject(pods[0])
        ready_at = at + self.boot_time(subject)
        launches = []

        def launch(replacement: Replacement) -> ExistingNode:
            launches.append(self._fleet.launch(replacement, self._subject(replacement.node.queued_pods[0].pod)))
            return self._fleet.boot(launches[-1], ready_at)

        moves: dict[str, str | None] = {}
        on_unknown_nodes: set[str] = set()
        for provisioning in provision_in_rounds(self._engine.index, pods, self._chance.domain(subject)):
            arrivals = provisioning.carry_out(launch)
            self._fleet.note_binds(arrivals, ready_at)
            self._fleet.waits.nominate((node.state.name for node in arrivals), ready_at)
            moves |= {pod.key: node.state.name for node, arriving in arrivals.items() for pod in arriving}
            on_unknown_nodes |= provisioning.pods_on_unknown_nodes
        return Drain(
            moves,
            unschedulable=pods,
            provisioned=launches,
            on_unknown_nodes=on_unknown_nodes,
            wait=ready_at - at,
        )
