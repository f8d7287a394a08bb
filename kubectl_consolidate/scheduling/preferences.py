"""A pod's tolerations and node requirements, and how Karpenter gives up its preferences one at a time."""

from functools import lru_cache
from typing import TypeVar

from kubectl_consolidate.cluster.meta import Expressions, Taint
from kubectl_consolidate.cluster.pods import PodShape, PodTerm, PreferredNodeTerm, Toleration
from kubectl_consolidate.cluster.requirements import as_integer
from kubectl_consolidate.value import replace

TOLERATE_PREFERENCES = Toleration(operator="Exists", effect="PreferNoSchedule")


@lru_cache(maxsize=16384)
def untolerated(taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...], numeric: bool) -> Taint | None:
    """Return the first taint that keeps the pod out. `numeric` enables the Gt and Lt operators."""
    for taint in taints:
        if not any(_tolerates(toleration, taint, numeric) for toleration in tolerations):
            return taint
    return None


def _tolerates(toleration: Toleration, taint: Taint, numeric: bool) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator in ("Gt", "Lt"):
        value, bound = as_integer(taint.value), as_integer(toleration.value)
        if not numeric or value is None or bound is None:
            return False
        return value > bound if toleration.operator == "Gt" else value < bound
    return toleration.operator == "Exists" or toleration.value == taint.value


Term = TypeVar("Term", PodTerm, PreferredNodeTerm)


def required_expressions(shape: PodShape) -> Expressions:
    return shape.node_selector + (shape.required_terms[0] if shape.required_terms else ())


def preferred_expressions(shape: PodShape) -> Expressions:
    return max(shape.preferred_terms, key=lambda term: term.weight).expressions if shape.preferred_terms else ()


def has_preferences(shape: PodShape) -> bool:
    return bool(
        shape.preferred_terms
        or any(term.weight is not None for term in shape.affinity + shape.anti_affinity)
        or any(not spread.required for spread in shape.spreads)
    )


@lru_cache(maxsize=65536)
def without_preferences(shape: PodShape) -> PodShape:
    if not has_preferences(shape):
        return shape
    return replace(
        shape,
        preferred_terms=(),
        affinity=tuple(term for term in shape.affinity if term.weight is None),
        anti_affinity=tuple(term for term in shape.anti_affinity if term.weight is None),
        spreads=tuple(spread for spread in shape.spreads if spread.required),
    )


def _without_highest_weight(terms: tuple[Term, ...]) -> tuple[Term, ...] | None:
    weighted = [(term.weight, -position) for position, term in enumerate(terms) if term.weight is not None]
    if not weighted:
        return None
    position = -max(weighted)[1]
    return terms[:position] + terms[position + 1 :]


@lru_cache(maxsize=65536)
def relax(shape: PodShape, pools_prefer_no_schedule: bool) -> PodShape | None:
    """Return the shape with one constraint fewer, or None if nothing is left to give up."""
    if len(shape.required_terms) > 1:
        return replace(shape, required_terms=shape.required_terms[1:])
    if (terms := _without_highest_weight(shape.affinity)) is not None:
        return replace(shape, affinity=terms)
    if (terms := _without_highest_weight(shape.anti_affinity)) is not None:
        return replace(shape, anti_affinity=terms)
    if (node_terms := _without_highest_weight(shape.preferred_terms)) is not None:
        return replace(shape, preferred_terms=node_terms)
    for position, spread in enumerate(shape.spreads):
        if not spread.required:
            spreads = list(shape.spreads)
            spreads[position] = spreads[-1]
            return replace(shape, spreads=tuple(spreads[:-1]))
    if pools_prefer_no_schedule and TOLERATE_PREFERENCES not in shape.tolerations:
        return replace(shape, tolerations=(*shape.tolerations, TOLERATE_PREFERENCES))
    return None
