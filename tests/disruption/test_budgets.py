"""NodePool disruption budgets. Now is Tuesday 15 September 2026, 12:00 UTC."""

import pytest

from tests.support import objects as o
from tests.support.verdicts import busy, draining, finding, why


def fleet(healthy, *others):
    return [busy("a"), *(o.managed_node(f"n{n}") for n in range(healthy - 1)), *others]


def exhausted(budgets, *objects):
    item = why(o.nodepool(budgets=budgets), objects or busy("a"))
    return finding(item, "BudgetExhausted") if item["verdict"] == "blocked" else None


NOT_READY = o.managed_node("sick", ready=False)
TERMINATING = draining(conditions=[o.condition("InstanceTerminating")])


@pytest.mark.parametrize(
    ("budgets", "objects", "blocks"),
    [
        pytest.param(None, fleet(1), False, id="the default 10% rounds up"),
        pytest.param(None, fleet(9, NOT_READY), True, id="one NotReady node of ten uses up the default"),
        pytest.param(None, fleet(10, NOT_READY), False, id="of eleven it does not"),
        pytest.param([{}], fleet(1, NOT_READY), True, id="nodes defaults to 10%"),
        pytest.param([], fleet(1, NOT_READY), False, id="an empty list is unlimited"),
        pytest.param([{"nodes": "5"}, {"nodes": "0%"}], fleet(1), True, id="the smallest counts"),
        pytest.param([{"nodes": "1"}], fleet(1, draining()), True, id="a draining node consumes"),
        pytest.param(
            [{"nodes": "1"}],
            fleet(1, o.managed_node("x", conditions=[o.condition("DisruptionReason")])),
            True,
            id="so does one in a command",
        ),
        pytest.param([{"nodes": "2"}], fleet(1, draining(ready=False)), False, id="each counts once"),
        pytest.param([{"nodes": "1"}], fleet(1, TERMINATING), False, id="a terminating instance does not consume"),
        pytest.param([{"nodes": "50%"}], fleet(1, NOT_READY, TERMINATING), True, id="nor is it in the total"),
        pytest.param(
            [{"nodes": "1"}], fleet(1, o.managed_node("x", initialized=False, ready=False)), False, id="booting"
        ),
        pytest.param([{"nodes": "1"}], fleet(1, o.nodepool("x"), draining(pool="x")), False, id="another pool's node"),
        pytest.param([{"nodes": "0", "reasons": ["Underutilized"]}], fleet(1), True, id="its reason"),
        pytest.param([{"nodes": "0", "reasons": ["Empty", "Drifted"]}], fleet(1), False, id="other reasons"),
        pytest.param([{"nodes": "0", "reasons": []}], fleet(1), False, id="an empty list of reasons covers none"),
        pytest.param([{"nodes": "0", "reasons": ["Empty"]}], o.managed_node("a"), True, id="an empty node needs Empty"),
        pytest.param([{"nodes": "0", "reasons": ["Underutilized"]}], o.managed_node("a"), False, id="and only Empty"),
    ],
)
def test_what_a_budget_allows(budgets, objects, blocks):
    assert bool(exhausted(budgets, objects)) == blocks


@pytest.mark.parametrize(
    ("schedule", "duration", "active"),
    [
        pytest.param("0 12 * * *", "1m", True, id="from the firing"),
        pytest.param("0 11 * * *", "1h", False, id="until just before the end"),
        pytest.param("0 23 * * mon", "14h", True, id="across midnight"),
        pytest.param("0 9 * * sat,sun", "8h", False, id="other days"),
        pytest.param("0 9 1 * 2", "8h", True, id="either day field may match"),
        pytest.param("0 9 */1 * 3", "8h", False, id="a step of 1 leaves the field unrestricted"),
        pytest.param("0 9 */2 * 3", "8h", True, id="a larger step restricts it"),
        pytest.param("0 2/5 * * *", "1m", True, id="a step runs to the field's end"),
        pytest.param("@daily", "13h", True, id="macro"),
        pytest.param("@weekly", "48h", False, id="weeks start on Sunday"),
        pytest.param("0 0 30 2 *", "1m", True, id="one that never fires is always active"),
    ],
)
def test_a_scheduled_budget(schedule, duration, active):
    assert bool(exhausted([{"nodes": "0", "schedule": schedule, "duration": duration}])) == active


@pytest.mark.parametrize("schedule", ["0 0 * * 7", "0 5-1 * * *", "CRON_TZ=Asia/Tokyo 0 0 * * *"])
def test_a_budget_that_does_not_parse_stops_every_reason(schedule):
    found = exhausted([{"nodes": "100%", "reasons": ["Drifted"], "schedule": schedule, "duration": "1m"}])
    assert (found["clears"], found["details"]["allowed"]) == ("never", 0)


def test_a_closed_budget_opens_when_the_last_overlapping_window_ends():
    windows = [{"nodes": "0", "schedule": f"0 {hour} * * *", "duration": "4h"} for hour in (9, 12, 15)]
    found = exhausted(windows)
    assert (found["clears"], found["details"]["opensAt"]) == ("by-waiting", "2026-09-15T19:00:00Z")


@pytest.mark.parametrize(
    ("consumer", "clears"), [(draining("x"), "by-waiting"), (o.managed_node("x", ready=False), "never")]
)
def test_the_nodes_that_use_up_a_budget_are_named(consumer, clears):
    found = exhausted([{"nodes": "1"}], fleet(1, consumer))
    assert (found["objects"], found["clears"]) == (["NodePool/default", "Node/x"], clears)
