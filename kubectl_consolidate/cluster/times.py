"""Go durations, RFC 3339 times, and the cron schedules of budgets and CronJobs, in the dialect of robfig/cron."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from kubectl_consolidate.value import Value

_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9}
_NANOSECONDS["h"] = 60 * _NANOSECONDS["m"]
_PART = r"(?=\.?[0-9])([0-9]{0,20})(?:\.([0-9]{0,20}))?(ns|us|µs|μs|ms|s|m|h)"
_DURATION = rf"[+-]?(?:0|(?:{_PART})+)"
_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(?:\.\d+)?(?:[Zz]|[+-]\d\d:?\d\d)", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@lru_cache(maxsize=1024)
def parse_duration(text: str) -> float:
    """Parse what Go's time.ParseDuration does, so there is no unit for days. Raise ValueError."""
    if not re.fullmatch(_DURATION, text):
        raise ValueError(f"{text!r} is not a duration such as 30s, 10m or 1h30m")
    nanoseconds: int = sum(
        int(whole + fraction) * _NANOSECONDS[unit] // 10 ** len(fraction)
        for whole, fraction, unit in re.findall(_PART, text)
    )
    if nanoseconds >= 2**63:
        raise ValueError(f"{text!r} is longer than the longest duration, about 290 years")
    return (-nanoseconds if text.startswith("-") else nanoseconds) / 10**9


def parse_duration_with_days(text: str) -> float:
    """Parse a flag's duration, where `7d` and `1d12h` are natural. Raise ValueError."""
    days = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)d([0-9].*)?", text)
    return float(days[1]) * 86400 + parse_duration(days[2] or "0") if days else parse_duration(text)


@lru_cache(maxsize=16384)
def parse_time(text: str) -> float:
    """Return seconds since the epoch. Raise ValueError."""
    try:
        moment = datetime.fromisoformat(text.upper()) if _TIME.fullmatch(text) else None
    except ValueError:
        moment = None
    # The upper bound leaves room to add any duration and still print the result.
    if moment is None or moment.year >= 9000:
        raise ValueError(f"{text!r} is not an RFC 3339 time such as 2026-09-15T12:00:00Z")
    return moment.timestamp()


def format_time(seconds: float) -> str:
    """Return the time in UTC and to the whole second, as Kubernetes writes times."""
    return (_EPOCH + timedelta(seconds=seconds // 1)).isoformat().replace("+00:00", "Z")


def format_date(seconds: float) -> str:
    return format_time(seconds).partition("T")[0]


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
    """A cron schedule. Each field is `*` or a list of numeric ranges, on which all dialects agree."""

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
