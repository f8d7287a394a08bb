"""Carries out Karpenter's commands and expiries on a plan's cluster."""

from collections.abc import Sequence

from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.disruption.methods import Command
from kubectl_consolidate.disruption.pace import DRAIN_SECONDS, POLL_SECONDS
from kubectl_consolidate.playback.chance import Chance
from kubectl_consolidate.playback.evictions import Drainer
from kubectl_consolidate.playback.fleet import Fleet
from kubectl_consolidate.playback.launching import Launch
from kubectl_consolidate.playback.provision import launchable
from kubectl_consolidate.playback.start import Start
from kubectl_consolidate.playback.steps import Step
from kubectl_consolidate.scheduling.simulation import SimulationOptions
from kubectl_consolidate.scheduling.templates import is_static
from kubectl_consolidate.value import Value, replace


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
