"""`snapshot` saves a cluster so that a replay needs no other flag."""

import gzip
import json
import os
import stat
from pathlib import Path

import pytest

from kubectl_consolidate.cli.loading import load
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.writing import write_atomically
from tests.support import objects as o
from tests.support.cli import run
from tests.support.every_field import churn_record, every_field
from tests.support.options import options_of

TESTS = Path(__file__).parents[1]
PRICES = str(TESTS / "conformance/metrics.txt")
SAMPLE = TESTS / "samples/snapshot-v1.json"


@pytest.fixture
def dump(tmp_path):
    path = tmp_path / "dump.json"
    path.write_text(json.dumps(o.as_list(every_field())))
    return str(path)


def saved(dump, *flags, name="saved.json"):
    path = Path(dump).with_name(name)
    result = run("snapshot", path, "-f", dump, *flags)
    assert (result.status, result.out) == (0, ""), result.err
    return path


def test_a_replay_needs_none_of_the_flags_given_at_capture(dump, tmp_path):
    prices = tmp_path / "metrics.txt"
    counter = 'karpenter_voluntary_disruption_consolidation_timeouts_total{consolidation_type="multi"} 4\n'
    prices.write_text(Path(PRICES).read_text() + counter + 'karpenter_build_info{version="1.12.0"} 1\n')
    flags = {
        "prices": str(prices),
        "now": "2026-09-15T13:00:00.25Z",
        "karpenter_version": "1.9.1",
        "feature_gates": "SpotToSpotConsolidation=true",
    }
    path = saved(dump, *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items()))
    original, replayed = load(options_of(files=(dump,), **flags)), load(options_of(files=(str(path),)))
    assert replayed.snapshot == original.snapshot
    assert (replayed.pricing.metrics, replayed.pricing.source) == (original.pricing.metrics, original.pricing.source)
    assert (replayed.snapshot.settings.version, replayed.snapshot.counters.timeouts) == ((1, 9, 1), {"multi": 4})


@pytest.mark.parametrize("command", [("why", "--all"), ("plan",), ("churn",)], ids=" ".join)
@pytest.mark.slow
def test_a_replay_gives_the_same_report(tmp_path, command):
    inputs = ("-f", TESTS / "conformance/cases/mixed-000/cluster.json.gz", "--prices", PRICES, "--now", o.NOW)
    assert run("snapshot", tmp_path / "saved.json.gz", *inputs).status == 0
    replayed = run(*command, "-o", "json", "-f", tmp_path / "saved.json.gz")
    assert replayed.json() == run(*command, "-o", "json", *inputs).json()


def test_a_churn_recording_is_saved_too(dump, tmp_path):
    recording = tmp_path / "churn.jsonl"
    recording.write_text(json.dumps(churn_record()))
    original = load(options_of(files=(dump, str(recording)))).snapshot
    assert original.recording.claims
    assert load(options_of(files=(str(saved(dump, "-f", recording)),))).snapshot == original


def test_flags_still_override_a_replay(dump):
    replayed = load(
        options_of(files=(str(saved(dump)),), now="2027-01-01T00:00:00Z", karpenter_version="1.3.3")
    ).snapshot
    assert (replayed.now, replayed.settings.version) == (1_798_761_600, (1, 3, 3))


def test_no_env_value_argument_or_unused_annotation_is_saved(dump):
    assert "hunter2" in Path(dump).read_text()
    assert "hunter2" not in saved(dump).read_text()


def test_the_same_cluster_gives_the_same_bytes(dump):
    first = saved(dump, name="first.gz").read_bytes()
    Path(dump).write_text(json.dumps(o.as_list(every_field()[::-1]), sort_keys=True))
    assert saved(dump, name="second.gz").read_bytes() == first
    assert run("snapshot", "-", "-f", "-", stdin=first).out == gzip.decompress(first).decode()


@pytest.mark.posix
def test_only_its_owner_can_read_it_even_if_it_replaces_a_public_file(dump, tmp_path):
    (tmp_path / "saved.json").touch(0o644)
    assert stat.S_IMODE(saved(dump).stat().st_mode) == 0o600


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    def pieces():
        yield "{"
        raise OSError(28, "No space left on device")

    (tmp_path / "saved.json").write_text("old")
    with pytest.raises(ConsolidateError, match=r"cannot write .*saved\.json: No space left"):
        write_atomically(str(tmp_path / "saved.json"), pieces())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("saved.json", "old")]


@pytest.mark.posix
def test_it_replaces_neither_its_input_nor_anything_but_a_file(dump, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "is also an input" in run("snapshot", dump, "-f", dump).err
    assert "not a regular file" in run("snapshot", tmp_path / "pipe", "-f", dump).err
    assert "folder does not exist" in run("snapshot", tmp_path / "absent/saved.json", "-f", dump).err


@pytest.mark.parametrize("name", ["saved.json", "saved.json.gz"])
def test_it_replaces_only_an_earlier_snapshot(dump, tmp_path, name):
    (tmp_path / name).write_bytes(Path(dump).read_bytes())
    assert run("snapshot", tmp_path / name, "-f", dump).status == 1
    assert (tmp_path / name).read_bytes() == Path(dump).read_bytes()
    (tmp_path / name).write_bytes(SAMPLE.read_bytes())
    assert saved(dump, name=name).read_bytes() == saved(dump, name=name).read_bytes() != SAMPLE.read_bytes()


def test_no_other_components_text_is_saved():
    node = o.managed_node("a")
    checked = next(raw for raw in o.flatten(node) if raw["kind"] == "Node")
    checked["status"]["conditions"].append({"type": "Check", "status": "True", "message": "hunter2"})
    reasons = [
        ("Pod/shop/api", "ScheduledBackup"),
        ("Backup/shop/db", "Scheduled"),
        ("User/shop/a", "SuccessfulCreate"),
    ]
    events = [o.event(about, reason, "hunter2", component="other") for about, reason in reasons]
    placed = o.event("Pod/shop/api", "Scheduled", "Successfully assigned shop/api to a", component="scheduler")
    text = run("snapshot", "-", "-f", "-", stdin=json.dumps(o.as_list(checked, events, placed))).out
    assert ("hunter2" in text, "Successfully assigned" in text) == (False, True)


def test_the_sample_of_format_1_is_still_read():
    inputs = load(options_of(files=(str(SAMPLE),)))
    snapshot, pricing = inputs.snapshot, inputs.pricing
    assert (snapshot.now, snapshot.context, snapshot.settings.version) == (o.NOW_SECONDS, "prod", (1, 14, 1))
    assert (snapshot.settings.vm_memory_overhead, snapshot.settings.gates) == (0.06, {"SpotToSpotConsolidation": True})
    assert [(pod.key, pod.node_name) for pod in snapshot.pods] == [("shop/api-5d9f-0", "node-a")]
    assert snapshot.unreadable == {"Event": "list events"}
    assert pricing.metrics["m6i.large"]["us-east-1a", "on-demand"] == (0.096, True)


def edited(tmp_path, patch):
    path = tmp_path / "edited.json"
    path.write_text(json.dumps(o.merged(json.loads(SAMPLE.read_text()), patch)))
    return str(path)


def test_a_field_that_was_not_captured_is_not_taken_for_an_unset_one(tmp_path):
    spec = [field for field in json.loads(SAMPLE.read_text())["fields"]["PodSpec"] if field != "overhead"]
    older = edited(tmp_path, {"fields": {"CapacityBuffer": None, "PodSpec": spec}})
    warning = load(options_of(files=(older,))).snapshot.warnings[-1].text
    assert "CapacityBuffer" in warning and "PodSpec.overhead" in warning and "did not capture" in warning


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        (
            {"formatVersion": 4, "items": [7]},
            "the snapshot has format 4, and this release reads formats 1 to 3; upgrade",
        ),
        ({"capturedAt": "noon"}, "capturedAt: 'noon' is not an RFC 3339 time"),
        ({"items": None}, "the snapshot has no items"),
        ({"settings": {"vmMemoryOverhead": "x"}}, "settings.vmMemoryOverhead: expected a number"),
        ({"metrics": {"offerings": {"m6i.large": [[1]]}}}, "metrics: the stored prices are malformed"),
    ],
)
def test_a_damaged_or_newer_snapshot_is_refused(tmp_path, patch, cause):
    with pytest.raises(ConsolidateError, match=f"edited.json: {cause}"):
        load(options_of(files=(edited(tmp_path, patch),)))


def test_two_different_snapshots_are_not_mixed(tmp_path):
    assert load(options_of(files=(str(SAMPLE), edited(tmp_path, {})))).snapshot.context == "prod"
    with pytest.raises(ConsolidateError, match="a different snapshot from"):
        load(options_of(files=(str(SAMPLE), edited(tmp_path, {"context": "staging"}))))
