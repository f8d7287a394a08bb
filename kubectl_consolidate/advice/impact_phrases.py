"""An impact in words."""

from collections import defaultdict
from collections.abc import Callable, Sequence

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
    groups: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    for each in impact:
        if each.effect != "rolls":
            groups[_verb(each), certain and each.certain].append(name(each.workload))
    clauses = []
    for (verb, is_certain), names in groups.items():
        one, many, could = _VERBS[verb]
        if is_certain:
            clauses.append(f"{listed(names, most)} {one if len(names) == 1 else many}")
        else:
            clauses.append(f"{listed(names, most)} could {could}")
    return clauses


def _verb(impact: Impact) -> str:
    return "no-majority" if impact.loses_majority else impact.effect
