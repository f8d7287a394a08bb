"""Timer resets and forecasts as JSON. Durations are in seconds."""

from kubectl_consolidate.cluster.recording import Reset
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.history.resets.forecast import Forecast
from kubectl_consolidate.history.resets.history import History
from kubectl_consolidate.report.context import Json


def last_reset_json(reset: Reset) -> Json:
    """Return the `lastResetBy` of a report."""
    if reset.cause == "pod":
        confidence = "certain" if reset.certain else "likely"
        return {"pod": reset.pod, "transition": reset.transition, "owner": str(reset.owner), "confidence": confidence}
    inferred = reset.cause == "controller-restart" and not reset.certain
    return {"cause": reset.cause, "confidence": "likely"} if inferred else {"cause": reset.cause}


def history_json(history: History) -> Json:
    """`resets`, oldest first, `resetsByWorkload`, most first, and what else is known."""
    document: Json = {
        "resets": [{"time": format_time(reset.at), **last_reset_json(reset)} for reset in history.resets],
        "resetsByWorkload": [{"workload": str(ref), "resets": count} for ref, count in history.by_workload()],
    }
    if history.evidence_since is not None:
        document["evidenceSince"] = format_time(history.evidence_since)
    if history.marks:
        document["consolidatableChanges"] = [
            {"time": format_time(at), "marked": marked} for at, marked in history.marks
        ]
    return document


def forecast_json(forecast: Forecast) -> Json:
    document: Json = {"outcome": forecast.outcome}
    if not forecast.recurring:
        return document
    document |= {
        "basis": forecast.basis,
        "workloads": [str(ref) for ref in forecast.culprits],
        "longestGapSeconds": forecast.longest_gap,
        "longestMarkedSeconds": forecast.marked_for,
        "largestConsolidateAfterSeconds": forecast.workable_timer,
    }
    if forecast.next_chance_at is not None:
        document["nextWindowAt"] = format_time(forecast.next_chance_at)
    return document
