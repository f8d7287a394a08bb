"""PodMetrics, VerticalPodAutoscalers and LimitRanges."""

from kubectl_consolidate.cluster.meta import Ref, Resources, is_true
from kubectl_consolidate.cluster.usage import LimitRange, PodMetrics, RequestBounds, VerticalAutoscaler
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.managers import parse_manager
from kubectl_consolidate.sources.parse.values import Raw, part, text


def parse_pod_metrics(raw: Raw) -> PodMetrics:
    containers = {text(each.get("name")): values.resources(each.get("usage")) for each in raw.get("containers") or ()}
    return PodMetrics(values.ref(raw)._replace(kind="Pod"), containers)


def parse_vertical_autoscaler(raw: Raw) -> VerticalAutoscaler:
    ref, spec, status = values.ref(raw), part(raw, "spec"), part(raw, "status")
    target, conditions = part(spec, "targetRef"), values.conditions(status)
    recommendations = part(status, "recommendation").get("containerRecommendations") or ()
    policies = part(spec, "resourcePolicy").get("containerPolicies") or ()
    return VerticalAutoscaler(
        ref=ref,
        target=Ref(text(target.get("kind")), ref.namespace, text(target.get("name"))),
        recommended={text(each.get("containerName")): _recommended(each) for each in recommendations},
        low_confidence=is_true(conditions, "LowConfidence") or is_true(conditions, "FetchingHistory"),
        acts=text(part(spec, "updatePolicy").get("updateMode")) != "Off",
        controlled={text(each.get("containerName")): _controlled(each) for each in policies},
        managed_by=parse_manager(raw["metadata"]),
    )


def _recommended(raw: Raw) -> Resources:
    uncapped = values.resources(raw.get("uncappedTarget"))
    return {name: max(amount, uncapped.get(name, 0)) for name, amount in values.resources(raw.get("target")).items()}


def _controlled(policy: Raw) -> tuple[str, ...]:
    if text(policy.get("mode")) == "Off":
        return ()
    listed = policy.get("controlledResources")
    return ("cpu", "memory") if listed is None else values.texts(listed)


def parse_limit_range(raw: Raw) -> LimitRange:
    entries = part(raw, "spec").get("limits") or ()
    return LimitRange(
        values.ref(raw), tuple(_bounds(each) for each in entries if text(each.get("type")) in ("Container", "Pod"))
    )


def _bounds(raw: Raw) -> RequestBounds:
    return RequestBounds(
        per_pod=raw["type"] == "Pod",
        minimum=values.resources(raw.get("min")),
        max_limit_ratio={name: _ratio(written) for name, written in part(raw, "maxLimitRequestRatio").items()},
        default_request=values.resources(raw.get("defaultRequest") or raw.get("default")),
    )


def _ratio(written: object) -> float:
    """A ratio is a quantity, so the API server writes 1.5 as 1500m. Only cpu is parsed to thousandths."""
    return values.resources({"cpu": written})["cpu"] / 1000
