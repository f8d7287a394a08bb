from itertools import islice

import pytest

from kubectl_consolidate.cluster.times import (
    firings,
    format_time,
    next_firing,
    parse_schedule,
    parse_time,
    parse_zoned_schedule,
)

TUESDAY_NOON = parse_time("2026-09-15T12:00:00Z")


def first_firings(text, count, after=TUESDAY_NOON, time_zone=""):
    schedule, zone = parse_zoned_schedule(text, time_zone)
    return [format_time(at)[5:16] for at in islice(firings(schedule, after, zone), count)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("*/15 * * * *", ["09-15T12:15", "09-15T12:30"]),
        ("50/5 12 * * ?", ["09-15T12:50", "09-15T12:55", "09-16T12:50"]),
        ("0 9 * * Fri,mon", ["09-18T09:00", "09-21T09:00"]),
        ("0 0 1 OCT-dec/2 *", ["10-01T00:00", "12-01T00:00"]),
        ("@weekly", ["09-20T00:00"]),
        ("0 0 * * 5/2", ["09-18T00:00", "09-25T00:00"]),  # the step ends at Saturday, and never reaches a 7
        ("0 0 17 * 3", ["09-16T00:00", "09-17T00:00"]),  # two restricted day fields: either
        ("0 0 */10 * 3", ["09-16T00:00", "09-21T00:00"]),  # a star with a step is restricted
        ("0 0 */1 * 3", ["09-16T00:00", "09-23T00:00"]),
        ("0 0 30 2 3", ["02-03T00:00"]),
    ],
)
def test_a_schedule_fires_as_in_robfig_cron(text, expected):
    assert first_firings(text, len(expected)) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "* * * *", "* * * * * *", "@reboot", "TZ=UTC 0 0 * * *", ", * * * *"),
        *("60 * * * *", "* * 0 * *", "* * * * 7", "5-1 * * * *", "*/0 * * * *", "* * L * *", "* * * * 1#2"),
    ],
)
def test_a_schedule_that_robfig_cron_refuses_is_refused(text):
    with pytest.raises(ValueError, match=r"bad|expected"):
        parse_schedule(text)


def test_a_date_that_never_comes_has_no_firing():
    assert next_firing(parse_schedule("0 0 30 2 *"), TUESDAY_NOON) is None


def test_a_prefix_beats_the_time_zone_field():
    assert first_firings("0 9 * * *", 1, time_zone="Asia/Tokyo") == ["09-16T00:00"]
    assert first_firings("CRON_TZ=America/New_York 0 9 * * *", 1, time_zone="Asia/Tokyo") == ["09-15T13:00"]


def test_a_time_that_daylight_saving_removes_is_skipped():
    assert first_firings("30 2 * * *", 1, parse_time("2026-03-07T12:00:00Z"), "America/New_York") == ["03-09T06:30"]


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../etc", "Europe", pytest.param("a/" * 3000 + "b", id="deep")])
def test_an_unknown_time_zone_is_refused(zone):
    with pytest.raises(ValueError, match=r"zone|Zone|TZPATH"):
        parse_zoned_schedule("@daily", zone)
