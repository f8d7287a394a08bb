"""Usage from Prometheus in a snapshot file: the figures, and nothing of how they were reached."""

from collections.abc import Iterable

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.usage import UsageHistory
from kubectl_consolidate.sources.parse.fields import FLAG, NAME, WORD
from kubectl_consolidate.sources.parse.schema import Leaf
from kubectl_consolidate.sources.parse.values import Raw


def _check_amount(amount: int) -> None:
    if not 0 <= amount < 2**63:
        raise ValueError(f"{amount} is out of range")


_AMOUNT = Leaf("figure", "a whole number", (int,), _check_amount)
STORED_USAGE = [
    {
        "kind": WORD,
        "namespace": NAME,
        "name": NAME,
        "container": NAME,
        "seconds": _AMOUNT,
        "used": {"cpu": _AMOUNT, "memory": _AMOUNT},  # in millicores and bytes
        "oomKilled": FLAG,
    }
]


def usage_to_json(histories: Iterable[UsageHistory]) -> list[Raw]:
    return [
        {
            **each.workload._asdict(),
            "container": each.container,
            "seconds": round(each.days * 86400),
            "used": dict(each.used),
            "oomKilled": each.oom_killed,
        }
        for each in histories
    ]


def usage_from_json(stored: Iterable[Raw]) -> tuple[UsageHistory, ...]:
    """Take what fits `STORED_USAGE`."""
    return tuple(
        UsageHistory(
            workload=Ref(each.get("kind", ""), each.get("namespace", ""), each.get("name", "")),
            container=each.get("container", ""),
            days=each.get("seconds", 0) / 86400,
            used=each.get("used", {}),
            oom_killed=each.get("oomKilled", False),
        )
        for each in stored
    )
