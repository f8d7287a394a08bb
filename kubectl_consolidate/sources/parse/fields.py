"""Every field that is read, by kind.

This one list decodes objects, names the culprit in a malformed one, decides what a snapshot file stores, and tells
`--redact` what is private. A parser can read no other field.
"""

import json
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, reduce
from typing import Any

from kubectl_consolidate.catalog.aws.provider import Ec2Provider
from kubectl_consolidate.catalog.provider import Field, FieldType, Provider
from kubectl_consolidate.catalog.providers import registered_provider
from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT, DO_NOT_REPAIR
from kubectl_consolidate.cluster.meta import parse_quantity
from kubectl_consolidate.cluster.times import parse_duration, parse_time
from kubectl_consolidate.sources.parse import managers, values
from kubectl_consolidate.sources.parse.schema import (
    UNDECODED,
    Decoder,
    FieldError,
    Leaf,
    MapOf,
    OptionalList,
    Role,
    Schema,
    merged,
    project,
)

# Stands for every provider's node class, whatever its group and kind.
NODE_CLASS = "NodeClass"
WORKLOAD_KINDS = ("CronJob", "DaemonSet", "Deployment", "Job", "PodTemplate", "ReplicaSet", "StatefulSet")
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
DISRUPTION_COST = "karpenter.sh/disruption-cost"
LEGACY_KUBELET = "compatibility.karpenter.sh/v1beta1-kubelet-conversion"
INLINE_DISKS = ("awsElasticBlockStore", "azureDisk", "cinder", "fc", "gcePersistentDisk", "iscsi", "rbd")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def _check_integer(number: int) -> None:
    if abs(number) >= 2**63:
        raise ValueError("expected a whole number of at most 64 bits")


def _check_threshold(amount: Any) -> None:
    if not re.fullmatch(r"(100(\.0*)?|[0-9]{1,2}(\.[0-9]*)?)%", str(amount)):
        parse_quantity(str(amount))


def _text(role: Role, check: Callable[[str], object] | None = None) -> Leaf:
    return Leaf(role, "text", (str,), check, means_empty=True)


WORD = _text("word")
NAME = _text("name")
KEY = WORD  # of a label, a taint or a topology
VALUE = _text("label_value")
MESSAGE = _text("message")
PROVIDER_ID = _text("provider_id")
IMAGE = _text("image")
OPTIONAL_WORD = Leaf("word", "text", (str,))
SCHEDULE = Leaf("schedule", "text", (str,))
INTEGER = Leaf("figure", "a whole number", (int,), _check_integer)
FLAG = Leaf("figure", "true or false", (bool,))
TIME = Leaf("figure", "a time", (str,), parse_time)
DURATION = Leaf("figure", "a duration such as 30s", (str,), parse_duration)
DURATION_OR_NEVER = Leaf("figure", "a duration such as 30s, or Never", (str,), values.duration_or_never)
QUANTITY = Leaf("figure", "a quantity", (str, int, float), lambda amount: parse_quantity(str(amount)))
COUNT_OR_PERCENT = Leaf("figure", "a count or a percentage", (str, int), values.count_or_percent)
# Only whether the object is there is read.
PRESENT: Schema = {}
LABELS = MapOf(VALUE)
RESOURCES = MapOf(QUANTITY)
_THRESHOLDS = MapOf(Leaf("figure", "a quantity or a percentage", (str, int, float), _check_threshold))
_RESERVED = MapOf(Leaf("expression", "a quantity or an expression", (str, int, float)))
KUBELET = {
    "maxPods": Leaf("expression", "a whole number or an expression", (int, str)),
    "podsPerCore": INTEGER,
    "kubeReserved": _RESERVED,
    "systemReserved": _RESERVED,
    "evictionHard": _THRESHOLDS,
    "evictionSoft": _THRESHOLDS,
}


def legacy_kubelet(written: Any) -> str:
    try:
        kubelet = json.loads(WORD(written) or "{}")
    except (json.JSONDecodeError, RecursionError):
        raise FieldError("expected JSON") from None
    return written and json.dumps(project(KUBELET, kubelet))


EXPRESSION = {
    "key": KEY,
    "operator": _text("word", values.node_operator),
    "values": [VALUE],
    "minValues": INTEGER,
}
LABEL_EXPRESSION = {**EXPRESSION, "operator": _text("word", values.operator)}
_SELECTOR = {"matchLabels": LABELS, "matchExpressions": [LABEL_EXPRESSION]}
_NODE_TERM = {"matchExpressions": [EXPRESSION], "matchFields": [PRESENT]}
_TAINTS = [{"key": KEY, "value": VALUE, "effect": WORD}]
_BARE_CONDITION = {"type": WORD, "status": WORD, "reason": WORD, "lastTransitionTime": TIME}
_CONDITIONS = [{**_BARE_CONDITION, "message": MESSAGE}]
_OWNERS = [{"apiVersion": WORD, "kind": WORD, "name": NAME, "uid": NAME, "controller": FLAG}]
_CLASS_REF = {"group": WORD, "kind": WORD, "name": NAME}
_DIGESTS = MapOf(NAME, means_empty=False)  # of the fields that drift a node, which are too large or private to keep
_NEIGHBOUR = {"kind": WORD, "name": NAME}
_PROTECTION = {DO_NOT_DISRUPT: WORD}
_MANAGER = {
    "labels": dict.fromkeys(managers.NAMING_LABELS, NAME) | dict.fromkeys(managers.TOOL_LABELS, WORD),
    "annotations": dict.fromkeys(managers.NAMING_ANNOTATIONS, NAME) | {managers.HELM_RELEASE: _text("release")},
}
_OWNED = {**_MANAGER, "ownerReferences": _OWNERS}
_RESOURCE_METRIC = {"name": WORD, "target": {"type": WORD}}
_LIMIT_RANGE_ITEM = {
    "type": WORD,
    **dict.fromkeys(("min", "maxLimitRequestRatio", "default", "defaultRequest"), RESOURCES),
}
_QUOTA_SCOPE = {"scopeName": WORD, "operator": LABEL_EXPRESSION["operator"], "values": [NAME]}
_VPA_POLICY = {"containerName": NAME, "mode": WORD, "controlledResources": OptionalList([WORD])}
_VPA_RECOMMENDATION = {"containerName": NAME, "target": RESOURCES, "uncappedTarget": RESOURCES, "upperBound": RESOURCES}

_POD_TERM = {"topologyKey": KEY, "labelSelector": _SELECTOR, "namespaces": [NAME], "namespaceSelector": _SELECTOR}
_POD_AFFINITY = {_REQUIRED: [_POD_TERM], _PREFERRED: [{"weight": INTEGER, "podAffinityTerm": _POD_TERM}]}
_CONTAINER = {
    "name": NAME,
    "image": IMAGE,
    "restartPolicy": WORD,
    "resources": {"requests": RESOURCES, "limits": RESOURCES, "claims": [PRESENT]},
    "ports": [{"hostPort": INTEGER, "protocol": WORD, "hostIP": _text("host_ip")}],
}
SPREAD = {
    "topologyKey": KEY,
    "labelSelector": _SELECTOR,
    "maxSkew": INTEGER,
    "whenUnsatisfiable": WORD,
    "minDomains": INTEGER,
    "matchLabelKeys": [KEY],
    "nodeAffinityPolicy": WORD,
    "nodeTaintsPolicy": WORD,
}
POD_SPEC = {
    "nodeName": NAME,
    "priority": INTEGER,
    "priorityClassName": NAME,
    "activeDeadlineSeconds": INTEGER,
    "restartPolicy": WORD,
    "initContainers": [_CONTAINER],
    "containers": [_CONTAINER],
    "resources": {"requests": RESOURCES},
    "overhead": RESOURCES,
    "resourceClaims": [PRESENT],
    "nodeSelector": LABELS,
    "affinity": {
        "nodeAffinity": {
            _REQUIRED: {"nodeSelectorTerms": [_NODE_TERM]},
            _PREFERRED: [{"weight": INTEGER, "preference": _NODE_TERM}],
        },
        "podAffinity": _POD_AFFINITY,
        "podAntiAffinity": _POD_AFFINITY,
    },
    "topologySpreadConstraints": [SPREAD],
    "tolerations": [{"key": KEY, "operator": WORD, "value": VALUE, "effect": WORD}],
    "volumes": [
        {
            "name": NAME,
            "persistentVolumeClaim": {"claimName": NAME},
            **dict.fromkeys(("ephemeral", *INLINE_DISKS), PRESENT),
        }
    ],
}
_CONTAINER_STATUS = {
    "name": NAME,
    "state": {"waiting": {"reason": WORD}, "terminated": {"finishedAt": TIME, "reason": WORD}},
    "lastState": {"terminated": {"reason": WORD}},
    "resources": {"requests": RESOURCES},
    "allocatedResources": RESOURCES,
}
_TEMPLATE = {"metadata": {"labels": LABELS, "annotations": _PROTECTION}, "spec": POD_SPEC}
_EVENT_SUBJECT = {"kind": WORD, "namespace": NAME, "name": NAME, "uid": NAME}
_EVENT_SOURCE = {"component": WORD, "host": NAME}


def _kind(metadata: Schema = PRESENT, status: Schema = PRESENT, **body: Schema) -> Schema:
    identity = {"namespace": NAME, "name": NAME, "uid": NAME, "resourceVersion": Leaf("figure", "text", (str, int))}
    return {
        "apiVersion": WORD,
        "kind": WORD,
        "metadata": {**identity, "creationTimestamp": TIME, "deletionTimestamp": TIME, **metadata},
        **body,
        "status": {"conditions": [_BARE_CONDITION], **status},
    }


def _workload(status: Schema = PRESENT, **spec: Schema) -> Schema:
    return _kind(_OWNED, status, spec=spec)


# A provider is given its fields as they were written, so here nothing that is absent means empty.
_FIELD_TYPES: dict[FieldType, Schema] = {
    FieldType.WORD: OPTIONAL_WORD,
    FieldType.NAME: Leaf("name", "text", (str,)),
    FieldType.TAGS: MapOf(NAME),
    FieldType.INTEGER: INTEGER,
    FieldType.FLAG: FLAG,
    FieldType.QUANTITY: QUANTITY,
    FieldType.REQUIREMENT: EXPRESSION,
    FieldType.KUBELET: KUBELET,
    FieldType.PRESENT: PRESENT,
}


def _declared(field: Field) -> Schema:
    """Turn a provider's declaration of a field into its schema."""
    if isinstance(field, FieldType):
        return _FIELD_TYPES[field]
    if isinstance(field, Mapping):
        return {key: _declared(each) for key, each in field.items()}
    return OptionalList([_declared(field[0])])


@cache
def _node_class(provider: type[Provider]) -> Schema:
    return _kind(
        _MANAGER, spec=_declared(provider.spec_fields), status=_declared(provider.status_fields), digests=_DIGESTS
    )


def _strategy(**rolling_update: Schema) -> Schema:
    return {"type": WORD, "rollingUpdate": {"maxUnavailable": COUNT_OR_PERCENT, **rolling_update}}


_BUDGET = {
    "nodes": Leaf("figure", "text", (str, int)),
    "reasons": OptionalList([WORD]),
    "schedule": SCHEDULE,
    "duration": OPTIONAL_WORD,
}
_SCALABLE: Schema = {"replicas": INTEGER, "template": _TEMPLATE}
_JOB_SPEC = {"suspend": FLAG, "ttlSecondsAfterFinished": INTEGER, "template": _TEMPLATE}

FIELDS: dict[str, Schema] = {
    "CSINode": _kind(spec={"drivers": [{"name": WORD, "allocatable": {"count": INTEGER}}]}),
    "CapacityBuffer": _kind(
        spec={"podTemplateRef": {"name": NAME}, "scalableRef": _NEIGHBOUR}, status={"replicas": INTEGER}
    ),
    "CronJob": _workload(
        schedule=SCHEDULE,
        timeZone=_text("time_zone"),
        suspend=FLAG,
        successfulJobsHistoryLimit=INTEGER,
        jobTemplate={"spec": _JOB_SPEC},
    ),
    "DaemonSet": _workload(template=_TEMPLATE, updateStrategy=_strategy(maxSurge=COUNT_OR_PERCENT)),
    "Deployment": _workload(**_SCALABLE, paused=FLAG, strategy=_strategy(maxSurge=COUNT_OR_PERCENT)),
    "Event": _kind(
        **dict.fromkeys(("involvedObject", "regarding"), _EVENT_SUBJECT),
        **dict.fromkeys(("type", "reason"), WORD),
        **dict.fromkeys(("message", "note"), MESSAGE),
        **dict.fromkeys(("source", "deprecatedSource"), _EVENT_SOURCE),
        **dict.fromkeys(("reportingComponent", "reportingController"), WORD),
        **dict.fromkeys(("eventTime", "firstTimestamp", "lastTimestamp"), TIME),
        **dict.fromkeys(("deprecatedFirstTimestamp", "deprecatedLastTimestamp"), TIME),
        **dict.fromkeys(("count", "deprecatedCount"), INTEGER),
        series={"count": INTEGER, "lastObservedTime": TIME},
    ),
    "HorizontalPodAutoscaler": _kind(
        _OWNED,
        spec={
            "scaleTargetRef": _NEIGHBOUR,
            "minReplicas": INTEGER,
            "maxReplicas": INTEGER,
            "metrics": [{"resource": _RESOURCE_METRIC, "containerResource": _RESOURCE_METRIC}],
        },
    ),
    "Job": _workload({"completionTime": TIME}, **_JOB_SPEC),
    "Lease": _kind(spec={"holderIdentity": NAME, "acquireTime": TIME}),
    "LimitRange": _kind(spec={"limits": [_LIMIT_RANGE_ITEM]}),
    "Namespace": _kind({"labels": LABELS}),
    "Node": _kind(
        {"labels": LABELS, "annotations": {**_PROTECTION, DO_NOT_REPAIR: WORD}},
        spec={"providerID": PROVIDER_ID, "taints": _TAINTS},
        status={
            "capacity": RESOURCES,
            "allocatable": RESOURCES,
            "conditions": [_BARE_CONDITION],  # A message may be the output of anyone's check.
            "images": [{"names": [IMAGE], "sizeBytes": INTEGER}],
        },
    ),
    "NodeClaim": _kind(
        {"labels": LABELS, "annotations": _PROTECTION},
        spec={
            "nodeClassRef": _CLASS_REF,
            "resources": {"requests": RESOURCES},
            "taints": _TAINTS,
            "startupTaints": _TAINTS,
            "expireAfter": DURATION_OR_NEVER,
            "terminationGracePeriod": DURATION,
            "minimumPriceImprovementPercent": Leaf("figure", "a number", (int, float), values.percentage),
        },
        status={
            "providerID": PROVIDER_ID,
            "nodeName": NAME,
            "imageID": NAME,
            "capacity": RESOURCES,
            "allocatable": RESOURCES,
            "lastPodEventTime": TIME,
            "conditions": _CONDITIONS,
        },
    ),
    # Node classes of a provider that is not registered are cut to AWS's fields too. See `fields_of`.
    NODE_CLASS: _node_class(Ec2Provider),
    "NodeOverlay": _kind(
        spec={
            "requirements": [EXPRESSION],
            "capacity": RESOURCES,
            "weight": INTEGER,
            "price": OPTIONAL_WORD,
            "priceAdjustment": OPTIONAL_WORD,
        },
        status={"conditions": _CONDITIONS},
    ),
    "NodePool": _kind(
        {**_OWNED, "annotations": {**_MANAGER["annotations"], LEGACY_KUBELET: legacy_kubelet}},
        spec={
            "weight": INTEGER,
            "replicas": INTEGER,
            "limits": RESOURCES,
            "disruption": {
                "consolidationPolicy": _text("word", values.policy),
                "consolidateAfter": Leaf("figure", DURATION_OR_NEVER.expected, (str,), values.timer),
                "budgets": OptionalList([_BUDGET]),
            },
            "template": {
                "metadata": {"labels": LABELS, "annotations": _PROTECTION},
                "spec": {
                    "nodeClassRef": _CLASS_REF,
                    "requirements": [EXPRESSION],
                    "taints": _TAINTS,
                    "startupTaints": _TAINTS,
                    "expireAfter": DURATION_OR_NEVER,
                    "terminationGracePeriod": DURATION,
                },
            },
        },
        status={"conditions": _CONDITIONS},
        digests=_DIGESTS,
    ),
    "PersistentVolume": _kind(
        spec={
            "csi": {"driver": WORD},
            **dict.fromkeys(("awsElasticBlockStore", "local", "hostPath"), PRESENT),
            "nodeAffinity": {"required": {"nodeSelectorTerms": [_NODE_TERM]}},
        }
    ),
    "PersistentVolumeClaim": _kind(
        {"annotations": {BIND_COMPLETED: WORD}},
        spec={"volumeName": NAME, "storageClassName": NAME},
        status={"phase": WORD},
    ),
    "Pod": _kind(
        {
            "labels": LABELS,
            "annotations": {**_PROTECTION, DELETION_COST: WORD, DISRUPTION_COST: WORD},
            "ownerReferences": _OWNERS,
            "deletionGracePeriodSeconds": INTEGER,
        },
        spec=POD_SPEC,
        status={
            "phase": WORD,
            "reason": WORD,
            "startTime": TIME,
            "nominatedNodeName": NAME,
            "conditions": _CONDITIONS,
            "initContainerStatuses": [_CONTAINER_STATUS],
            "containerStatuses": [_CONTAINER_STATUS],
        },
        heaps=[{"name": NAME, "bytes": INTEGER}],  # what a snapshot keeps of the variables and arguments
    ),
    "PodDisruptionBudget": _kind(
        _OWNED,
        spec={
            "selector": _SELECTOR,
            "minAvailable": COUNT_OR_PERCENT,
            "maxUnavailable": COUNT_OR_PERCENT,
            "unhealthyPodEvictionPolicy": WORD,
        },
        status=dict.fromkeys(("disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"), INTEGER),
    ),
    "PodMetrics": _kind(timestamp=TIME, containers=[{"name": NAME, "usage": RESOURCES}]),
    "PodTemplate": _kind(_OWNED, template=_TEMPLATE),
    "ReplicaSet": _workload(**_SCALABLE),
    "ResourceQuota": _kind(
        _OWNED,
        spec={"hard": RESOURCES, "scopes": [WORD], "scopeSelector": {"matchExpressions": [_QUOTA_SCOPE]}},
        status={"used": RESOURCES},
    ),
    "Service": _kind(spec={"selector": LABELS}),
    "StatefulSet": _workload(**_SCALABLE, updateStrategy=_strategy(partition=INTEGER)),
    "StorageClass": _kind(
        provisioner=WORD, volumeBindingMode=WORD, allowedTopologies=[{"matchLabelExpressions": [EXPRESSION]}]
    ),
    "VerticalPodAutoscaler": _kind(
        _MANAGER,
        spec={
            "targetRef": _NEIGHBOUR,
            "updatePolicy": {"updateMode": WORD},
            "resourcePolicy": {"containerPolicies": [_VPA_POLICY]},
        },
        status={"recommendation": {"containerRecommendations": [_VPA_RECOMMENDATION]}},
    ),
    "VolumeAttachment": _kind(spec={"nodeName": NAME}, status={"detachError": {"message": MESSAGE}}),
}

# The starts of the paths that only advice reads. No verdict depends on them, so a snapshot may lack them unremarked.
ADVICE_ONLY = (
    "PodSpec.restartPolicy",
    "Pod.status.reason",
    "Pod.heaps",
    *(f"PodSpec.volumes[].{source}" for source in INLINE_DISKS),
    f"Pod.metadata.annotations.{DISRUPTION_COST}",  # No release that wrote format 1 knew 1.15.
    "HorizontalPodAutoscaler.",
    "LimitRange",
    "PodMetrics",
    "ResourceQuota",
    "PodSpec.priorityClassName",
    "PodSpec.activeDeadlineSeconds",
    "Service",
    f"Node.metadata.annotations.{DO_NOT_REPAIR}",
    "Node.status.images",
    "PodSpec.containers[].image",
    "PodSpec.initContainers[].image",
    "DaemonSet.spec.updateStrategy",
    "Deployment.spec.paused",
    "Deployment.spec.strategy",
    "StatefulSet.spec.updateStrategy",
    "NodeClass.digests",
    *(f"NodeClass.spec.amiSelectorTerms[].{field}" for field in ("id", "name", "tags")),
    *(f"NodeClass.spec.{what}SelectorTerms" for what in ("capacityReservation", "securityGroup", "subnet")),
    *(f"NodeClass.status.{path}" for path in ("amis[].name", "securityGroups", "subnets[].id")),
    "NodePool.digests",
    "NodePool.spec.template.spec.startupTaints",
    "NodePool.spec.template.spec.terminationGracePeriod",
    "VerticalPodAutoscaler",
    "VolumeAttachment",
    "Pod.status.conditions[].message",
    "NodePool.metadata.ownerReferences",
    "PodDisruptionBudget.metadata.ownerReferences",
    *(f"{kind}.metadata.{where}.{key}" for kind in FIELDS for where, keys in _MANAGER.items() for key in keys),
    *(
        f"Pod.status.{statuses}[].{state}.terminated.reason"
        for statuses in ("containerStatuses", "initContainerStatuses")
        for state in ("state", "lastState")
    ),
)

# The command line of Karpenter's own Deployment. That of any other may hold what it likes.
CONTROLLER_OPTIONS = {"command": [WORD], "args": [WORD], "env": [{"name": WORD, "value": WORD, "valueFrom": PRESENT}]}
# What is read besides, and never stored: it can hold secrets, or only a dump's checks or a manifest need it.
_COMMAND_LINE = dict.fromkeys(("command", "args", "env"), UNDECODED)
_CONTROLLER_CONTAINER = {**_COMMAND_LINE, "envFrom": [PRESENT], "ports": [{"name": WORD, "containerPort": INTEGER}]}
_UNSTORED_OF_ANY = {"status": {"conditions": [{"message": MESSAGE}]}}
_UNSTORED = {
    "Node": {"status": {"conditions": [{"lastHeartbeatTime": OPTIONAL_WORD}]}},
    "Pod": {"spec": {"initContainers": [_COMMAND_LINE], "containers": [_COMMAND_LINE]}},
}
_UNSTORED_OF_WORKLOAD = {
    "metadata": {"labels": {"app.kubernetes.io/version": WORD, "helm.sh/chart": WORD}},
    "spec": {
        "selector": {"matchLabels": LABELS},
        "template": {"spec": {"containers": [_CONTROLLER_CONTAINER]}},
        "volumeClaimTemplates": [{"spec": {"storageClassName": NAME}}],
    },
    "status": dict.fromkeys(("observedGeneration", "replicas", "readyReplicas", "numberReady"), INTEGER),
}


def family_of(kind: str) -> str:
    """Return the kind's key in FIELDS."""
    return NODE_CLASS if kind.endswith(NODE_CLASS) else kind


def fields_of(api_version: str, kind: str) -> Schema:
    """Return the fields that are stored of a kind. Those of a node class are what its provider declares."""
    if family_of(kind) != NODE_CLASS:
        return FIELDS[kind]
    provider = registered_provider(api_version.rpartition("/")[0], kind)
    return _node_class(type(provider)) if provider else FIELDS[NODE_CLASS]


@lru_cache(maxsize=256)
def decoder_of(api_version: str, kind: str) -> Decoder:
    """Return the decoder of every field that is read of a kind."""
    if kind in WORKLOAD_KINDS:
        return Decoder(_any_workload(), kind)
    return Decoder(reduce(merged, (fields_of(api_version, kind), _UNSTORED_OF_ANY, _UNSTORED.get(kind, {}))), kind)


@cache
def _any_workload() -> Schema:
    """Return the fields of every kind of workload, since they share a parser."""
    return reduce(merged, (*map(FIELDS.get, WORKLOAD_KINDS), _UNSTORED_OF_ANY, _UNSTORED_OF_WORKLOAD))
