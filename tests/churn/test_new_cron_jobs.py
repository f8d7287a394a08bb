"""A CronJob that a what-if adds or moves counts by its schedule, on the node that its runs would get."""

import json

import pytest

from tests.support import objects as o
from tests.support import situations as s


@pytest.fixture
def forecasts(tmp_path):
    def with_manifest(objects, manifest):
        path = tmp_path / "cron-job.json"
        path.write_text(json.dumps(manifest))
        report = s.ask(objects, "churn", f"--what-if=manifest={path}", "-o", "json").json()
        return {item["node"] for item in report["items"] if item["held"]}

    return with_manifest


@pytest.mark.parametrize(("schedule", "held"), [("*/5 * * * *", {"a"}), ("@daily", set())])
def test_a_new_cron_job_starves_the_node_that_it_lands_on(forecasts, schedule, held):
    assert forecasts(s.oversized(consolidate_after="10m"), o.cronjob("report", schedule)) == held


def test_a_cron_job_that_is_moved_takes_its_churn_along(forecasts):
    cluster = [s.cron_job_churn(), o.managed_node("b", "m6i.large")]
    moved = o.cronjob("report", spec={"nodeSelector": {"kubernetes.io/hostname": "b"}})
    assert forecasts(cluster, moved) == {"b"}
