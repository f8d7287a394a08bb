"""Each object of a change is applied, irrelevant or not checked, in whatever form it comes."""

import json
import shutil

import pytest
import yaml

from tests.support import objects as o
from tests.support.cli import run
from tests.support.gate import API, PROTECTED, api, found, outcome, shop
from tests.support.situations import ask

CLOSED = yaml.safe_dump(o.pdb("api", max_unavailable=0))
OPEN = yaml.safe_dump(o.pdb("api", max_unavailable=1))
KUSTOMIZED = {
    "pdb.yaml": OPEN,
    "kustomization.yaml": yaml.safe_dump({"resources": ["pdb.yaml"], "patches": [{"patch": CLOSED}]}),
}
DRY_RUN = "NAME: shop\nLAST DEPLOYED: Tue Sep 15 12:00:00 2026\nNAMESPACE: shop\nHOOKS:\n"
NOTES = "\nNOTES:\n1. Get the URL: run this:\n  export A=$(kubectl get pods)\n---\nThanks: and: bye\n"
DATABASE = o.resource("postgresql.cnpg.io/v1", "Cluster", "db", "default", spec={"instances": 3})


def rollout(deployment):
    return o.merged(
        deployment,
        {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "spec": {"strategy": {"canary": {"steps": []}}}},
    )


def gate(folder, files, *args):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return ask(shop(), "diff", "--exit-code", "--trials=0", f"--what-if=manifest={folder}", "-ojson", *args)


FOLDERS = {
    "comments": ({"a.yaml": "# apiVersion: v1\n# kind: Secret\n", "b.yaml": CLOSED}, (3, "PDBBlocks")),
    "pulled chart": ({"a.yaml": f"Pulled: x/shop:1\nDigest: sha256:abc\n---\n{CLOSED}"}, (3, "PDBBlocks")),
    "dry run": (
        {"a.yaml": f"{DRY_RUN}---\n{yaml.safe_dump(o.service('api'))}MANIFEST:\n---\n{CLOSED}{NOTES}"},
        (3, "PDBBlocks"),
    ),
    "upgrade": ({"a.yaml": f'Release "shop" has been upgraded.\n{DRY_RUN}MANIFEST:\n---\n{CLOSED}'}, (3, "PDBBlocks")),
    "list": ({"a.json": json.dumps(o.as_list(yaml.safe_load(CLOSED)))}, (3, "PDBBlocks")),
    "other files": ({"a.yaml": OPEN, "values.yaml": "a: b", "README.md": CLOSED}, (0,)),
    "same object twice": ({"a.yaml": OPEN, "b.yaml": OPEN}, (0,)),
    "two environments": ({"prod/a.yaml": CLOSED, "staging/a.yaml": OPEN}, (1, "ObjectNotMatched")),
    "chart": ({"shop/Chart.yaml": "name: shop", "shop/templates/a.yaml": "{{ x }}"}, (1, "ManifestNotRead")),
    "template": ({"a.yaml": OPEN, "b.yaml.j2": CLOSED}, (1, "ManifestNotRead")),
}


@pytest.mark.parametrize("case", FOLDERS)
def test_a_folder_as_people_have_it(tmp_path, case):
    files, expected = FOLDERS[case]
    assert outcome(gate(tmp_path, files)) == expected


@pytest.mark.posix
def test_a_linked_folder_is_named(tmp_path):
    (tmp_path / "common").symlink_to(tmp_path)
    result = gate(tmp_path, {"a.yaml": OPEN})
    assert outcome(result) == (1, "ManifestNotRead") and "common was not read" in result.out


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("kubectl"), reason="needs kubectl")
def test_a_kustomize_folder_is_built(tmp_path):
    assert outcome(gate(tmp_path, KUSTOMIZED)) == (3, "PDBBlocks")
    assert outcome(gate(tmp_path, {"kustomization.yaml": "resources: [gone.yaml]"})) == (1, "ManifestNotRead")


def test_without_kubectl_it_is_not_checked_and_deletes_nothing(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PATH", "")
    base = tmp_path_factory.mktemp("base") / "base.yaml"
    base.write_text(yaml.safe_dump(api()))
    result = gate(tmp_path_factory.mktemp("head"), KUSTOMIZED, f"--what-if=delete={base}")
    assert (outcome(result), found(result, "gains")) == ((1, "ManifestNotRead"), [])


def test_every_object_has_an_entry(diff):
    test = o.pod("test", patch={"metadata": {"annotations": {"helm.sh/hook": "test"}}})
    knative = o.resource("serving.knative.dev/v1", "Service", "fn", spec={"template": {"spec": o.pod_spec()}})
    result = diff(shop(), [api(), o.pdb("api", max_unavailable=1), o.service("api"), test, DATABASE, knative], "-ojson")
    assert outcome(result) == (1, "KindNotSimulated")
    assert {each["object"]: each["status"] for each in json.loads(result.out)["objects"]} == {
        API: "unchanged",
        "PodDisruptionBudget/default/api": "applied",
        "Service/default/api": "irrelevant",
        "Pod/default/test": "irrelevant",
        "Cluster/default/db": "not-checked",
        "Service.serving.knative.dev/default/fn": "not-checked",
    }


def test_an_unknown_kind_passes_only_if_the_change_leaves_it_alone(diff, tmp_path):
    (tmp_path / "base.yaml").write_text(yaml.safe_dump(DATABASE))
    heads = (DATABASE, o.merged(DATABASE, {"spec": {"instances": 1}}), api())
    assert [diff(shop(), head, f"--what-if=delete={tmp_path / 'base.yaml'}").status for head in heads] == [0, 1, 1]


def test_what_is_not_checked_gets_no_tick_and_can_be_allowed(diff):
    for flags, status in (((), 1), (("--allow=KindNotSimulated",), 0)):
        result = diff(shop(), DATABASE, "-omarkdown", *flags)
        assert (result.status, f"&#{ord('✅')};" in result.out) == (status, False)


def test_a_missing_namespace_or_a_misspelled_name_is_not_checked(diff):
    for manifest in (o.pdb("other", {"app": "api"}, namespace=None), api(namespace=None)):
        assert outcome(diff(shop(namespace="shop"), manifest, "-ojson")) == (1, "ObjectNotMatched")
    assert outcome(ask(shop(), "diff", "--exit-code", "--what-if=delete=deploy/typo", "-ojson")) == (
        1,
        "ObjectNotMatched",
    )


def test_a_cost_limit_needs_the_price_of_a_node_that_the_change_keeps(diff):
    cluster, flags = [o.basics(), o.managed_node("a", "m99i.large")], ("--allow=ConsolidationDisabled", "-ojson")
    pool = o.nodepool(consolidate_after="Never")
    assert diff(cluster, pool, *flags).status == 0
    assert outcome(diff(cluster, pool, "--max-cost=1", *flags)) == (1, "ConsolidationDisabled", "CostNotChecked")


def test_a_pod_that_needs_a_node_of_unknown_types_is_not_checked(tmp_path):
    (tmp_path / "api.yaml").write_text(yaml.safe_dump(o.deployment("new", replicas=3)))
    cluster = json.dumps(
        o.as_list(
            o.karpenter(),
            o.nodepool(
                patch={
                    "spec": {"template": {"spec": {"nodeClassRef": {"group": "example.com", "kind": "OtherNodeClass"}}}}
                }
            ),
        )
    )
    flags = "diff", "--exit-code", "-f", "-", f"--what-if=manifest={tmp_path / 'api.yaml'}", "--max-cost=1", "-ojson"
    status, *codes = outcome(run(*flags, stdin=cluster))
    assert status == 1 and "ChangeNotSimulated" in codes


def test_a_new_rollout_is_a_workload(diff):
    result = diff(shop(), rollout(o.deployment("pay", patch=PROTECTED)), "-ojson")
    assert found(result)[0][:2] == ("PodDoNotDisrupt", "Rollout/default/pay")


@pytest.mark.parametrize("with_replica_set", [True, False])
def test_a_rollout_that_runs_is_matched_with_its_pods(diff, with_replica_set):
    live, labels = rollout(o.deployment("pay")), {"app": "pay", "rollouts-pod-template-hash": "5d9f"}
    owner = o.replicaset("pay-5d9f", owner=live, labels=labels)
    cluster = shop([owner] * with_replica_set, o.pod("pay-5d9f-0", "a", owner=owner, labels=labels))
    report = diff(cluster, o.merged(live, PROTECTED), "-ojson").json()
    assert (report["restarts"], [each["pods"] for each in report["harms"]]) == (1, [1]), report["harms"]
    if with_replica_set:
        assert diff(cluster, live, "-ojson").json()["objects"][0]["status"] == "unchanged"
