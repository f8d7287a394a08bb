"""Running a printed command gives the result that was printed with it."""

import pytest

from kubectl_consolidate.sources.prices import parse_scrape
from tests.support.edits import EDIT_CLASSES
from tests.support.kubectl import carried_out
from tests.support.promises import all_prices, ask_with_all_prices, promises_in
from tests.support.random_clusters import random_cluster
from tests.support.situations import SITUATIONS, ask, case, few_prices, fixes_in

CLUSTERS = SITUATIONS | {f"seed {seed}": lambda seed=seed: random_cluster(seed) for seed in range(20)}
# One has no command, and the other changes only what the controller holds in memory.
KINDS_WITH_A_COMMAND = {each.kind for each in EDIT_CLASSES} - {"churn", "controller-restart"}
ONLY_FROM_PLAN = {"node-exclude"}
# Between them these have rollouts, and nodes with several blockers. tools/check_promises.py runs every case.
SAMPLE = ("mixed-001", "topology-003", "gates-001")


def items(objects, *names):
    return ask(objects, "why", *names, "-o", "json").json()["items"] if names else []


def holds(item, finding):
    """Whether the same cause still stands, and not merely until a timer runs out."""
    identity = finding["code"], finding["objects"][:1]
    return any(
        (each["code"], each["objects"][:1]) == identity and each["clears"] != "by-waiting" for each in item["findings"]
    )


def final_price(plan):
    return plan.get("afterWaiting", plan)["finalPrice"]


def carry_out_fixes_from_why(objects):
    """Checks each saving, and yields the kind of its fix."""
    for promise in promises_in(objects, ask, parse_scrape(few_prices())):
        assert promise.holds, promise
        yield promise.kind


def carry_out_fixes_from_plan(objects):
    """Checks each fix, and yields the kinds of its changes."""
    plan = ask(objects, "plan", "-o", "json").json()
    for fix in plan["fixes"]:
        if "command" in fix:
            after = ask(carried_out(objects, fix["command"]), "plan", "--max-steps", "99", "-o", "json").json()
            assert final_price(plan) - final_price(after) == pytest.approx(fix["savings"]), fix
            yield from (change["kind"] for change in fix["changes"])


def kinds_carried_out(carry_out):
    kinds = set()
    for name, build in CLUSTERS.items():
        try:
            kinds.update(carry_out(build()))
        except AssertionError as error:
            error.add_note(f"in the cluster {name!r}")
            raise
    return kinds


def test_every_kind_of_fix_from_why_saves_what_it_says():
    assert kinds_carried_out(carry_out_fixes_from_why) == KINDS_WITH_A_COMMAND - ONLY_FROM_PLAN


@pytest.mark.parametrize("name", SAMPLE)
def test_savings_hold_on_a_conformance_case(name):
    promises = list(promises_in(case(name), ask_with_all_prices, all_prices()))
    assert promises
    assert [promise for promise in promises if not promise.holds] == []


@pytest.mark.parametrize("name", ["never initialized", "cannot launch"])
def test_deleting_a_node_claim_ends_what_it_held_up(name):
    (item,) = items(SITUATIONS[name](), "a")
    ((finding, fix),) = ((finding, fix) for finding, fix in fixes_in(item) if fix["kind"] == "claim-delete")
    (after,) = items(carried_out(SITUATIONS[name](), fix["command"]), "a")
    assert "Deleting" in [each["code"] for each in after["findings"]] or not holds(after, finding)
    assert fix["result"]["verdict"] in ("delete", "replace")


@pytest.mark.slow
def test_every_kind_of_fix_from_plan_saves_what_it_says():
    assert kinds_carried_out(carry_out_fixes_from_plan) >= KINDS_WITH_A_COMMAND
