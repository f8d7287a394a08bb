"""The output of `summary`: a row for each cluster, on a terminal, as Markdown, as JSON or as Prometheus's gauges."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from kubectl_consolidate import API_VERSION
from kubectl_consolidate.analysis.summary import DOUBTS, HOLD_KINDS, ClusterFigures, ClusterSummary, first_overlap
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.times import format_date
from kubectl_consolidate.findings.warnings import ControllerNotRunning
from kubectl_consolidate.playback.ranges import Range, sum_of_ranges
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.markup import escaped, markdown_table, print_markdown
from kubectl_consolidate.report.output import OutputOptions, emit
from kubectl_consolidate.report.ranges import about, bill_range_json, not_replayed, rounded
from kubectl_consolidate.report.serialiser import Json, if_set
from kubectl_consolidate.report.terminal import Screen, sanitise, tell, warn
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural

_EKS_ARN = re.compile(r"^arn:[\w-]+:eks:(?P<region>[\w-]+):(?P<account>\d+):cluster/(?P<name>[\w-]+)$")
_HEADINGS = ("Cluster", "Nodes", "Cost/mo", "Settles at", "Safe", "To decide", "Stuck")
_LEGEND = (
    "Settles at: the cost once Karpenter has finished, left alone. Safe: what safe changes save on top. "
    "To decide: what the best change that needs an owner saves."
)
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
_PREFIX = "kubectl_consolidate_"
_HELP = {
    "up": "1 if the cluster was read, 0 if not.",
    "evaluated_timestamp_seconds": "The time that the figures are of.",
    "nodes": "The nodes that Karpenter manages, except those that are leaving.",
    "hourly_cost": "What those nodes cost.",
    "settled_hourly_cost": "What they will cost once Karpenter settles, left alone.",
    "safe_hourly_savings": "What the safe changes save on top of that.",
    "decision_hourly_savings": "What the best single change that awaits a decision saves on top of those.",
    "held_nodes": "The nodes that are held until someone acts.",
    "held_hourly_cost": "The list price of the held nodes.",
    "controller_down": "1 if Karpenter's Deployment was seen to have no running pod.",
    "estimated": "1 if a figure rests on an estimated price, or was not replayed.",
    "doubt": "1 if the figures are incomplete for this reason.",
}
_Sample = tuple[str, dict[str, str], float]


def print_summary(clusters: Sequence[ClusterSummary], options: OutputOptions) -> None:
    _print_warnings(clusters, in_full=bool(options.format))
    if options.format == "markdown":
        print_markdown(_markdown(clusters, options.discount))
    elif options.format == "prometheus":
        # The format is UTF-8 with bare line feeds, whatever the system.
        sys.stdout.buffer.write(_gauges(clusters, options.discount).encode())
    else:
        emit(
            options,
            document=lambda: _document(clusters, options.discount),
            text=lambda screen: _show(screen, clusters, options.discount),
            names=[each.name for each in clusters],
        )
    is_on_screen = options.format in ("", "wide") and not options.no_headers and sys.stdout.isatty()
    for cluster in clusters:
        if cluster.error and not is_on_screen:
            tell(f"error: {cluster.name}: {cluster.error}")


def _context_of(figures: ClusterFigures, discount: float) -> Context:
    return Context.of(figures.snapshot, figures.source, discount, commitments=figures.commitments)


def _print_warnings(clusters: Sequence[ClusterSummary], *, in_full: bool) -> None:
    """Print each warning once, with the clusters that have it."""
    names = defaultdict(list)
    for cluster in clusters:
        if cluster.figures:
            for text in map(str, cluster.figures.snapshot.warnings) if in_full else _severe_warnings(cluster):
                names[text].append(cluster.name)
    for text, affected in names.items():
        warn(f"{listed(affected)}: {text}")


def _show(screen: Screen, clusters: Sequence[ClusterSummary], discount: float) -> None:
    clusters = screen.sorted(clusters)
    if screen.headers:
        screen.text(_headline(clusters, discount), style="bold")
        screen.blank()
    names = [each.name for each in clusters]
    shown = names if screen.wide else _short_names(names)
    rows = [[name, *_cells(each.figures, discount)] for name, each in zip(shown, clusters, strict=True)]
    screen.table([each.upper() for each in _HEADINGS], rows, right=range(1, 6), elastic=0)
    if not screen.headers:
        return
    screen.blank()
    for cluster in clusters:
        if note := _note(cluster):
            screen.text(f"{cluster.name}: {note}", hang=2, style="bad" if cluster.error else "")
    screen.blank()
    if small_print := _small_print(clusters, discount):
        screen.text(small_print, style="dim")
        screen.text("Next: `plan` on one cluster has its changes, and `why --all` what is stuck.", style="dim")
    for cluster in clusters:
        if screen.wide and cluster.figures:
            screen.text(_context_of(cluster.figures, discount).provenance, style="dim")


def _short_names(names: Sequence[str]) -> Sequence[str]:
    """Shorten the ARNs by which EKS names its contexts, keeping the region or account that tells two apart."""
    for form in (r"\g<name>", r"\g<name> \g<region>", r"\g<name> \g<account>"):
        short = [_EKS_ARN.sub(form, name) for name in names]
        if len(set(short)) == len(set(names)):
            return short
    return names


def _markdown(clusters: Sequence[ClusterSummary], discount: float) -> str:
    dates = sorted({format_date(each.figures.snapshot.now) for each in clusters if each.figures})
    period = " to ".join(dict.fromkeys(dates[:1] + dates[-1:]))
    notes = ((each.name, " ".join(filter(None, (_note(each), *_severe_warnings(each))))) for each in clusters)
    blocks = (
        f"### Karpenter consolidation{period and ', '}{period}",
        escaped(_headline(clusters, discount)),
        markdown_table(_HEADINGS, [[each.name, *_cells(each.figures, discount)] for each in clusters]),
        "\n".join(f"- **{escaped(name.strip())}**: {escaped(note)}" for name, note in notes if note),
        escaped(_small_print(clusters, discount)),
    )
    return "\n\n".join(filter(None, blocks)) + "\n"


def _severe_warnings(cluster: ClusterSummary) -> list[str]:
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
        context = _context_of(max(group, key=lambda each: each.commitments is not None), discount)
        costs.append(context.monthly(known_sum(each.price for each in group)))
        safe = sum_of_ranges([each.safe_savings for each in group if each.safe_savings and each.final_price_is_sure])
        if safe.median.total > 0:
            savings.append(f"{about(safe, context)}/month")
    cost = f"{'' if all(each.price_is_whole for each in read) else 'at least '}{' and '.join(costs)}"
    more = ", perhaps more" if any(each.doubts for each in read) else ""
    return f"{subject}: {cost}." + (f" Safe changes save {' and '.join(savings)}{more}." if savings else "")


def _cells(figures: ClusterFigures | None, discount: float) -> list[str]:
    if figures is None:
        return [*["?"] * 5, "not read"]
    context = _context_of(figures, discount)
    doubt = "" if figures.final_price_is_sure else "?"

    def forecast(amounts: Range[Money] | None, mark: str) -> str:
        return rounded(amounts, context) + mark if amounts else "?"

    decision = forecast(figures.decision_savings, doubt)
    if figures.decision_savings and not figures.decision_is_replayed:
        decision = not_replayed(figures.decision_savings, context)
    return [
        f"{figures.now.nodes:,}{'+?' if figures.may_lack_nodes else ''}",
        context.column(figures.price) + ("+?" if figures.price and not figures.price_is_whole else ""),
        forecast(figures.final_price, doubt),
        forecast(figures.safe_savings, doubt or ("+?" if figures.doubts else "")),
        decision,
        _stuck(figures),
    ]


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
    if not figures.decision_is_replayed:
        yield "its best decision was not replayed"
    is_stalled = any(each.kind == "stall" for each in figures.stuck)
    yield from (_DOUBTS[doubt] for doubt in figures.doubts if not (doubt == "stalled" and is_stalled))


def _small_print(clusters: Sequence[ClusterSummary], discount: float) -> str:
    read = [each.figures for each in clusters if each.figures]
    sentences = {
        _LEGEND: read,
        "~ marks an estimated price.": any(each.is_estimate for each in read),
        "Figures follow the bill where there are commitments.": any(each.commitments for each in read),
        f"Less {discount:g}% on on-demand.": discount,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _document(clusters: Sequence[ClusterSummary], discount: float) -> Json:
    items = [
        {"context": each.name, **(_figures_json(each.figures, discount) if each.figures else {"error": each.error})}
        for each in clusters
    ]
    return {"apiVersion": API_VERSION, "kind": "Summary", "items": items}


def _figures_json(figures: ClusterFigures, discount: float) -> Json:
    forecasts = {
        "finalPrice": figures.final_price,
        "safeSavings": figures.safe_savings,
        "decisionSavings": figures.decision_savings,
    }
    bill = {key: bill_range_json(amounts) for key, amounts in forecasts.items() if amounts}
    optional = {
        "bill": figures.commitments and figures.price and {"price": figures.price.total, **bill},
        "estimated": figures.is_estimate or not figures.decision_is_replayed,
        "doubts": figures.doubts,
        "unpricedNodes": figures.now.unpriced,
        "notTested": figures.not_tested,
    }
    entries = {
        "nodes": figures.now.nodes,
        "price": figures.price,
        **forecasts,
        "decisions": figures.decisions,
        "stuck": [{"code": each.code, "nodes": len(each.prices), "kind": each.kind} for each in figures.stuck],
        "protected": [
            {"code": each.code, "nodes": len(each.prices)} for each in figures.held if each.kind == "protected"
        ],
        **if_set(optional),
    }
    document = _context_of(figures, discount).document("Summary", entries)
    return {key: value for key, value in document.items() if key not in ("apiVersion", "kind", "context")}


def _gauges(clusters: Sequence[ClusterSummary], discount: float) -> str:
    """Return Prometheus's text format. A figure that is not known has no sample, so it never reads as 0."""
    lines = {name: [f"# HELP {_PREFIX}{name} {text}", f"# TYPE {_PREFIX}{name} gauge"] for name, text in _HELP.items()}
    for cluster in clusters:
        samples = _samples(cluster.figures, discount) if cluster.figures else [("up", {}, 0)]
        for name, labels, value in samples:
            lines[name].append(_sample(name, {"context": cluster.name, **labels}, value))
    return "".join(f"{line}\n" for family in lines.values() if family[2:] for line in family)


def _samples(figures: ClusterFigures, discount: float) -> Iterator[_Sample]:
    context, currency = _context_of(figures, discount), {"currency": figures.source.currency}
    yield "up", {}, 1
    yield "evaluated_timestamp_seconds", {}, context.now
    yield "estimated", {}, int(figures.is_estimate or not figures.decision_is_replayed)
    if any(isinstance(each, ControllerNotRunning) for each in figures.snapshot.warnings):
        yield "controller_down", {}, 1
    for doubt in DOUBTS:
        yield "doubt", {"reason": doubt}, int(doubt in figures.doubts)
    if not figures.may_lack_nodes:
        yield "nodes", {}, figures.now.nodes
    if figures.price_is_whole:
        yield "hourly_cost", currency, context.paid(figures.now.price)
    forecasts = {
        "settled_hourly_cost": figures.final_price,
        "safe_hourly_savings": figures.safe_savings,
        "decision_hourly_savings": figures.decision_savings,
    }
    for name, amounts in forecasts.items():
        if amounts and figures.final_price_is_sure:
            yield name, currency, context.paid(amounts.median)
    for kind in HOLD_KINDS:
        prices = [price for each in figures.held if each.kind == kind for price in each.prices]
        if prices or "partial-input" not in figures.doubts:
            yield "held_nodes", {"kind": kind}, len(prices)
        if kind in ("blocked", "protected") and None not in prices and "partial-input" not in figures.doubts:
            yield "held_hourly_cost", {"kind": kind, **currency}, context.amount(known_sum(prices))


def _sample(name: str, labels: dict[str, str], value: float) -> str:
    # prometheus_client would replace only these few lines, and add a package to every archive.
    pairs = ",".join(f'{key}="{_label_value(text)}"' for key, text in labels.items())
    return f"{_PREFIX}{name}{{{pairs}}} {round(value, 6)}"


def _label_value(text: str) -> str:
    return sanitise(text, keep="\n").replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
