"""`why` for a workload or a namespace."""

import pytest

from tests.support import churn
from tests.support import objects as o
from tests.support import situations as s
from tests.support.situations import ask, said

CLUSTER = [
    o.basics(instance_types=s.M6I),
    [o.managed_node(name, "m6i.4xlarge") for name in "abc"],
    o.deployment_with_pods("api", ["a", "b"], namespace="shop"),
    o.pdb("api", namespace="shop", pods=2, min_available=2),
    o.deployment_with_pods("web", ["a", "c"], namespace="shop"),
    o.deployment_with_pods("web", ["b"], namespace="blog"),
    o.pod("orders-0", "c", namespace="db", owner="Rollout/orders"),
    o.deployment_with_pods("stuck", [None], namespace="db", cpu="900"),
]


@pytest.mark.parametrize(
    ("words", "nodes"),
    [
        ("deployment/api -n shop", "ab"),
        ("deploy/api", "ab"),
        ("deployments.apps/web -n blog", "b"),
        ("rs/web-5d9f -n shop", "ac"),
        ("po/web-5d9f-1 -n shop", "c"),
        ("rollouts/orders -n db", "c"),
        ("deploy/api deploy/web -n shop", "abc"),
        ("-n blog", "b"),
        ("-n shop -l kubernetes.io/hostname=c", "c"),
        ("--all -n blog", "abc"),
        ("node/a -n blog", "a"),
    ],
)
def test_pods_select_their_nodes(words, nodes):
    assert [item["node"] for item in ask(CLUSTER, "why", *words.split(), "-o", "json").json()["items"]] == list(nodes)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("deploy/web", "it is in blog and shop"),
        ("deploy/apj -n shop", "Did you mean api?"),
        ("-n shoq", "Did you mean shop?"),
        ("a deploy/api", "not both"),
    ],
)
def test_a_mistake_is_named(words, message):
    result = ask(CLUSTER, "why", *words.split())
    assert result.status != 0
    assert message in result.err


def test_the_screen_leads_with_what_the_workload_holds():
    lines = ask(CLUSTER, "why", "deploy/api").out.splitlines()
    assert lines[0] == "Deployment shop/api holds 2 nodes, costing $1,121/month."
    assert len(lines) <= 24
    text = said(CLUSTER, "why", "deploy/api")
    assert "PDBBlocks" in text
    assert "fix: " in text
    assert "None is due to move." in text
    assert "kubectl consolidate history deployment/api -n shop" in text


def test_a_neighbours_blocker_is_not_its_own():
    text = said(CLUSTER, "why", "deploy/web", "-n", "shop")
    assert text.startswith("Deployment shop/web holds no node")
    assert "fix: " not in text
    assert "web-5d9f-1 c next: Karpenter's choice" in text
    assert "web-5d9f-0" not in text


def test_a_workload_that_runs_nowhere_says_so():
    assert "Deployment db/stuck has 1 pod pending" in said(CLUSTER, "why", "deploy/stuck")


def test_a_cron_job_holds_a_node_between_its_runs():
    runs = [churn.surviving_run("report", started) for started in (60, 360, 660)]
    cluster = [
        o.basics(instance_types=s.M6I, consolidate_after="1h"),
        churn.node(45, instance_type="m6i.4xlarge"),
        o.cronjob("report", "*/5 * * * *"),
        runs,
    ]
    assert said(cluster, "why", "cj/report").startswith("CronJob default/report holds 1 node")
