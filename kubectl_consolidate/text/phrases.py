"""Small pieces of English that findings, edits and reports share."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.text.units import plural


def count_the_rest(rest: Sequence[str]) -> str:
    return f"{len(rest):,} more"


# How `listed` ends a list that it cuts short. A page sets it, to keep the other names for the reader to open.
LIST_ENDING: ContextVar[Callable[[Sequence[str]], str]] = ContextVar("LIST_ENDING", default=count_the_rest)


def named(ref: Ref) -> str:
    return f"{ref.kind} {ref.path}"


def listed(names: Sequence[str], most: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 4 more`."""
    shown = [*names[:most], LIST_ENDING.get()(names[most:])] if len(names) > most else names
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def verb(count: int, one: str, many: str) -> str:
    return one if count == 1 else many


def counted(count: int, noun: str, one: str, many: str) -> str:
    """`1 pod needs`, `3 pods need`."""
    return f"{plural(count, noun)} {verb(count, one, many)}"
