"""Go durations and RFC 3339 times, as seconds."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9}
_NANOSECONDS["h"] = 60 * _NANOSECONDS["m"]
_PART = r"(?=\.?[0-9])([0-9]{0,20})(?:\.([0-9]{0,20}))?(ns|us|µs|μs|ms|s|m|h)"
_DURATION = rf"[+-]?(?:0|(?:{_PART})+)"
_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(?:\.\d+)?(?:[Zz]|[+-]\d\d:?\d\d)", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@lru_cache(maxsize=1024)
def parse_duration(text: str) -> float:
    """Accept what Go's time.ParseDuration does, so there is no unit for days. Raise ValueError."""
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
    """For flags, where `7d` and `1d12h` are natural. Raise ValueError."""
    days = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)d([0-9].*)?", text)
    return float(days[1]) * 86400 + parse_duration(days[2] or "0") if days else parse_duration(text)


@lru_cache(maxsize=16384)
def parse_time(text: str) -> float:
    """Seconds since the epoch. Raise ValueError."""
    try:
        moment = datetime.fromisoformat(text.upper()) if _TIME.fullmatch(text) else None
    except ValueError:
        moment = None
    # The upper bound leaves room to add any duration and still print the result.
    if moment is None or moment.year >= 9000:
        raise ValueError(f"{text!r} is not an RFC 3339 time such as 2026-09-15T12:00:00Z")
    return moment.timestamp()


def format_time(seconds: float) -> str:
    """In UTC and to the whole second, as Kubernetes writes times."""
    return (_EPOCH + timedelta(seconds=seconds // 1)).isoformat().replace("+00:00", "Z")


def format_date(seconds: float) -> str:
    return format_time(seconds).partition("T")[0]
