"""Carries out Karpenter's commands and expiries on a plan's cluster, and finds the evicted pods new places."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.disruption.methods import Command
from kubectl_consolidate.disruption.pace import DRAIN_SECONDS, POLL_SECONDS
from kubectl_consolidate.playback.chance import Chance
from kubectl_consolidate.playback.fleet import Fleet
from kubectl_consolidate.playback.launching import Launch
from kubectl_consolidate.playback.provision import launchable, provision_in_rounds
from kubectl_consolidate.playback.start import Start, evicted
from kubectl_consolidate.playback.steps import Drain, Step
from kubectl_consolidate.scheduling.kube_scheduler.scheduler import KubeScheduler
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.simulation import SimulationOptions
from kubectl_consolidate.scheduling.templates import is_static
from kubectl_consolidate.value import Value, replace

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
            on_unknown_nodes.update(provisioning.pods_on_unknown_nodes)
        return Drain(
            moves,
            unschedulable=pods,
            provisioned=launches,
            on_unknown_nodes=on_unknown_nodes,
            wait=ready_at - at,
        )


class RunningCommand(Value):
    command: Command
    launches: Sequence[Launch]
    drains_at: float  # once the replacements are initialized
    # The provisioner looks for room for the command's pods too. These are the pods that it buys more nodes for.
    provisioned_for: Sequence[Pod] = ()
    provisioned: Sequence[Launch] = ()

    @property
    def ends_at(self) -> float:
        return self.drains_at + DRAIN_SECONDS


class Playback:
    """Carries out commands and expiries, step by step, on the nodes of a plan."""

    def __init__(self, start: Start, chance: Chance) -> None:
        self.fleet = Fleet(start, chance)
        self.drainer = Drainer(self.fleet, chance, start.boot_times)
        self._engine = self.fleet.engine

    def start(self, command: Command) -> RunningCommand:
        subject = command.candidates[0].name
        launches = [self.fleet.launch(replacement, subject) for replacement in command.replacements]
        if command.like_for_like:
            launches += (self.fleet.launch_twin(candidate.state) for candidate in command.candidates)
        return RunningCommand(
            command, launches, self._engine.now + (self.drainer.boot_time(subject) if launches else 0)
        )

    def show_to_later_passes(self, running: RunningCommand) -> RunningCommand:
        """Let a command under way use up budget, reserve room for its pods, and nominate their destinations."""
        engine, fleet, command = self._engine, self.fleet, running.command
        for candidate in command.candidates:
            fleet.mark_for_deletion(engine.states[candidate.name])
        for launch in running.launches:
            fleet.add(launch.state)
        if command.simulation:
            fleet.waits.nominate((node.state.name for _, node in command.simulation.placed), engine.now)
        if not command.replacements:
            return running
        # While the replacement boots, the provisioner runs at every poll and renews its nominations.
        simulation = engine.simulate((), SimulationOptions(timers_close=False), without=("pending", "buffer"))
        names = {candidate.name for candidate in command.candidates}
        needed = [node for node in launchable(simulation) if node.queued_pods[0].pod.node_name in names]
        pods = [node.queued_pods[0].pod for node in needed]
        more = [fleet.launch(Replacement.at_any_price(node), pod.key) for node, pod in zip(needed, pods, strict=True)]
        for launch in more:
            fleet.add(launch.state)
        nominated = [node.state.name for _, node in simulation.placed] + [launch.state.name for launch in more]
        fleet.waits.nominate(nominated, running.drains_at - (running.drains_at - engine.now) % POLL_SECONDS)
        return replace(running, provisioned_for=pods, provisioned=more)

    def finish(self, running: RunningCommand) -> Step:
        states = [self._engine.states[candidate.name] for candidate in running.command.candidates]
        released = [self._engine.price_of(state) for state in states]
        for state in states:
            self.fleet.remove(state)
        for launch in (*running.launches, *running.provisioned):
            self.fleet.boot(launch, running.drains_at)
        drain = self.drainer.evict(
            [pod for each in states for pod in each.pods if pod.reschedulable], running.drains_at
        )
        drain = replace(
            drain,
            unschedulable=[*running.provisioned_for, *drain.unschedulable],
            provisioned=[*running.provisioned, *drain.provisioned],
        )
        return Step(running.command.method, states, released, running.launches, drain)

    def expire(self, state: NodeState) -> Step:
        """Drain a node with no replacement made ready, whatever the budgets say."""
        engine, fleet = self._engine, self.fleet
        assert state.claim
        holders = fleet.waits.pods_outlasting_expiry(state)
        held = {pod.key for pod in holders}
        released = [] if holders else [engine.price_of(state)]
        launches = []
        if is_static(engine.snapshot.pools[state.pool_name], engine.rules):
            launches.append(fleet.launch_twin(state))
            fleet.boot(launches[0], engine.now)
        fleet.remove(state)
        if holders:
            staying = [pod for pod in state.pods if pod.key in held or not pod.reschedulable]
            fleet.add(NodeState(state.node, replace(state.claim, deleted_at=engine.now), staying, engine.rules))
        drain = self.drainer.evict([pod for pod in state.pods if pod.reschedulable and pod.key not in held], engine.now)
        return Step("expiry", [state], released, launches, drain, held_by=holders)
