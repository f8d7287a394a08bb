"""Merges that only a budget keeps Karpenter from trying."""

import pytest

from tests.support import objects as o
from tests.support.situations import ask


@pytest.mark.slow
def test_a_budget_that_keeps_multi_node_from_running_is_a_candidate_even_if_no_pair_saves():
    names = [f"n{number}" for number in range(8)]
    pool = o.nodepool(
        requirements=[
            o.requirement("node.kubernetes.io/instance-type", "In", "m6i.large", "m6i.xlarge", "m6i.2xlarge")
        ],
        budgets=[{"nodes": "10%"}],
    )
    nodes = [o.managed_node(name, "m6i.large") for name in names]
    pods = o.deployment_with_pods("api", names, cpu="1")
    report = ask(
        [o.karpenter(), o.ec2nodeclass(), pool, nodes, pods], "plan", "--max-risk", "outage", "-o", "json"
    ).json()
    assert [merge["cause"] for merge in report["missedMerges"]] == ["budget"]
    assert "budgets" in str(report["sequence"][0]["fix"])
