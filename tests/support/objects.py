"""Builders of raw Kubernetes and Karpenter objects, each valid for a real API server.

Every builder takes `patch`, a JSON merge patch applied last: maps merge, None removes, and anything else replaces.
Times are RFC 3339 text; `ago("5m")` gives one. Namespaced objects are in "default" unless told otherwise.
"""

import copy
import hashlib
import math
import re
import uuid

from kubectl_consolidate.cluster.times import format_time, parse_duration, parse_time
from kubectl_consolidate.sources.parse import Collector

NOW = "2026-09-15T12:00:00Z"
NOW_SECONDS = parse_time(NOW)
ZONE_IDS = {"us-east-1a": "use1-az6", "us-east-1b": "use1-az1", "us-east-1c": "use1-az2"}
AMIS = {"amd64": "ami-00000000000000001", "arm64": "ami-00000000000000002"}
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"


def ago(duration):
    """A negative duration lies in the future."""
    return format_time(NOW_SECONDS - parse_duration(duration))


LONG_AGO = ago("24h")


def flatten(*objects):
    """One list from objects and lists of them, such as `managed_node` returns."""
    return [leaf for each in objects for leaf in ([each] if isinstance(each, dict) else flatten(*each))]


def as_list(*objects):
    """What `kubectl get -o json` prints."""
    return {"apiVersion": "v1", "kind": "List", "items": flatten(*objects)}


def snapshot(*objects, now=NOW):
    collector = Collector()
    for raw in flatten(*objects):
        collector.add(raw, "objects")
    return collector.snapshot(now=now and parse_time(now))


def merged(base, patch):
    if not isinstance(patch, dict):
        return copy.deepcopy(patch)
    result = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def uid_of(kind, namespace, name):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{kind}/{namespace or ''}/{name}"))


def resource(api_version, kind, name, namespace=None, *, metadata=None, patch=None, **body):
    """Any object. Fields that are None are left out."""
    identity = {"name": name, "namespace": namespace, "uid": uid_of(kind, namespace, name)}
    metadata = {**identity, "creationTimestamp": LONG_AGO, **(metadata or {})}
    return merged(merged({}, {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}), patch or {})


def requirement(key, operator="In", *values, min_values=None):
    return merged({}, {"key": key, "operator": operator, "values": list(values) or None, "minValues": min_values})


def taint(key, value=None, effect="NoSchedule"):
    return merged({}, {"key": key, "value": value, "effect": effect})


def condition(name, status="True", *, since=LONG_AGO, reason=None, message=""):
    return {"type": name, "status": status, "reason": reason or name, "message": message, "lastTransitionTime": since}


def _owned_by(owner, namespace):
    """`owner` is an object, or text such as "ReplicaSet/api-5d9f"."""
    if owner is None:
        return None
    kind, name = owner.split("/") if isinstance(owner, str) else (owner["kind"], owner["metadata"]["name"])
    api_version = {"Job": "batch/v1", "CronJob": "batch/v1", "Node": "v1", "NodePool": "karpenter.sh/v1"}.get(kind)
    uid = uid_of(kind, namespace, name) if isinstance(owner, str) else owner["metadata"]["uid"]
    return [{"apiVersion": api_version or "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": True}]


def _do_not_disrupt(value):
    return {DO_NOT_DISRUPT: "true" if value is True else value} if value else None


# Pods and workloads


def pod_spec(*, cpu="100m", memory="128Mi", requests=None, node_selector=None, tolerations=None, claims=(), spec=None):
    """`requests` adds other resources, `claims` names PVCs, and `spec` is merged in last, for affinity and the like."""
    amounts = merged({}, {"cpu": cpu, "memory": memory, **(requests or {})})
    # The API server wants a limit to match each extended resource.
    limits = {name: amount for name, amount in amounts.items() if "/" in name} or None
    container = {"name": "app", "image": "example.com/app:1", "resources": {"requests": amounts, "limits": limits}}
    fields = {
        "containers": [merged({}, container)],
        "nodeSelector": node_selector,
        "tolerations": tolerations,
        "volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims] or None,
    }
    return merged(merged({}, fields), spec or {})


def pod(
    name,
    node=None,
    *,
    namespace="default",
    labels=None,
    owner=None,
    phase=None,
    ready=True,
    do_not_disrupt=None,
    created=LONG_AGO,
    scheduled=None,
    finished=None,
    deleted=None,
    patch=None,
    **spec_options,
):
    """Running on `node`, or pending and unschedulable without one. Other options go to `pod_spec`.

    `finished` makes it Succeeded at that time. `deleted` is its deletionTimestamp, with 30 s of grace.
    """
    phase = phase or ("Succeeded" if finished else "Running" if node else "Pending")
    scheduled = scheduled or created
    status = {"phase": phase, "conditions": [condition("PodScheduled", "False", since=created, reason="Unschedulable")]}
    if node:
        readiness = condition("Ready", str(ready and phase == "Running"), since=finished or scheduled)
        status |= {"startTime": scheduled, "conditions": [condition("PodScheduled", since=scheduled), readiness]}
    if finished:
        state = {"terminated": {"exitCode": 0, "finishedAt": finished}}
        unused = {"image": "example.com/app:1", "imageID": "", "ready": False, "restartCount": 0}
        status["containerStatuses"] = [{"name": "app", "state": state, **unused}]
    metadata = {
        "labels": labels,
        "annotations": _do_not_disrupt(do_not_disrupt),
        "ownerReferences": _owned_by(owner, namespace),
        "creationTimestamp": created,
        "deletionTimestamp": deleted,
        "deletionGracePeriodSeconds": 30 if deleted else None,
    }
    spec = {**pod_spec(**spec_options), "nodeName": node}
    return resource("v1", "Pod", name, namespace, metadata=metadata, spec=spec, status=status, patch=patch)


def _template(name, labels, spec_options, **extra):
    return {"metadata": {"labels": labels or {"app": name}}, "spec": {**pod_spec(**spec_options), **extra}}


def _app(kind, name, *, namespace="default", labels=None, replicas=1, owner=None, patch=None, **spec_options):
    template = _template(name, labels, spec_options)
    spec = {"replicas": replicas, "selector": {"matchLabels": template["metadata"]["labels"]}, "template": template}
    metadata = {"ownerReferences": _owned_by(owner, namespace)}
    return resource("apps/v1", kind, name, namespace, metadata=metadata, spec=spec, patch=patch)


def deployment(name, **options):
    """Takes namespace, labels (of its pods; app=NAME by default), replicas, owner, patch and those of `pod_spec`."""
    return _app("Deployment", name, **options)


def replicaset(name, **options):
    return _app("ReplicaSet", name, **options)


def statefulset(name, **options):
    return _app("StatefulSet", name, **options)


def daemonset(name, **options):
    return _app("DaemonSet", name, replicas=None, **{"tolerations": [{"operator": "Exists"}], **options})


def deployment_with_pods(name, nodes, *, namespace="default", labels=None, patch=None, **spec_options):
    """A Deployment, its ReplicaSet NAME-5d9f, and pods NAME-5d9f-0, -1... on the nodes in turn."""
    common = {"namespace": namespace, "labels": labels or {"app": name}, **spec_options}
    parent = deployment(name, replicas=len(nodes), patch=patch, **common)
    common["labels"] = {**common["labels"], "pod-template-hash": "5d9f"}
    owner = replicaset(f"{name}-5d9f", replicas=len(nodes), owner=parent, **common)
    return [parent, owner, *(pod(f"{name}-5d9f-{n}", node, owner=owner, **common) for n, node in enumerate(nodes))]


def job(name, *, namespace="default", owner=None, created=LONG_AGO, finished=None, ttl=None, patch=None, **options):
    spec = {"template": _template(name, None, options, restartPolicy="Never"), "ttlSecondsAfterFinished": ttl}
    status = {"startTime": created}
    if finished:
        conditions = [condition("SuccessCriteriaMet", since=finished), condition("Complete", since=finished)]
        status |= {"completionTime": finished, "succeeded": 1, "conditions": conditions}
    metadata = {"ownerReferences": _owned_by(owner, namespace), "creationTimestamp": created}
    return resource("batch/v1", "Job", name, namespace, metadata=metadata, spec=spec, status=status, patch=patch)


def cronjob(name, schedule="*/15 * * * *", *, namespace="default", time_zone=None, ttl=None, patch=None, **options):
    each_job = {"template": _template(name, None, options, restartPolicy="Never"), "ttlSecondsAfterFinished": ttl}
    spec = {"schedule": schedule, "timeZone": time_zone, "jobTemplate": {"spec": each_job}}
    return resource("batch/v1", "CronJob", name, namespace, spec=spec, patch=patch)


def pod_template(name, *, namespace="default", labels=None, patch=None, **options):
    return resource("v1", "PodTemplate", name, namespace, template=_template(name, labels, options), patch=patch)


def pdb(
    name, labels=None, *, namespace="default", allowed=0, pods=1, min_available=1, max_unavailable=None, patch=None
):
    """Selects `labels`, app=NAME by default. `max_unavailable` takes the place of `min_available`."""
    spec = {
        "selector": {"matchLabels": {"app": name} if labels is None else labels},
        "minAvailable": min_available if max_unavailable is None else None,
        "maxUnavailable": max_unavailable,
    }
    desired = max(pods - allowed, 0)
    status = {"disruptionsAllowed": allowed, "currentHealthy": pods, "desiredHealthy": desired, "expectedPods": pods}
    return resource("policy/v1", "PodDisruptionBudget", name, namespace, spec=spec, status=status, patch=patch)


def service(name, labels=None, *, namespace="default", patch=None):
    """Selects `labels`, app=NAME by default."""
    spec = {"selector": labels or {"app": name}, "ports": [{"port": 80}]}
    return resource("v1", "Service", name, namespace, spec=spec, patch=patch)


def hpa(name, *, namespace="default", min_replicas=1, max_replicas=10, patch=None):
    """Scales the Deployment of the same name."""
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": min_replicas, "maxReplicas": max_replicas}
    return resource("autoscaling/v2", "HorizontalPodAutoscaler", name, namespace, spec=spec, patch=patch)


def capacity_buffer(name, *, namespace="default", replicas=1, patch=None):
    """Built from the PodTemplate of the same name."""
    body = {
        "spec": {"podTemplateRef": {"name": name}, "replicas": replicas},
        "status": {"replicas": replicas, "conditions": [condition("ReadyForProvisioning")]},
    }
    return resource("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", name, namespace, patch=patch, **body)


def namespace(name, labels=None):
    return resource("v1", "Namespace", name, metadata={"labels": labels})


def event(about, reason, message="", *, at=NOW, first=None, count=1, component="karpenter", host=None, patch=None):
    """`about` is an object, or text such as "Node/a" or "Pod/shop/api-0"."""
    if isinstance(about, str):
        kind, *within, name = about.split("/")
        about = resource("v1", kind, name, *within)
    subject = {"kind": about["kind"], **{key: about["metadata"].get(key) for key in ("namespace", "name", "uid")}}
    name = f"{subject['name']}.{hashlib.sha256(repr((subject, reason, message, at)).encode()).hexdigest()[:16]}"
    body = {
        "metadata": {"creationTimestamp": first or at},
        "involvedObject": subject,
        "reason": reason,
        "message": message,
        "type": "Normal",
        "firstTimestamp": first or at,
        "lastTimestamp": at,
        "count": count,
        "source": {"component": component, "host": host},
    }
    return resource("v1", "Event", name, subject["namespace"] or "default", patch=patch, **body)


# Nodes


def instance(instance_type):
    """Labels, capacity and allocatable of a c, m or r type from `large` to `24xlarge`, on AL2023 with defaults."""
    parts = re.fullmatch(r"(([cmr])(\d)(\w*))\.((\d*)x?large)", instance_type)
    family, category, generation, suffix, size, multiple = parts.groups()
    cpus = 2 if size == "large" else 4 * int(multiple or 1)
    memory = cpus * {"c": 2048, "m": 4096, "r": 8192}[category]
    arm = suffix.startswith("g")
    pods = 29 if cpus == 2 else 58 if cpus <= 8 else 234 if cpus <= 48 else 737
    visible = memory - (64 if arm else 0)
    visible -= math.ceil(visible * 0.075)
    reserved_cpu = 70 if cpus == 2 else 80 + (cpus - 4) * 5 // 2
    facts = {
        "category": category,
        "generation": generation,
        "family": family,
        "size": size,
        "cpu": str(cpus),
        "cpu-manufacturer": "aws" if arm else "amd" if suffix.startswith("a") else "intel",
        "memory": str(memory),
        "hypervisor": "nitro",
    }
    labels = {
        **{f"karpenter.k8s.aws/instance-{key}": value for key, value in facts.items()},
        "node.kubernetes.io/instance-type": instance_type,
        "kubernetes.io/arch": "arm64" if arm else "amd64",
        "kubernetes.io/os": "linux",
    }
    capacity = {"cpu": str(cpus), "memory": f"{visible}Mi", "pods": str(pods), "ephemeral-storage": "20Gi"}
    usable = {"cpu": f"{cpus * 1000 - reserved_cpu}m", "memory": f"{visible - 11 * pods - 355}Mi"}
    return labels, capacity, {**capacity, **usable, "ephemeral-storage": "17Gi"}


def unmanaged_node(
    name, instance_type="m6i.xlarge", *, zone="us-east-1a", labels=None, taints=None, ready=True, patch=None
):
    type_labels, capacity, allocatable = instance(instance_type)
    place = {
        "kubernetes.io/hostname": name,
        "topology.kubernetes.io/region": zone[:-1],
        "topology.kubernetes.io/zone": zone,
        "topology.k8s.aws/zone-id": ZONE_IDS.get(zone),
    }
    body = {
        "metadata": {"labels": {**type_labels, **place, **(labels or {})}},
        "spec": {"providerID": f"aws:///{zone}/i-0{hashlib.sha256(name.encode()).hexdigest()[:16]}", "taints": taints},
        "status": {"capacity": capacity, "allocatable": allocatable, "conditions": [condition("Ready", str(ready))]},
    }
    return resource("v1", "Node", name, patch=patch, **body)


def managed_node(
    name,
    instance_type="m6i.xlarge",
    *,
    pool="default",
    node_class="default",
    capacity_type="on-demand",
    labels=None,
    taints=None,
    initialized=True,
    consolidatable=True,
    last_pod_event=None,
    do_not_disrupt=False,
    expire_after="Never",
    deleted=None,
    conditions=(),
    patch=None,
    claim_patch=None,
    **node_options,
):
    """[Node, NodeClaim], the claim named NAME-claim. `conditions` join the claim's. Also takes zone and ready."""
    own = {"karpenter.sh/nodepool": pool, "karpenter.sh/capacity-type": capacity_type, **(labels or {})}
    node = unmanaged_node(name, instance_type, labels=own, taints=taints, **node_options)
    states = [condition("Launched"), condition("Registered")]
    states += [condition(each, "True" if initialized else "Unknown") for each in ("Initialized", "Ready")]
    states += [condition("Consolidatable")] if consolidatable and initialized else []
    claim = resource(
        "karpenter.sh/v1",
        "NodeClaim",
        f"{name}-claim",
        metadata={
            "labels": {**node["metadata"]["labels"], "kubernetes.io/hostname": None},
            "ownerReferences": _owned_by(f"NodePool/{pool}", None),
            "deletionTimestamp": deleted,
        },
        spec={
            "nodeClassRef": _class_ref(node_class),
            "requirements": [],
            "taints": taints,
            "expireAfter": expire_after,
        },
        status={
            **node["status"],
            "providerID": node["spec"]["providerID"],
            "nodeName": name,
            "imageID": AMIS.get(node["metadata"]["labels"].get("kubernetes.io/arch")),
            "lastPodEventTime": last_pod_event,
            "conditions": list({each["type"]: each for each in [*states, *conditions]}.values()),
        },
        patch=claim_patch,
    )
    lifecycle = {"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true" if initialized else None}
    metadata = {"labels": lifecycle, "annotations": _do_not_disrupt(do_not_disrupt), "deletionTimestamp": deleted}
    return [merged(merged(node, {"metadata": metadata}), patch or {}), claim]


# Karpenter's configuration


def _class_ref(name):
    return {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name}


def nodepool(
    name="default",
    *,
    instance_types=(),
    capacity_types=("on-demand",),
    requirements=(),
    labels=None,
    taints=None,
    policy="WhenEmptyOrUnderutilized",
    consolidate_after="0s",
    budgets=({"nodes": "100%"},),
    weight=None,
    limits=None,
    node_class="default",
    ready=True,
    patch=None,
):
    """Any instance type unless some are named. `budgets=None` leaves the CRD's default of 10%."""
    listed = [requirement("karpenter.sh/capacity-type", "In", *capacity_types), *requirements]
    listed += [requirement("node.kubernetes.io/instance-type", "In", *instance_types)] if instance_types else []
    template = {
        "nodeClassRef": _class_ref(node_class),
        "requirements": listed,
        "taints": taints,
        "expireAfter": "Never",
    }
    spec = {
        "template": {"metadata": {"labels": labels}, "spec": template},
        "disruption": {
            "consolidationPolicy": policy,
            "consolidateAfter": consolidate_after,
            "budgets": None if budgets is None else list(budgets),
        },
        "weight": weight,
        "limits": limits,
    }
    conditions = [
        condition("ValidationSucceeded"),
        *(condition(each, str(ready)) for each in ("NodeClassReady", "Ready")),
    ]
    return resource("karpenter.sh/v1", "NodePool", name, spec=spec, status={"conditions": conditions}, patch=patch)


def ec2nodeclass(name="default", *, alias="al2023@latest", zones=tuple(ZONE_IDS), kubelet=None, patch=None):
    discovery = [{"tags": {"karpenter.sh/discovery": "demo"}}]
    spec = {
        "amiSelectorTerms": [{"alias": alias}],
        "role": "node",
        "subnetSelectorTerms": discovery,
        "securityGroupSelectorTerms": discovery,
        "kubelet": kubelet,
    }
    status = {
        "amis": [{"id": ami, "requirements": [requirement("kubernetes.io/arch", "In", a)]} for a, ami in AMIS.items()],
        "subnets": [{"id": f"subnet-{zone}", "zone": zone, "zoneID": ZONE_IDS.get(zone, zone)} for zone in zones],
        "conditions": [condition("Ready")],
    }
    return resource("karpenter.k8s.aws/v1", "EC2NodeClass", name, spec=spec, status=status, patch=patch)


def node_overlay(name, *requirements, patch=None, **spec):
    """`spec` takes price, priceAdjustment, capacity and weight."""
    body = {
        "spec": {"requirements": list(requirements), **spec},
        "status": {"conditions": [condition("ValidationSucceeded"), condition("Ready")]},
    }
    return resource("karpenter.sh/v1alpha1", "NodeOverlay", name, patch=patch, **body)


def karpenter(version="1.14.1", *, gates=None, env=None, args=None, namespace="kube-system", patch=None):
    """The controller's Deployment. `gates` is text such as "SpotToSpotConsolidation=true"."""
    variables = merged({"KARPENTER_SERVICE": "karpenter"}, {"FEATURE_GATES": gates, **(env or {})})
    container = {
        "name": "controller",
        "image": f"public.ecr.aws/karpenter/controller:{version}",
        "args": args,
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "ports": [{"name": "http-metrics", "containerPort": 8080}],
    }
    labels = {"app.kubernetes.io/name": "karpenter"}
    spec = {"containers": [merged({}, container)]}
    plain = deployment("karpenter", namespace=namespace, labels=labels, replicas=2, spec=spec)
    return merged(merged(plain, {"metadata": {"labels": labels}}), patch or {})


def lease(holder="karpenter-0", *, acquired=LONG_AGO, namespace="kube-system", patch=None):
    """The controller's leader election, held by the pod `holder`."""
    spec = {
        "holderIdentity": f"{holder}_{uid_of('Lease', namespace, holder)}",
        "acquireTime": acquired.replace("Z", ".000000Z"),
        "renewTime": NOW.replace("Z", ".000000Z"),
    }
    return resource("coordination.k8s.io/v1", "Lease", "karpenter-leader-election", namespace, spec=spec, patch=patch)


def basics(**pool_options):
    """Karpenter's Deployment, an EC2NodeClass and a NodePool: what every cluster needs."""
    return [karpenter(), ec2nodeclass(), nodepool(**pool_options)]


# Storage


def pvc(name, volume=None, *, namespace="default", storage_class="gp3", patch=None):
    """Bound to the PV named `volume`, or pending without one."""
    body = {
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"} if volume else None},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "10Gi"}},
            "storageClassName": storage_class,
            "volumeName": volume,
        },
        "status": {"phase": "Bound" if volume else "Pending"},
    }
    return resource("v1", "PersistentVolumeClaim", name, namespace, patch=patch, **body)


def pv(name, zone="us-east-1a", *, driver="ebs.csi.aws.com", patch=None):
    term = {"matchExpressions": [requirement("topology.kubernetes.io/zone", "In", zone)]}
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "10Gi"},
        "csi": {"driver": driver, "volumeHandle": f"vol-{name}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}} if zone else None,
    }
    return resource("v1", "PersistentVolume", name, spec=spec, patch=patch)


def storage_class(name="gp3", *, zones=(), provisioner="ebs.csi.aws.com", mode="WaitForFirstConsumer", patch=None):
    term = {"matchLabelExpressions": [{"key": "topology.kubernetes.io/zone", "values": list(zones)}]}
    body = {"provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": [term] if zones else None}
    return resource("storage.k8s.io/v1", "StorageClass", name, patch=patch, **body)


def csi_node(name, limit=25, *, driver="ebs.csi.aws.com", patch=None):
    spec = {"drivers": [{"name": driver, "nodeID": name, "allocatable": {"count": limit}}]}
    return resource("storage.k8s.io/v1", "CSINode", name, spec=spec, patch=patch)


def volume_attachment(name, node, *, error=None):
    status = {"attached": True, "detachError": {"message": error} if error else None}
    return resource("storage.k8s.io/v1", "VolumeAttachment", name, spec={"nodeName": node}, status=status)
