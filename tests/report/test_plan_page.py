"""What the plan's page says. test_browser.py has how it looks."""

import html
import re

import pytest

from tests.report.test_browser import NODES, cluster
from tests.support import objects as o
from tests.support import situations as s
from tests.support.situations import ask, said


def page_of(objects, *flags):
    return ask(objects, "plan", "-o", "html", *flags).out.partition("<body>")[2]


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def section(page, heading):
    return words(page.partition(f">{heading}</h")[2][2:].partition("</section>")[0])


@pytest.fixture(scope="module")
def page():
    return page_of([cluster(), o.managed_node("cheap", capacity_type="spot")], "--trials", "0", "--by-namespace")


def test_a_team_has_its_blockers_its_fixes_and_its_moves(page):
    team = section(page, "Namespace team-3")
    assert f"PDB team-3/api: allows no eviction PDBBlocks {NODES[3]} On {NODES[3]}" in team
    assert "To fix: loosen the PDB" in team
    assert "kubectl -n team-3 patch pdb/api" in team
    assert "team-4" not in team
    assert re.search(rf"shop/web-5d9f-0 {NODES[7]} ip-\S+ \d", section(page, "Namespace shop"))


def test_by_namespace_puts_the_teams_first(page):
    assert page.index('id="teams"') < page.index('id="changes"')
    usual = page_of(s.lone_replica())
    assert usual.index('id="changes"') < usual.index('id="teams"')


def test_a_blocker_behind_another_is_shown_to_its_team():
    assert "PDBBlocks" in section(page_of(s.flapping_with_pdb()), "Namespace default")


def test_spot_nodes_are_labelled(page):
    assert "cheap m6i.xlarge in default spot goes in step 1" in section(page, "Every node")
    assert "1 node is spot" in words(page)


def test_a_total_that_leaves_out_unpriced_nodes_says_so():
    page = page_of([s.oversized(), o.managed_node("odd", "m9zz.xlarge", do_not_disrupt=True)], "--trials", "0")
    assert "Now $561/month leaves out 1 node with no known price Left alone unknown cost" in words(page)
    assert not re.search("`| --?[a-z]", words(re.sub("<pre>.*</pre>", "", page)))


def test_the_page_has_the_terminals_figures():
    screen, page = said(s.cron_job_churn(), "plan", "-o", "wide"), words(page_of(s.cron_job_churn()))
    figures = set(re.findall(r"\$[\d,.]*\d", screen))
    assert len(figures) > 1
    assert figures <= set(re.findall(r"\$[\d,.]*\d", page))


@pytest.mark.parametrize(
    "objects", [s.never_initialized(), s.stuck_drain(), [s.oversized(), o.pdb("api", max_unavailable=1)]]
)
def test_the_page_has_the_terminals_warnings_and_explanations(objects):
    page = words(page_of(objects))
    lines = ask(objects, "plan", "-o", "wide").out.splitlines()
    explained = [line for line in lines if line.startswith("• ") and not line.startswith("• $")]
    leads = [line[2:].partition(": ")[2][:30].strip() or line[2:32] for line in explained]
    assert leads
    assert [lead for lead in leads if lead not in page] == []


def test_churn_and_fullness_are_shown():
    page = page_of(s.cron_job_churn())
    assert "The timer will never run out: it needs 1h of quiet" in section(page, "Pod churn")
    assert "never Consolidatable long enough $561 1% 0%" in section(page, "Every node")


def test_a_merge_that_the_plan_reaches_anyway_is_no_second_saving():
    heading = "Merges that Karpenter's search misses"
    assert "saving $64/month" in section(page_of(s.spoiled_merge(), "--trials", "0"), heading)
    # With small pods, one node goes by itself, and the other is then replaced.
    smaller = [o.nodepool(instance_types=["m6i.2xlarge", "m6i.xlarge"]), o.deployment_with_pods("api", "ab", cpu="1")]
    objects = [o.karpenter(), o.ec2nodeclass(), s.spoiled_merge()[1:-1], smaller]
    assert "search misses" not in words(page_of(objects, "--trials", "0"))
    assert "search misses" not in said(objects, "plan", "--trials", "0", "-o", "wide")


def test_teams_are_in_natural_order():
    objects = [o.basics(), o.managed_node("a", "m6i.4xlarge")]
    objects += [o.deployment_with_pods("api", "a", namespace=name) for name in ("team-10", "team-2")]
    assert re.findall("<h3>Namespace (.*?)<", page_of(objects, "--trials", "0")) == ["team-2", "team-10"]


def test_a_team_is_told_of_its_pods_that_end_pending():
    objects = s.oversized(ready=False, policy="WhenEmpty", node={"expire_after": "48h"})
    team = section(page_of(objects, "--trials", "0"), "Namespace default")
    assert "nowhere to run: 1 of its pods" in team
    assert "by expiry" in team


def test_no_link_leads_to_a_node_that_nodepool_leaves_out():
    objects = [o.basics(), o.nodepool("edge"), o.managed_node("a", pool="edge"), o.deployment_with_pods("api", "a")]
    objects.append(o.managed_node("b", "m6i.4xlarge", do_not_disrupt=True))
    page = page_of(objects, "--nodepool", "edge", "--trials", "0")
    assert "default/api-5d9f-0 a b 1" in words(page)
    assert set(re.findall('href="#(.*?)"', page)) <= set(re.findall('id="(.*?)"', page))
