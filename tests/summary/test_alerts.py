"""promtool accepts the gauges, and the shipped rules fire on what `summary` really prints."""

import subprocess
from pathlib import Path

import pytest
import yaml

from tests.summary.clusters import CLUSTERS, HOSTILE, gauges, save, summary
from tests.support import objects as o
from tests.support import situations as s
from tests.support.prometheus import program
from tests.support.standin import StandIn
from tests.support.tls import make_certificate

pytestmark = pytest.mark.slow

RULES = Path(__file__).parents[2] / "deploy/alerts.yaml"
TIMESTAMP = "kubectl_consolidate_evaluated_timestamp_seconds"


def promtool(*words, stdin=None):
    done = subprocess.run([program("promtool"), *words], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def check_alerts(folder, series, at, expected):
    """`series` has a value for each 5 minutes. Only the `expected` alerts may fire."""
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": at,
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in expected],
    }
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    case = {"interval": "5m", "input_series": inputs, "promql_expr_test": [firing]}
    document = {"rule_files": [str(RULES)], "evaluation_interval": "5m", "tests": [case]}
    (folder / "test.yaml").write_text(yaml.safe_dump(document))
    promtool("test", "rules", folder / "test.yaml")


def a_day_then_another(before, after, *, fresh=True):
    series = {name: f"{before.get(name, value)}+0x287 {value}+0x287" for name, value in after.items()}
    return series | {name: "0+300x575" if fresh else "0+0x575" for name in series if name.startswith(TIMESTAMP)}


def printed(folder, objects):
    return gauges(summary(save(folder, "prod", objects), "-o", "prometheus").out)


def test_promtool_accepts_the_gauges_and_the_rules(tmp_path):
    paths = [save(tmp_path, "a", s.stuck_drain(), context=HOSTILE), save(tmp_path, "b", s.oversized()), "absent"]
    promtool("check", "metrics", stdin=summary(*paths, "-o", "prometheus").out)
    promtool("check", "rules", RULES)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("healthy", []),
        ("annotated", []),
        ("strict PDB", []),
        ("closed budget", []),
        ("paused rollout", []),
        ("stalled", ["KarpenterStalled"]),
        ("stuck drain", ["KarpenterDrainStuck"]),
        ("held rollout", ["KarpenterRolloutStuck"]),
        ("drift loop", ["KarpenterRolloutStuck"]),
        ("crash loop", ["KarpenterBlockedCostRising"]),
    ],
)
def test_a_healthy_cluster_turns_into_this_one(tmp_path, name, expected):
    series = a_day_then_another(printed(tmp_path, s.oversized()), printed(tmp_path, CLUSTERS[name]()))
    check_alerts(tmp_path, series, "24h10m", [])
    check_alerts(tmp_path, series, "31h", expected)


def test_a_blocked_cost_that_stays_the_same_is_no_alert(tmp_path):
    check_alerts(tmp_path, a_day_then_another({}, printed(tmp_path, s.crash_looping_pod())), "31h", [])


def test_a_summary_that_failed_or_stopped_is_an_alert(tmp_path):
    failed = gauges(summary(tmp_path / "absent", "-o", "prometheus").out)
    for samples in (failed, printed(tmp_path, [o.basics(), o.managed_node("a")[0]])):
        check_alerts(tmp_path, a_day_then_another({}, samples), "2h", ["ConsolidateSummaryFailed"])
    stale = a_day_then_another({}, printed(tmp_path, s.oversized()), fresh=False)
    check_alerts(tmp_path, stale, "1h", [])
    check_alerts(tmp_path, stale, "2h", ["ConsolidateSummaryStale"])
    check_alerts(tmp_path, {}, "2h", ["ConsolidateSummaryStale"])


def test_a_controller_with_no_running_pod_is_stalled(tmp_path):
    with StandIn(tmp_path, *make_certificate(tmp_path), o.flatten(s.oversized())) as server:
        samples = gauges(summary("--kubeconfig", server.kubeconfig(), "-o", "prometheus").out)
    check_alerts(tmp_path, a_day_then_another({}, samples), "1h", ["KarpenterStalled"])
