"""Choosing nodes and formats for `why`."""

import pytest
import yaml

from tests.support import objects as o
from tests.support import situations as s
from tests.support.situations import ask, said

BIG, SMALL, SPOT = "ip-10-0-1-7.ec2.internal", "ip-10-0-1-70.ec2.internal", "ip-10-0-2-9.ec2.internal"
CLUSTER = [
    [o.basics(instance_types=s.M6I), o.nodepool("batch", capacity_types=["spot"], taints=[o.taint("batch")])],
    o.managed_node(BIG, "m6i.4xlarge", labels={"team": "shop"}, claim_patch={"metadata": {"name": "default-x7k2p"}}),
    o.managed_node(SMALL, "m6i.large", taints=[o.taint("own")]),
    o.managed_node(SPOT, pool="batch", capacity_type="spot", taints=[o.taint("batch")]),
    [o.unmanaged_node("system", taints=[o.taint("system")]), o.deployment_with_pods("api", [BIG]), o.pdb("api")],
]
INSTANCE_ID = CLUSTER[1][0]["spec"]["providerID"].rpartition("/")[2]


def chosen(*args):
    return [line.removeprefix("node/") for line in ask(CLUSTER, "why", *args, "-o", "name").out.splitlines()]


@pytest.mark.parametrize(
    "text", [BIG, f"node/{BIG}", "ip-10-0-1-7", "default-x7k2p", "nodeclaim/default-x", INSTANCE_ID]
)
def test_a_node_goes_by_any_of_its_names(text):
    assert chosen(text) == [BIG]


@pytest.mark.parametrize(
    ("args", "nodes"),
    [
        (["--all"], [BIG, SMALL, SPOT, "system"]),
        (["--nodepool", "batch"], [SPOT]),
        (["--nodepool", "batch", "--nodepool", "default"], [BIG, SMALL, SPOT]),
        (["-l", "team=shop"], [BIG]),
        (["-l", "karpenter.sh/capacity-type in (spot, on-demand),!team"], [SMALL, SPOT]),
        (["-l", "team=none"], []),
        ([SPOT, BIG, "ip-10-0-2"], [SPOT, BIG]),
    ],
)
def test_nodes_are_selected_as_in_kubectl(args, nodes):
    assert chosen(*args) == nodes


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["ip-10-0-1"], 1, "could be any of 2 nodes"),
        (["ip-10-0-2-8"], 1, f"Did you mean {SPOT}"),
        (["--nodepool", "bacth"], 1, "no NodePool is called 'bacth'. Did you mean batch?"),
        (["-l", "team=a b"], 2, "cannot read the selector"),
        ([], 2, "name a node, or use --all"),
        ([BIG, "--all"], 2, "not both"),
    ],
)
def test_a_selection_that_fails_gets_one_line(args, status, message):
    result = ask(CLUSTER, "why", *args)
    assert (result.status, result.out, len(result.err.splitlines())) == (status, "", 1)
    assert message in result.err


def test_the_table_has_a_row_for_each_node_and_then_the_causes():
    text = said(CLUSTER, "why", "--all")
    assert "ip-10-0-1-7 blocked PDBBlocks yes ($491)" in text
    assert "system unmanaged NotManaged - -" in text
    assert "COSTS/MO NODES CAUSE OBJECT $561 1 PDBBlocks PDB default/api" in text


def test_no_headers_leaves_only_the_rows_in_the_order_asked_for():
    rows = ask(CLUSTER, "why", "--nodepool", "default", "--no-headers", "--sort-by", ".price").out.splitlines()
    assert [row.split()[0] for row in rows] == ["ip-10-0-1-70", "ip-10-0-1-7"]


def test_every_format_shows_the_same_report():
    def output(form):
        return ask(CLUSTER, "why", BIG, "-o", form)

    assert yaml.safe_load(output("yaml").out) == output("json").json()
    assert output("jsonpath={.items[0].ifUnblocked.savings}").out == "0.672"
    assert output("custom-columns=NODE:.node,WHY:.reason").out.split() == ["NODE", "WHY", BIG, "PDBBlocks"]


def test_a_discount_lowers_on_demand_figures_and_nothing_else():
    full, less = (ask(CLUSTER, "why", BIG, SPOT, "-o", "json", *flag).json() for flag in ([], ["--discount", "25"]))
    assert [less["items"][0]["price"], less["items"][0]["ifUnblocked"]["savings"]] == [0.576, 0.504]
    assert less["items"][1] == full["items"][1]
    assert "saving $368/month" in said(CLUSTER, "why", BIG, "--discount", "25")
    assert "less 25% on on-demand" in said(CLUSTER, "why", BIG, "--discount", "25")


@pytest.mark.parametrize("command", [["why", "a"], ["plan"], ["plan", "--max-steps", "1"]])
@pytest.mark.parametrize(
    ("situation", "status"),
    [("lone replica", 3), ("CronJob churn", 3), ("stuck drain", 3), ("office hours", 0), ("one family", 0)],
)
def test_exit_code_is_3_for_what_waiting_will_not_clear(command, situation, status):
    assert ask(s.SITUATIONS[situation](), *command, "--exit-code").status == status


@pytest.mark.parametrize(("healthy", "unready"), [(3, 2), (1, 1), (2, 1)])
def test_no_max_unavailable_makes_room_for_unready_pods_whatever_the_status_says(healthy, unready):
    *parents, first, second, third = o.deployment_with_pods("api", "aaa")
    failing = {"status": {"conditions": [o.condition("Ready", "False")]}}
    pods = [o.merged(pod, failing if n < unready else {}) for n, pod in enumerate((first, second, third))]
    pdb = o.pdb("api", pods=3, min_available=3, patch={"status": {"currentHealthy": healthy}})
    assert "set maxUnavailable" not in said([s.oversized()[:2], parents, pods, pdb], "why", "a")


def test_a_deletion_that_strands_a_pod_says_so_in_the_headline():
    nowhere = o.nodepool(requirements=[o.requirement(s.TYPE, "In", "none.large")])
    objects = [o.karpenter("1.6.0"), o.ec2nodeclass(), nowhere, s.oversized()[1:]]
    assert "DELETE: 1 pod would be left pending" in said(objects, "why", "a")


@pytest.mark.parametrize(("grace", "goes"), [(None, False), ("1h", True)])
def test_an_expiring_node_with_a_protected_pod_goes_only_if_its_drain_has_a_deadline(grace, goes):
    node = {"expire_after": "24h30m", "claim_patch": {"spec": {"terminationGracePeriod": grace}}}
    text = said([s.oversized(node=node), o.pdb("api")], "why", "a")
    assert ("GOES ANYWAY" in text, "but its drain will stick" in text) == (goes, not goes)
