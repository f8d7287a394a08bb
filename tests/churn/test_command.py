"""`churn` as its user reads it."""

import json
import re
from pathlib import Path

import pytest

from tests.support import objects as k
from tests.support.churn import an_hour_of_events, node, replica, surviving_run
from tests.support.cli import run

TESTS = Path(__file__).parents[1]
RECORDING = TESTS / "samples" / "churn-recording-v1.jsonl"
M6I_LARGE, M6I_4XLARGE = 0.096, 0.768


def reports(name="report", schedule="*/15 * * * *", on="a"):
    runs = [surviving_run(name, started, runtime=5, on=on) for started in (2820, 1920, 1020, 120)]
    return [k.cronjob(name, schedule), runs]


def starved(timer="60m"):
    """A large node with one small pod, which a CronJob visits every 15 minutes."""
    pool = k.basics(consolidate_after=timer, instance_types=["m6i.large", "m6i.4xlarge"])
    resident = k.pod("db-0", "a", owner="StatefulSet/db", labels={"app": "db"})
    return [pool, node(120, instance_type="m6i.4xlarge"), resident, reports(), an_hour_of_events(), k.pdb("none")]


def calm():
    """A full node of another NodePool, reset once."""
    return [
        k.nodepool("calm", consolidate_after="10m"),
        node(60, "b", pool="calm"),
        replica("api", "x", 60, "b", cpu="3900m"),
    ]


def ask(objects, *args, command="churn", **options):
    flags = ("-f", "-", "--now", k.NOW, "--prices", TESTS / "conformance" / "metrics.txt")
    return run(command, *flags, *args, stdin=json.dumps(k.as_list(objects)), **options)


def prose(result):
    assert result.status == 0, result.err
    return " ".join(result.out.split())


@pytest.mark.parametrize("command", ["churn", "why"])
def test_an_hour_long_timer_and_a_cron_job_every_15_minutes(command):
    text = prose(ask(starved(), "a", "-o", "wide", command=command))
    assert "4 of 5 resets came from CronJob default/report (*/15 * * * *)" in text
    assert "The timer will never run out: it needs 1h of quiet, and the longest gap is 15m." in text
    assert "The largest consolidateAfter that leaves Karpenter time to wake and act is 9m." in text
    assert "assumes that these pods keep landing on this node" in text
    assert "Evidence reaches back 1h." in text
    assert "$491/month" in text


def test_a_window_too_short_to_act_in_is_warned_of():
    text = prose(ask(starved("14m40s")))
    assert "The mark is set for at most 20s at a time" in text
    assert "the mark wakes nothing, and Karpenter can sleep for 5m" in text


def test_a_mark_that_stays_long_enough_holds_nothing():
    text = prose(ask(starved("9m")))
    assert text.startswith("Pod churn does not hold this node.")
    assert "at most 6m at a time" in text
    assert "The next such window opens in 7m." in text


def test_the_strip_is_drawn_to_scale_in_80_columns_and_without_unicode():
    result = ask(starved("10m"), "--since", "32m", encoding="ascii")
    # A column is about 30 s: the timer runs for 10m after each reset, and has run out for the next 5m.
    assert re.search(r"^  -32m \|(\^={18,20}\.{9,10}){2}\^={3}\| now$", result.out, re.MULTILINE)
    assert max(map(len, result.out.splitlines())) <= 80


@pytest.mark.parametrize("command", ["churn", "why"])
def test_a_restart_blames_no_workload(command):
    objects = [calm(), k.basics(), replica("web", "y", 900, "b"), k.lease(acquired=k.ago("60s"))]
    text = prose(ask(objects, "b", command=command))
    assert "Last reset 1m ago: Karpenter restarted. That resets every node with a pod; no workload is to blame." in text


def test_money_held_is_the_saving_and_not_the_price():
    report = ask([starved(), calm()], "-o", "json").json()
    first, *others = report["workloads"]
    assert report["kind"] == "ChurnReport"
    assert first == {
        "workload": "CronJob/default/report",
        "resets": 4,
        "nodes": 1,
        "nodesHeld": ["a"],
        "savings": pytest.approx(M6I_4XLARGE - M6I_LARGE),
        "sharedSavings": 0,
    }
    assert others
    assert not any(row["nodesHeld"] for row in others)
    held, free = report["items"]
    assert (held["held"], free["held"], held["forecast"]["largestConsolidateAfterSeconds"]) == (True, False, 540)
    assert free["consolidatable"]["lastResetBy"] == {
        "pod": "default/api-5d9f-x",
        "transition": "bound",
        "owner": "Deployment/default/api",
        "confidence": "certain",
    }


@pytest.mark.parametrize("also", [k.pdb("db"), reports("audit")], ids=["a PDB", "another CronJob"])
def test_a_saving_that_needs_a_second_change_is_shared(also):
    rows = {row["workload"]: row for row in ask([starved(), also], "-o", "json").json()["workloads"]}
    row = rows["CronJob/default/report"]
    assert (row["savings"], row["sharedSavings"]) == (0, pytest.approx(M6I_4XLARGE - M6I_LARGE))


def test_a_dump_without_cron_jobs_says_that_no_schedule_was_checked():
    objects = [each for each in k.flatten(starved()) if each["kind"] != "CronJob"]
    assert "so their schedules are not in the forecasts" in ask(objects).err
    assert "schedules" not in ask(starved()).err


def test_since_limits_the_resets_but_not_the_forecast():
    (item,) = ask(starved(), "--since", "20m", "-o", "json").json()["items"]
    assert (len(item["resets"]), item["forecast"]["outcome"]) == (2, "never")


def test_ignoring_the_churn_frees_the_node_and_says_that_karpenter_cannot():
    result = ask(starved(), "--what-if", "churn-ignored=CronJob", "-o", "json")
    report = result.json()
    assert (report["baseline"]["items"][0]["held"], report["items"][0]["held"]) == (True, False)
    assert report["items"][0]["consolidatable"]["marked"]
    assert "Karpenter has no setting" in result.err


def test_nodes_are_chosen_sorted_and_given_an_exit_code():
    cluster = [starved(), calm(), k.unmanaged_node("system")]
    assert ask(cluster, "-o", "name").out == "node/a\nnode/b\n"
    assert ask(cluster, "-o", "name", "--sort-by", ".nodePool").out == "node/b\nnode/a\n"
    assert ask(cluster, "--exit-code").status == 3
    assert ask(cluster, "--exit-code", "--nodepool", "calm").status == 0
    assert "system is not managed by Karpenter" in ask(cluster, "system").err


def test_a_node_whose_timer_has_run_out_is_drawn_only_on_request():
    cluster = [starved(), k.managed_node("settled")]
    shown = ["settled" in ask(cluster, *args).out for args in ((), ("settled",), ("-o", "wide"))]
    assert shown == [False, True, True]


def test_a_recording_adds_history_from_before_the_events():
    (item,) = ask(starved(), "-f", RECORDING, "-o", "json").json()["items"]
    assert item["evidenceSince"] == k.ago("11000s")
    assert item["resets"][1]["time"] == k.ago("3h")
    assert [change["marked"] for change in item["consolidatableChanges"]] == [True, False]


def test_a_recording_alone_gives_the_history():
    result = run("churn", "-f", RECORDING)
    assert prose(result).startswith("6 resets on 2 nodes. WORKLOAD RESETS NODES CronJob default/report 3 1")
    assert re.search("-3h ┊▲━+░+▲━+▲", result.out)  # marked only between its two recorded changes
    assert "no forecast or savings" in result.err


@pytest.mark.parametrize("command", [["why", "--all"], ["plan"]])
def test_a_recording_alone_is_not_taken_for_an_empty_cluster(command):
    status, out, err = run(*command, "-f", RECORDING)
    assert (status, out) == (1, "")
    assert err == "error: a churn recording holds no cluster: add a snapshot with a second -f, or run 'churn'\n"


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--since", "2d"], "not a duration"),
        (["--since", "0s"], "above zero"),
        (["--record", "x"], "--record needs --watch"),
        (["--watch", "--since", "1h"], "--since"),
        (["--watch"], "cannot be used with -f"),
    ],
)
def test_flags_that_cannot_work_are_usage_errors(flags, complaint):
    result = run("churn", "-f", RECORDING, *flags)
    assert (result.status, complaint in result.err) == (2, True)


def test_no_headers_leaves_a_row_for_each_workload():
    rows = ask(starved(), "--no-headers").out.splitlines()
    assert [row.split()[:3] for row in rows] == [["CronJob", "default/report", "4"], ["StatefulSet", "default/db", "1"]]


def test_churn_that_could_not_be_seen_is_not_called_harmless():
    saved = json.loads(ask([k.basics(), calm()], "-", command="snapshot").out)
    result = run("churn", "-f", "-", stdin=json.dumps(saved | {"unreadable": {"Event": "list events"}}))
    assert result.out.startswith("We see no node held by pod churn, but could not read Events.\n")


@pytest.mark.parametrize("bound", [[60], [60, 200]])
def test_why_names_the_workload_behind_a_timer_that_will_run_out_and_draws_several_resets(bound):
    replicas = [replica("api", f"x{seconds}", seconds) for seconds in bound]
    text = prose(ask([k.basics(consolidate_after="10m"), node(60), replicas], "a", command="why"))
    assert re.search("(reset by|came from) Deployment default/api", text)
    assert ("┊ now" in text) is (len(bound) > 1)


def test_a_held_node_and_many_workloads_fit_one_screen():
    others = [replica(f"{'long-name-' * 5}{number}", "x", 300 + 30 * number, "b") for number in range(8)]
    lines = ask([starved(), calm(), others]).out.splitlines()
    assert any(line.endswith("HELD") for line in lines)
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
