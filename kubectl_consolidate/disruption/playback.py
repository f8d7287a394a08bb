"""What happens to a cluster once Karpenter has decided: nodes boot, pods are evicted, and kube-scheduler binds them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from random import Random

from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import NodeClaim
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.chance import Chance
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.launching import Launch, boot, claim_for, twin_of
from kubectl_consolidate.disruption.methods import Command
from kubectl_consolidate.disruption.settling import Start, evicted
from kubectl_consolidate.disruption.steps import Drain, Step
from kubectl_consolidate.disruption.waits import Waits
from kubectl_consolidate.scheduling.kube_scheduler.scheduler import KubeScheduler
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.simulation import Scheduler, SimulationOptions
from kubectl_consolidate.scheduling.templates import is_static

# The priority of system-cluster-critical. A drain evicts such pods last.
_CRITICAL = 2_000_000_000


class Playback:
    """A cluster that changes as the clock runs."""

    def __init__(self, start: Start, chance: Chance) -> None:
        self.engine = Engine(start.snapshot, start.pricing, observed=start.observed)
        self.waits = Waits(self.engine, start.deadline, start.churning, start.never_marked)
        self.pending: list[Pod] = []  # the pods left without a node
        self._start = start
        self._chance = chance
        self._numbers = count(max((claim.planned for claim in start.snapshot.claims), default=0) + 1)
        self._evictions: Counter[str] = Counter()
        self._ties = Random(0)
        self._scheduler: KubeScheduler | None = None
        self.keep_churning()

    def advance(self, now: float) -> None:
        self.engine.advance(now)
        for state in self.waits.pop_ended():
            self._refresh(state, pod_event=False)

    def keep_churning(self) -> None:
        """Reset the timers that recurring churn has kept resetting all along."""
        for state in [each for each in self.engine.states.values() if each.name in self._start.churning]:
            self._refresh(state, pod_event=False)

    def carry_out(self, command: Command) -> Step:
        engine = self.engine
        if command.replacements or command.like_for_like:
            self.advance(engine.now + self._start.boot_seconds)
        states = [engine.states[candidate.name] for candidate in command.candidates]
        released = [engine.price_of(state) for state in states]
        for state in states:
            self._remove(state)
        launches = [self._launch(replacement, states[0].name)[1] for replacement in command.replacements]
        if command.like_for_like:
            launches += (self._launch_twin(candidate.state) for candidate in command.candidates)
        drain = self._drain([pod for state in states for pod in state.pods if pod.reschedulable])
        return Step(command.method, states, released, launches, drain)

    def expire(self, state: NodeState) -> Step:
        """Drain a node with no replacement made ready, whatever the budgets say."""
        engine = self.engine
        assert state.claim
        holders = self.waits.pods_outlasting_expiry(state)
        held = {pod.key for pod in holders}
        released = [] if holders else [engine.price_of(state)]
        launches = [self._launch_twin(state)] if is_static(engine.snapshot.pools[state.pool_name], engine.rules) else []
        self._remove(state)
        if holders:
            staying = [pod for pod in state.pods if pod.key in held or not pod.reschedulable]
            stuck = NodeState(state.node, replace(state.claim, deleted_at=engine.now), staying, engine.rules)
            engine.put(engine.index.add(stuck).state)
        drain = self._drain([pod for pod in state.pods if pod.reschedulable and pod.key not in held])
        return Step("expiry", [state], released, launches, drain, held_by=holders)

    def place_pending_pods(self) -> Sequence[Launch]:
        """Place the pods that are pending at the start, and those of the drains that were under way."""
        waiting = [pod for pod in self.engine.snapshot.pods if pod.provisionable]
        if not waiting:
            return ()
        accepted = {queued.pod.key for queued in self.engine.take_pending()}
        self.pending += [pod for pod in waiting if pod.key not in accepted]
        return self._place([pod for pod in waiting if pod.key in accepted]).provisioned

    def _drain(self, pods: Sequence[Pod]) -> Drain:
        self._evictions.update(pod.key for pod in pods)
        return self._place([evicted(pod, self.engine.now) for pod in self._in_order_of_arrival(pods)])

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
            for pdb in self.engine.protections.pdbs_selecting(pod):
                turn = max(turn, ahead[pdb.ref] // max(pdb.allowed, 1))
                ahead[pdb.ref] += 1
            turns[pod.key] = pod.priority >= _CRITICAL, turn, pod.stateful
        return sorted(shuffled, key=lambda pod: turns[pod.key])

    def _subject(self, pod: Pod) -> str:
        """Name this eviction of the pod, so that the next one draws afresh."""
        return f"{pod.key}/{self._evictions[pod.key]}"

    def _place(self, pods: Sequence[Pod]) -> Drain:
        if not pods:
            return Drain({})
        self._ties.seed(self._chance.fraction(f"ties/{self._subject(pods[0])}"))
        if self._scheduler is None:
            self._scheduler = KubeScheduler(self.engine.index, self.engine.snapshot, self._ties)
        bound = self._scheduler.schedule(pods)
        self._note_binds(node for _, node in bound if node)
        moves = {pod.key: node.state.name if node else None for pod, node in bound}
        unschedulable = [pod for pod, node in bound if node is None]
        if not unschedulable:
            return Drain(moves)
        launches, placed = self._provision(unschedulable)
        self.pending += [pod for pod in unschedulable if pod.key not in placed]
        return Drain(moves | placed, unschedulable, launches)

    def _provision(self, pods: Sequence[Pod]) -> tuple[list[Launch], dict[str, str]]:
        """Buy nodes for pending pods, and bind the pods where the provisioner meant them to go."""
        index, subject = self.engine.index, self._subject(pods[0])
        queued_pods = [index.pod_data.queued(pod, "pending") for pod in pods]
        options = SimulationOptions(timers_close=False, tie_break=self._chance.domain(subject))
        simulation = Scheduler(index, (), queued_pods, index.templates, options).run()
        arrivals: defaultdict[ExistingNode, list[Pod]] = defaultdict(list)
        for queued, node in simulation.placed:
            arrivals[node].append(queued.pod)
        new_nodes = [each for each in simulation.new_nodes if not each.template.index.catalog.unknown_reason]
        if new_nodes:
            self.advance(self.engine.now + self._start.boot_seconds)
        launches = []
        for new_node in new_nodes:
            node, launch = self._launch(Replacement.at_any_price(new_node), self._subject(new_node.queued_pods[0].pod))
            arrivals[node] += (queued.pod for queued in new_node.queued_pods)
            launches.append(launch)
        for node, arriving in arrivals.items():
            index.bind(arriving, node)
        self._note_binds(arrivals)
        return launches, {pod.key: node.state.name for node, arriving in arrivals.items() for pod in arriving}

    def _note_binds(self, nodes: Iterable[ExistingNode]) -> None:
        for node in dict.fromkeys(nodes):
            self._refresh(node.state, pod_event=True)

    def _refresh(self, state: NodeState, *, pod_event: bool) -> None:
        engine = self.engine
        state = NodeState(state.node, self.waits.claim_now(state, pod_event=pod_event), state.pods, engine.rules)
        node_index = engine.index.node_index
        node_index.update_timer(node_index.by_name[state.name], state)
        engine.put(state)
        self.waits.watch(state)

    def _remove(self, state: NodeState) -> None:
        index = self.engine.index
        index.remove(index.node_index.by_name[state.name])
        self.engine.drop(state.name)
        self.waits.forget(state.name)

    def _launch(self, replacement: Replacement, subject: str) -> tuple[ExistingNode, Launch]:
        engine = self.engine
        offered = self._chance.pick(replacement.equally_cheap, f"launch/{subject}")
        node = self._boot(claim_for(replacement, offered, next(self._numbers), engine.rules, engine.now))
        return node, Launch(node.state, replacement.money, replacement)

    def _launch_twin(self, state: NodeState) -> Launch:
        assert state.claim
        node = self._boot(twin_of(state.claim, next(self._numbers), self.engine.now))
        return Launch(node.state, self.engine.price_of(node.state), None)

    def _boot(self, claim: NodeClaim) -> ExistingNode:
        engine = self.engine
        node = boot(engine.index, claim, engine.snapshot.pools[claim.labels[NODE_POOL]], engine.now)
        engine.put(node.state)
        self.waits.watch(node.state)
        return node
