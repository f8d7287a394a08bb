from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.json_fields import IfSet, Time
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.playback.ranges import Range
from kubectl_consolidate.report.serialiser import Billed, OrNull, to_json
from kubectl_consolidate.text.phrases import Phrasing
from kubectl_consolidate.value import Value

HALF_OFF = Phrasing(0, "USD", 50, None)


class Removal(Value):
    node: Ref
    removed_at: Time
    evicted_pods: IfSet[tuple[Ref, ...]] = ()
    price: Money | None = None


def test_typed_values_are_converted_whole_and_absent_parts_are_left_out():
    document = {
        "items": [Removal(Ref("Node", "", "a"), 60, price=Money.of(2))],
        "riskLevel": RiskLevel.OUTAGE,
        "evictions": Range(1, 2, 3),
        "savings": Billed(None),
        "zone": None,
        "lifetime": OrNull(None),
    }
    assert to_json(document, HALF_OFF) == {
        "items": [{"node": "Node/a", "removedAt": "1970-01-01T00:01:00Z", "price": 1}],
        "riskLevel": "outage",
        "evictions": {"low": 1, "median": 2, "high": 3},
        "lifetime": None,
    }


def test_a_range_stays_in_order_when_a_discount_lowers_only_its_high_end():
    savings = Range(Money.of(3, "spot"), Money.of(4, "spot", is_estimate=True), Money.of(5))
    assert to_json({"savings": Billed(savings)}, HALF_OFF) == {
        "savings": {"low": 2.5, "median": 3, "high": 4, "estimate": True}
    }
