"""An operator of a newer release gives a warning, and no verdict where it could matter."""

import pytest

from tests.support import objects as o
from tests.support import verdicts as v

NEWER = o.requirement("karpenter.k8s.aws/instance-cpu", "Between", "2", "8")


@pytest.mark.parametrize(
    ("objects", "user"),
    [
        ([o.nodepool(requirements=[NEWER]), v.p()], "NodePool/default"),
        ([o.karpenter(gates="NodeOverlay=true"), o.node_overlay("x", NEWER, price="1"), v.p()], "NodeOverlay/x"),
        ([v.p(v.requires(NEWER)), v.spare()], "Pod/default/p"),
        ([v.p(v.prefers(NEWER)), v.spare()], "Pod/default/p"),
    ],
)
def test_the_operator_is_named_and_the_verdict_is_unknown(objects, user):
    answer = v.ask(["why", "a"], v.cluster(o.managed_node("a"), objects))
    (item,) = answer["items"]
    found = v.finding(item, "NotSimulated")
    assert (item["verdict"], found["objects"], found["details"]["operator"]) == ("unknown", [user], "Between")
    assert any(user in warning and "Between" in warning for warning in answer["warnings"])


def test_a_pools_operator_does_not_matter_to_pods_that_fit_on_other_nodes():
    assert v.reason(o.nodepool(requirements=[NEWER]), o.managed_node("a"), v.p(), v.spare()) == "FitsElsewhere"
