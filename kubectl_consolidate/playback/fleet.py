"""The nodes of a plan as they come, change and go. It keeps the engine, its index and the waits in step."""

from collections.abc import Iterable, Sequence
from itertools import count

from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import Condition
from kubectl_consolidate.cluster.nodes import NodeClaim
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.playback.chance import Chance
from kubectl_consolidate.playback.launching import Launch, boot, claim_for, twin_of
from kubectl_consolidate.playback.start import Start
from kubectl_consolidate.playback.waits import Waits
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.value import replace


class Fleet:
    """The nodes of a plan, as they stand at the time that it has reached."""

    def __init__(self, start: Start, chance: Chance) -> None:
        self.engine = Engine(start.snapshot, start.pricing, observed=start.observed)
        self.waits = Waits(self.engine, start.deadline, start.churning, start.never_marked)
        self._churning = start.churning
        self._chance = chance
        self._numbers = count(max((claim.planned for claim in start.snapshot.claims), default=0) + 1)
        self.keep_churning()

    def advance(self, now: float) -> None:
        self.engine.advance(now)
        for state in self.waits.pop_ended():
            self._refresh(state)

    def keep_churning(self) -> None:
        """Reset the timers that recurring churn has kept resetting all along."""
        for state in [each for each in self.engine.states.values() if each.name in self._churning]:
            self._refresh(state)

    def note_binds(self, nodes: Iterable[ExistingNode], at: float) -> None:
        """Restart the timers of nodes to which the index has bound pods."""
        for node in dict.fromkeys(nodes):
            self._refresh(node.state, pod_event_at=at)

    def launch(self, replacement: Replacement, subject: str) -> Launch:
        """Create a NodeClaim. Simulations can place pods on it, but it has no Node until `boot`."""
        offered = self._chance.pick(replacement.equally_cheap, f"launch/{subject}")
        claim = claim_for(replacement, offered, next(self._numbers), self.engine.rules, self.engine.now)
        return Launch(NodeState(None, claim, (), self.engine.rules), replacement.money, replacement)

    def launch_twin(self, state: NodeState) -> Launch:
        assert state.claim
        claim = twin_of(state.claim, next(self._numbers), self.engine.now)
        return Launch(NodeState(None, claim, (), self.engine.rules), self.engine.price_of(state), None)

    def add(self, state: NodeState) -> None:
        self._put(self.engine.index.add(state).state)

    def boot(self, launch: Launch, at: float) -> ExistingNode:
        """Give a NodeClaim its Node, with any pods that were waiting for it."""
        engine, claim = self.engine, launch.state.claim
        assert claim
        waiting: Sequence[Pod] = ()
        if booting := engine.states.get(claim.name):
            waiting = booting.pods
            self.remove(booting)
        node = boot(engine.index, claim, engine.snapshot.pools[claim.labels[NODE_POOL]], at)
        if waiting:
            engine.index.bind(waiting, node)
        self._refresh(node.state)
        return node

    def mark_for_deletion(self, state: NodeState) -> None:
        assert state.claim
        conditions = {**state.claim.conditions, "DisruptionReason": Condition("True", since=self.engine.now)}
        marked = self._with_claim(state, replace(state.claim, conditions=conditions))
        node_index = self.engine.index.node_index
        node_index.mark_deleting(node_index.by_name[state.name], marked)
        self._put(marked)

    def remove(self, state: NodeState) -> None:
        index = self.engine.index
        index.remove(index.node_index.by_name[state.name])
        self.engine.drop(state.name)
        self.waits.forget(state.name)

    def _refresh(self, state: NodeState, pod_event_at: float | None = None) -> None:
        state = self._with_claim(state, self.waits.claim_now(state, pod_event_at))
        node_index = self.engine.index.node_index
        node_index.update_timer(node_index.by_name[state.name], state)
        self._put(state)

    def _with_claim(self, state: NodeState, claim: NodeClaim | None) -> NodeState:
        return NodeState(state.node, claim, state.pods, self.engine.rules)

    def _put(self, state: NodeState) -> None:
        self.engine.put(state)
        self.waits.watch(state)
