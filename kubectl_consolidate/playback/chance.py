"""The choices that Karpenter, kube-scheduler and the cloud leave to chance, and attempts that draw them."""

from collections.abc import Container, Iterable, Sequence
from hashlib import blake2b
from typing import TypeVar

from kubectl_consolidate.disruption.attempts import STOP_EARLY, Attempts
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.findings.decisions import PodsUnschedulable
from kubectl_consolidate.value import replace

Option = TypeVar("Option")

# The seed of the one path that a plan shows. Trials count from 1.
PATH = 0


class Chance:
    """Each draw depends only on the seed and on what it is about, never on the draws before it.

    So two plans with one seed draw alike wherever they are alike, and what differs between them is not luck.
    """

    def __init__(self, seed: int = PATH) -> None:
        self.seed = seed
        self.drawn = False  # if it stays false, every seed gives the same plan

    def fraction(self, subject: str) -> float:
        """Draw a number from 0 up to 1."""
        self.drawn = True
        return self._fraction(subject)

    def _fraction(self, subject: str) -> float:
        return int.from_bytes(blake2b(f"{self.seed}/{subject}".encode(), digest_size=6).digest()) / 2**48

    def pick(self, options: Sequence[Option], subject: str) -> Option:
        """Draw one of equally good options. The path takes the first, as `why` does."""
        if len(options) == 1:
            return options[0]
        fraction = self.fraction(subject)
        return options[0 if self.seed == PATH else int(fraction * len(options))]

    def rank(self, name: str) -> float:
        """Draw a place among equals; the caller sets `drawn` if there are any. On the path, all rank the same."""
        return 0.0 if self.seed == PATH else self._fraction(name)

    def domain(self, subject: str) -> int:
        """Draw a `tie_break` for a simulation. It divides evenly among up to six domains, and may go unused."""
        return 0 if self.seed == PATH else int(self._fraction(f"domain/{subject}") * 60)


class SeededAttempts(Attempts):
    """Attempts that draw from a seed. If it `remembers`, a set that has failed is not tried again.

    Nor, then, is any set with a node whose pods fit nowhere else: more nodes leaving only takes room away.
    """

    def __init__(self, chance: Chance, *, remembers: bool = False, failed: Iterable[tuple[str, ...]] = ()) -> None:
        super().__init__()
        self.chance = chance
        self.options = replace(STOP_EARLY, tie_break=chance.domain(""))
        self.remembers = remembers
        self.failed = set(failed)
        self._pass_number = 0  # each pass draws afresh
        self._stranding: set[str] = set()  # the nodes that have failed alone because a pod fits nowhere else

    def begin_pass(self, left_out: Container[str]) -> None:
        self._pass_number += 1
        self.left_out = left_out

    def forget_failures(self) -> None:
        self.failed.clear()
        self._stranding.clear()

    def in_order(self, engine: Engine) -> list[Candidate]:
        candidates = super().in_order(engine)
        if not self.chance.drawn and len({each.order[0] for each in candidates}) < len(candidates):
            self.chance.drawn = True
        return candidates

    def rank(self, name: str) -> float:
        return self.chance.rank(name)

    def tie_break(self, subject: str) -> int:
        return self.chance.domain(subject)

    def shuffled(self, pools: list[str]) -> list[str]:
        self.chance.drawn = True
        return sorted(pools, key=lambda pool: self.chance.rank(f"{pool}/{self._pass_number}"))

    def has_failed(self, candidate: Candidate) -> bool:
        return (candidate.name,) in self.failed

    def evaluate(self, engine: Engine, candidates: Sequence[Candidate]) -> Decision | None:
        names = tuple(candidate.name for candidate in candidates)
        if names in self.failed or not self._stranding.isdisjoint(names):
            return None
        decision = engine.evaluate_batch(candidates, self.options)
        if decision.simulation and decision.simulation.tied > 1:
            self.chance.drawn = True
        if self.remembers and not decision.moves and not decision.finding.ends_search:
            self.failed.add(names)
            if len(names) == 1 and isinstance(decision.finding, PodsUnschedulable):
                self._stranding.update(names)
        return decision
