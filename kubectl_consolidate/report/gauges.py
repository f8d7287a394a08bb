"""`summary` in Prometheus's text format. A figure that is not known has no sample, so it never reads as 0.

prometheus_client would replace only the few lines of `_sample`, and add a package to every archive.
"""

from collections.abc import Iterator, Sequence

from kubectl_consolidate.analysis.summary import DOUBTS, HOLD_KINDS, ClusterFigures, ClusterSummary
from kubectl_consolidate.catalog.money import known_sum
from kubectl_consolidate.findings.warnings import ControllerNotRunning
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import sanitise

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


def context_of(figures: ClusterFigures, discount: float) -> Context:
    return Context.of(figures.snapshot, figures.source, discount, commitments=figures.commitments)


def summary_gauges(clusters: Sequence[ClusterSummary], discount: float) -> str:
    lines = {name: [f"# HELP {_PREFIX}{name} {text}", f"# TYPE {_PREFIX}{name} gauge"] for name, text in _HELP.items()}
    for cluster in clusters:
        samples = _samples(cluster.figures, discount) if cluster.figures else [("up", {}, 0)]
        for name, labels, value in samples:
            lines[name].append(_sample(name, {"context": cluster.name, **labels}, value))
    return "".join(f"{line}\n" for family in lines.values() if family[2:] for line in family)


def _samples(figures: ClusterFigures, discount: float) -> Iterator[_Sample]:
    context, currency = context_of(figures, discount), {"currency": figures.source.currency}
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
    pairs = ",".join(f'{key}="{_escaped(text)}"' for key, text in labels.items())
    return f"{_PREFIX}{name}{{{pairs}}} {round(value, 6)}"


def _escaped(text: str) -> str:
    return sanitise(text, keep="\n").replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
