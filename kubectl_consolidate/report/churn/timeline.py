"""A node's timer resets and their forecast: as a strip, in words and as JSON."""

from bisect import bisect_right
from itertools import groupby
from math import ceil

from kubectl_consolidate.cluster.recording import Reset
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.history.resets.forecast import TIME_TO_ACT, Forecast
from kubectl_consolidate.history.resets.history import History
from kubectl_consolidate.report.serialiser import Json, if_set, time_json
from kubectl_consolidate.report.terminal import Screen, Span, Style
from kubectl_consolidate.text.phrases import named
from kubectl_consolidate.text.units import duration, go_duration, plural

RESET, RUNNING, MARKED, NOT_KNOWN = "▲", "━", "░", " "
LEGEND = f"{RESET} reset  {RUNNING} timer running  {MARKED} timer run out"
ASSUMPTION = "The forecast assumes that these pods keep landing on this node."

_STYLES: dict[str, Style] = {RESET: "bad", RUNNING: "warn", MARKED: "good", NOT_KNOWN: ""}
_VERBS = {"bound": "was bound", "terminal": "finished", "terminating": "was deleted", None: "changed"}
_WIDEST_STRIP = 76
_RESETS_IN_A_STRIP = 12  # more would run together and hide the gaps
_WORKLOADS_NAMED = 3
_INDENT = 4


def show_churn(screen: Screen, history: History, forecast: Forecast, now: float, *, terse: bool) -> None:
    """Draw the body of a ConsolidateAfter finding: strip, resets by workload, forecast and reach of the evidence."""
    # A single reset makes no timeline.
    is_eventful = screen.wide or forecast.recurring or len(history.resets) > 1
    if is_eventful and history.resets:
        show_strip(screen, history, forecast.consolidate_after, now, indent=_INDENT)
        if not terse:
            screen.line(LEGEND, indent=_INDENT, style="dim")
    if terse and forecast.recurring:
        screen.text(_describe_briefly(history, forecast, now), indent=_INDENT)
        return
    screen.text(describe_resets(history, forecast, now, every=screen.wide), indent=_INDENT)
    if forecast.recurring:
        screen.text(describe_forecast(forecast, now), indent=_INDENT)
    if is_eventful and not terse:
        screen.text(describe_limits(history, now, recurring=forecast.recurring), indent=_INDENT, style="dim")


def _describe_briefly(history: History, forecast: Forecast, now: float) -> str:
    """Say who causes churn that recurs and what comes of it, for a screen that is short of room."""
    if forecast.outcome == "never":
        prediction = f"the timer will never run out: the longest gap is {duration(forecast.longest_gap)}"
    else:
        verdict = _time_needed(forecast) if forecast.starves else "that is enough to act in"
        lasts = duration(forecast.marked_for)
        prediction = f"the mark ({MARKED}) lasts {lasts} at most, the loop in Karpenter's log; {verdict}"
    reach = "" if history.evidence_since is None else f" in {duration(now - history.evidence_since)} of evidence"
    shares = f"{_describe_shares(history, forecast, 1)}{reach}. " if history.by_workload() else ""
    return f"{shares}While the pods keep landing here, {prediction}."


def show_strip(
    screen: Screen, history: History, timer: float | None, now: float, *, indent: int, start: float | None = None
) -> None:
    """Draw `-60m ┊▲━━━░░▲━┊ now`. By default it reaches back as far as single resets can be told apart."""
    window = _window(history, now) if start is None else max(now - start, 1.0)
    label = f"-{duration(window)} ┊"
    cells = strip_cells(history, timer, now - window, now, min(screen.width, _WIDEST_STRIP) - indent - len(label) - 5)
    runs = (Span("".join(run), _STYLES[glyph]) for glyph, run in groupby(cells))
    screen.line(label, *runs, "┊ now", indent=indent)


def strip_cells(history: History, timer: float | None, start: float, end: float, count: int) -> str:
    """Return one glyph for each equal slice of the time from `start` to `end`."""
    times = [reset.at for reset in history.resets]
    step = (end - start) / count
    cells = []
    for index in range(count):
        middle = start + (index + 0.5) * step
        before = bisect_right(times, middle)
        if not before:
            cells.append(NOT_KNOWN)
        elif timer is None:  # Never, or a recording read alone, whose marks are all we know
            changes = bisect_right(history.marks, (middle, True))
            cells.append(MARKED if changes and history.marks[changes - 1].marked else RUNNING)
        elif middle - times[before - 1] < timer:
            cells.append(RUNNING)
        else:
            # Past the evidence, resets may be missing; but none can follow the last.
            known = before == len(times) or middle >= (history.evidence_since or end)
            cells.append(MARKED if known else NOT_KNOWN)
    for at in times:
        if at >= start:
            cells[min(int((at - start) / step), count - 1)] = RESET
    return "".join(cells)


def describe_reset(reset: Reset | None) -> str:
    """Return the last pod change in one phrase: `staging/thanos-store-0 was bound`."""
    if reset is None:
        return "none since the node was initialized"
    if reset.cause == "unknown":
        return "cause unknown"
    phrase = f"{reset.pod} {_VERBS[reset.transition]}" if reset.cause == "pod" else "Karpenter restarted"
    return phrase if reset.certain else f"{phrase} (likely)"


def describe_resets(history: History, forecast: Forecast, now: float, *, every: bool = False) -> str:
    """Say who caused the resets, and the last of them."""
    if history.last is None:
        return "No pod has reset the timer: it runs from when the node was initialized."
    age = now - history.last.at
    last = f"{f'{duration(age)} ago' if age >= 1 else 'just now'}: {describe_reset(history.last)}."
    ranked, most = history.by_workload(), None if every else _WORKLOADS_NAMED
    if history.last.cause == "controller-restart":
        last = f"Last reset {last} That resets every node with a pod; no workload is to blame."
        # Workloads matter here only if they will go on resetting the timer.
        detailed = ranked and (every or forecast.recurring)
        return f"{last} Before that, {_describe_shares(history, forecast, most)}." if detailed else last
    if len(history.resets) == 1 or not ranked:
        owner = f" by {named(ranked[0][0])}," if ranked and ranked[0][0].kind != "Pod" else ""
        return f"Last reset{owner} {last}"
    return f"{_describe_shares(history, forecast, most)}. The last was {last}"


def _describe_shares(history: History, forecast: Forecast, most: int | None) -> str:
    ranked = history.by_workload()
    shown = ranked[:most]
    schedules = {ref: f" ({schedule})" for ref, schedule in forecast.schedules.items()}
    (first, count), *others = [(named(ref) + schedules.get(ref, ""), count) for ref, count in shown]
    parts = [f"{count:,} of {plural(len(history.resets), 'reset')} came from {first}"]
    parts += [f"{count:,} from {name}" for name, count in others]
    if (rest := ranked[len(shown) :]) and most != 1:
        parts.append(f"{sum(count for _, count in rest):,} from {plural(len(rest), 'other workload')}")
    return ", ".join(parts)


def describe_forecast(forecast: Forecast, now: float) -> str:
    """Say what will become of the timer, or nothing if no churn is known to recur."""
    if not forecast.recurring:
        return ""
    if forecast.outcome == "never":
        longest = "the longest gap" if forecast.basis == "schedule" else "the longest gap seen"
        needs, gap = duration(forecast.consolidate_after or 0), duration(forecast.longest_gap)
        return f"The timer will never run out: it needs {needs} of quiet, and {longest} is {gap}. {_workable(forecast)}"
    lasts = duration(forecast.marked_for)
    loop = f"The mark is set for at most {lasts} at a time and then removed, which is the loop in Karpenter's log."
    if forecast.starves:
        return f"{loop} That is too short: the mark wakes nothing, and {_time_needed(forecast)}. {_workable(forecast)}"
    chance = forecast.next_chance_at
    when = f" The next such window opens in {duration(chance - now)}." if chance and chance > now else ""
    return f"{loop} That is long enough to act in.{when}"


def describe_limits(history: History, now: float, *, recurring: bool) -> str:
    """Say what a forecast assumes, and how far back the evidence reaches."""
    evidence = "There are no pod events, so only pods that still exist are evidence."
    if history.evidence_since is not None:
        covers = "covers the node's whole" if history.whole_life else "reaches back"
        evidence = f"Evidence {covers} {duration(now - history.evidence_since)}."
    return f"{ASSUMPTION} {evidence}" if recurring else evidence


def _time_needed(forecast: Forecast) -> str:
    return f"Karpenter can sleep for {duration(forecast.sleep)} here and needs {TIME_TO_ACT}s to act"


def _workable(forecast: Forecast) -> str:
    timer = forecast.workable_timer
    if not timer:
        return "Karpenter sleeps between passes, so only 0s, which ignores pod changes, is sure to work."
    return f"The largest consolidateAfter that leaves Karpenter time to wake and act is {go_duration(timer)}."


def _window(history: History, now: float) -> float:
    """Return the time back to the oldest reset worth drawing, rounded up to a figure with one unit."""
    covered = [reset.at for reset in history.resets if reset.at >= (history.evidence_since or 0)]
    times = covered or [reset.at for reset in history.resets[-1:]] or [now]
    seconds = max(now - times[-_RESETS_IN_A_STRIP:][0], 1.0)
    unit = 86_400 if seconds > 86_400 else 3600 if seconds > 3600 else 60
    return ceil(seconds / unit) * unit


def last_reset_json(reset: Reset) -> Json:
    """Return the `lastResetBy` of a report."""
    if reset.cause == "pod":
        confidence = "certain" if reset.certain else "likely"
        return {"pod": reset.pod, "transition": reset.transition, "owner": str(reset.owner), "confidence": confidence}
    inferred = reset.cause == "controller-restart" and not reset.certain
    return {"cause": reset.cause, "confidence": "likely"} if inferred else {"cause": reset.cause}


def history_json(history: History) -> Json:
    marks = [{"time": format_time(mark.at), "marked": mark.marked} for mark in history.marks]
    return {
        "resets": [{"time": format_time(reset.at), **last_reset_json(reset)} for reset in history.resets],
        "resetsByWorkload": [{"workload": str(ref), "resets": count} for ref, count in history.by_workload()],
        **if_set({"evidenceSince": time_json(history.evidence_since), "consolidatableChanges": marks}),
    }


def forecast_json(forecast: Forecast) -> Json:
    if not forecast.recurring:
        return {"outcome": forecast.outcome}
    return {
        "outcome": forecast.outcome,
        "basis": forecast.basis,
        "workloads": [str(ref) for ref in forecast.culprits],
        "longestGapSeconds": forecast.longest_gap,
        "longestMarkedSeconds": forecast.marked_for,
        "largestConsolidateAfterSeconds": forecast.workable_timer,
        **if_set({"nextWindowAt": time_json(forecast.next_chance_at)}),
    }
