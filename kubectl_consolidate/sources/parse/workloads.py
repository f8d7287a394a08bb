"""What owns, scales, protects and caps pods."""

from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT
from kubectl_consolidate.cluster.meta import (
    Expression,
    Labels,
    Ref,
    Resources,
    Selector,
    is_true,
    parse_quantity,
    true_since,
)
from kubectl_consolidate.cluster.workloads import (
    DEPLOYMENT_STRATEGY,
    Autoscaler,
    CapacityBuffer,
    Pdb,
    ResourceQuota,
    Service,
    UpdateStrategy,
    Workload,
    resource_of,
)
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.managers import parse_manager
from kubectl_consolidate.sources.parse.shapes import parse_shape
from kubectl_consolidate.sources.parse.values import Raw, integer, optional_integer, part, text, time


def parse_workload(raw: Raw) -> Workload:
    ref, metadata, spec = values.ref(raw), raw["metadata"], part(raw, "spec")
    around_template = {"CronJob": part(spec, "jobTemplate", "spec"), "PodTemplate": raw}.get(ref.kind, spec)
    template = part(around_template, "template")
    protection = values.annotation(part(template, "metadata"), DO_NOT_DISRUPT)
    scalable = ref.kind in ("Deployment", "ReplicaSet", "StatefulSet")
    return Workload(
        ref=ref,
        template_labels=values.labels(part(template, "metadata").get("labels")),
        template=parse_shape(template["spec"]) if template.get("spec") is not None else None,
        uid=text(metadata.get("uid")),
        owners=values.owners(metadata),
        replicas=integer(spec.get("replicas"), 1) if scalable else None,
        managed_by=parse_manager(metadata),
        template_do_not_disrupt=protection is not None,
        do_not_disrupt_value=protection or "",
        created_at=time(metadata.get("creationTimestamp")) or 0.0,
        schedule=text(spec.get("schedule")),
        time_zone=text(spec.get("timeZone")),
        suspended=values.flag(spec.get("suspend")),
        finished_at=_job_end(part(raw, "status")) if ref.kind == "Job" else None,
        ttl_after_finished=optional_integer(around_template.get("ttlSecondsAfterFinished")),
        history_limit=integer(spec.get("successfulJobsHistoryLimit"), 3) if ref.kind == "CronJob" else None,
        strategy=_update_strategy(ref.kind, spec),
    )


def _update_strategy(kind: str, spec: Raw) -> UpdateStrategy:
    default = DEPLOYMENT_STRATEGY if kind == "Deployment" else UpdateStrategy()
    strategy = part(spec, "strategy") or part(spec, "updateStrategy")
    if not (strategy or spec.get("paused")):
        return default
    rolling = part(strategy, "rollingUpdate")
    surge, unavailable = rolling.get("maxSurge"), rolling.get("maxUnavailable")
    return UpdateStrategy(
        type=text(strategy.get("type")) or default.type,
        max_surge=default.max_surge if surge is None else values.count_or_percent(surge),
        max_unavailable=default.max_unavailable if unavailable is None else values.count_or_percent(unavailable),
        partition=integer(rolling.get("partition")),
        paused=values.flag(spec.get("paused")),
    )


def _job_end(status: Raw) -> float | None:
    conditions = values.conditions(status)
    return true_since(conditions, "Complete") or true_since(conditions, "Failed") or time(status.get("completionTime"))


def parse_autoscaler(raw: Raw) -> Autoscaler:
    ref, spec = values.ref(raw), part(raw, "spec")
    target = _neighbour(ref, part(spec, "scaleTargetRef"))
    return Autoscaler(
        ref=ref,
        target=target,
        min_replicas=integer(spec.get("minReplicas"), 1),
        max_replicas=optional_integer(spec.get("maxReplicas")),
        scales_on_utilization=_utilization_resources(spec),
        owners=values.owners(raw["metadata"]),
        managed_by=parse_manager(raw["metadata"]),
    )


def _utilization_resources(spec: Raw) -> tuple[str, ...]:
    # An HPA without metrics, as every one of autoscaling/v1 is, scales on cpu.
    if not spec.get("metrics"):
        return ("cpu",)
    sources = (part(metric, kind) for metric in spec["metrics"] for kind in ("resource", "containerResource"))
    return tuple(text(each.get("name")) for each in sources if part(each, "target").get("type") == "Utilization")


def parse_pdb(raw: Raw) -> Pdb:
    spec, status = part(raw, "spec"), part(raw, "status")
    lowest, highest = spec.get("minAvailable"), spec.get("maxUnavailable")
    allowed = values.conditions(status).get("DisruptionAllowed")
    return Pdb(
        ref=values.ref(raw),
        selector=values.selector(spec.get("selector")),
        min_available=None if lowest is None else values.count_or_percent(lowest),
        max_unavailable=None if highest is None else values.count_or_percent(highest),
        always_allows_unhealthy=text(spec.get("unhealthyPodEvictionPolicy")) == "AlwaysAllow",
        allowed=integer(status.get("disruptionsAllowed")),
        healthy=integer(status.get("currentHealthy")),
        desired_healthy=integer(status.get("desiredHealthy")),
        expected=integer(status.get("expectedPods")),
        sync_failed=allowed is not None and allowed.reason == "SyncFailed",
        owners=values.owners(raw["metadata"]),
        managed_by=parse_manager(raw["metadata"]),
    )


def parse_service(raw: Raw) -> Service:
    return Service(values.ref(raw), Selector(values.equalities(part(raw, "spec").get("selector"))))


def parse_buffer(raw: Raw) -> CapacityBuffer:
    ref, spec, status = values.ref(raw), part(raw, "spec"), part(raw, "status")
    source = None
    if template := part(spec, "podTemplateRef"):
        source = Ref("PodTemplate", ref.namespace, text(template.get("name")))
    elif scalable := part(spec, "scalableRef"):
        source = _neighbour(ref, scalable)
    return CapacityBuffer(
        ref=ref,
        source=source,
        replicas=integer(status.get("replicas")),
        ready=is_true(values.conditions(status), "ReadyForProvisioning"),
        created_at=time(raw["metadata"].get("creationTimestamp")) or 0.0,
    )


def parse_namespace(raw: Raw) -> tuple[str, Labels]:
    name = text(raw["metadata"]["name"])
    return name, {**values.labels(raw["metadata"].get("labels")), "kubernetes.io/metadata.name": name}


def _neighbour(of: Ref, reference: Raw) -> Ref:
    return Ref(text(reference.get("kind")), of.namespace, text(reference.get("name")))


def parse_quota(raw: Raw) -> ResourceQuota:
    spec = part(raw, "spec")
    selected = (
        Expression(text(each.get("scopeName")), values.operator(each.get("operator")), values.texts(each.get("values")))
        for each in part(spec, "scopeSelector").get("matchExpressions") or ()
    )
    return ResourceQuota(
        ref=values.ref(raw),
        hard=_amounts(part(spec, "hard")),
        used=_amounts(part(raw, "status", "used")),
        scopes=(*(Expression(scope, "Exists", ()) for scope in values.texts(spec.get("scopes"))), *selected),
        owners=values.owners(raw["metadata"]),
        managed_by=parse_manager(raw["metadata"]),
    )


def _amounts(raw: Raw) -> Resources:
    return {text(name): parse_quantity(str(amount), resource_of(name)) for name, amount in sorted(raw.items())}
