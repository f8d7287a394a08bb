"""Which nodes the user means."""

import re
from collections.abc import Iterable, Sequence

from kubectl_consolidate.cluster.meta import Expression, Selector
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.errors import ConsolidateError, UsageError

# How a table shortens a name that is too long for it.
ELLIPSIS = "..."
_KIND_PREFIX = re.compile(r"(?i)^(no|nodes?|nodeclaims?(\.karpenter\.sh)?)/")
_KEY, _VALUE = r"(?P<key>[\w./-]+)", r"[\w.-]*"
_TERM = re.compile(
    rf"\s*(?P<absent>!)?\s*{_KEY}\s*(?:(?P<sign>==|=|!=)\s*(?P<value>{_VALUE})|"
    r"\s(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?\s*(?:,(?!\s*$)|$)"
)


def parse_selector(text: str) -> Selector:
    """kubectl's -l syntax."""
    expressions, position = [], 0
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None or (term["absent"] and (term["sign"] or term["word"])):
            raise UsageError(
                f"cannot read the selector {text!r}: write it as for kubectl, such as 'team=shop,tier!=db'"
            )
        position = term.end()
        if term["sign"] or term["word"]:
            values = tuple(value.strip() for value in (term["values"] or term["value"] or "").split(","))
            operator = "NotIn" if term["sign"] == "!=" or term["word"] == "notin" else "In"
            expressions.append(Expression(term["key"], operator, values))
        else:
            expressions.append(Expression(term["key"], "DoesNotExist" if term["absent"] else "Exists"))
    return Selector(tuple(expressions))


def _names_of(state: NodeState) -> set[str]:
    provider_id = state.claim.provider_id if state.claim else state.node.provider_id if state.node else ""
    return {state.name, state.claim.name if state.claim else "", provider_id, provider_id.rpartition("/")[2]} - {""}


def find_node(engine: Engine, text: str, departed: Sequence[str] = ()) -> str:
    """Return the name of the one node, present or departed, that the text names or starts to name."""
    wanted = _KIND_PREFIX.sub("", text.strip())
    owners = {name: name for name in departed}
    owners |= {name: state.name for state in engine.states.values() for name in _names_of(state)}
    if wanted in owners:
        return owners[wanted]
    head, elided, tail = wanted.partition(ELLIPSIS)
    if elided:
        wanted = head
        owners = {name: owner for name, owner in owners.items() if f"{tail}." in f"{name[len(head) :]}."}
    # ip-10-0-1-7 is the host name of ip-10-0-1-7.ec2.internal, though it also starts ip-10-0-1-70.
    for start in (f"{wanted}.", wanted) if wanted else ():
        matches = sorted({owner for name, owner in owners.items() if name.startswith(start)})
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ConsolidateError(f"{text!r} could be any of {len(matches)} nodes: {_some(matches)}")
    raise ConsolidateError(f"no Node or NodeClaim is called {text!r}{suggestion(wanted, owners)}")


def check_pools(engine: Engine, pools: Iterable[str]) -> None:
    known = sorted({*engine.snapshot.pools, *(state.pool_name for state in engine.states.values())} - {""})
    check_pool_names(pools, known)


def one_or_every_pool(snapshot: Snapshot, name: str) -> list[str]:
    """Return the NodePool of that name, or every NodePool if the name is empty."""
    if not name:
        return list(snapshot.pools)
    check_pool_names([name], list(snapshot.pools))
    return [name]


def check_pool_names(pools: Iterable[str], known: Sequence[str]) -> None:
    for pool in pools:
        if pool not in known:
            others = f". There are: {_some(known, 8)}" if known else ""
            raise ConsolidateError(f"no NodePool is called {pool!r}{suggestion(pool, known) or others}")


def select_nodes(
    engine: Engine,
    names: Sequence[str] = (),
    pools: Sequence[str] = (),
    selector: Selector | None = None,
    departed: Sequence[str] = (),
) -> list[str]:
    """In the order named, or else every node by name; less those outside the pools or the selector."""
    check_pools(engine, pools)
    chosen = dict.fromkeys(find_node(engine, name, departed) for name in names) if names else engine.states

    def passes(state: NodeState | None) -> bool:
        if state is None:
            return True
        return (not pools or state.pool_name in pools) and (selector is None or selector.matches(state.labels))

    return [name for name in chosen if passes(engine.states.get(name))]


def _some(names: Sequence[str], count: int = 3) -> str:
    return ", ".join(names[:count]) + (", ..." if len(names) > count else "")


def suggestion(text: str, names: Iterable[str]) -> str:
    from difflib import get_close_matches

    by_spelling = {name if "." in text else name.partition(".")[0]: name for name in names}
    close = [by_spelling[match] for match in get_close_matches(text, by_spelling, n=3)]
    return f". Did you mean {' or '.join(close)}?" if close else ""
