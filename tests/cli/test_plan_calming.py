"""`plan` says how to calm consolidation when it foresees many evictions for little money."""

import pytest

from kubectl_consolidate.cluster.rules import LONG_TERM_SUPPORT
from kubectl_consolidate.cluster.settings import format_version
from tests.report.test_schema import check
from tests.support import objects as o
from tests.support import situations as s
from tests.support.situations import ask, said


def marginal(version="1.14.1", pods=12):
    """One node, lately busy, that a slightly cheaper type can replace."""
    return [
        o.karpenter(version),
        o.ec2nodeclass(),
        o.nodepool(instance_types=["c6i.xlarge", "c6a.xlarge"]),
        o.managed_node("a", "c6i.xlarge", last_pod_event="2026-09-15T11:58:00Z"),
        o.deployment_with_pods("api", "a" * pods, cpu="200m"),
    ]


def test_each_offer_has_what_it_holds_back_and_gives_up():
    report = ask(marginal(), "plan", "-o", "json").json()
    check(report)
    offers = {each["kind"]: each for each in report["calming"]}
    assert set(offers) == {"timer", "policy", "pdb-create"}
    assert (offers["policy"]["heldBack"], offers["policy"]["evictions"]) == (1, 12)
    assert offers["policy"]["savingsGivenUp"] == pytest.approx(report["price"] - report["finalPrice"])
    assert ask(marginal(), "plan", "-o", "json", "--what-if", "policy=Balanced").json()["steps"] == []


@pytest.mark.parametrize("form", [(), ("-o", "wide"), ("-o", "html")])
def test_every_form_offers_it(form):
    text = said(marginal("1.0.6"), "plan", *form)
    assert "In this plan, 1 move evicts 12 pods to save only $12/month." in text
    assert "Set consolidateAfter: 5m on NodePool default. It would hold back the move (12 evictions)" in text
    assert f"Karpenter to {format_version(LONG_TERM_SUPPORT)} and set consolidationPolicy: Balanced" in text


@pytest.mark.parametrize("objects", [marginal(pods=3), s.oversized()], ids=["few evictions", "much money"])
def test_it_is_not_offered_needlessly(objects):
    assert "calming" not in ask(objects, "plan", "-o", "json").json()


def test_an_upgrade_follows_the_changes_that_have_a_command():
    offers = ask(marginal("1.0.6"), "plan", "-o", "json").json()["calming"]
    assert [each["kind"] for each in offers] == ["timer", "upgrade", "pdb-create"]
