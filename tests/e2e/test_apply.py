"""What a manifest what-if applies is what `kubectl apply --dry-run=server` gives, in every field that is read."""

import json

import pytest

from kubectl_consolidate.edits.manifests import objects_of
from kubectl_consolidate.sources.manifests.reader import read_manifests
from kubectl_consolidate.value import Value, asdict
from tests.support import objects as o

# Only a controller or the act of creation sets these.
NOT_APPLIED = {"uid", "created_at", "conditions", "status"}
# The API server adds these to the template of a Job.
JOB_LABELS = ("controller-uid", "job-name")


def plain(value):
    if isinstance(value, Value):
        return {name: plain(each) for name, each in asdict(value).items() if name not in NOT_APPLIED}
    if isinstance(value, dict):
        return {key: each for key, each in value.items() if not key.endswith(JOB_LABELS)}
    return value


def answered(server, *args):
    result = server.kubectl(*args, "-n", "shop", "-o", "json")
    assert result.returncode == 0, result.stderr
    document = json.loads(result.stdout) if result.stdout else {"items": []}
    return document.get("items", [document])


def ours_and_the_servers(server, path):
    live = o.snapshot(answered(server, "get", "-f", path, "--ignore-not-found"))
    manifests = read_manifests([str(path)], (), "shop")
    ours = objects_of(manifests.apply(live))
    theirs = objects_of(o.snapshot(answered(server, "apply", "--dry-run=server", "-f", path)))
    return [{ref: plain(objects[ref]) for ref in manifests.targets} for objects in (ours, theirs)]


def workload(kind, name, pod=(), annotations=None, **spec):
    container = {"name": "main", "image": "app:1", "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}}}
    template = {"metadata": {"labels": {"app": name}, "annotations": annotations}, "spec": {"containers": [container]}}
    template["spec"].update(pod)
    if kind.endswith("Job"):
        template["spec"]["restartPolicy"] = "Never"
        spec |= {"template": template} if kind == "Job" else {"jobTemplate": {"spec": {"template": template}}}
    else:
        spec |= {"selector": {"matchLabels": {"app": name}}, "template": template}
    group = "batch" if kind.endswith("Job") else "apps"
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def pdb(name, **spec):
    spec["selector"] = {"matchLabels": {"app": name}}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec}


CONSTRAINED = {
    "hostNetwork": True,
    "initContainers": [{"name": "proxy", "image": "proxy", "restartPolicy": "Always"}],
    "containers": [
        {
            "name": "main",
            "image": "app:2",
            "ports": [{"containerPort": 80}, {"containerPort": 53, "hostPort": 53}],
            "resources": {"requests": {"cpu": "0.0001", "memory": 1e9, "ephemeral-storage": "1.5Gi"}},
        }
    ],
    "tolerations": [{"key": "team", "value": "shop"}, {"operator": "Exists"}],
    "nodeSelector": {"team": "shop"},
    "topologySpreadConstraints": [
        {
            "topologyKey": "zone",
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {},
            "matchLabelKeys": ["pod-template-hash"],
        }
    ],
}
PROTECTED = {"karpenter.sh/do-not-disrupt": "true"}
# Each is the object as it was last applied, and as it is applied now.
CHANGES = [
    (None, workload("Deployment", "new")),
    (None, workload("Deployment", "constrained", CONSTRAINED, PROTECTED, replicas=0, strategy={"type": "Recreate"})),
    (None, workload("StatefulSet", "new", updateStrategy={"type": "RollingUpdate"})),
    (None, workload("DaemonSet", "new", CONSTRAINED)),
    (None, workload("Job", "new", ttlSecondsAfterFinished=60)),
    (None, workload("CronJob", "new", schedule="@hourly")),
    (None, pdb("new", maxUnavailable="25%", unhealthyPodEvictionPolicy="AlwaysAllow")),
    (workload("Deployment", "scaled"), workload("Deployment", "scaled", CONSTRAINED)),
    (workload("Deployment", "freed", CONSTRAINED, PROTECTED, paused=True), workload("Deployment", "freed", replicas=3)),
    (
        workload("Deployment", "surge", strategy={"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 0}}),
        workload("Deployment", "surge", strategy={"rollingUpdate": {"maxSurge": 1}}),
    ),
    (workload("StatefulSet", "db"), workload("StatefulSet", "db", updateStrategy={"rollingUpdate": {"partition": 2}})),
    (workload("DaemonSet", "agent", updateStrategy={"type": "OnDelete"}), workload("DaemonSet", "agent")),
    (workload("Job", "same"), workload("Job", "same")),
    (workload("CronJob", "report", schedule="@daily", suspend=True), workload("CronJob", "report", schedule="@hourly")),
    (pdb("api", minAvailable=1), pdb("api", maxUnavailable=1)),
]


@pytest.fixture(scope="module")
def applied(bare, tmp_path_factory):
    before, after = (tmp_path_factory.mktemp("manifests") / "all.json" for _ in range(2))
    before.write_text(json.dumps(o.as_list([old for old, _ in CHANGES if old])))
    after.write_text(json.dumps(o.as_list([new for _, new in CHANGES])))
    bare.create(o.namespace("shop"))
    answered(bare, "apply", "-f", before)
    assert bare.kubectl("-n", "shop", "scale", "deployment/scaled", "--replicas=7").returncode == 0
    return ours_and_the_servers(bare, after)


def test_every_field_that_is_read_is_the_same(applied):
    ours, theirs = applied
    assert len(ours) == len(CHANGES)
    assert ours == theirs


def test_replicas_that_were_scaled_live_are_kept(applied):
    assert applied[1]["Deployment", "shop", "scaled"]["replicas"] == 7
