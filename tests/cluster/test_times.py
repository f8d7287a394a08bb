import pytest

from kubectl_consolidate.cluster.times import format_time, parse_duration, parse_time

NOON = 1_789_473_600


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("0s", 0), ("90s", 90), ("1h30m", 5400), ("1.5h", 5400), (".5m", 30), ("300ms", 0.3), ("-2m3s", -123)],
)
def test_durations_are_read_as_go_reads_them(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "1d", "1h 30m", "1H", "m", ".s", "Never", "1h-5m", "9999999h"])
def test_other_durations_are_refused(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("2026-09-15T12:00:00Z", NOON),
        ("2026-09-15t12:00:00z", NOON),
        ("2026-09-15T14:00:00+02:00", NOON),
        ("2026-09-15T14:00:00+0200", NOON),
        ("2026-09-15T12:00:00.250000000Z", NOON + 0.25),
    ],
)
def test_times_are_rfc_3339(text, seconds):
    assert parse_time(text) == seconds


@pytest.mark.parametrize("text", ["", "2026-09-15", "2026-09-15T12:00:00", "2026-02-30T12:00:00Z", "yesterday"])
def test_a_time_needs_a_real_date_and_a_zone(text):
    with pytest.raises(ValueError, match="RFC 3339"):
        parse_time(text)


def test_times_are_written_in_utc_to_the_second():
    assert format_time(NOON + 0.9) == "2026-09-15T12:00:00Z"
