"""The JSON of `churn`."""

from kubectl_consolidate.analysis.churn import ChurnReport
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.history.resets.ranking import NodeChurn, PotentialSavings, WorkloadChurn
from kubectl_consolidate.report.churn.resets import forecast_json, history_json, last_reset_json
from kubectl_consolidate.report.context import Context, Json, time_json
from kubectl_consolidate.report.why.document import node_json


def churn_json(report: ChurnReport, context: Context) -> Json:
    document = context.header("ChurnReport")
    if report.start is not None:
        document["since"] = format_time(report.start)
    document["workloads"] = [_workload_json(row) for row in report.workloads]
    document["items"] = [_node_json(churn, context) for churn in report.nodes]
    return document


def _workload_json(row: WorkloadChurn) -> Json:
    return {
        "workload": str(row.workload),
        "resets": row.resets,
        "nodes": row.nodes,
        "nodesHeld": sorted(row.held),
        "savings": round(row.savings, 12),
        "sharedSavings": round(row.shared_savings, 12),
    }


def _node_json(churn: NodeChurn, context: Context) -> Json:
    node, last, timer = churn.node, churn.whole_history.last, churn.forecast.consolidate_after
    potential = churn.potential or PotentialSavings(None)
    facts = {
        "consolidatable": {
            "marked": node.marked_consolidatable,
            "consolidateAfterSeconds": timer,
            "lastPodEventTime": last and format_time(last.at),
            "eligibleAt": time_json(churn.timer_ends_at),
            "lastResetBy": last and last_reset_json(last),
        },
        "missedReset": churn.missed_reset,
        "held": churn.forecast.starves,
        "savings": potential.savings,
        "otherBlockers": potential.other_blockers or None,
    }
    forecast = {"forecast": forecast_json(churn.forecast)} if node.pool_name in context.snapshot.pools else {}
    return {**node_json(node), **context.data(facts), **forecast, **history_json(churn.history)}
