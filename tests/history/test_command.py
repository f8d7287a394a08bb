"""What `history` makes of the removals: their worth, what would calm them, and the surprises."""

import gzip
import json
import shlex

import pytest

from tests.report.test_schema import check
from tests.support import logs
from tests.support import objects as o
from tests.support.cli import run
from tests.support.logs import Log, stamp
from tests.support.situations import ask


def said(result):
    assert result.status == 0, result.err
    return " ".join(result.out.split())


def cascade(minor=14):
    """Each node is replaced by a slightly cheaper one after five minutes."""
    log = Log(minor).launch(0, "n0", "r6i.xlarge")
    for step, instance_type in enumerate(["m6i.xlarge", "c6i.xlarge", "c6a.xlarge"]):
        log.replace(300 * (step + 1), [f"n{step}"], f"n{step + 1}", instance_type, pods=6)
    return log


def shop(version="1.14.1", **pool):
    """The cluster after `cascade`, whose api pods were evicted in pairs."""
    evictions = [
        logs.evicted(f"shop/api-5d9f-bcd{step}{n}", f"n{step}", 300 * step + 332, placed_at=300 * step + 40)
        for step in range(3)
        for n in "bc"
    ]
    return [
        o.karpenter(version),
        o.ec2nodeclass(),
        o.nodepool(**pool),
        o.managed_node("z", "m6i.4xlarge"),
        o.deployment_with_pods("api", ["z", "z"], namespace="shop"),
        o.deployment_with_pods("api", ["z"], namespace="test"),
        evictions,
        logs.evicted("shop/db-0", "n0", 332),
    ]


def calming(history, log, objects):
    return {each["kind"]: each for each in history(log, "-o", "json", objects=objects).json()["calming"]}


def test_a_move_is_undone_by_a_launch_in_its_pool(history):
    log = Log().launch(0, "a").launch(1, "b").delete(1000, "a").launch(1007, "again").delete(2000, "b")
    report = history(log.launch(2900, "much-later"), "-o", "json").json()
    assert [item.get("undoneBy") for item in report["items"]] == [["default-again"], None]
    assert report["summary"]["savings"] == pytest.approx(0.192, abs=0.001)


@pytest.mark.parametrize(("bought", "fall", "undone"), [("m6i.large", 0.288, 0), ("m6i.4xlarge", -0.384, 1)])
def test_the_total_is_the_fall_in_cost(history, bought, fall, undone):
    log = Log().launch(0, "a", "m6i.2xlarge").delete(1000, "a").launch(1007, "again", bought)
    summary = history(log, "-o", "json").json()["summary"]
    assert (summary["savings"], summary["undone"], summary["boughtBack"]) == (fall, undone, 1)


@pytest.mark.parametrize(("workload", "bought_back"), [("api", 2), ("unrelated", 1)])
def test_a_second_node_is_bought_back_only_if_it_took_an_evicted_workload(history, workload, bought_back):
    log = Log().launch(0, "a").delete(1000, "a").launch(1007, "first").launch(1008, "second")
    objects = [o.basics(), logs.evicted("shop/api-5d9f-bcd2b", "a", 1002)]
    objects += [
        o.deployment_with_pods(name, ["second" if name == workload else "z"], namespace="shop")
        for name in ("api", "unrelated")
    ]
    assert history(log, "-o", "json", objects=objects).json()["summary"]["boughtBack"] == bought_back


def test_without_prices_a_move_is_not_called_undone(history):
    log = Log(5).launch(0, "a", "x9.unknown").delete(1000, "a").launch(1007, "again")
    (item,) = history(log, "-o", "json").json()["items"]
    assert (item["boughtBack"], item.get("undoneBy")) == (["default-again"], None)


def test_the_launch_that_follows_an_expiry_undoes_nothing(history):
    log = Log().launch(0, "a").launch(1, "b").delete(1000, "a").drain(1050, "b").launch(1052, "for-b")
    assert history(log, "-o", "json").json()["summary"]["undone"] == 0


def test_a_cascade_fits_one_screen(history):
    result = history(cascade(), objects=shop())
    text = said(result)
    assert text.startswith("3 nodes went in 1h, by consolidation. Consolidation made 3 moves and evicted 18 pods.")
    assert "3 replacements in a row, each new node replaced after about 5m, to save $72/month" in text
    assert "No minimum saving applies" in text
    assert "The log covers 2026-09-15 11:00 to 11:15 UTC. Events cover 2026-09-15 11:00 to 12:00 UTC." in text
    assert len(result.out.splitlines()) <= 24
    assert max(len(line) for line in result.out.splitlines() if "kubectl" not in line) <= 80


def test_each_way_to_calm_it_has_its_count_and_its_price(history):
    offers = calming(history, cascade(), shop())
    timer, policy, pdb = (offers[kind] for kind in ("timer", "policy", "pdb-create"))
    assert timer["patch"]["spec"] == {"disruption": {"consolidateAfter": "10m"}}
    assert (timer["heldBack"], timer["outOf"], timer["evictions"]) == (3, 3, 18)
    assert timer["savingsGivenUp"] == pytest.approx(0.252 - 0.153)
    assert (policy["heldBack"], policy["effect"]) == (3, "prevents")
    assert pdb["command"] == "kubectl -n shop create pdb api --selector=app=api --max-unavailable=1"


def test_quiet_hours_are_offered_only_on_hours_of_evidence(history):
    assert "quiet-hours" not in calming(history, cascade(), shop())
    quiet = calming(history, cascade().launch(-8 * 3600, "early"), shop())["quiet-hours"]
    budgets = json.loads(shlex.split(quiet["command"])[-1])["spec"]["disruption"]["budgets"]
    assert budgets[1] == {"nodes": "0", "reasons": ["Underutilized"], "schedule": "0 11 * * *", "duration": "1h"}
    assert budgets[0] == {"nodes": "100%"}


def test_balanced_needs_an_upgrade_before_1_14(history):
    offers = calming(history, cascade(8), shop("1.8.2"))
    assert "policy" not in offers
    assert "consolidationPolicy: Balanced" in offers["upgrade"]["summary"]
    assert "command" not in offers["upgrade"]


def test_what_is_already_set_is_not_offered(history):
    objects = [shop(policy="Balanced", consolidate_after="2h"), o.pdb("other", {"app": "api"}, namespace="shop")]
    assert list(calming(history, cascade(), objects)) == []


@pytest.mark.parametrize("target", ["deployment/api", "deploy/api", "Deployments.apps/api", "rs/api-5d9f"])
def test_a_workload_sees_its_own_evictions(history, items, target):
    assert items(cascade(), target, "-n", "shop", objects=shop())["n0"]["evictedPods"] == [
        "shop/api-5d9f-bcd0b",
        "shop/api-5d9f-bcd0c",
    ]
    assert "had 6 pods evicted in 59m, by consolidation." in said(history(cascade(), target, "-n=shop", objects=shop()))


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["-n", "shop"], "Namespace shop had 7 pods evicted"),
        (["pod/db-0"], "Pod shop/db-0 was evicted in 59m, by consolidation."),
        (["pod/api-5d9f-0", "-n", "test"], "Pod test/api-5d9f-0 was not evicted by Karpenter"),
        (["deployment/api", "-n", "test"], "Deployment test/api had no pod evicted"),
        (["z"], "z was not removed"),
        (["--since", "2d"], "3 nodes went in 1h"),
        (["--since", "48m"], "1 node went in 48m"),
        (["node/n1"], "Replaced by n2 (c6i.xlarge) Evicted shop/api-5d9f-bcd1b and 1 more Saved $16/month"),
    ],
)
def test_other_selections(history, args, expected):
    assert expected in said(history(cascade(), *args, objects=shop()))


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["deployment/api"], "with -n: it is in shop and test"),
        (["deployment/apii", "-n", "shop"], "Did you mean api?"),
        (["thing/api"], "write a workload as KIND/NAME"),
        (["-n", "shopp"], "Did you mean shop?"),
        (["n1", "-n", "shop"], "-n goes with a workload"),
        (["--nodepool", "other"], "no NodePool is called"),
    ],
)
def test_a_selection_that_finds_nothing_is_an_error(history, args, expected):
    result = history(cascade(), *args, objects=shop())
    assert result.status in (1, 2)
    assert expected in result.err


def test_completion(tmp_path):
    path = tmp_path / "dump.json"
    path.write_text(json.dumps(o.as_list(shop())))

    def offered(*words):
        return run("__complete", "history", "-f", path, *words).out.split()[:-1]

    assert offered("") == ["z"]
    assert offered("dep") == ["deployment/"]
    assert offered("-n", "shop", "deploy/") == ["deploy/api"]
    assert offered("-n", "sh") == ["shop"]


@pytest.mark.parametrize(
    ("budgets", "expected"),
    [
        ([{"nodes": "1"}], "limits how many nodes go at once, not how many per hour or window. 3 went within an hour"),
        ([{"nodes": "0", "reasons": ["Drifted"]}], "covers Drifted, and not Underutilized"),
        ([{"nodes": "0", "schedule": "0 13 * * *", "duration": "2h"}], "was not active at Tue 11:10 UTC"),
        ([{"nodes": "0"}], "the budgets have probably changed since"),
    ],
)
def test_why_a_budget_did_not_stop_it(history, budgets, expected):
    for command in ("history", "why"):
        assert expected in said(history(cascade(), "n1", command=command, objects=shop(budgets=budgets)))


@pytest.mark.parametrize(("nodes", "expected"), [("0", ["FreezeMissed"]), ("1", ["WithinBudget"]), ("50%", [])])
def test_a_list_explains_the_budget_of_its_newest_removal(items, nodes, expected):
    newest = items(cascade(), objects=shop(budgets=[{"nodes": nodes}]))["n2"]
    assert [each["code"] for each in newest.get("explanations", ())] == expected


def test_a_freeze_stops_neither_a_command_under_way_nor_an_interruption(history):
    objects = shop(budgets=[{"nodes": "0", "schedule": "16 11 * * *", "duration": "1h"}])
    log = logs.story().launch(5, "g").replace(950, ["g"], "h")
    assert "before the budget of 0 on NodePool default began" in said(history(log, "g", objects=objects))
    assert "never expiry, interruption or repair" in said(history(log, "e", objects=objects))


def test_why_the_busy_node_went(history):
    expiring = {"spec": {"template": {"spec": {"expireAfter": "10m"}}}}
    nominated = o.event("Pod/shop/db-0", "Nominated", "Pod should schedule on: node/young", at=stamp(302))
    log = Log(8).launch(0, "n0").launch(250, "young").delete(300, "n0", pods=6)
    objects = [shop("1.8.2", consolidate_after="1m", patch=expiring), nominated]
    text = said(history(log, "n0", objects=objects))
    assert "This one's was about 3: 6 pods, times the 50% of expireAfter" in text
    assert "Its pods were meant for young, then inside consolidateAfter" in text
    assert "z stayed" not in text
    blocked = o.event("Node/z", "DisruptionBlocked", "Pdb prevents pod evictions", at=stamp(200))
    text = said(history(log, "n0", objects=[objects, blocked]))
    assert 'z stayed, though it has fewer pods now: Karpenter said "Pdb prevents pod evictions"' in text


@pytest.mark.parametrize(("version", "expected"), [("1.8.2", True), ("1.14.1", False)])
def test_why_warns_of_a_move_to_a_node_inside_its_timer(version, expected):
    nodes = [o.managed_node("busy"), o.managed_node("new", consolidatable=False, last_pod_event=o.ago("10s"))]
    objects = [o.karpenter(version), o.ec2nodeclass(), o.nodepool(consolidate_after="1m"), nodes]
    text = said(ask([objects, o.deployment_with_pods("web", ["busy", "busy", "new"])], "why", "busy"))
    assert ("MovesIntoTimer" in text) == expected


def test_why_says_when_age_puts_a_busy_node_first():
    nodes = [o.managed_node("old", expire_after="25h"), o.managed_node("young", expire_after="720h")]
    pods = o.deployment_with_pods("web", ["old"] * 6 + ["young"])
    text = said(ask([o.karpenter("1.8.2"), o.ec2nodeclass(), o.nodepool(), nodes, pods], "why", "old"))
    assert "With 4% of expireAfter left, its 6 pods cost 0.2, against 1.0." in text


@pytest.mark.parametrize("args", [(), ("n1",), ("-n", "shop")])
def test_the_json_follows_the_schema(history, args):
    check(history(cascade(), *args, "-o", "json", objects=shop(budgets=[{"nodes": "1"}])).json())


def test_with_no_evidence_it_says_so():
    assert said(ask(o.basics(), "history")).startswith("There is no log and no event")
    check(ask(o.basics(), "history", "-o", "json").json())
    assert "There is no log and no event" in ask(o.basics(), "history", "-o", "html").out


def test_names_in_a_log_stay_text(history):
    log = logs.story().launch(3, "<b>\x1b[2J").delete(2000, "<b>\x1b[2J")
    page, screen = history(log, "-o", "html").out, history(log, "-o", "wide").out
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    assert "\x1b" not in page + screen
    assert page.count('id="removal-') == 6
    assert [line.split()[0] for line in screen.splitlines() if "··" in line] == [
        "Underutilized",
        "Empty",
        "Interrupted",
        "Unknown",
    ]


def test_a_snapshot_keeps_the_record_and_redacts_it(history, tmp_path):
    log = cascade().launch(5, "acme-node").delete(2000, "acme-node").roll_back(2100, 2050, ["acme-other"])
    direct = history(log, "-o", "json", objects=shop()).json()
    plain, redacted = tmp_path / "plain.json", tmp_path / "redacted.json.gz"
    history(log, plain, command="snapshot", objects=shop())
    history(log, redacted, "--redact", command="snapshot", objects=shop())
    assert run("history", "-f", plain, "-o", "json").json() == direct
    assert b"acme" not in gzip.decompress(redacted.read_bytes())
    hidden = run("history", "-f", redacted, "-o", "json").json()
    assert hidden["summary"] == direct["summary"]
    assert [len(item["replacedBy"]) for item in hidden["items"]] == [1, 1, 1, 0]
    plain.write_text(plain.read_text().replace('"start":', '"start":-'))
    assert "log.start" in run("history", "-f", plain).err


def test_the_saving_put_off_says_which_other_moves_it_covers(history):
    assert "putting off up to $72/month. That figure also covers 2 other moves" in said(history(cascade(), "n1"))
    assert "other move" not in said(history(cascade()))


def test_now_ends_the_period_and_since_counts_back_from_it(history, items):
    assert set(items(cascade(), "--now", stamp(700))) == {"n0", "n1"}
    assert set(items(cascade(), "--now", stamp(700), "--since", "2m")) == {"n1"}
    text = said(history(cascade(), "n2", "--now", stamp(700)))
    assert text.startswith("n2 was not removed in 11m.")
    assert "Removals after 11:11 are left out." in text


def test_a_now_before_all_the_evidence_is_refused(history):
    result = history(cascade(), "--now", stamp(-60))
    assert result.status == 1
    assert "--now is before the log and the events" in result.err


@pytest.mark.parametrize(("args", "expected"), [((), "too little to tell"), (("-n", "default"), "Nothing is known")])
def test_events_of_one_instant_do_not_show_that_nothing_happened(args, expected):
    pod = o.pod("api")
    assert expected in said(ask([o.basics(), pod, o.event(pod, "Pulled")], "history", *args))


def test_events_that_all_follow_now_tell_nothing_of_a_workload(history, tmp_path):
    dump = tmp_path / "cluster.json"
    dump.write_text(json.dumps(o.as_list(o.basics(), logs.evicted("shop/api-5d9f-bcdfg", "n0", 332))))
    assert "Nothing is known" in said(history(cascade(), "-f", dump, "-n", "shop", "--now", stamp(310)))
