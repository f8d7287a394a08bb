"""Karpenter's own Deployment."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Labels, Ref
from kubectl_consolidate.cluster.settings import Settings, Version
from kubectl_consolidate.cluster.times import parse_duration
from kubectl_consolidate.findings.warnings.controller import EnvFromNotRead, SettingHidden, SettingInvalid
from kubectl_consolidate.sources.controller import parse_boolean, parse_gates, parse_version
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.values import Raw
from kubectl_consolidate.value import Value


def _fraction(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise ValueError(f"{text!r} is not a fraction")
    return float(text)


# By environment variable: the field of Settings that it sets, and how its text is read.
_SETTINGS: Mapping[str, tuple[str, Callable[[str], Any]]] = {
    "BATCH_MAX_DURATION": ("batch_max_duration", parse_duration),
    "FEATURE_GATES": ("gates", parse_gates),
    "IGNORE_DRA_REQUESTS": ("ignores_dra_requests", parse_boolean),
    "MIN_VALUES_POLICY": ("best_effort_min_values", lambda text: text == "BestEffort"),
    "PREFERENCE_POLICY": ("ignores_preferences", lambda text: text == "Ignore"),
    "RESERVED_ENIS": ("reserved_enis", int),
    "VM_MEMORY_OVERHEAD_PERCENT": ("vm_memory_overhead", _fraction),
}
DEFAULT_LEASE = Ref("Lease", "", "karpenter-leader-election")


class Controller(Value):
    """What Karpenter's Deployment tells."""

    settings: Settings
    pod_labels: Labels  # spec.selector.matchLabels
    lease: Ref = DEFAULT_LEASE
    metrics_port: int = 8080
    running: bool = True
    warnings: tuple[Caveat, ...] = ()


def read_controller(deployment: Raw) -> Controller | None:
    """None for any other Deployment."""
    metadata, spec = deployment["metadata"], values.part(deployment, "spec")
    labels = values.labels(metadata.get("labels"))
    container = _controller_container(labels, values.part(spec, "template", "spec").get("containers") or [])
    if container is None:
        return None
    ref = values.ref(deployment)
    # None stands for a value that is kept somewhere else.
    variables = {
        values.text(each.get("name")): None if each.get("valueFrom") else values.text(each.get("value"))
        for each in container.get("env") or ()
    }
    flags = _flags([*values.texts(container.get("command")), *values.texts(container.get("args"))])
    options = {**variables, **flags}
    fields, warnings = _read_options(options)
    if container.get("envFrom") and not options.keys() >= _SETTINGS.keys():
        warnings.append(EnvFromNotRead())
    settings = Settings(
        version=_version(values.text(container.get("image")), labels),
        deployment=ref,
        container=values.text(container.get("name")),
        set_by_flag=frozenset(flags.keys() & _SETTINGS.keys()),
        **fields,
    )
    ports = {each.get("name"): values.integer(each.get("containerPort")) for each in container.get("ports") or ()}
    port = options.get("METRICS_PORT") or ""
    return Controller(
        settings=settings,
        pod_labels=values.labels(values.part(spec, "selector").get("matchLabels")),
        lease=Ref(
            "Lease",
            options.get("LEADER_ELECTION_NAMESPACE") or ref.namespace,
            options.get("LEADER_ELECTION_NAME") or DEFAULT_LEASE.name,
        ),
        metrics_port=int(port) if port.isdecimal() else ports.get("http-metrics") or 8080,
        running=spec.get("replicas") != 0,
        warnings=tuple(warnings),
    )


def _controller_container(labels: Labels, containers: list[Raw]) -> Raw | None:
    for container in containers:
        if any(variable.get("name") == "KARPENTER_SERVICE" for variable in container.get("env") or ()):
            return container
    if labels.get("app.kubernetes.io/name") != "karpenter":
        return None
    return min(containers, key=lambda container: container.get("name") != "controller", default=None)


def _flags(words: list[str]) -> dict[str, str | None]:
    """By the name of the matching environment variable. Go takes one dash or two, and `=` or a space."""
    flags: dict[str, str | None] = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("-"):
            flag, equals, value = word.lstrip("-").partition("=")
            name = flag.upper().replace("-", "_")
            if equals:
                flags[name] = value
            elif name == "IGNORE_DRA_REQUESTS":  # A boolean flag never takes the next word.
                flags[name] = "true"
            else:
                flags[name] = following
    return flags


def _read_options(options: Mapping[str, str | None]) -> tuple[dict[str, Any], list[Caveat]]:
    fields = {}
    warnings: list[Caveat] = []
    for name, (field, read) in _SETTINGS.items():
        written = options.get(name, "")
        if written is None or "$(" in written:
            warnings.append(SettingHidden(name))
        elif written:
            try:
                fields[field] = read(written)
            except ValueError:
                warnings.append(SettingInvalid(name))
    return fields, warnings


def _version(image: str, labels: Labels) -> Version | None:
    tag = image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    chart = re.sub(r"^\D*-", "", labels.get("helm.sh/chart", ""))
    return next(filter(None, map(parse_version, (tag, labels.get("app.kubernetes.io/version", ""), chart))), None)
