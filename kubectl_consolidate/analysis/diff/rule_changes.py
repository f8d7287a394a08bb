"""The rules that differ between two releases or sets of feature gates, and the nodes whose verdict each decides."""

from collections.abc import Iterator, Sequence
from typing import Any

from kubectl_consolidate.cluster.rules import Rules, RuleSet
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.value import Value

_Path = tuple[str, ...]


class RuleChange(Value):
    rule: str  # the attribute of `Rules`; that of a provider has its name in front
    before: object
    after: object
    nodes: Sequence[str]  # those that would have another verdict under the old rule


def rule_changes(old: Rules, engine: Engine) -> list[RuleChange]:
    """Return every rule that differs from the engine's, with those that affect the most nodes first."""
    differing = {path: (was, now) for path, was, now in _differences(old, engine.rules)}
    if not differing:
        return []
    verdicts = {name: _verdict(engine, name) for name, state in engine.states.items() if state.claim}
    affected: dict[_Path, list[str]] = {}

    def reverted(rules: Rules, paths: Sequence[_Path]) -> Rules:
        for path in paths:
            rules = _with_rule(rules, path, differing[path][0])
        return rules

    def narrow(rules: Rules, suspects: dict[str, object], paths: Sequence[_Path]) -> dict[str, object]:
        """Return the suspects' verdicts with these rules reverted. Few rules matter, so halving finds them quickly."""
        other = Engine(engine.snapshot, engine.pricing, rules=reverted(rules, paths))
        found = {name: _verdict(other, name) for name in suspects}
        changed = {name: verdict for name, verdict in suspects.items() if found[name] != verdict}
        if len(paths) == 1:
            affected[paths[0]] = list(changed)
        elif changed:
            first, second = paths[: len(paths) // 2], paths[len(paths) // 2 :]
            narrow(reverted(rules, first), narrow(rules, changed, first), second)
        return found

    narrow(engine.rules, verdicts, list(differing))
    changes = (RuleChange(".".join(path), *values, affected.get(path, ())) for path, values in differing.items())
    return sorted(changes, key=lambda change: -len(change.nodes))


def _differences(old: Any, new: Any, path: _Path = ()) -> Iterator[tuple[_Path, object, object]]:
    if isinstance(old, RuleSet):
        for name, value in vars(old).items():
            yield from _differences(value, getattr(new, name), (*path, name))
    elif old != new:
        yield path, old, new


def _with_rule(rules: Any, path: _Path, value: object) -> Any:
    name, rest = path[0], path[1:]
    return rules.with_rule(name, _with_rule(getattr(rules, name), rest, value) if rest else value)


def _verdict(engine: Engine, name: str) -> object:
    state = engine.states.get(name)
    if state is None or state.claim is None:
        return None
    blockers = engine.blockers(state)
    codes = {blocker.code for blocker in blockers}
    # A node that only waits for a timer or a budget still has a verdict to come.
    if engine.common_blockers(state) or any(blocker.clears == "never" for blocker in blockers):
        return codes
    decision = engine.evaluate_node(engine.candidate(state))
    return codes, decision.verdict, decision.reason, decision.savings
