"""An edit goes to whoever owns the object, and nobody is told to do what they cannot."""

import json

import pytest

from kubectl_consolidate.edits.commands import one_patch_per_object
from tests.support import objects as o
from tests.support import situations as s
from tests.support.cli import run

HELM = {"app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "shop-prod"}
RELEASE = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "apps"}
FLUX = {"helm.toolkit.fluxcd.io/name": "shop", "helm.toolkit.fluxcd.io/namespace": "flux-system"}
TRACKING = "argocd.argoproj.io/tracking-id"
ADDON_MODE = "addonmanager.kubernetes.io/mode"


def owned_by(api_version, kind, name):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": "u", "controller": True}
    return {"ownerReferences": [owner]}


def fixes(objects):
    (item,) = s.ask(objects, "why", "a", "-o", "json").json()["items"]
    found = (each for finding in item["findings"] for each in (finding.get("fix"), *finding.get("otherFixes", ())))
    return {fix.get("kind"): fix for fix in found if fix}


@pytest.mark.parametrize(
    ("metadata", "edit_at", "has_command"),
    [
        ({}, None, True),
        ({"labels": HELM, "annotations": RELEASE}, "Release/apps/shop", True),
        ({"labels": HELM}, None, True),
        (
            {"labels": HELM, "annotations": {TRACKING: "shop:apps/Deployment:default/api"}},
            "Application/argocd/shop",
            True,
        ),
        ({"annotations": {TRACKING: "team_shop:apps/Deployment:default/api"}}, "Application/team/shop", True),
        ({"labels": HELM | FLUX, "annotations": RELEASE}, "HelmRelease/flux-system/shop", True),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}}, "Kustomization/default/shop", True),
        ({"labels": {"eks.amazonaws.com/component": "coredns"}}, "Addon/coredns", True),
        ({"labels": {ADDON_MODE: "Reconcile"}}, "Addon/api", False),
        ({"labels": {ADDON_MODE: "EnsureExists"}}, None, True),
        ({"labels": HELM | {"kubernetes.azure.com/managedby": "aks"}}, "Addon/api", False),
        ({"labels": HELM, **owned_by("kibana.k8s.elastic.co/v1", "Kibana", "logs")}, "Kibana/default/logs", False),
    ],
)
def test_the_marks_of_a_workload_say_where_to_edit_it(metadata, edit_at, has_command):
    found = fixes(s.lone_replica(patch={"metadata": metadata}))
    scale = found["scale"]
    assert (scale.get("editAt"), "command" in scale, "patch" in scale) == (edit_at, has_command, has_command)
    assert "editAt" not in found["pdb-max-unavailable"]


def test_an_instance_label_counts_only_where_argo_cd_runs():
    cluster = s.lone_replica(patch={"metadata": {"labels": {"app.kubernetes.io/instance": "shop"}}})
    assert "editAt" not in fixes(cluster)["scale"]
    argo_cd = o.statefulset("argocd-application-controller", namespace="gitops")
    assert fixes([cluster, argo_cd])["scale"]["editAt"] == "Application/gitops/shop"


def test_a_pdb_that_an_operator_owns_is_changed_through_its_resource():
    pdb = o.pdb("api", patch={"metadata": owned_by("postgresql.cnpg.io/v1", "Cluster", "orders")})
    fix = fixes([s.oversized(), pdb])["pdb-max-unavailable"]
    assert (fix["editAt"], fix.get("command")) == ("Cluster/default/orders", None)
    assert "spec.enablePDB" in fix["warning"]


@pytest.mark.parametrize(
    ("metadata", "edit_at", "resource", "spec"),
    [
        ({}, "HorizontalPodAutoscaler/default/api", "hpa/api", {"minReplicas": 3, "maxReplicas": 3}),
        (
            {"labels": HELM, "annotations": RELEASE},
            "Release/apps/shop",
            "hpa/api",
            {"minReplicas": 3, "maxReplicas": 3},
        ),
        (
            owned_by("keda.sh/v1alpha1", "ScaledObject", "queue"),
            "ScaledObject/default/queue",
            "scaledobject/queue",
            {"minReplicaCount": 3, "maxReplicaCount": 3},
        ),
    ],
)
def test_an_autoscaler_is_scaled_in_place_of_its_workload(metadata, edit_at, resource, spec):
    pair = [o.basics(instance_types=s.M6I), o.managed_node("a"), o.deployment_with_pods("api", "aa")]
    hpa = o.hpa("api", max_replicas=2, patch={"metadata": metadata})
    fix = fixes([pair, o.pdb("api", pods=2, min_available=2), hpa])["scale"]
    assert (fix["editAt"], fix["patch"]["spec"]) == (edit_at, spec)
    assert f"patch {resource} " in fix["command"]


def with_node_class(objects, group, kind):
    """The same cluster on another provider, with no controller to be seen."""
    text = json.dumps([raw for raw in o.flatten(objects) if raw["metadata"]["name"] != "karpenter"])
    text = text.replace('"karpenter.k8s.aws"', f'"{group}"').replace("karpenter.k8s.aws/v1", f"{group}/v1")
    return json.loads(text.replace("EC2NodeClass", kind))


@pytest.mark.parametrize(("name", "built_in"), [("general-purpose", True), ("system", True), ("mine", False)])
def test_a_built_in_pool_of_auto_mode_is_never_edited(name, built_in):
    cluster = s.oversized(name=name, node={"pool": name}, policy="WhenEmpty")
    fix = fixes(with_node_class(cluster, "eks.amazonaws.com", "NodeClass"))["policy"]
    assert ("command" in fix, "patch" in fix) == (not built_in, not built_in)
    assert fix["summary"].endswith("on a NodePool of your own" if built_in else "on NodePool mine")


def spot_type(name, price):
    offering = {"capacityType": "spot", "zones": ["us-east-1a"], "price": price}
    size = {"cpu": 2, "memory": "8Gi", "pods": 30}
    labels = {"kubernetes.io/arch": "amd64"}
    return {"name": name, "labels": labels, "capacity": size, "allocatable": size, "offerings": [offering]}


@pytest.mark.parametrize("self_hosted", [False, True])
def test_only_a_self_hosted_controller_is_told_to_turn_on_a_gate(self_hosted, tmp_path):
    cluster = s.oversized(instance_types=(), capacity_types=["spot"], node={"capacity_type": "spot"})
    objects = [with_node_class(cluster, "karpenter.azure.com", "AKSNodeClass"), [o.karpenter()] if self_hosted else []]
    catalog = tmp_path / "catalog.json"
    types = [spot_type("m6i.4xlarge", 1.0), *(spot_type(f"small-{number}", 0.1) for number in range(15))]
    catalog.write_text(json.dumps({"apiVersion": "kubectl-consolidate/v1", "kind": "Catalog", "instanceTypes": types}))
    text = s.said(objects, "why", "a", "--catalog", catalog, "-o", "wide")
    assert ("FEATURE_GATES" in text) == self_hosted
    assert ("AKS Node Auto Provisioning does not let you set it" in text) == (not self_hosted)


def test_commands_from_a_snapshot_go_to_its_context(tmp_path):
    saved = tmp_path / "prod.json"
    assert s.ask(s.lone_replica(), "snapshot", saved).status == 0
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"context": "prod eu"}))
    assert "kubectl '--context=prod eu' -n default " in run("why", "a", "-f", saved).out
    assert "kubectl --context=mine -n default " in run("why", "a", "-f", saved, "--context", "mine").out


def test_the_patches_of_one_object_merge():
    def of_api(**spec):
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "api"}, "spec": spec}

    def asking(**requests):
        return {"spec": {"containers": [{"name": "app", "resources": {"requests": requests}}]}}

    pdb = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "api"}}
    patches = [
        of_api(template=asking(cpu="1")),
        pdb | {"spec": {"minAvailable": None}},
        of_api(replicas=2, template=asking(memory="1Gi")),
        pdb | {"$patch": "delete"},
    ]
    assert one_patch_per_object(patches) == [
        of_api(replicas=2, template=asking(cpu="1", memory="1Gi")),
        pdb | {"$patch": "delete"},
    ]


@pytest.mark.parametrize(("name", "built_in"), [("general-purpose", True), ("mine", False)])
def test_plan_prices_no_edit_of_a_built_in_pool(name, built_in):
    cluster = s.oversized(name=name, node={"pool": name}, policy="WhenEmpty")
    report = s.ask(with_node_class(cluster, "eks.amazonaws.com", "NodeClass"), "plan", "--trials=0", "-ojson").json()
    assert bool(report["fixes"]) != built_in
