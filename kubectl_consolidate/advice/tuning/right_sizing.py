"""The fewest cuts of requests that bring most of what all of them would save."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from kubectl_consolidate.advice.playbacks import Changes

_MOST_OF_THE_SAVING = 0.8
# Longer lists are not worth a playback for each entry.
_MOST_TRIED_SINGLY = 8


def fewest(cuts: Sequence[Changes], saving_of: Callable[[Changes], float]) -> Changes:
    """`cuts` has an entry for each workload, with those that free most first. Cuts mostly pay only together."""
    enough = _MOST_OF_THE_SAVING * saving_of(sum(cuts, ()))
    kept = list(cuts)
    if enough > 0:
        del kept[bisect_left(range(len(cuts)), True, key=lambda count: saving_of(sum(cuts[:count], ())) >= enough) :]
        for each in reversed(kept[:-1] if len(kept) <= _MOST_TRIED_SINGLY else []):
            fewer = [other for other in kept if other != each]
            if saving_of(sum(fewer, ())) >= enough:
                kept = fewer
    return sum(kept, ())
