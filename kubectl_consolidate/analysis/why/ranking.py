"""The causes that keep nodes, ranked by money."""

from collections import defaultdict
from collections.abc import Iterable

from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.informing import OutsideInfluence
from kubectl_consolidate.findings.stalls import ClusterNotSynced
from kubectl_consolidate.value import Value


class RankedCause(Value):
    code: str
    subject: Ref | None  # the PDB, workload or NodePool to look at
    nodes: list[NodeReport]
    holds_back_a_move: bool  # whether some node would move without it

    @property
    def prices(self) -> list[Money | None]:
        return [report.price for report in self.nodes]


def _subject(finding: Finding, report: NodeReport) -> Ref | None:
    if finding.subject:
        return finding.subject
    return Ref("NodePool", "", report.state.pool_name) if report.state.pool_name else None


def _would_move(report: NodeReport) -> bool:
    if report.influence and isinstance(report.influence.finding, OutsideInfluence):
        return report.influence.finding.otherwise.savings is not None
    return report.savings is not None


def rank_causes(reports: Iterable[NodeReport]) -> list[RankedCause]:
    """Those that hold back a move come first, by cost and then by the number of nodes with no price.

    A node with several blockers counts under each.
    """
    grouped: defaultdict[tuple[str, Ref | None], dict[str, NodeReport]] = defaultdict(dict)
    for report in reports:
        if isinstance(report.overriding, ClusterNotSynced) and report.overriding.stalls:
            grouped[ClusterNotSynced.code, next(iter(report.overriding.objects), None)][report.state.name] = report
        if report.verdict in ("blocked", "keep", "unknown") and not report.state.deleting:
            for cause in report.blockers or [report.influence or report.causes[0]]:
                grouped[cause.finding.code, _subject(cause.finding, report)][report.state.name] = report
    ranked = [
        RankedCause(
            code,
            subject,
            list(nodes.values()),
            any(map(_would_move, nodes.values())),
        )
        for (code, subject), nodes in grouped.items()
    ]
    return sorted(
        ranked,
        key=lambda cause: (
            not cause.holds_back_a_move,
            -known_sum(cause.prices).total,
            -cause.prices.count(None),
            cause.code,
            str(cause.subject),
        ),
    )
