"""A small cluster that sets every field that is read. Whatever is private in it contains "acme" or "hunter2"."""

from tests.support import objects as o
from tests.support import usage
from tests.support.objects import ago, condition, requirement, taint
from tests.support.quotas import quota

NAMESPACE = "acme-shop"
NODE = "ip-10-77-88-99.acme.internal"
ACCOUNT = "123456789012"
_SELECTOR = {"matchLabels": {"app": "acme-api"}, "matchExpressions": [requirement("acme.com/tier", "NotIn", "acme-x")]}
_TERM = {
    "topologyKey": "kubernetes.io/hostname",
    "labelSelector": _SELECTOR,
    "namespaces": [NAMESPACE],
    "namespaceSelector": {},
}
_POD_AFFINITY = {
    "requiredDuringSchedulingIgnoredDuringExecution": [_TERM],
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 7, "podAffinityTerm": _TERM}],
}
_NODE_TERM = {
    "matchExpressions": [requirement("topology.kubernetes.io/zone", "In", "us-east-1a")],
    "matchFields": [requirement("metadata.name", "In", NODE)],
}
_SPEC = {
    "priority": 5,
    "priorityClassName": "acme",
    "activeDeadlineSeconds": 600,
    "initContainers": [
        {"name": "acme-setup", "resources": {"requests": {"cpu": "1"}}},
        {"name": "acme-proxy", "restartPolicy": "Always", "ports": [{"hostPort": 15001}]},
    ],
    "containers": [
        {
            "name": "acme-api",
            "image": f"{ACCOUNT}.dkr.ecr.us-east-1.amazonaws.com/acme:1",
            "args": ["--password=hunter2"],
            "env": [{"name": "PASSWORD", "value": "hunter2"}],
            "resources": {"requests": {"cpu": "250m"}, "limits": {"memory": "1Gi"}, "claims": [{"name": "acme-gpu"}]},
            "ports": [
                {"containerPort": 80},
                {"hostPort": 53, "protocol": "UDP", "hostIP": "0.0.0.0"},
                {"hostPort": 443, "hostIP": "10.77.88.99"},
            ],
        }
    ],
    "resources": {"requests": {"memory": "2Gi"}},
    "overhead": {"cpu": "10m"},
    "resourceClaims": [{"name": "acme-gpu"}],
    "nodeSelector": {"acme.com/team": "acme-payments"},
    "affinity": {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [_NODE_TERM]},
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 3, "preference": _NODE_TERM}],
        },
        "podAffinity": _POD_AFFINITY,
        "podAntiAffinity": _POD_AFFINITY,
    },
    "topologySpreadConstraints": [
        {
            "topologyKey": "acme.com/rack",
            "labelSelector": _SELECTOR,
            "maxSkew": 2,
            "whenUnsatisfiable": "ScheduleAnyway",
            "minDomains": 3,
            "matchLabelKeys": ["pod-template-hash"],
            "nodeAffinityPolicy": "Ignore",
            "nodeTaintsPolicy": "Honor",
        }
    ],
    "tolerations": [{"key": "acme.com/dedicated", "operator": "Equal", "value": "acme-x", "effect": "NoSchedule"}],
    "volumes": [
        {"name": "acme-keys", "secret": {"secretName": "hunter2"}},
        {"name": "acme-data", "persistentVolumeClaim": {"claimName": "acme-data"}},
        {"name": "acme-tmp", "ephemeral": {"volumeClaimTemplate": {}}},
    ],
}
_HELM = {"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}}
_ARGO = {"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "acme:apps/Deployment:acme-shop/acme-api"}}}
_FLUX = {"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "acme-infra"}}}
_MEMORY_METRIC = {"type": "Resource", "resource": {"name": "memory", "target": {"type": "Utilization"}}}
_TAINTS = [taint("acme.com/dedicated", "acme-x")]


def busy_pod():
    resized = {"name": "acme-api", "resources": {"requests": {"cpu": "300m"}}, "allocatedResources": {"cpu": "400m"}}
    resized["lastState"] = {"terminated": {"reason": "OOMKilled", "message": "hunter2"}}
    annotations = {
        "controller.kubernetes.io/pod-deletion-cost": "-100",
        "karpenter.sh/disruption-cost": "5",
        "kubectl.kubernetes.io/last-applied-configuration": '{"password": "hunter2"}',
    }
    status = {
        "nominatedNodeName": NODE,
        "initContainerStatuses": [{"name": "acme-setup", "state": {"terminated": {"finishedAt": ago("1h")}}}],
        "containerStatuses": [{**resized, "state": {"waiting": {"reason": "CrashLoopBackOff", "message": "hunter2"}}}],
        "conditions": [
            condition("PodScheduled", since=ago("2h")),
            condition("Ready", "False", message="hunter2"),
            condition("PodResizePending", reason="Infeasible"),
        ],
    }
    return o.pod(
        "acme-api-5d9f-x2k4q",
        NODE,
        namespace=NAMESPACE,
        labels={"app": "acme-api", "pod-template-hash": "5d9f", "account": ACCOUNT, "shard": "7"},
        owner="ReplicaSet/acme-api-5d9f",
        do_not_disrupt="2h",
        deleted=ago("-20s"),
        spec=_SPEC,
        patch={"metadata": {"annotations": annotations, "finalizers": ["acme.com/keep"]}, "status": status},
    )


def _machines():
    claim = {
        "spec": {
            "startupTaints": [taint("acme.com/booting")],
            "resources": {"requests": {"cpu": "1"}},
            "terminationGracePeriod": "1h",
            "minimumPriceImprovementPercent": 10,
        }
    }
    launch = condition("Launched", message=f"arn:aws:iam::{ACCOUNT}:role/acme-node may not launch i-0acme")
    return o.managed_node(
        NODE,
        pool="acme-pool",
        node_class="acme-class",
        labels={"acme.com/team": "acme-payments", "node-role.kubernetes.io/acme": ""},
        taints=_TAINTS,
        last_pod_event=ago("2h"),
        do_not_disrupt=True,
        expire_after="720h",
        conditions=[launch],
        claim_patch=claim,
        patch={"status": {"images": [{"names": ["example.com/acme:1"], "sizeBytes": 2**30}]}},
    )


def _configuration():
    kubelet = {"maxPods": 50, "kubeReserved": {"cpu": "100m"}, "evictionHard": {"memory.available": "5%"}}
    reservation = {"id": "cr-acme", "instanceType": "m6i.large", "availabilityZone": "us-east-1a", "ownerID": ACCOUNT}
    node_class = {
        "spec": {
            "userData": "export PASSWORD=hunter2",
            "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "50Gi", "kmsKeyID": "hunter2"}}],
        },
        "status": {"capacityReservations": [reservation]},
    }
    legacy = {"compatibility.karpenter.sh/v1beta1-kubelet-conversion": '{"maxPods": 20, "clusterDNS": ["acme"]}'}
    pool = o.nodepool(
        "acme-pool",
        node_class="acme-class",
        requirements=[requirement("karpenter.k8s.aws/instance-family", "In", "m6i", "c6i", min_values=2)],
        labels={"acme.com/team": "acme-payments"},
        taints=_TAINTS,
        consolidate_after="10m",
        budgets=[{"nodes": "0", "reasons": ["Drifted"], "schedule": "0 9 * * *", "duration": "8h"}],
        weight=10,
        limits={"cpu": 100},
        patch=o.merged(_FLUX, {"metadata": {"annotations": legacy}}),
    )
    settings = {"CLUSTER_NAME": "hunter2", "RESERVED_ENIS": "1", "LEADER_ELECTION_NAME": "acme-leader"}
    return [
        o.karpenter(gates="NodeOverlay=true", env=settings, args=["--preference-policy=Ignore"], namespace="acme-ops"),
        o.lease("acme-karpenter-0", namespace="acme-ops", patch={"metadata": {"name": "acme-leader"}}),
        o.ec2nodeclass("acme-class", kubelet=kubelet, patch=node_class),
        pool,
        o.node_overlay("acme-deal", requirement("kubernetes.io/arch", "In", "amd64"), priceAdjustment="-10%", weight=2),
    ]


def _events():
    pod = f"Pod/{NAMESPACE}/acme-gone-7c8d-b4n6m"
    assigned = f"Successfully assigned {NAMESPACE}/acme-gone-7c8d-b4n6m to {NODE}"
    return [
        o.event(f"Node/{NODE}", "DisruptionBlocked", f"Pdb prevents pod evictions (PDB=[{NAMESPACE}/acme-api])"),
        o.event(pod, "Scheduled", assigned, at=ago("5m"), component="acme-scheduler"),
        o.event(pod, "Unhealthy", "Liveness probe failed: login hunter2", at=ago("4m"), component="kubelet", host=NODE),
    ]


def churn_record():
    """One line of a recording, about the node of `every_field`."""
    header = {"apiVersion": "kubectl-consolidate/v1", "kind": "ChurnRecord", "version": 1}
    where = {"node": NODE, "nodeClaim": f"{NODE}-claim", "nodePool": "acme-pool"}
    cause = {"pod": f"{NAMESPACE}/acme-brief", "transition": "bound", "owner": f"CronJob/{NAMESPACE}/acme-report"}
    return {**header, "type": "reset", "time": ago("2h"), **where, "cause": "pod", **cause, "confidence": "certain"}


def every_field():
    here = {"namespace": NAMESPACE}
    return o.flatten(
        _configuration(),
        _machines(),
        _events(),
        busy_pod(),
        o.pod("acme-report-29824560-q7w8z", NODE, owner="Job/acme-report-29824560", finished=ago("1m"), **here),
        o.deployment("acme-api", replicas=3, patch=_ARGO, **here),
        o.replicaset("acme-old-6b7c", owner="Deployment/acme-old", replicas=0, **here),
        o.statefulset(
            "acme-db", patch=_HELM | {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}}, **here
        ),
        o.daemonset("acme-agent", **here),
        o.job("acme-backup", finished=ago("3m"), ttl=60, **here),
        o.cronjob("acme-report", time_zone="Europe/Oslo", ttl=15, **here),
        o.pod_template("acme-spare", **here),
        o.capacity_buffer("acme-spare", replicas=2, **here),
        o.hpa("acme-api", min_replicas=2, patch={"spec": {"metrics": [_MEMORY_METRIC]}}, **here),
        usage.pod_metrics("acme-api-5d9f-x2k4q", container="acme-api", **here),
        usage.vpa("acme-api", container="acme-api", policy={"controlledResources": ["cpu"]}, cpu="90m", **here),
        usage.limit_range("acme-bounds", min={"cpu": "10m"}, maxLimitRequestRatio={"cpu": "1500m"}, **here),
        quota(
            {"requests.cpu": "90", "requests.memory": "50Gi"},
            used={"requests.cpu": "1"},
            name="acme-team",
            scopes=["NotTerminating"],
            scopeSelector={"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["acme"]}]},
            **here,
        ),
        o.pdb("acme-api", min_available="50%", patch={"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}, **here),
        o.namespace(NAMESPACE, {"acme.com/team": "acme-payments"}),
        o.pvc("acme-data", "acme-volume", storage_class="acme-disks", **here),
        o.pvc("acme-api-5d9f-x2k4q-acme-tmp", storage_class="acme-disks", **here),
        o.pv("acme-volume"),
        o.volume_attachment("acme-attachment", NODE, error="acme-volume is busy"),
        o.storage_class("acme-disks", zones=["us-east-1b"]),
        o.csi_node(NODE),
        o.service("acme-api", **here),
    )
