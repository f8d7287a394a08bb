"""Taints and tolerations. Karpenter treats PreferNoSchedule as binding."""

from functools import lru_cache

from kubectl_consolidate.cluster.meta import Taint
from kubectl_consolidate.cluster.pods import Toleration
from kubectl_consolidate.cluster.requirements import as_integer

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
