"""An impact in words."""

from collections.abc import Callable, Sequence
from itertools import groupby

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.playback.impact import Impact
from kubectl_consolidate.text.phrases import listed, named

# For one workload, for several, and after "could".
_VERBS = {
    "work-lost": ("loses its work", "lose their work", "lose running work"),
    "down": ("goes down", "go down", "go down"),
    "no-majority": ("loses its majority", "lose their majority", "lose a majority"),
    "pending": ("is left pending", "are left pending", "be left pending"),
    "new-architecture": ("changes architecture", "change architecture", "change architecture"),
    "now-spot": ("moves to spot", "move to spot", "move to spot"),
}


def describe_impact(
    impact: Sequence[Impact], *, most: int = 3, certain: bool = True, name: Callable[[Ref], str] = named
) -> list[str]:
    """Return a clause for each effect other than rolling, such as `StatefulSet db/postgres goes down`."""
    verbs = list(dict.fromkeys(_verb(each) for each in impact if each.effect != "rolls"))
    at_risk = sorted((each for each in impact if each.effect != "rolls"), key=lambda each: verbs.index(_verb(each)))
    clauses = []
    for verb, group in groupby(at_risk, key=_verb):
        names = [name(each.workload) for each in group]
        one, many, could = _VERBS[verb]
        if certain:
            clauses.append(f"{listed(names, most)} {one if len(names) == 1 else many}")
        else:
            clauses.append(f"{listed(names, most)} could {could}")
    return clauses


def _verb(impact: Impact) -> str:
    return "no-majority" if impact.loses_majority else impact.effect
