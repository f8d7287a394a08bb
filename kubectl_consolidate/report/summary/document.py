"""The JSON of `summary`."""

from collections.abc import Sequence

from kubectl_consolidate import API_VERSION
from kubectl_consolidate.analysis.summary import ClusterFigures, ClusterSummary, HeldNodes
from kubectl_consolidate.report.context import Context, Json
from kubectl_consolidate.report.ranges import bill_range_json, money_range_json


def context_of(figures: ClusterFigures, discount: float) -> Context:
    return Context.of(figures.snapshot, figures.source, discount, commitments=figures.commitments)


def summary_json(clusters: Sequence[ClusterSummary], discount: float) -> Json:
    items = [
        {"context": each.name, **(_figures(each.figures, discount) if each.figures else {"error": each.error})}
        for each in clusters
    ]
    return {"apiVersion": API_VERSION, "kind": "Summary", "items": items}


def _figures(figures: ClusterFigures, discount: float) -> Json:
    context, price = context_of(figures, discount), figures.price
    forecasts = {
        "finalPrice": figures.final_price,
        "safeSavings": figures.safe_savings,
        "decisionSavings": figures.decision_savings,
    }
    known = {key: amounts for key, amounts in forecasts.items() if amounts}
    bill = {key: bill_range_json(amounts) for key, amounts in known.items()}
    optional = {
        "bill": figures.commitments and price and {"price": price.total, **bill},
        "estimated": figures.is_estimate,
        "doubts": list(figures.doubts),
        "unpricedNodes": figures.now.unpriced,
        "notTested": figures.not_tested,
    }
    header = context.header("Summary")
    return {
        "nodes": figures.now.nodes,
        **({"price": context.amount(price)} if price else {}),
        **{key: money_range_json(amounts, context) for key, amounts in known.items()},
        "decisions": figures.decisions,
        "stuck": [{**_held(each), "kind": each.kind} for each in figures.stuck],
        "protected": [_held(each) for each in figures.held if each.kind == "protected"],
        **{key: value for key, value in optional.items() if value},
        **{key: value for key, value in header.items() if key not in ("apiVersion", "kind", "context")},
    }


def _held(held: HeldNodes) -> Json:
    return {"code": held.code, "nodes": len(held.prices)}
