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
from kubectl_consolidate.sources.parse.pods import parse_template
from kubectl_consolidate.sources.parse.schema import Typed
from kubectl_consolidate.sources.parse.values import Raw, time


def parse_workload(workload: Typed) -> Workload:
    kind, metadata, spec = workload.kind, workload.metadata, workload.spec
    template = pod_template(workload)
    return Workload(
        ref=values.ref(workload),
        template_labels=values.labels(template.metadata.labels),
        template=parse_template(template.spec) if template.spec else None,
        uid=metadata.uid,
        owners=values.owners(metadata),
        replicas=_or_default(spec.replicas, 1) if kind in ("Deployment", "ReplicaSet", "StatefulSet") else None,
        managed_by=parse_manager(metadata),
        protection=template.metadata.annotations.get(DO_NOT_DISRUPT),
        created_at=time(metadata.creationTimestamp) or 0.0,
        schedule=spec.schedule or "",
        time_zone=spec.timeZone,
        suspended=bool(spec.suspend),
        finished_at=_job_end(workload.status) if kind == "Job" else None,
        ttl_after_finished=(spec.jobTemplate.spec or spec).ttlSecondsAfterFinished,
        history_limit=_or_default(spec.successfulJobsHistoryLimit, 3) if kind == "CronJob" else None,
        strategy=_update_strategy(kind, spec),
    )


def pod_template(workload: Typed) -> Typed:
    """Return the template, which a CronJob and a PodTemplate each keep in a place of their own."""
    return workload.spec.template or workload.spec.jobTemplate.spec.template or workload.template


def _or_default(number: int | None, default: int) -> int:
    return default if number is None else number


def _update_strategy(kind: str, spec: Typed) -> UpdateStrategy:
    default = DEPLOYMENT_STRATEGY if kind == "Deployment" else UpdateStrategy()
    strategy = spec.strategy or spec.updateStrategy
    surge, unavailable = strategy.rollingUpdate.maxSurge, strategy.rollingUpdate.maxUnavailable
    return UpdateStrategy(
        type=strategy.type or default.type,
        max_surge=default.max_surge if surge is None else values.count_or_percent(surge),
        max_unavailable=default.max_unavailable if unavailable is None else values.count_or_percent(unavailable),
        partition=spec.updateStrategy.rollingUpdate.partition or 0,
        paused=bool(spec.paused),
    )


def _job_end(status: Typed) -> float | None:
    conditions = values.conditions(status)
    return true_since(conditions, "Complete") or true_since(conditions, "Failed") or time(status.completionTime)


def parse_autoscaler(autoscaler: Typed) -> Autoscaler:
    ref, spec = values.ref(autoscaler), autoscaler.spec
    sources = [source for metric in spec.metrics for source in (metric.resource, metric.containerResource)]
    by_utilization = tuple(each.name for each in sources if each.target.type == "Utilization")
    return Autoscaler(
        ref=ref,
        target=Ref(spec.scaleTargetRef.kind, ref.namespace, spec.scaleTargetRef.name),
        min_replicas=_or_default(spec.minReplicas, 1),
        max_replicas=spec.maxReplicas,
        # An HPA without metrics, as every one of autoscaling/v1 is, scales on cpu.
        scales_on_utilization=by_utilization if spec.metrics else ("cpu",),
        owners=values.owners(autoscaler.metadata),
        managed_by=parse_manager(autoscaler.metadata),
    )


def parse_pdb(pdb: Typed) -> Pdb:
    spec, status = pdb.spec, pdb.status
    allowed = values.conditions(status).get("DisruptionAllowed")
    return Pdb(
        ref=values.ref(pdb),
        selector=values.selector(spec.selector),
        min_available=None if spec.minAvailable is None else values.count_or_percent(spec.minAvailable),
        max_unavailable=None if spec.maxUnavailable is None else values.count_or_percent(spec.maxUnavailable),
        always_allows_unhealthy=spec.unhealthyPodEvictionPolicy == "AlwaysAllow",
        allowed=status.disruptionsAllowed or 0,
        healthy=status.currentHealthy or 0,
        desired_healthy=status.desiredHealthy or 0,
        expected=status.expectedPods or 0,
        sync_failed=allowed is not None and allowed.reason == "SyncFailed",
        owners=values.owners(pdb.metadata),
        managed_by=parse_manager(pdb.metadata),
    )


def parse_service(service: Typed) -> Service:
    return Service(values.ref(service), Selector(values.equalities(service.spec.selector)))


def parse_buffer(buffer: Typed) -> CapacityBuffer:
    ref, spec = values.ref(buffer), buffer.spec
    source = None
    if spec.podTemplateRef.name:
        source = Ref("PodTemplate", ref.namespace, spec.podTemplateRef.name)
    elif spec.scalableRef.name:
        source = Ref(spec.scalableRef.kind, ref.namespace, spec.scalableRef.name)
    return CapacityBuffer(
        ref=ref,
        source=source,
        replicas=buffer.status.replicas or 0,
        ready=is_true(values.conditions(buffer.status), "ReadyForProvisioning"),
        created_at=time(buffer.metadata.creationTimestamp) or 0.0,
    )


def parse_namespace(namespace: Typed) -> tuple[str, Labels]:
    name = namespace.metadata.name
    return name, {**values.labels(namespace.metadata.labels), "kubernetes.io/metadata.name": name}


def parse_quota(quota: Typed) -> ResourceQuota:
    selected = (
        Expression(each.scopeName, values.operator(each.operator), tuple(each.values))
        for each in quota.spec.scopeSelector.matchExpressions
    )
    return ResourceQuota(
        ref=values.ref(quota),
        hard=_amounts(quota.spec.hard),
        used=_amounts(quota.status.used),
        scopes=(*(Expression(scope, "Exists", ()) for scope in quota.spec.scopes), *selected),
        owners=values.owners(quota.metadata),
        managed_by=parse_manager(quota.metadata),
    )


def _amounts(written: Raw) -> Resources:
    return {name: parse_quantity(str(amount), resource_of(name)) for name, amount in sorted(written.items())}
