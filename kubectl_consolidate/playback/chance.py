"""The choices that Karpenter, kube-scheduler and the cloud leave to chance."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import TypeVar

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
