"""Whether a plan evicts many pods for little money, and what would calm it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kubectl_consolidate.advice.prevention import Calming, MoveFigures, calming_for
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.meta import true_since
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.controller import UpgradeKarpenter
from kubectl_consolidate.playback.steps import Step
from kubectl_consolidate.text.units import HOURS_PER_MONTH
from kubectl_consolidate.value import Value

# A move is marginal if it is undone, or saves less than this for each pod that it evicts: 5 a month.
_LITTLE_MONEY = 5 / HOURS_PER_MONTH
_MANY_EVICTIONS = 10


class LowValueMoves(Value):
    """A plan's marginal moves."""

    moves: int
    evictions: int
    savings: Money
    offers: Sequence[Calming]


def low_value_moves(today: Engine, steps: Sequence[Step]) -> LowValueMoves | None:
    """Return the marginal moves, if they make many evictions, and half of all."""
    moves = [step for step in steps if step.consolidates]
    marginal = [step for step in moves if _is_marginal(step)]
    evictions = _evictions(marginal)
    if evictions < max(_MANY_EVICTIONS, _evictions(moves) / 2):
        return None
    offers = calming_for(today, [each for step in moves for each in _move_figures(today, step)])
    # An upgrade has no command, so it follows the other changes that hold moves back.
    offers.sort(key=lambda offer: (offer.effect == "paces", isinstance(offer.edit, UpgradeKarpenter)))
    return LowValueMoves(len(marginal), evictions, known_sum(step.savings for step in marginal), offers)


def _evictions(steps: Sequence[Step]) -> int:
    return sum(len(step.moves) for step in steps)


def _is_marginal(step: Step) -> bool:
    if step.savings is None or not step.moves:
        return False
    return step.undone or step.savings.at_list_price.total < _LITTLE_MONEY * len(step.moves)


def _move_figures(today: Engine, step: Step) -> Iterator[MoveFigures]:
    """Yield one for each pool that loses nodes, with that pool's share of the saving. The move counts for the first."""
    at = step.not_before or today.now
    released = known_sum(step.released).total
    for position, pool in enumerate(dict.fromkeys(state.pool_name for state in step.nodes)):
        nodes = [state for state in step.nodes if state.pool_name == pool]
        own = known_sum(price for state, price in zip(step.nodes, step.released, strict=True) if state in nodes)
        share = own.total / released if released else 0
        pods = [pod for state in nodes for pod in state.pods if pod.key in step.moves]
        yield MoveFigures(
            at=at,
            pool=pool,
            nodes=len(nodes),
            evictions=len(pods),
            savings=step.savings and step.savings.times(share),
            empty=step.method == "empty",
            undone=step.undone,
            quiet_for=max(_quiet_for(today, state, at) for state in nodes),
            workloads=tuple(Counter(workload_of(pod, today.snapshot.workloads) for pod in pods).items()),
            wanted=position == 0,
        )


def _quiet_for(today: Engine, state: NodeState, at: float) -> float:
    """Return the time since the node's last pod event. Karpenter does not act before its timer has run out."""
    assert state.claim
    started = state.claim.last_pod_event_at or true_since(state.claim.conditions, "Initialized") or at
    return max(at - started, today.snapshot.pools[state.pool_name].consolidate_after or 0.0)
