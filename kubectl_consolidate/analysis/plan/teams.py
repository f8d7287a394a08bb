"""A plan divided by namespace: what each team holds back, what it could change, and where its pods go."""

import re
from collections import defaultdict

from kubectl_consolidate.advice.picks import PricedFix
from kubectl_consolidate.analysis.plan.causes import Culprit, RemainingCause, culprit_of
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.decisions import NoCheaperReplacement
from kubectl_consolidate.value import Value


class PodMove(Value):
    pod: Ref
    step: int
    source: str
    destination: str | None  # None if it finds no room


class Team(Value):
    causes: list[RemainingCause]  # a node is under every blocker that holds it, so these overlap
    entries: list[int]  # its places in the sequence, from 1
    fixes: list[PricedFix]  # those outside the sequence, each priced alone
    moves: list[PodMove]


def teams_of(report: PlanReport) -> dict[str, Team]:
    """Return each namespace that has something to know. The empty one is whoever owns the NodePools and nodes."""
    teams: defaultdict[str, Team] = defaultdict(lambda: Team([], [], [], []))
    for cause in _every_cause(report):
        finding, subject, _ = cause.culprit
        # A full node is nobody's doing.
        if subject or finding is not NoCheaperReplacement:
            teams[subject.namespace if subject else ""].causes.append(cause)
    for number, entry in enumerate(report.sequence, 1):
        for namespace in _owners(entry):
            teams[namespace].entries.append(number)
    taken = {entry.changes for entry in report.sequence}
    for fix in report.search.fixes if report.search else ():
        for namespace in () if fix.changes in taken else _owners(fix):
            teams[namespace].fixes.append(fix)
    for move in sorted(_pod_moves(report), key=lambda move: (move.pod, move.step)):
        teams[move.pod.namespace].moves.append(move)
    return {name: teams[name] for name in sorted(teams, key=_natural_order)}


def _natural_order(name: str) -> list[str | int]:
    """Return a key that puts team-2 before team-10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split("([0-9]{1,9})", name))]


def _owners(fix: PricedFix) -> set[str]:
    return {change.target.namespace for change in fix.changes}


def _every_cause(report: PlanReport) -> list[RemainingCause]:
    """Return the causes that decide, and the blockers behind them, which would hold the node next, by cost."""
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
