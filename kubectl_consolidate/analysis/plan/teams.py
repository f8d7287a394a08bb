"""A plan divided by namespace: what each team holds back, what it could change, and where its pods go."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from kubectl_consolidate.advice.picks import PricedFix
from kubectl_consolidate.analysis.plan.causes import Culprit, RemainingCause, culprit_of
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.decisions import NoCheaperReplacement
from kubectl_consolidate.value import Value


class PodMove(NamedTuple):
    pod: Ref
    step: int
    source: str
    destination: str | None  # None if it finds no room


class Team(Value):
    namespace: str  # empty for whoever runs the cluster, who owns its NodePools and nodes
    causes: Sequence[RemainingCause]  # a node is under every blocker that holds it, so these overlap
    entries: Sequence[int]  # its places in the sequence, from 1
    fixes: Sequence[PricedFix]  # those outside the sequence, each priced alone
    moves: Sequence[PodMove]

    @property
    def left_pending(self) -> int:
        return len({move.pod for move in self.moves if move.destination is None})


def teams_of(report: PlanReport) -> list[Team]:
    """In order of name. A team with nothing to know is left out."""
    causes: defaultdict[str, list[RemainingCause]] = defaultdict(list)
    entries: defaultdict[str, list[int]] = defaultdict(list)
    fixes: defaultdict[str, list[PricedFix]] = defaultdict(list)
    moves: defaultdict[str, list[PodMove]] = defaultdict(list)
    for cause in _every_cause(report):
        finding, subject, _ = cause.culprit
        if subject:
            causes[subject.namespace].append(cause)
        elif finding is not NoCheaperReplacement:  # A full node is nobody's doing.
            causes[""].append(cause)
    for number, entry in enumerate(report.sequence, 1):
        for namespace in _owners(entry):
            entries[namespace].append(number)
    for fix in _outside_sequence(report):
        for namespace in _owners(fix):
            fixes[namespace].append(fix)
    for move in sorted(_pod_moves(report), key=lambda move: (move.pod, move.step)):
        moves[move.pod.namespace].append(move)
    namespaces = sorted({*causes, *entries, *fixes, *moves}, key=_natural_order)
    return [Team(name, causes[name], entries[name], fixes[name], moves[name]) for name in namespaces]


def _natural_order(name: str) -> list[str | int]:
    """Return a key that puts team-2 before team-10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split("([0-9]{1,9})", name))]


def _outside_sequence(report: PlanReport) -> list[PricedFix]:
    taken = {entry.changes for entry in report.sequence}
    return [fix for fix in report.search.fixes if fix.changes not in taken] if report.search else []


def _owners(fix: PricedFix) -> set[str]:
    return {change.target.namespace for change in fix.changes}


def _every_cause(report: PlanReport) -> list[RemainingCause]:
    """The causes that decide, and the blockers behind them, which would hold the node next. The costliest first."""
    held: defaultdict[Culprit, dict[str, NodeReport]] = defaultdict(dict)
    for cause in report.causes:
        held[cause.culprit].update((node.state.name, node) for node in cause.nodes)
    for node in report.remaining:
        for blocker in node.blockers:
            held[culprit_of(blocker.finding, node)][node.state.name] = node
    causes = [RemainingCause(culprit.finding.code, culprit, list(nodes.values())) for culprit, nodes in held.items()]
    return sorted(causes, key=lambda cause: -cause.price.total)


def _pod_moves(report: PlanReport) -> list[PodMove]:
    return [
        PodMove(
            pod.ref, number, state.name, "a new node" if pod.key in step.drain.on_unknown_nodes else step.moves[pod.key]
        )
        for number, step in report.shown_steps
        for state in step.nodes
        for pod in state.pods
        if pod.key in step.moves
    ]
