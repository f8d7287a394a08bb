"""The scheduling part of a pod's spec, read once for all the pods that share it."""

import marshal
from functools import lru_cache
from typing import Any, Literal

from kubectl_consolidate.cluster.meta import Amounts
from kubectl_consolidate.cluster.pods import (
    Container,
    HostPort,
    PodShape,
    PodTerm,
    PreferredNodeTerm,
    Spread,
    Toleration,
)
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.values import Raw, integer, part, text
from kubectl_consolidate.value import astuple

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_SPEC_FIELDS = ("resources", "overhead", "nodeSelector", "affinity", "topologySpreadConstraints", "tolerations")
_CONTAINER_FIELDS = ("name", "restartPolicy", "resources", "ports", "image")


def parse_shape(spec: Raw, container_statuses: list[Raw] | None = None, *, resize_infeasible: bool = False) -> PodShape:
    essentials = (
        [[*map(each.get, _CONTAINER_FIELDS)] for each in spec.get("initContainers") or ()],
        [[*map(each.get, _CONTAINER_FIELDS)] for each in spec.get("containers") or ()],
        [*map(spec.get, _SPEC_FIELDS)],
        {
            each.get("name"): (each["resources"].get("requests"), each.get("allocatedResources"))
            for each in container_statuses or ()
            if each.get("resources") is not None
        },
        bool(spec.get("resourceClaims")),
        resize_infeasible,
    )
    # The fastest way to make nested data hashable. Version 2 writes equal data as equal bytes.
    return _shape_from(marshal.dumps(essentials, 2))


@lru_cache(maxsize=32768)
def _shape_from(essentials: bytes) -> PodShape:
    init_rows, main_rows, spec_row, statuses, pod_device_claims, resize_infeasible = marshal.loads(essentials)
    inits, mains = ([dict(zip(_CONTAINER_FIELDS, row, strict=True)) for row in rows] for rows in (init_rows, main_rows))
    spec = dict(zip(_SPEC_FIELDS, spec_row, strict=True))
    node_affinity = part(spec, "affinity", "nodeAffinity")
    required = part(node_affinity, REQUIRED)
    return _shared_shape(
        containers=(
            *(_container(each, _init_role(each), statuses) for each in inits),
            *(_container(each, "main", statuses) for each in mains),
        ),
        pod_requests=_amounts(part(spec, "resources").get("requests")),
        overhead=_amounts(spec["overhead"]),
        resize_infeasible=resize_infeasible,
        node_selector=values.equalities(spec["nodeSelector"]),
        required_terms=values.node_terms(required, values.node_operator),
        uses_match_fields=any(term.get("matchFields") for term in required.get("nodeSelectorTerms") or ()),
        preferred_terms=tuple(map(_preferred_node_term, node_affinity.get(PREFERRED) or ())),
        affinity=_pod_terms(part(spec, "affinity", "podAffinity")),
        anti_affinity=_pod_terms(part(spec, "affinity", "podAntiAffinity")),
        spreads=tuple(map(parse_spread, spec["topologySpreadConstraints"] or ())),
        tolerations=tuple(map(_toleration, spec["tolerations"] or ())),
        host_ports=tuple(_host_port(port) for each in mains for port in each["ports"] or () if port.get("hostPort")),
        container_device_claims=any(part(each, "resources").get("claims") for each in inits + mains),
        pod_device_claims=pod_device_claims,
    )


# Specs that differ only in what the shape leaves out, such as the node of a DaemonSet pod, meet here.
_shape_of = lru_cache(maxsize=32768)(PodShape)


def _shared_shape(*values: Any, **named: Any) -> PodShape:
    return _shape_of(*astuple(PodShape(*values, **named)))


def pickle_shape(shape: PodShape) -> tuple[Any, ...]:
    """Pickle a shape so that it is unpickled as the one that equal specs share."""
    return _shared_shape, astuple(shape)


def _amounts(raw: Raw | None) -> Amounts:
    return tuple(values.resources(raw).items())


def _init_role(raw: Raw) -> Literal["sidecar", "init"]:
    return "sidecar" if text(raw["restartPolicy"]) == "Always" else "init"


def _container(raw: Raw, role: Literal["main", "sidecar", "init"], statuses: dict[str, Any]) -> Container:
    name = text(raw["name"])
    in_status = None
    if name in statuses:
        actual, allocated = map(values.resources, statuses[name])
        in_status = tuple(
            (key, max(actual.get(key, 0), allocated.get(key, 0))) for key in sorted({*actual, *allocated})
        )
    declared = part(raw, "resources")
    requests, limits = _amounts(declared.get("requests")), _amounts(declared.get("limits"))
    return Container(name, role, requests, limits, in_status, text(raw["image"]))


def _preferred_node_term(raw: Raw) -> PreferredNodeTerm:
    expressions = values.expressions(part(raw, "preference").get("matchExpressions"), values.node_operator)
    return PreferredNodeTerm(integer(raw.get("weight")), expressions)


def _pod_terms(raw: Raw) -> tuple[PodTerm, ...]:
    return (
        *(_pod_term(each, None) for each in raw.get(REQUIRED) or ()),
        *(_pod_term(part(each, "podAffinityTerm"), integer(each.get("weight"))) for each in raw.get(PREFERRED) or ()),
    )


def _pod_term(raw: Raw, weight: int | None) -> PodTerm:
    return PodTerm(
        topology_key=text(raw.get("topologyKey")),
        selector=values.selector(raw.get("labelSelector")),
        namespaces=values.texts(raw.get("namespaces")),
        namespace_selector=values.selector(raw.get("namespaceSelector")),
        weight=weight,
    )


def parse_spread(raw: Raw) -> Spread:
    return Spread(
        topology_key=text(raw.get("topologyKey")),
        selector=values.selector(raw.get("labelSelector")),
        max_skew=integer(raw.get("maxSkew"), 1),
        required=text(raw.get("whenUnsatisfiable")) != "ScheduleAnyway",
        min_domains=values.optional_integer(raw.get("minDomains")),
        match_label_keys=values.texts(raw.get("matchLabelKeys")),
        honors_affinity=text(raw.get("nodeAffinityPolicy")) != "Ignore",
        honors_taints=text(raw.get("nodeTaintsPolicy")) == "Honor",
    )


def _toleration(raw: Raw) -> Toleration:
    return Toleration(*(text(raw.get(field)) for field in Toleration._fields))


def _host_port(raw: Raw) -> HostPort:
    ip = text(raw.get("hostIP"))
    return HostPort(integer(raw["hostPort"]), text(raw.get("protocol")) or "TCP", "" if ip in ("0.0.0.0", "::") else ip)
