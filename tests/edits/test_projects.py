"""What we know of other projects, and where it sends a fix."""

import pytest

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import Budget
from kubectl_consolidate.edits.pools import RaiseBudgets
from kubectl_consolidate.edits.requests import LowerRequest
from kubectl_consolidate.edits.reverters import owner_of
from kubectl_consolidate.value import replace
from tests.edits.test_edits import snapshot_with
from tests.support import objects as o

API = Ref("Deployment", "default", "api")
MANAGED_BY = "app.kubernetes.io/managed-by"
CHART = {MANAGED_BY: "Helm", "app.kubernetes.io/instance": "shop"}
RELEASE = "meta.helm.sh/release-name"


@pytest.mark.parametrize(
    ("labels", "annotations", "edit_at", "has_command", "names"),
    [
        ({"application": "spilo", "cluster-name": "db"}, {}, "postgresql/default/db", False, "enable_pod_disruption"),
        (CHART, {}, None, True, "whatever rendered it"),
        (CHART | {"operator.istio.io/managed": "Reconcile"}, {}, None, True, "istioctl"),
        (CHART, {RELEASE: "shop"}, "Release/default/shop", True, "--force-conflicts"),
        ({"helm.toolkit.fluxcd.io/name": "x"}, {RELEASE: "aks-managed-x"}, "Addon/aks-managed-x", False, "AKS"),
        ({MANAGED_BY: "EKS", "app.kubernetes.io/name": "aws-efs"}, {}, "Addon/aws-efs", True, "conflict"),
    ],
)
def test_an_owner_is_known_by_its_marks(labels, annotations, edit_at, has_command, names):
    snapshot = o.snapshot(o.pdb("api", patch={"metadata": {"labels": labels, "annotations": annotations}}))
    reverter = owner_of(snapshot.pdbs[0], snapshot)
    assert (reverter.edit_at and str(reverter.edit_at), reverter.holds_for_now) == (edit_at, has_command)
    assert names in reverter.warning


def test_istio_gets_all_its_annotations_at_once():
    objects = o.deployment_with_pods("api", ["a"])
    resources = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"cpu": "2", "memory": "3Gi"}}
    spec = objects[-1]["spec"]
    spec["containers"] = [*spec["containers"], {"name": "istio-proxy", "resources": resources}]
    cpu = LowerRequest(API, "istio-proxy", "cpu", 1000, 500)
    both = replace(cpu, also=LowerRequest(API, "istio-proxy", "memory", 2**30, 2**29))
    for edit, memory in ((cpu, "1Gi"), (both, "512Mi")):
        settings = [word.rpartition("/")[2] for word in edit.reverter(o.snapshot(objects)).warning.split()[-4:]]
        assert settings == ["proxyCPU=500m", f"proxyMemory={memory}", "proxyCPULimit=2", "proxyMemoryLimit=3Gi"]


def test_a_request_that_is_not_the_templates_may_be_a_resize():
    snapshot = o.snapshot(o.deployment_with_pods("api", ["a"], cpu="500m"))
    assert "resized in place" in LowerRequest(API, "app", "cpu", 2000, 1900).reverter(snapshot).warning


@pytest.mark.parametrize(
    ("reasons", "holds_repair", "still_closed"),
    [
        (("Underutilized", "Unhealthy", "Novel"), False, ("Unhealthy", "Novel")),
        (None, True, ("Drifted", "Unhealthy")),
        (None, False, ("Drifted",)),
    ],
)
def test_a_split_budget_keeps_every_other_reason_closed(reasons, holds_repair, still_closed):
    pool = snapshot_with(budgets=(Budget("0", reasons),)).pools["default"]
    assert RaiseBudgets("default", (0,), 1, holds_repair=holds_repair).edited(pool).budgets[1] == Budget(
        "0", still_closed
    )
