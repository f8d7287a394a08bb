"""The flags that correct what was read act alike on files and on a cluster."""

import json
import time

import pytest

from kubectl_consolidate.cli.loading import load
from kubectl_consolidate.errors import UsageError
from tests.support import objects as o
from tests.support.cli import run
from tests.support.controller import LEADER_METRICS, STANDBY_METRICS, controller_pod
from tests.support.options import options_of
from tests.support.standin import status


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return write_file


@pytest.fixture(params=["live", "file"])
def either(request, server, read, write):
    dump = write("dump.json", json.dumps(o.as_list(server.objects)))
    return read if request.param == "live" else lambda **flags: load(options_of(files=(dump,), **flags))


def test_flags_correct_the_time_the_version_and_the_gates(either):
    snapshot = either(now=o.NOW, karpenter_version="1.6.1", feature_gates="SpotToSpotConsolidation=true").snapshot
    assert (snapshot.now, snapshot.settings.version) == (o.NOW_SECONDS, (1, 6, 1))
    assert snapshot.settings.gates == {"SpotToSpotConsolidation": True}


def test_a_saved_scrape_gives_prices_version_and_counters(either, write):
    inputs = either(prices=write("prices", LEADER_METRICS))
    snapshot, pricing = inputs.snapshot, inputs.pricing
    assert (pricing.source.kind, snapshot.settings.version) == ("controller-metrics", (1, 8, 2))
    assert snapshot.counters.timeouts == {"multi": 3}


def test_warnings_about_prices_join_the_snapshots_and_none_is_printed(either, write, capsys):
    inputs = either(prices=write("prices", STANDBY_METRICS))
    snapshot, pricing = inputs.snapshot, inputs.pricing
    assert pricing.warnings
    assert set(pricing.warnings) <= set(snapshot.warnings)
    assert capsys.readouterr() == ("", "")


def test_a_live_run_is_evaluated_by_the_clock(read):
    before = time.time() // 1
    assert before <= read().snapshot.now <= time.time()


@pytest.mark.parametrize("flag", ["now", "karpenter_version", "feature_gates"])
def test_a_mistyped_flag_is_refused_before_anything_is_read(server, read, flag):
    with pytest.raises(UsageError, match="oops"):
        read(**{flag: "oops"})
    assert server.requests == []


def test_a_replay_with_prices_no_longer_asks_for_them(server, write, tmp_path):
    server.objects.append(controller_pod("karpenter-0"))
    server.faults.update({"metrics": [status(403)], "portforward": [status(403)]})
    saved = str(tmp_path / "saved.json")
    assert "can be given with --prices" in run("snapshot", saved, "--kubeconfig", server.kubeconfig()).err
    replay = load(options_of(files=(saved,), prices=write("prices", LEADER_METRICS)))
    assert "--prices" not in " ".join(map(str, replay.snapshot.warnings))
