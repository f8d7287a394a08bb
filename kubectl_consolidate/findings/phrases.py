"""Small pieces of English that findings, edits and reports share."""

from collections.abc import Sequence

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.units import plural


def named(ref: Ref) -> str:
    return f"{ref.kind} {ref.path}"


def listed(names: Sequence[str], most: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 4 more`."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def verb(count: int, one: str, many: str) -> str:
    return one if count == 1 else many


def counted(count: int, noun: str, one: str, many: str) -> str:
    """`1 pod needs`, `3 pods need`."""
    return f"{plural(count, noun)} {verb(count, one, many)}"
