"""Cron schedules in the dialect of robfig/cron, which both Karpenter's budgets and CronJobs use."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo

from kubectl_consolidate.value import Value

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_SEARCH_YEARS = 5
_TERM = re.compile(r"(?:[*?]|(?P<low>\w+)(?:-(?P<high>\w+))?)(?:/(?P<step>\d+))?", re.ASCII)


class _Field(Value):
    name: str
    low: int
    high: int
    words: tuple[str, ...] = ()


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of month", 1, 31),
    _Field("month", 1, 12, ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")),
    _Field("day of week", 0, 6, ("sun", "mon", "tue", "wed", "thu", "fri", "sat")),
)


class Schedule(Value):
    """Each field is `*` if unrestricted, else a list of numeric ranges, on which all cron dialects agree."""

    minute: str
    hour: str
    day: str
    month: str
    weekday: str

    def __str__(self) -> str:
        return f"{self.minute} {self.hour} {self.day} {self.month} {self.weekday}"


def parse_schedule(text: str) -> Schedule:
    """Parse a schedule, or raise ValueError. Only `parse_zoned_schedule` allows a time zone prefix."""
    fields = _MACROS.get(text.strip(), text).split()
    if len(fields) != len(_FIELDS):
        raise ValueError(f"expected {len(_FIELDS)} fields or a macro such as @daily, found {text!r}")
    return Schedule(*map(_normalized, fields, _FIELDS))


def parse_zoned_schedule(text: str, time_zone: str = "") -> tuple[Schedule, tzinfo]:
    """Return a CronJob's schedule and zone. A `TZ=` prefix beats `timeZone`; with neither, UTC. Raise ValueError."""
    if text.startswith(("TZ=", "CRON_TZ=")):
        prefix, _, text = text.partition(" ")
        time_zone = prefix.partition("=")[2]
    if not time_zone:
        return parse_schedule(text), UTC
    from zoneinfo import ZoneInfo

    try:
        return parse_schedule(text), ZoneInfo(time_zone)
    except (KeyError, OSError, RecursionError):  # zoneinfo recurses once for each / in the name.
        raise ValueError(f"unknown time zone {time_zone!r}") from None


def firings(schedule: Schedule, after: float, zone: tzinfo = UTC) -> Iterator[float]:
    """Yield every firing strictly after a time, ending where robfig/cron gives up its search."""
    from cronsim import CronSim, CronSimError

    previous = datetime.fromtimestamp(after, zone)
    try:
        # With a seconds field cronsim, like robfig/cron, skips a time that daylight saving removes.
        moments = CronSim(f"0 {schedule}", previous)
    except CronSimError:  # a date that never comes, such as 30 February
        return
    for moment in moments:
        if moment.year > previous.year + _SEARCH_YEARS:
            return
        yield moment.timestamp()
        previous = moment


def next_firing(schedule: Schedule, after: float) -> float | None:
    """Return the first firing strictly after a time; None if there is none within five years."""
    return next(firings(schedule, after), None)


def _normalized(text: str, field: _Field) -> str:
    terms = [_normalized_term(term, field) for term in text.split(",") if term]
    if not terms:
        raise ValueError(f"bad {field.name} {text!r}")
    return "*" if "*" in terms else ",".join(terms)


def _normalized_term(term: str, field: _Field) -> str:
    match = _TERM.fullmatch(term)
    if match is None:
        raise ValueError(f"bad {field.name} {term!r}")
    step = int(match["step"] or 1)
    low, high = field.low, field.high
    if match["low"]:
        low = _number(match["low"], field)
        if match["high"]:
            high = _number(match["high"], field)
        elif not match["step"]:
            high = low
    elif step == 1:
        return "*"
    if not (step and field.low <= low <= high <= field.high):
        raise ValueError(f"bad {field.name} {term!r}: use {field.low} to {field.high}, in rising order")
    return f"{low}-{high}/{step}"


def _number(word: str, field: _Field) -> int:
    if word.lower() in field.words:
        return field.low + field.words.index(word.lower())
    if not word.isdigit():
        raise ValueError(f"bad {field.name} {word!r}")
    return int(word)
