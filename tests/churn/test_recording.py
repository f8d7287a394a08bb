import json
from pathlib import Path

import pytest

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import MarkChange, Period, Reset, WatchEvent
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.files.reader import read_files
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.sources.recording import Recorder
from tests.support import objects as k
from tests.support.churn import at, node, replica, told

SAMPLE = Path(__file__).parents[1] / "samples" / "churn-recording-v1.jsonl"
LATER = WatchEvent("c-claim", "c", "default", Reset(k.NOW_SECONDS, "pod", "ci/x", "terminal", Ref("Job", "ci", "x")))


def read(*paths):
    return read_files(map(str, paths), Collector()).recording


def append(path, *entries):
    recorder = Recorder(str(path))
    for entry in entries:
        recorder.write(entry)
    recorder.close()


def test_the_first_format_is_still_read():
    recording = read(SAMPLE)
    assert list(map(told, recording.claims["a-claim"].resets)) == [
        "10800s ago CronJob/default/report bound certain",
        "9000s ago controller-restart likely",
        "7200s ago CronJob/default/report bound certain",
        "3600s ago CronJob/default/report bound certain",
    ]
    assert recording.claims["a-claim"].marks[0] == MarkChange(k.NOW_SECONDS - 10_200, marked=True)
    assert recording.spans == (Period(k.NOW_SECONDS - 11_000, k.NOW_SECONDS),)


@pytest.mark.posix
def test_what_is_recorded_is_read_back_and_is_private(tmp_path):
    append(tmp_path / "new.jsonl", LATER)
    assert read(tmp_path / "new.jsonl").claims["c-claim"].resets == (LATER.change,)
    assert (tmp_path / "new.jsonl").stat().st_mode & 0o077 == 0


def test_overlapping_recordings_count_each_reset_once(tmp_path):
    (tmp_path / "copy.jsonl").write_bytes(SAMPLE.read_bytes())
    assert read(SAMPLE, tmp_path / "copy.jsonl") == read(SAMPLE)


def test_a_file_cut_anywhere_keeps_its_whole_lines_and_can_be_appended_to(tmp_path):
    first, second = SAMPLE.read_bytes().splitlines(keepends=True)[:2]
    path = tmp_path / "cut.jsonl"
    for length in range(len(second) + 1):
        path.write_bytes(first + second[:length])
        before = read(path).claims["a-claim"]
        assert (len(before.resets), len(before.marks)) == (1, int(length >= len(second) - 1))
        append(path, LATER)
        assert read(path).claims["a-claim"] == before
        assert json.loads(path.read_text().splitlines()[-1])["node"] == "c"


def test_another_kind_of_file_is_never_appended_to(tmp_path):
    path = tmp_path / "cluster.json"
    path.write_text('{"apiVersion": "v1"')
    with pytest.raises(ConsolidateError, match="is not a churn recording"):
        append(path, LATER)
    assert path.read_text() == '{"apiVersion": "v1"'


def changed_sample(folder, **changes):
    path = folder / "changed.jsonl"
    path.write_text(json.dumps(k.merged(json.loads(SAMPLE.read_text().splitlines()[0]), changes)))
    return path


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"version": 2}, "format 2, and this release reads 1"),
        ({"time": "noon"}, "'noon' is not an RFC 3339 time"),
        ({"nodeClaim": None}, "has no 'nodeClaim'"),
        ({"owner": "report"}, "not KIND/NAMESPACE/NAME"),
        ({"transition": "born"}, "not one of bound, terminal, terminating"),
        ({"pod": 7}, "malformed"),
    ],
)
def test_a_bad_line_names_the_file_and_the_cause(tmp_path, changes, complaint):
    with pytest.raises(ConsolidateError, match=f"changed.jsonl: .*{complaint}"):
        read(changed_sample(tmp_path, **changes))


def test_unknown_types_of_line_are_ignored(tmp_path):
    assert read(SAMPLE, changed_sample(tmp_path, type="future")) == read(SAMPLE)


def test_raw_watch_events_are_replayed(tmp_path):
    events = [(100, "ADDED", node()[1]), (60, "ADDED", replica("api", "aaaaa", 60)), (60, "MODIFIED", node(60)[1])]
    lines = (json.dumps({"receivedAt": at(ago), "type": kind, "object": raw}) for ago, kind, raw in events)
    (tmp_path / "watch.jsonl").write_text("\n".join(lines))
    (reset,) = read(tmp_path / "watch.jsonl").claims["a-claim"].resets
    assert told(reset) == "60s ago Deployment/default/api bound certain"
