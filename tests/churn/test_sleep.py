"""A budget that holds back a candidate keeps Karpenter awake."""

import pytest

from kubectl_consolidate.churn.events import EventIndex
from kubectl_consolidate.churn.sleep import longest_sleep
from tests.support import objects as o


@pytest.mark.parametrize(
    ("budget", "node", "pod", "sleep"),
    [
        ({"nodes": "0"}, {}, {}, 0),
        ({"nodes": "1"}, {}, {}, 300),
        ({"nodes": "0", "reasons": ["Drifted"]}, {}, {}, 300),
        ({"nodes": "0"}, {"consolidatable": False}, {}, 300),
        ({"nodes": "0"}, {}, {"do_not_disrupt": True}, 300),
    ],
)
def test_only_a_candidate_that_a_budget_holds_keeps_it_awake(budget, node, pod, sleep):
    snapshot = o.snapshot(o.basics(budgets=[budget]), o.managed_node("a", **node), o.pod("p", "a", **pod))
    assert longest_sleep(snapshot, EventIndex(snapshot)) == sleep
