"""What a history from Prometheus allows, and what it warns of."""

import pytest

from kubectl_consolidate.advice.requests import Overuse, lowest_request, overuses
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.usage import UsageHistory
from kubectl_consolidate.edits.requests import LowerRequest
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.value import replace
from tests.support import objects as o
from tests.support.usage import pod_metrics

API = Ref("Deployment", "default", "api")
MIB = 2**20


def measured(*others, days=14, oom_killed=False, cpu=200, memory=1000 * MIB):
    collector = Collector()
    for raw in o.flatten(o.deployment_with_pods("api", ["a", "a"], cpu="2", memory="4000Mi"), *others):
        collector.add(raw, "test")
    snapshot = collector.snapshot(now=o.NOW_SECONDS)
    history = UsageHistory(API, "app", days, {"cpu": cpu, "memory": memory}, oom_killed)
    return replace(snapshot, usage=replace(snapshot.usage, histories={(API, "app"): history}))


@pytest.mark.parametrize(
    ("snapshot", "lowest"),
    [
        pytest.param(measured(), (230, 1150), id="two weeks"),
        pytest.param(measured(cpu=0, memory=MIB), (10, 100), id="idle"),
        pytest.param(measured(oom_killed=True), (230, 4000), id="killed"),
        pytest.param(measured(days=0.2), (1500, 4000), id="hours"),
        pytest.param(measured(pod_metrics("api-5d9f-0", cpu="1", memory="2000Mi")), (1150, 2300), id="busier now"),
    ],
)
def test_the_floor_follows_the_history(snapshot, lowest):
    shape = snapshot.pods[0].shape
    cpu, memory = (lowest_request(snapshot.usage, API, shape, shape.containers[0], name) for name in ("cpu", "memory"))
    assert (cpu, memory // MIB) == lowest


@pytest.mark.parametrize(("days", "stake"), [(6.9, "unchecked"), (7, "")])
def test_a_cut_needs_a_week(days, stake):
    assert LowerRequest(API, "app", "cpu", 2000, 230).stake(measured(days=days)) == stake


def test_use_above_the_request_is_named_once_and_memory_first():
    within, above = measured(cpu=2010), measured(cpu=3000, memory=5000 * MIB)
    assert overuses(within, within.pods) == []
    assert overuses(above, above.pods) == [
        Overuse(API, "app", "memory", 4000 * MIB, 5000 * MIB),
        Overuse(API, "app", "cpu", 2000, 3000),
    ]
