"""A budget that holds back a candidate keeps Karpenter awake."""

import pytest

from kubectl_consolidate.history.resets.forecast import budget_keeps_it_awake
from tests.support import objects as o


@pytest.mark.parametrize(
    ("budget", "node", "pod", "awake"),
    [
        ({"nodes": "0"}, {}, {}, True),
        ({"nodes": "1"}, {}, {}, False),
        ({"nodes": "0", "reasons": ["Drifted"]}, {}, {}, False),
        ({"nodes": "0"}, {"consolidatable": False}, {}, False),
        ({"nodes": "0"}, {}, {"do_not_disrupt": True}, False),
    ],
)
def test_only_a_candidate_that_a_budget_holds_keeps_it_awake(budget, node, pod, awake):
    snapshot = o.snapshot(o.basics(budgets=[budget]), o.managed_node("a", **node), o.pod("p", "a", **pod))
    assert budget_keeps_it_awake(snapshot) is awake
