"""`summary` gives `plan`'s figures for each cluster, and never shows or adds up what it does not know."""

import json
import os
import signal

import pytest

from kubectl_consolidate.cli import summary as summary_command
from kubectl_consolidate.text.units import money
from kubectl_consolidate.value import replace
from tests.report.test_schema import check
from tests.summary.clusters import CLUSTERS, HOSTILE, gauges, save, summary
from tests.support import objects as o
from tests.support import situations as s
from tests.support.cli import run

pytestmark = pytest.mark.slow

FORECASTS = {"finalPrice", "safeSavings", "decisionSavings"}


def items(*words):
    document = json.loads(summary(*words, "-o", "json").out)
    check(document)
    return document["items"]


def headline(*words):
    return " ".join(summary(*words).out.partition("\n\n")[0].split())


def with_safe_change():
    """A NodePool of large types only, whose pods are safe to move."""
    return [
        o.basics(instance_types=s.M6I, consolidate_after="720h"),
        [o.managed_node(name, consolidatable=False, last_pod_event=o.ago("1h")) for name in "abc"],
        o.deployment_with_pods("web", "abc"),
        o.pdb("web", pods=3, allowed=1, max_unavailable=1),
    ]


def test_the_figures_are_those_of_plan(tmp_path):
    paths = [save(tmp_path, "safe", with_safe_change()), save(tmp_path, "owned", s.lone_replica())]
    safe, owned = (run("plan", "-f", path, "--trials", "2", "-o", "json").json() for path in paths)
    assert safe["sequence"]
    assert owned["decisions"][1:]
    for item, plan in zip(items(*paths), (safe, owned), strict=True):
        assert (item["context"], item["nodes"], item["price"]) == (plan["context"], plan["nodeCount"], plan["price"])
        assert item["finalPrice"] == plan["range"]["finalPrice"]
        assert item["safeSavings"]["median"] == (plan["sequence"][-1]["total"] if plan["sequence"] else 0)
        assert item["decisionSavings"]["median"] == max([0, *(each["savings"]["median"] for each in plan["decisions"])])


@pytest.mark.parametrize(
    ("name", "stuck"),
    [
        *((name, []) for name in ("healthy", "annotated", "strict PDB", "closed budget", "paused rollout")),
        ("stalled", [("stall", "ClusterNotSynced", 2)]),
        ("stuck drain", [("drain", "Deleting", 1)]),
        ("held rollout", [("rollout", "PDBBlocks", 1)]),
        ("drift loop", [("drift-loop", "Drifted", 2)]),
        ("crash loop", [("blocked", "PDBBlocks", 1)]),
        ("dead node", [("blocked", "BudgetExhausted", 1), ("blocked", "NodeUnhealthy", 1)]),
    ],
)
def test_what_is_stuck(tmp_path, name, stuck):
    result = summary(save(tmp_path, "prod", CLUSTERS[name]()), "-o", "json", "--exit-code")
    (item,) = result.json()["items"]
    assert [(each["kind"], each["code"], each["nodes"]) for each in item["stuck"]] == stuck
    assert result.status == (3 if stuck else 0)


def test_a_cluster_that_cannot_be_read_has_a_row_and_no_figure(tmp_path):
    (tmp_path / "cut").write_text('{"items": [')
    paths = tmp_path / "cut", save(tmp_path, "prod", s.oversized())
    bad, good = items(*paths)
    assert (set(bad), good["nodes"]) == ({"context", "error"}, 1)
    for form in ("", "markdown", "prometheus", "name"):
        result = summary(*paths, "-o", form)
        assert (result.status, "prod" in result.out, bad["error"] in result.err) == (1, True, True)
    samples = gauges(summary(*paths, "-o", "prometheus").out)
    assert [(name.partition("{")[0], value) for name, value in samples.items() if '/cut"' in name] == [
        ("kubectl_consolidate_up", 0)
    ]
    assert "1 of 2" in headline(*paths)
    assert [each["context"] for each in items(*paths, "--sort-by", ".price")] == [bad["context"], "prod"]


@pytest.mark.parametrize("fault", [lambda _: os.kill(os.getpid(), signal.SIGKILL), lambda _: 1 / 0])
@pytest.mark.posix
def test_a_run_that_dies_does_not_hide_the_others(tmp_path, monkeypatch, fault):
    real = summary_command.summarize
    monkeypatch.setattr(
        summary_command, "summarize", lambda report: (fault if report.snapshot.context == "a" else real)(report)
    )
    found = items(*(save(tmp_path, name, s.oversized()) for name in "abc"))
    assert ["error" in each for each in found] == [True, False, False]


@pytest.mark.posix
def test_without_fork_the_answer_is_the_same(tmp_path, monkeypatch):
    paths = [save(tmp_path, name, s.oversized()) for name in "ab"]
    forked = items(*paths)
    monkeypatch.delattr(os, "fork")
    assert items(*paths) == forked


def test_a_node_without_a_price_makes_no_definite_cost(tmp_path):
    unknown = json.loads(json.dumps(o.managed_node("odd", "m5.large")).replace("m5.large", "zz9.large"))
    path = save(tmp_path, "prod", [s.oversized(), unknown])
    (item,) = items(path)
    assert (item["unpricedNodes"], "unpriced" in item["doubts"], "safeSavings" in item) == (1, True, False)
    assert f"at least {money(item['price'])}" in headline(path)
    assert not [
        name for name in gauges(summary(path, "-o", "prometheus").out) if "hourly" in name and "held" not in name
    ]


def test_part_of_a_cluster_has_no_forecast_and_does_not_pass(tmp_path):
    path = save(tmp_path, "prod", [o.basics(), o.managed_node("a")[0]])
    (item,) = items(path)
    assert (item["doubts"][0], (FORECASTS | {"price"}) & set(item)) == ("partial-input", set())
    assert summary(path, "--exit-code").status == 3


def test_a_dump_without_pods_does_not_settle_at_nothing(tmp_path):
    (item,) = items(save(tmp_path, "prod", [o.basics(), o.managed_node("a")]))
    assert (item["price"], FORECASTS & set(item)) == (0.192, set())


def test_an_estimated_price_is_marked(tmp_path):
    (tmp_path / "dump").write_text(json.dumps(o.as_list(s.idle_spot_node())))
    assert items(tmp_path / "dump")[0]["estimated"]
    assert "~$" in headline(tmp_path / "dump")


def test_costs_are_added_up_unless_two_rows_may_be_one_cluster(tmp_path):
    one, other = (save(tmp_path, name, s.oversized()) for name in "ab")
    assert money(2 * items(one)[0]["price"]) in headline(one, other)
    again = save(tmp_path, "older", s.oversized(), context="a")
    assert "$" not in headline(one, again)
    assert [each["context"] for each in items(one, again)] == [str(one), str(again)]


def test_currencies_are_kept_apart(tmp_path, monkeypatch):
    def in_euros(report):
        figures = real(report)
        return replace(figures, source=replace(figures.source, currency="EUR"))

    real = summary_command.summarize
    monkeypatch.setattr(
        summary_command, "summarize", lambda report: (in_euros if report.snapshot.context == "a" else real)(report)
    )
    paths = [save(tmp_path, name, s.oversized()) for name in "ab"]
    price = items(*paths)[0]["price"]
    assert f"{money(price, 'EUR')}/month and {money(price)}/month" in headline(*paths)


def test_figures_follow_the_bill_and_a_commitment_counts_once(tmp_path):
    plans = {"kind": "Commitments", "savingsPlans": [{"hourly": 0.3, "discount": 50}], "usageElsewhere": 0}
    (tmp_path / "plans").write_text(json.dumps({"apiVersion": "kubectl-consolidate/v1", **plans}))
    one, other = (save(tmp_path, name, s.oversized(), "--commitments", tmp_path / "plans") for name in "ab")
    (item,) = items(one)
    assert (item["price"], item["bill"]["price"], item["bill"]["finalPrice"]["median"]) == (0.768, 0.468, 0.3)
    assert (
        gauges(summary(one, "-o", "prometheus").out)['kubectl_consolidate_hourly_cost{context="a",currency="USD"}']
        == 0.468
    )
    assert money(0.468 + 0.768) in headline(one, save(tmp_path, "plain", s.oversized()))
    assert "$" not in headline(one, other)


def test_a_name_stays_text(tmp_path):
    path = save(tmp_path, "prod", s.stuck_drain(), context=HOSTILE)
    assert items(path)[0]["context"] == HOSTILE
    assert "\x1b" not in summary(path).out
    post = summary(path, "-o", "markdown").out
    assert [text for text in ("\x1b", "@here", "<b>") if text in post] == []
    assert {line.replace("\\|", "").count("|") for line in post.splitlines() if line.startswith("|")} == {8}
    assert r'up{context="a\"b\\c\n|@here <b>\\x1b[2J é"} 1' in summary(path, "-o", "prometheus").out


@pytest.mark.parametrize(
    "line",
    [
        "a b --commitments c",
        "a b --prometheus http://127.0.0.1:1",
        "a --now soon",
        "a -f b",
        "a --what-if ignore=pdbs",
        "--contexts a,b --token t",
        "--contexts a --all-contexts",
        "--contexts a, ",
        "--contexts a --server http://127.0.0.1:1",
    ],
)
def test_flags_that_would_mislead_are_refused(line):
    result = summary(*line.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)


def test_eks_clusters_of_one_name_can_be_told_apart(tmp_path):
    regions = ["eu-west-1", "us-east-1"]
    arn = "arn:aws:eks:{}:123456789012:cluster/payments"
    paths = [save(tmp_path, region, s.oversized(), context=arn.format(region)) for region in regions]
    rows = summary(*paths, "--no-headers").out.splitlines()
    assert [row.split()[:2] for row in rows] == [["payments", region] for region in regions]
