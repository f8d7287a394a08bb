"""What holds for every screen and page of `why` and `plan`."""

import json
import re
import shlex
from html.parser import HTMLParser

import pytest

from kubectl_consolidate.analysis.scenario import Scenario
from kubectl_consolidate.analysis.why.command import WhyRequest, analyze_why
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import Screen
from kubectl_consolidate.report.why.table import show_table
from kubectl_consolidate.value import replace
from tests.support import objects as o
from tests.support import situations as s
from tests.support.catalogs import pricing_of
from tests.support.cli import run
from tests.support.situations import SITUATIONS, ask, fixes_in, managed_names, said

every_situation = pytest.mark.parametrize("build", SITUATIONS.values(), ids=SITUATIONS)
WITHOUT_A_COMMAND = {
    "oversized",
    "some reasons",
    "fits nowhere",
    "replaced",
    "eligible for days",
    "drifted",
    "expiring",
}
LONG_NAME = "aks-general-purpose-workloads-12345678-vmss00000a"
HOSTILE = "x\x1b[2J\x07\u202e<script>alert(1)</script>;$(id)'\"`id`"


def too_wide(text):
    return [line for line in text.splitlines() if len(line) > 80 and not line.lstrip().startswith("kubectl ")]


def renamed(objects, old, new):
    return json.loads(json.dumps(o.flatten(objects)).replace(json.dumps(old), json.dumps(new)))


@every_situation
@pytest.mark.slow_but_one_in(4)
def test_one_node_fits_one_screen_and_only_commands_are_wider(build):
    objects = build()
    screen = ask(objects, "why", (managed_names(objects) or ["a"])[0]).out
    assert 0 < len(screen.splitlines()) <= 24
    assert too_wide(screen + ask(objects, "why", "--all").out + ask(objects, "plan").out) == []


@pytest.mark.parametrize("situation", SITUATIONS)
def test_every_fix_names_its_object_and_field(situation):
    objects = SITUATIONS[situation]()
    items = ask(objects, "why", *managed_names(objects), "-o", "json").json()["items"]
    fixes = [fix for item in items for _, fix in fixes_in(item)]
    assert bool(fixes) == (situation not in WITHOUT_A_COMMAND)
    for fix in fixes:
        assert fix["object"].rpartition("/")[2] in fix["command"]
        assert fix["risk"]
        assert fix.get("field") or fix["kind"] == "claim-delete"


def test_a_table_shortens_a_long_name_into_one_that_why_accepts():
    objects = renamed(s.lone_replica(), "a", LONG_NAME)
    table = ask(objects, "why", "--all").out
    short = next(line for line in table.splitlines() if line.startswith("aks-")).split()[0]
    assert too_wide(table) == []
    assert "..." in short
    assert ask(objects, "why", short, "-o", "name").out == f"node/{LONG_NAME}\n"
    assert ask(objects, "why", "--all", "--no-headers").out.startswith(LONG_NAME)


def hostile_cluster():
    """No API server would take these names, but a file can hold anything."""
    event = o.event("Node/a", "DisruptionBlocked", HOSTILE)
    objects = [s.cron_job_churn(), o.pdb(HOSTILE, {"app": "api"}), o.pod(HOSTILE, "a", do_not_disrupt=True), event]
    return renamed(objects, "a", f"a{HOSTILE}")


@pytest.mark.parametrize("command", [("why", "a"), ("why", "--all"), ("plan",)])
@pytest.mark.parametrize(
    "form",
    [
        "",
        "wide",
        "name",
        "json",
        "yaml",
        "jsonpath={..message}{..nodes[*]}",
        "custom-columns=N:.node,M:.findings[*].message",
    ],
)
def test_cluster_text_cannot_act_on_the_terminal(command, form):
    result = ask(hostile_cluster(), *command, "-o", form)
    assert result.status == 0
    assert not re.search("[\x1b\x07\u202e]", result.out + result.err)


def test_cluster_text_stays_one_word_of_a_printed_command():
    (item,) = ask(hostile_cluster(), "why", "a", "-o", "json").json()["items"]
    words = [word for _, fix in fixes_in(item) for word in shlex.split(fix["command"])]
    assert {f"pdb/{HOSTILE}", f"pod/{HOSTILE}"} <= set(words)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        if not data.isspace():
            self.text += data


def test_the_page_shows_cluster_text_as_text_and_loads_nothing():
    html = ask(hostile_cluster(), "plan", "-o", "html").out
    page = Page(html)
    assert "<script>alert(1)</script>" in page.text
    assert not page.tags & {"script", "link", "img", "iframe"}
    in_head = {"lang", "charset", "name", "content", "http-equiv"}
    assert page.attributes <= {*in_head, "class", "style", "id", "href", "open", "aria-label", "data-label"}
    assert html.count('href="') == html.count('href="#')
    assert html.isascii()
    assert "\x1b" not in html


@pytest.mark.parametrize(
    ("metadata", "tool"),
    [
        ({"annotations": {"meta.helm.sh/release-name": "shop"}}, "Helm"),
        ({"annotations": {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:default/api"}}, "Argo CD"),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}}, "Flux"),
    ],
)
def test_a_fix_warns_of_the_tool_that_would_revert_it(metadata, tool):
    text = said(s.lone_replica(patch={"metadata": metadata}), "why", "a")
    assert f"{tool} manages Deployment default/api and would revert this" in text


def test_scaling_warns_of_an_autoscaler():
    assert "set minReplicas: 2 on HorizontalPodAutoscaler default/api" in said(
        [s.lone_replica(), o.hpa("api")], "why", "a"
    )


def test_a_printed_command_goes_to_the_cluster_that_was_asked_about():
    text = said(s.lone_replica(), "why", "a", "--context", "prod eu")
    assert "kubectl '--context=prod eu' -n default scale deployment/api --replicas=2" in text


def test_a_price_that_is_not_known_never_looks_like_nothing_to_save():
    dump = json.dumps(o.as_list(s.idle_spot_node())).replace("m6i.4xlarge", "g99.4xlarge")
    table, plan = (" ".join(run(*args, "-f", "-", stdin=dump).out.split()) for args in (("why", "-A"), ("plan",)))
    assert "a unknown PriceUnknown yes ?" in table
    assert plan.startswith("We find no step")
    assert "We cannot decide 1 remaining node (PriceUnknown), so Karpenter may do more." in plan
    assert "1 ? NodePool default: a price is not known" in plan


def test_a_blocked_node_whose_pdbs_were_not_read_promises_no_saving():
    snapshot = o.snapshot(s.oversized(node={"do_not_disrupt": True}))
    snapshot = replace(snapshot, unreadable={"PodDisruptionBudget": "list poddisruptionbudgets.policy"})
    pricing, screen = pricing_of(snapshot), Screen(headers=False)
    why = analyze_why(Scenario(snapshot, pricing), WhyRequest(["a"])).report
    show_table(screen, why, None, Context.of(snapshot, pricing.source))
    assert screen.render().split() == ["a", "blocked", "NodeDoNotDisrupt", "yes", "?"]


def test_a_stall_by_a_draining_pod_is_said_once_for_its_namespace():
    draining = o.managed_node("old", deleted=o.ago("5m"), taints=[o.taint("karpenter.sh/disrupted")])
    homeless = o.pod("homeless", "old", node_selector={"team": "gone"})
    objects = [s.oversized(), o.managed_node("b"), o.deployment_with_pods("web", "b"), draining, homeless]
    items = ask(objects, "why", "--all", "-o", "json").json()["items"]
    message = next(
        each["message"] for item in items for each in item["findings"] if each["code"] == "PodsUnschedulable"
    )
    assert said(objects, "why", "-n", "default").count(message.partition(". ")[2][:40]) == 1


@pytest.mark.parametrize(("release", "first", "rule"), [("1.5.0", "small", "lowest"), ("1.14.1", "large", "highest")])
def test_wide_says_why_a_node_is_first_in_order(release, first, rule):
    objects = [o.karpenter(release), o.ec2nodeclass(), o.nodepool()]
    objects += [o.managed_node("small"), o.managed_node("large", "m6i.4xlarge")]
    objects.append(o.deployment_with_pods("api", ["small", "large", "large"]))
    place = f"Place 1 of 2 in Karpenter's order, which is by the {rule}"
    assert place in said(objects, "why", first, "-o", "wide")
    assert f"{first}: {place}" in said(objects, "why", "--all", "-o", "wide")


@pytest.mark.parametrize(("quiet_for", "overdue"), [("601s", False), ("2h", True)])
def test_the_table_calls_a_mark_overdue_only_when_the_finding_does(quiet_for, overdue):
    node = o.managed_node("a", consolidatable=False, last_pod_event=o.ago(quiet_for))
    objects = [o.karpenter(), o.ec2nodeclass(), o.nodepool(consolidate_after="10m"), node]
    (item,) = ask(objects, "why", "--all", "-o", "json").json()["items"]
    assert item["findings"][0]["details"]["markOverdue"] is overdue
    assert ("overdue" in ask(objects, "why", "--all").out) is overdue


def test_a_drift_fix_keeps_the_nulls_of_its_patch():
    drifted = o.managed_node("a", conditions=[o.condition("Drifted")])
    objects = [o.basics(), drifted, o.deployment_with_pods("api", ["a", "a"]), o.pdb("api", {"app": "api"})]
    (hold,) = ask(objects, "plan", "-o", "json").json()["drift"]["heldBy"]
    assert hold["fix"]["patch"]["spec"] == {"minAvailable": None, "maxUnavailable": 1}


def test_the_table_can_be_sorted_by_a_field_that_it_does_not_show():
    objects = [s.too_tight(), o.managed_node("z")]
    order = ("--all", "--sort-by", ".nearMisses[0].price")
    rows = ask(objects, "why", *order, "--no-headers").out.splitlines()
    items = ask(objects, "why", *order, "-o", "json").json()["items"]
    assert [row.split()[0] for row in rows] == [item["node"].partition(".")[0] for item in items] != []


def test_the_mark_is_shown_on_a_node_that_could_move_only_if_it_may_stay():
    shown = ["Consolidatable:" in said(objects, "why", "a") for objects in (s.oversized(), s.eligible_for_days())]
    assert shown == [False, True]


def test_an_outage_is_told_before_its_command():
    objects = [o.basics(instance_types=s.M6I, policy="WhenEmpty"), o.managed_node("a", "m6i.2xlarge")]
    screen = said([objects, o.deployment_with_pods("api", "a")], "why", "a")
    assert screen.index("risk: outage") < screen.index("kubectl patch")


def test_a_setting_that_keeps_nodes_ranks_by_cost_among_the_blockers():
    held = [o.managed_node("b"), o.pod("job", "b", do_not_disrupt="true")]
    screen = said([s.idle_spot_node(gates=None), o.deployment_with_pods("big", "a", cpu="6"), held], "why", "--all")
    assert screen.index("SpotToSpotDisabled") < screen.index("PodDoNotDisrupt")
