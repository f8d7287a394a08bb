"""One-off Jobs and pods count as one workload."""

import pytest

from kubectl_consolidate.cluster.owners import pattern_of
from tests.support import churn
from tests.support import objects as o
from tests.support import situations as s
from tests.support.situations import ask

AGES = range(60, 3600, 300)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("build-4711", "build-*"),
        ("build4711", "build*"),
        ("ci-lint-bcdfg", "ci-lint-*"),
        ("s3-sync-x7k2p", "s3-sync-*"),
        ("backup-postgres14-x7k2p", "backup-postgres14-*"),
        ("etl-x7k2p-load-1234567890", "etl-*"),
        ("render-9f8e7d6c-1a2b-4c3d-8e9f-0a1b2c3d4e5f", "render-*"),
        ("migrate-users", "migrate-users"),
    ],
)
def test_a_name_is_cut_where_it_is_generated(name, pattern):
    assert pattern_of(name) == pattern


def runs(name, owner=None, ages=AGES, **options):
    return [
        o.pod(
            f"{name}-{age}-x7k2p",
            "a",
            owner=owner and f"{owner}/{name}-{age}",
            created=churn.at(age),
            finished=churn.at(age - 15),
            **options,
        )
        for age in ages
    ]


def cluster(*objects):
    return [
        o.basics(instance_types=s.M6I, consolidate_after="1h"),
        churn.node(45, instance_type="m6i.4xlarge"),
        objects,
    ]


def culprits(*objects):
    return [row["workload"] for row in ask(cluster(*objects), "churn", "-o", "json").json()["workloads"]]


@pytest.mark.parametrize(
    ("pods", "culprit"),
    [
        (runs("build", "Job"), "Job/default/build-*"),
        (runs("etl", "Workflow"), "Workflow/default/etl-*"),
        (runs("runner"), "Pod/default/runner-*"),
        (runs("load", labels={"dag_id": "daily_etl"}), "DAG/default/daily_etl"),
        (
            runs("linux", "EphemeralRunner", labels={"actions.github.com/scale-set-name": "linux"}),
            "AutoscalingRunnerSet/default/linux",
        ),
    ],
)
def test_runs_are_one_culprit_with_the_runs_that_only_events_remember(pods, culprit):
    stem = pods[0]["metadata"]["name"].partition("-")[0]
    assert culprits(pods, churn.scheduled(f"{stem}-7-b2c4d", 200)) == [culprit]


def test_unrelated_jobs_stay_apart():
    found = culprits(runs("build", "Job"), runs("migrate", "Job", ages=[150]))
    assert found == ["Job/default/build-*", "Job/default/migrate-150"]


def test_the_series_can_be_ignored_and_selected():
    objects = cluster(runs("build", "Job"), o.deployment_with_pods("api", ["a"]), churn.an_hour_of_events())
    (item,) = ask(objects, "why", "job/build-*", "-o", "json").json()["items"]
    assert item["reason"] == "ConsolidateAfter"
    what_if = "churn-ignored=Job/default/build-*"
    assert ask(objects, "why", "a", "--what-if", what_if, "-o", "json").json()["items"][0]["verdict"] == "replace"


def test_protected_runs_share_one_fix():
    pods = [o.pod(f"build-{n}-x7k2p", "a", owner=f"Job/build-{n}", do_not_disrupt="true") for n in range(3)]
    text = s.said([o.basics(instance_types=s.M6I), o.managed_node("a", "m6i.4xlarge"), pods], "why", "a", "-o", "wide")
    assert "BLOCKED by 1 thing" in text
    assert "annotate pod/build-0-x7k2p pod/build-1-x7k2p pod/build-2-x7k2p" in text
    assert "risk: outage" in text


@pytest.mark.parametrize(("selection", "last"), [("Job/default/load-60", "DAG/default/etl"), ("Job", None)])
def test_runs_can_be_ignored_by_their_own_name_or_kind(selection, last):
    objects = cluster(runs("load", "Job", labels={"dag_id": "etl"}))

    def resets(*flags):
        rows = ask(objects, "churn", *flags, "-o", "json").json()["workloads"]
        return {row["workload"]: row["resets"] for row in rows}

    # A run resets the timer twice: when it is bound, and when it ends.
    expected = {last: resets()["DAG/default/etl"] - 2} if last else {}
    assert resets("--what-if", f"churn-ignored={selection}") == expected
