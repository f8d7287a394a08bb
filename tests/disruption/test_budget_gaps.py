"""Budgets that allow more than they seem to."""

import pytest

from tests.support import objects as o
from tests.support import situations as s
from tests.support import verdicts as v

ALWAYS = {"nodes": "10%"}
OFFICE_HOURS = {"nodes": "0", "schedule": "0 18 * * mon-fri", "duration": "8h"}
DRIFT_WINDOW = [
    {"nodes": "10%", "reasons": ["Underutilized", "Empty"]},
    {"nodes": "90%", "schedule": "0 12 * * *", "duration": "3h", "reasons": ["Drifted"]},
]


def gaps(*budgets, **node):
    item = v.why(o.nodepool(budgets=list(budgets)), o.managed_node("a", **node))
    return {each["code"]: each for each in item["findings"] if each["code"] in ("BudgetUnlimited", "FreezeIncomplete")}


def test_a_window_leaves_its_reason_unlimited_for_the_rest_of_the_day():
    objects = s.oversized(budgets=DRIFT_WINDOW)
    title = "Drifted is unlimited in NodePool default for 21h a day"
    assert title in s.said(objects, "why", "--all")
    assert title in s.said(objects, "plan")
    text = s.said(objects, "why", "a")
    assert title in text
    assert 'nodes: "0" for Drifted in those hours: schedule "0 15 * * *", duration 21h' in text


def test_the_advised_budget_closes_the_gap():
    assert (
        gaps(*DRIFT_WINDOW, {"nodes": "0", "schedule": "0 15 * * *", "duration": "21h", "reasons": ["Drifted"]}) == {}
    )


def test_reasons_with_the_same_gap_are_one_finding():
    details = gaps(OFFICE_HOURS)["BudgetUnlimited"]["details"]
    assert (details["reason"], details["otherReasons"]) == ("Underutilized", ["Empty", "Drifted"])


@pytest.mark.parametrize(
    ("budgets", "left_out"),
    [
        ([{**OFFICE_HOURS, "reasons": ["Underutilized", "Empty"]}], ["Drifted"]),
        ([{**OFFICE_HOURS, "reasons": ["Underutilized", "Empty"]}, {"nodes": "0", "reasons": ["Drifted"]}], None),
        ([OFFICE_HOURS], None),
    ],
)
def test_a_freeze_that_leaves_a_reason_out(budgets, left_out):
    found = gaps(ALWAYS, *budgets, consolidatable=False).get("FreezeIncomplete")
    assert (found and found["details"]["leftOut"]) == left_out


def test_a_lasting_freeze_is_remarked_on_only_for_a_node_that_escapes_it():
    freeze = {"nodes": "0", "reasons": ["Underutilized", "Empty"]}
    assert gaps(ALWAYS, freeze) == {}
    assert gaps(ALWAYS, freeze, conditions=v.drifted())["FreezeIncomplete"]["details"]["leftOut"] == ["Drifted"]
