"""`summary` in words: a headline, a row for each cluster and notes, for a terminal or as Markdown."""

import re
from collections.abc import Iterator, Sequence

from kubectl_consolidate.analysis.summary import ClusterFigures, ClusterSummary, first_overlap
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.times import format_date
from kubectl_consolidate.playback.ranges import Range, sum_of_ranges
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.markdown import escaped, markdown_table
from kubectl_consolidate.report.ranges import about
from kubectl_consolidate.report.summary.document import context_of
from kubectl_consolidate.report.terminal import Screen
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import replace

_EKS_ARN = re.compile(r"^arn:[\w-]+:eks:(?P<region>[\w-]+):(?P<account>\d+):cluster/(?P<name>[\w-]+)$")
_HEADINGS = ("Cluster", "Nodes", "Cost/mo", "Settles at", "Safe", "To decide", "Stuck")
_LEGEND = "Safe changes save on top of where it settles. To decide: the best single change that needs an owner."
_HOLDS = {
    "stall": "Karpenter is stalled",
    "drain": "{nodes} will never finish draining",
    "rollout": "a rollout will never reach {nodes} ({code})",
    "drift-loop": "a drift loop keeps replacing {nodes}",
    "blocked": "{nodes} blocked ({code})",
}
_DOUBTS = {
    "partial-input": "only part of the cluster was read",
    "unpriced": "not every node has a price",
    "undecided": "some of Karpenter's moves cannot be predicted",
    "outage": "it settles lower because pods lose their nodes",
    "stalled": "Karpenter may be stalled",
    "not-tested": "not every change was tested",
}


def show_summary(screen: Screen, clusters: Sequence[ClusterSummary], discount: float) -> None:
    clusters = screen.sorted(clusters)
    if screen.headers:
        screen.text(_headline(clusters, discount), style="bold")
        screen.blank()
    names = [each.name for each in clusters]
    shown = names if screen.wide else _short_names(names)
    rows = [[name, *_row(each, discount)[1:]] for name, each in zip(shown, clusters, strict=True)]
    screen.table([each.upper() for each in _HEADINGS], rows, right=range(1, 6), elastic=0)
    if not screen.headers:
        return
    screen.blank()
    for cluster in clusters:
        if note := _note(cluster):
            screen.text(f"{cluster.name}: {note}", hang=2, style="bad" if cluster.error else "")
    screen.blank()
    screen.text(_small_print(clusters, discount), "Next: `plan` on one cluster has the changes.", style="dim")
    for cluster in clusters:
        if screen.wide and cluster.figures:
            screen.text(context_of(cluster.figures, discount).provenance, style="dim")


def _short_names(names: Sequence[str]) -> Sequence[str]:
    """EKS names a context by its ARN. Cut to fit, that would lose the region or account that tells two apart."""
    for form in (r"\g<name>", r"\g<name> \g<region>", r"\g<name> \g<account>"):
        short = [_EKS_ARN.sub(form, name) for name in names]
        if len(set(short)) == len(set(names)):
            return short
    return names


def summary_markdown(clusters: Sequence[ClusterSummary], discount: float) -> str:
    dates = sorted({format_date(each.figures.snapshot.now) for each in clusters if each.figures})
    period = " to ".join(dict.fromkeys(dates[:1] + dates[-1:]))
    notes = ((each.name, " ".join(filter(None, (_note(each), *severe_warnings(each))))) for each in clusters)
    blocks = (
        f"### Karpenter consolidation{period and ', '}{period}",
        escaped(_headline(clusters, discount)),
        markdown_table(_HEADINGS, [_row(each, discount) for each in clusters]),
        "\n".join(f"- **{escaped(name.strip())}**: {escaped(note)}" for name, note in notes if note),
        escaped(_small_print(clusters, discount).strip()),
    )
    return "\n\n".join(filter(None, blocks)) + "\n"


def severe_warnings(cluster: ClusterSummary) -> list[str]:
    warnings = cluster.figures.snapshot.warnings if cluster.figures else ()
    return list(dict.fromkeys(each.brief for each in warnings if each.is_severe))


def _headline(clusters: Sequence[ClusterSummary], discount: float) -> str:
    read = [each.figures for each in clusters if each.figures]
    if not read:
        return "No cluster could be read."
    subject = plural(len(clusters), "cluster")
    if len(read) < len(clusters):
        subject = f"Only {len(read):,} of {subject} could be read"
    if overlap := first_overlap(clusters):
        return f"{subject}. No total: {listed(overlap)} may share nodes or commitments."
    priced = [each for each in read if each.price]
    if not priced:
        return f"{subject}, at an unknown cost."
    costs, savings = [], []
    for currency in dict.fromkeys(each.source.currency for each in priced):
        group = [each for each in priced if each.source.currency == currency]
        # A context with commitments shows the bill, which for the other clusters is their list price.
        context = context_of(max(group, key=lambda each: each.commitments is not None), discount)
        costs.append(context.monthly(known_sum(each.price for each in group)))
        safe = sum_of_ranges([each.safe_savings for each in group if each.safe_savings and each.final_price_is_sure])
        if safe.median.total > 0:
            savings.append(f"{about(safe, context)}/month")
    cost = f"{'' if all(each.price_is_whole for each in read) else 'at least '}{' and '.join(costs)}"
    more = ", perhaps more" if any(each.doubts for each in read) else ""
    return f"{subject}: {cost}." + (f" Safe changes save {' and '.join(savings)}{more}." if savings else "")


def _row(cluster: ClusterSummary, discount: float) -> list[str]:
    figures = cluster.figures
    if figures is None:
        return [cluster.name, *["?"] * 5, "not read"]
    context = context_of(figures, discount)
    more = "" if figures.price_is_whole or not figures.price else "+?"
    doubt = "" if figures.final_price_is_sure else "?"
    decision = _forecast(figures.decision_savings, doubt, context)
    if figures.decision_savings and not figures.decision_is_replayed:
        decision = "~" + _forecast(replace(figures.decision_savings, low=Money()), doubt, context).removeprefix("~")
    return [
        cluster.name,
        f"{figures.now.nodes:,}{'+?' if figures.may_lack_nodes else ''}",
        context.column(figures.price) + more,
        _forecast(figures.final_price, doubt, context),
        _forecast(figures.safe_savings, "+?" if figures.doubts and not doubt else doubt, context),
        decision,
        _stuck(figures),
    ]


def _forecast(amounts: Range[Money] | None, mark: str, context: Context) -> str:
    return about(amounts, context).removeprefix("about ") + mark if amounts else "?"


def _stuck(figures: ClusterFigures) -> str:
    if not figures.stuck:
        return "?" if figures.needs_action else "-"
    if figures.stuck[0].kind == "stall":
        return "stalled"
    return plural(sum(len(each.prices) for each in figures.stuck), "node")


def _note(cluster: ClusterSummary) -> str:
    if cluster.figures is None:
        return cluster.error
    clauses = "; ".join(_clauses(cluster.figures))
    return clauses and f"{clauses}."


def _clauses(figures: ClusterFigures) -> Iterator[str]:
    for each in figures.stuck:
        yield _HOLDS[each.kind].format(nodes=plural(len(each.prices), "node"), code=each.code)
    if figures.price is None and "unpriced" in figures.doubts:
        yield "no node has a price"  # Its other doubts follow from that.
        return
    is_stalled = any(each.kind == "stall" for each in figures.stuck)
    yield from (_DOUBTS[doubt] for doubt in figures.doubts if not (doubt == "stalled" and is_stalled))


def _small_print(clusters: Sequence[ClusterSummary], discount: float) -> str:
    read = [each.figures for each in clusters if each.figures]
    sentences = {
        _LEGEND: read,
        "~ marks an estimate.": any(each.is_estimate for each in read),
        "Figures follow the bill where there are commitments.": any(each.commitments for each in read),
        f"Less {discount:g}% on on-demand.": discount,
    }
    return "".join(f"{sentence} " for sentence, applies in sentences.items() if applies)
