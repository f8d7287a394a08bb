"""What every finding has. A code is a subclass of `Finding`, and its fields are the `details` of the JSON."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Annotated, ClassVar, Literal, TypeVar

from msgspec.structs import fields

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.text.phrases import Phrasing, listed, named, verb
from kubectl_consolidate.value import KeywordValue, Value

Clears = Literal["by-waiting", "recurring", "never"]
Verdict = Literal["delete", "replace", "keep", "blocked", "unmanaged", "unknown"]
CodeGroup = Literal[Verdict, "gone", "pending", "outranks", "informs", "diff"]

_T = TypeVar("_T")
# A field whose reference, or references, are among the `objects`, in the order of the fields.
Involved = Annotated[_T, "involved"]
# A field whose reference, or first reference, is the `subject` of its finding.
Subject = Annotated[_T, "subject"]
# A field that is set when waiting will not clear its finding. Waiting clears one that has such fields, and none set.
Lasting = Annotated[_T, "lasting"]


class JustWait(Value):
    """The advice that nothing needs doing."""

    def __str__(self) -> str:
        return "wait"


class Wording(Value):
    """A finding in words."""

    title: str  # one line, without a full stop
    sentences: Sequence[str] = ()  # empty ones are skipped
    advice: str | JustWait = ""  # what to do, when no edit of ours applies

    @property
    def message(self) -> str:
        return " ".join((f"{self.title}.", *filter(None, self.sentences)))


class Code:
    """What `explain` knows. A subclass with a `summary` is a code, and its docstring says what it means."""

    __slots__ = ()

    code: ClassVar[str]
    group: ClassVar[CodeGroup]
    summary: ClassVar[str]  # short enough for a table
    remedies: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        if "summary" in vars(cls):
            cls.code = cls.__name__


class Involving(KeywordValue):
    """A value whose fields name the objects that it concerns."""

    @property
    def objects(self) -> tuple[Ref, ...]:
        """The objects involved, the main one first."""
        return self._refs_in("involved")

    def _refs_in(self, mark: str) -> tuple[Ref, ...]:
        refs: list[Ref] = []
        for name in _fields_marked(type(self), mark):
            value = getattr(self, name)
            refs += [value] if isinstance(value, Ref) else value or ()
        return tuple(refs)


@cache
def _fields_marked(cls: type[Involving], mark: str) -> tuple[str, ...]:
    return tuple(each.name for each in fields(cls) if mark in getattr(each.type, "__metadata__", ()))


class Finding(Involving, Code):
    """One cause, of a verdict or of a pod that has no node."""

    # The summary for a node that will stay this way, if the usual one sounds as though it passes.
    summary_if_lasting: ClassVar[str] = ""
    # What follows a count in the title of one entry for several on a node. Each must then have a `subject`.
    when_many: ClassVar[str] = ""

    # Lower-case fragments of the messages in which Karpenter's events give this cause, the same in every release.
    event_fragments: ClassVar[tuple[str, ...]] = ()
    # Whether it usually ends soon after Karpenter reports it.
    short_lived: ClassVar[bool] = False
    # Whether Karpenter also reports it on nodes that it does not hold back.
    reported_needlessly: ClassVar[bool] = False

    @property
    def clears(self) -> Clears:
        names = _fields_marked(type(self), "lasting")
        return waiting_if(bool(names) and not any(getattr(self, name) for name in names))

    @property
    def subject(self) -> Ref | None:
        """The PDB or workload under which to group nodes with this cause. None stands for each node's NodePool."""
        return next(iter(self._refs_in("subject")), None)

    @property
    def stalls_other_nodes(self) -> bool:
        return False

    def wording(self, phrasing: Phrasing) -> Wording:
        raise NotImplementedError


class Blocker(Finding):
    """A cause that keeps a node from being evaluated."""

    group = "blocked"
    # Whether we can say what would happen to the node without it.
    can_be_lifted: ClassVar[bool] = True
    # Whether a pod causes it. Drift overrides such a blocker on a NodeClaim that has a terminationGracePeriod.
    held_by_pod: ClassVar[bool] = False
    # The kinds that its check reads in any cluster, besides nodes, NodePools and pods. If one of them could not be
    # read, the answer is "not checked".
    reads: ClassVar[tuple[str, ...]] = ()
    # Whether the check looks only at pods that a drain would evict.
    needs_eviction: ClassVar[bool] = False

    @classmethod
    def kinds_read(cls, snapshot: Snapshot, rules: Rules) -> Iterator[str]:
        """Yield the kinds that its check reads in this cluster."""
        yield from cls.reads


def waiting_if(condition: bool) -> Clears:
    return "by-waiting" if condition else "never"


def paths(refs: Sequence[Ref]) -> list[str]:
    return [ref.path for ref in refs]


def objects_named(refs: Sequence[Ref]) -> str:
    return listed([named(ref) for ref in refs], 2)


def pods_named(pods: Sequence[Ref]) -> str:
    """Return `pod a` or `pods a, b and 3 more`."""
    return f"{verb(len(pods), 'pod', 'pods')} {listed(paths(pods), 2)}"


def keeps_resetting(workloads: Sequence[Ref]) -> str:
    if not workloads:
        return ""
    return f"{listed([named(ref) for ref in workloads])} {verb(len(workloads), 'keeps', 'keep')} resetting the timer."
