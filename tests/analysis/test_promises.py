"""Running a printed command gives the result that was printed with it."""

import pytest

from kubectl_consolidate.edits.registry import EDIT_CLASSES
from tests.support.kubectl import carried_out
from tests.support.random_clusters import random_cluster
from tests.support.situations import SITUATIONS, ask, fixes_in, managed_names

CLUSTERS = SITUATIONS | {f"seed {seed}": lambda seed=seed: random_cluster(seed) for seed in range(20)}
KINDS_WITH_A_COMMAND = {each.kind for each in EDIT_CLASSES} - {"churn"}
ONLY_FROM_PLAN = {"node-exclude"}
ONLY_FROM_WHY = {"scale"}
# These also change the pods to be moved or the nodes open to them, so they promise only to lift their blocker.
FAR_REACHING = ("scale", "timer", "claim-delete")


def items(objects, *names):
    return ask(objects, "why", *names, "-o", "json").json()["items"] if names else []


def outcome(item):
    found = item.get("ifUnblocked", item)
    return found["verdict"], found["reason"], found.get("savings")


def holds(item, finding):
    """Whether the same cause still stands, and not merely until a timer runs out."""
    identity = finding["code"], finding["objects"][:1]
    return any(
        (each["code"], each["objects"][:1]) == identity and each["clears"] != "by-waiting" for each in item["findings"]
    )


def final_price(plan):
    return plan.get("afterWaiting", plan)["finalPrice"]


def carry_out_fixes_from_why(objects):
    """Checks each fix, and yields its kind."""
    for item in items(objects, *managed_names(objects)):
        for finding, fix in fixes_in(item):
            (after,) = items(carried_out(objects, fix["command"]), item["node"])
            if result := fix.get("result"):
                assert outcome(after) == (result["verdict"], result["reason"], result.get("savings")), fix
            elif finding["code"] == "DestinationsInTimer":
                assert outcome(after)[0] == finding["details"]["otherwise"]["verdict"], fix
            elif finding["code"] == "NotInitialized":
                assert "Deleting" in [each["code"] for each in after["findings"]], fix
            elif fix["kind"] == "timer":
                assert after["consolidatable"].get("forecast", {}).get("outcome") not in ("never", "too-short"), fix
                assert "eligibleAt" in after["consolidatable"], fix
            elif finding["clears"] == "by-waiting":
                assert finding["message"] not in [each["message"] for each in after["findings"]], fix
            else:
                assert not holds(after, finding), fix
            if "ifUnblocked" in item and not result and fix["kind"] not in FAR_REACHING:
                assert outcome(after) == outcome(item), fix
            yield fix["kind"]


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


def test_every_kind_of_fix_from_why_lifts_its_blocker_or_gives_its_simulated_result():
    assert kinds_carried_out(carry_out_fixes_from_why) == KINDS_WITH_A_COMMAND - ONLY_FROM_PLAN


def test_every_kind_of_fix_from_plan_saves_what_it_says():
    assert kinds_carried_out(carry_out_fixes_from_plan) >= KINDS_WITH_A_COMMAND - ONLY_FROM_WHY
