"""`snapshot --redact` hides names and changes no verdict."""

import gzip
import json
import os
import random
import re
from itertools import pairwise
from pathlib import Path

import pytest

from kubectl_consolidate.advice.lifting import rules_out_another_replica
from kubectl_consolidate.cli.loading import load
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.state import join_nodes
from kubectl_consolidate.findings.warnings import KindNotRead, VersionTooNew, WarningsRedacted
from kubectl_consolidate.history.resets.history import Histories
from kubectl_consolidate.sources.metadata import SourceMetadata
from kubectl_consolidate.sources.snapshot.redact import redact
from kubectl_consolidate.sources.snapshot.scrubber import Scrubber, aliases_for
from kubectl_consolidate.sources.snapshot.vocabulary import Vocabulary
from tests.support import objects as o
from tests.support.cli import run
from tests.support.every_field import ACCOUNT, churn_record, every_field
from tests.support.options import options_of

CONFORMANCE = Path(__file__).parents[1] / "conformance"
# All the cases take minutes, so without CI=1 the first of each family stands for it.
CASES = sorted(CONFORMANCE.glob("cases/*" if os.environ.get("CI") else "cases/*-000"))


@pytest.fixture
def redacted(tmp_path):
    def write(*objects):
        lines = "\n".join(map(json.dumps, o.flatten(objects)))
        result = run("snapshot", "--redact", tmp_path / "saved.json", "-f", "-", stdin=lines)
        assert result.status == 0, result.err
        return tmp_path / "saved.json"

    return write


def replayed(path):
    return load(options_of(files=(str(path),))).snapshot


@pytest.mark.parametrize("image", ["redis", "host:5000/library/redis:7@sha256:ab", "shop/api:1"])
def test_advice_still_knows_a_clouds_release_and_a_program_that_runs_alone(redacted, image):
    released = {"metadata": {"annotations": {"meta.helm.sh/release-name": "aks-managed-secret"}}}
    objects = o.deployment_with_pods("web", ["a"], patch=released)
    objects[-1]["spec"]["containers"][0]["image"] = image
    path = redacted(objects)
    snapshot = replayed(path)
    (workload,) = (each for ref, each in snapshot.workloads.items() if ref.kind == "Deployment")
    assert workload.managed_by.tool.value == "AKS"
    assert rules_out_another_replica(workload, snapshot) == ("redis" in image)
    assert not re.search("redis|secret", json.dumps(json.loads(path.read_text())["items"]))


def test_nothing_private_survives(redacted):
    objects = every_field()
    text = redacted(objects, churn_record()).read_text()
    instance = next(raw for raw in objects if raw["kind"] == "Node")["spec"]["providerID"].rpartition("/")[2]
    private = ["acme", "hunter2", ACCOUNT, "77-88-99", "77.88.99", instance, *o.AMIS.values()]
    assert [word for word in private + [raw["metadata"]["uid"] for raw in objects] if word in text] == []


def test_what_refers_to_an_object_still_finds_it(redacted):
    cluster = replayed(redacted(every_field(), churn_record()))
    (state,) = join_nodes(cluster, rules_of(cluster))
    api, report = state.pods
    pool = cluster.pools[state.pool_name]
    assert state.claim and state.hostname == state.name and pool.node_class in cluster.node_classes
    assert (state.instance_type, state.zone, api.labels["app"]) == ("m6i.xlarge", "us-east-1a", api.name[:8])
    assert "7" in api.labels.values()
    assert cluster.pdbs[0].selector.matches(api.labels)
    assert api.shape.tolerations[0].key == pool.taints[0].key
    assert api.claims
    assert all((api.namespace, claim) in cluster.volume_claims for claim in api.claims)
    owners = [workload_of(pod, cluster.workloads) for pod in (api, report)]
    assert [cluster.workloads[owner].ref.kind for owner in owners] == ["Deployment", "CronJob"]
    assert cluster.events[-1].message.startswith("Pdb prevents pod evictions")
    assert f"[{cluster.pdbs[0].ref.path}]" in cluster.events[-1].message
    assert cluster.lease is not None
    assert cluster.recording.claims[state.claim.name].resets[0].owner == owners[1]


def test_a_reset_is_still_traced_to_a_cron_job_whose_pod_and_job_are_gone(redacted):
    pod = f"report-{int(o.NOW_SECONDS) // 60 - 5}-x2k4q"
    message = f"Successfully assigned shop/{pod} to node-a"
    scheduled = o.event(f"Pod/shop/{pod}", "Scheduled", message, at=o.ago("5m"), component="default-scheduler")
    cluster = replayed(redacted(o.basics(), o.managed_node("node-a", last_pod_event=o.ago("5m")), scheduled))
    reset = Histories(cluster).last_reset(join_nodes(cluster, rules_of(cluster))[0])
    assert (reset.owner.kind, reset.transition, reset.certain) == ("CronJob", "bound", True)


def test_a_controller_restart_is_still_known_by_its_event(redacted):
    lease = "Lease/kube-system/karpenter-leader-election"
    elected = o.event(lease, "LeaderElection", "acme-0_1f became leader", at=o.ago("5m"), component="acme-0_1f")
    node = o.managed_node("node-a", last_pod_event=o.ago("5m"))
    cluster = replayed(redacted(o.basics(), node, o.pod("api", "node-a"), elected))
    assert Histories(cluster).last_reset(join_nodes(cluster, rules_of(cluster))[0]).cause == "controller-restart"


def test_a_catalog_file_is_saved_and_still_matches(tmp_path):
    azure = {"spec": {"nodeClassRef": {"group": "karpenter.azure.com", "kind": "AKSNodeClass"}}}
    family = {"karpenter.azure.com/sku-family": "D"}
    labels = {"node.kubernetes.io/instance-type": "Standard_E8s_v5", **family}
    dump = o.as_list(
        o.nodepool(patch={"spec": {"template": azure}}),
        o.resource("karpenter.azure.com/v1beta1", "AKSNodeClass", "default"),
        o.managed_node("acme-node", zone="eastus-1", labels=labels, claim_patch=azure),
        o.pod("acme-api", "acme-node", labels={"name": "acme-api"}, node_selector=family),
    )
    path, catalog = tmp_path / "saved.json", CONFORMANCE.parent / "samples/catalog-v1.yaml"
    assert run("snapshot", "--redact", path, "-f", "-", "--catalog", catalog, stdin=json.dumps(dump)).status == 0
    (item,) = run("why", "--all", "-o", "json", "-f", path).json()["items"]
    assert item["replacement"]["instanceTypes"] == ["Standard_D2s_v5"]
    assert "acme" not in path.read_text()


def test_the_context_and_warnings_that_quote_anything_are_hidden():
    warnings = (KindNotRead("Event", "https://acme.example.com hung up"), VersionTooNew("1.99.0"))
    unreadable = {"Metrics": "get pods/proxy -n acme"}
    header, _ = redact(SourceMetadata(context="acme-prod", unreadable=unreadable, warnings=warnings), [])
    assert "acme" not in repr(header)
    assert header.warnings == (VersionTooNew("1.99.0"), WarningsRedacted(1, ("Metrics",)))


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Can't remove without creating 2 candidates", None),
        ("Disrupting Node: Underutilized/Replace", None),
        ('Node doesn\'t have required label "karpenter.sh/nodepool"', None),
        ("Pod should schedule on: nodeclaim/web-a, node/b.c", "Pod should schedule on: nodeclaim/*, node/*"),
        ("Created pod: node", "Created pod: *"),
        ('NodePool "spot" has consolidation disabled', 'NodePool "*" has consolidation disabled'),
        ("not all pods would schedule, state/job => 10.0.0.1", "not all pods would schedule, */* => *"),
    ],
)
def test_a_message_keeps_only_stock_words(message, expected):
    assert Scrubber(lambda name: "*", Vocabulary(), ()).message(message) == (expected or message)


def test_aliases_keep_order_shape_and_shared_starts():
    rng = random.Random(1)
    names = sorted({"".join(rng.choices("abzQ019-.", k=rng.randrange(9))) for _ in range(3000)} | {"a-29824560-x"})
    aliases = aliases_for(reversed(names), range(29824000, 29825000))
    assert sorted(set(aliases.values())) == [aliases[name] for name in names]
    assert aliases["a-29824560-x"][1:-1] == "-29824560-"

    def shape(name):
        return re.sub(r"[A-Z]", "A", re.sub(r"[a-z]", "a", re.sub(r"\d", "0", name)))

    for name, following in pairwise(names):
        assert shape(aliases[name]) == shape(name)
        for end in range(9):
            assert (aliases[name][:end] == aliases[following][:end]) == (name[:end] == following[:end])


def outcomes(report):
    """Without names. Aliases sort as names do, so a node has the same position in both reports."""
    position = {item.get("node"): index for index, item in enumerate(sorted(report["items"], key=name_of))}

    def outcome(item):
        return {
            **{key: item.get(key) for key in ("verdict", "reason", "overriddenBy", "savings")},
            "nearMisses": [without_resource_names(miss) for miss in item.get("nearMisses", ())],
            "findings": [finding["code"] for finding in item.get("findings", ())],
            "replacement": item.get("replacement", {}).get("instanceTypes"),
            "destinations": [position[each["node"]] for each in item.get("placements", ()) if "node" in each],
            "ifUnblocked": outcome(item["ifUnblocked"]) if "ifUnblocked" in item else None,
        }

    return [outcome(item) for item in sorted(report["items"], key=name_of)]


def without_resource_names(near_miss):
    """A company's own extended resource gets an alias too."""
    return {key: sorted(value.values()) if isinstance(value, dict) else value for key, value in near_miss.items()}


def name_of(item):
    return item.get("node") or item["nodeClaim"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
@pytest.mark.slow_but_one_in(11)
def test_no_conformance_verdict_changes_and_no_name_survives(tmp_path, case):
    dump, path = case / "cluster.json.gz", tmp_path / "redacted.json"
    inputs = ("-f", dump, "--prices", CONFORMANCE / "metrics.txt", "--now", o.NOW)
    assert run("snapshot", "--redact", path, *inputs).status == 0
    original = run("why", "--all", "-o", "json", *inputs).json()
    assert outcomes(run("why", "--all", "-o", "json", "-f", path).json()) == outcomes(original)
    names = {raw["metadata"]["name"] for raw in json.loads(gzip.decompress(dump.read_bytes()))["items"]}
    # A NodePool may be called `spot` or `default`, which under these keys are Karpenter's own words.
    values = r'(?<!reservationType")(?<!reservation-type")(?<!capacity-type"):"([^"]*)"'
    kept = set(re.findall(values, path.read_text().partition('"items":')[2]))
    # By chance, one short name can be the alias of another.
    assert {name for name in names & kept if len(name) > 3} == set()
