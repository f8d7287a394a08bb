"""Karpenter's own Deployment, and the Lease that tells the leader among its replicas."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Labels, Ref
from kubectl_consolidate.cluster.pods import Spread
from kubectl_consolidate.cluster.rules import LATEST
from kubectl_consolidate.cluster.settings import Settings, Version
from kubectl_consolidate.cluster.snapshot import Lease
from kubectl_consolidate.cluster.times import parse_duration
from kubectl_consolidate.findings.warnings import (
    EnvFromNotRead,
    SettingHidden,
    SettingInvalid,
    SettingsUnknown,
    SettingValueUnknown,
)
from kubectl_consolidate.sources.controller import parse_boolean, parse_gates, parse_version
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.fields import CONTROLLER_OPTIONS, SPREAD
from kubectl_consolidate.sources.parse.pods import parse_spread
from kubectl_consolidate.sources.parse.schema import Decoder, Typed, plain
from kubectl_consolidate.sources.parse.values import MALFORMED, part, time
from kubectl_consolidate.value import Value


def _fraction(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise ValueError(f"{text!r} is not a fraction below 1, such as 0.075")
    return float(text)


def _is(chosen: str, default: str) -> Callable[[str], bool]:
    def read(text: str) -> bool:
        if text not in (chosen, default):
            raise ValueError(f"{text!r} is not {chosen} or {default}")
        return text == chosen

    return read


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def parse_default_spreads(written: str) -> tuple[Spread, ...]:
    """Read a scheduler configuration in YAML or JSON. Raise ValueError."""
    import yaml

    try:
        constraints = part(yaml.safe_load(written) or {}, "podTopologySpread").get("defaultConstraints")
        return spreads_from_json(constraints or [])
    except (yaml.YAMLError, *MALFORMED) as error:
        raise ValueError("not a scheduler configuration") from error


def spreads_from_json(listed: Any) -> tuple[Spread, ...]:
    return tuple(map(parse_spread, Decoder([SPREAD]).from_raw(listed))) if listed else ()


# By environment variable: the field of Settings that it sets, and how its text is read.
SETTINGS: Mapping[str, tuple[str, Callable[[str], Any]]] = {
    "AWS_FEATURE_GATES": ("aws_gates", parse_gates),
    "BATCH_MAX_DURATION": ("batch_max_duration", parse_duration),
    "FEATURE_GATES": ("gates", parse_gates),
    "IGNORE_DRA_REQUESTS": ("ignores_dra_requests", parse_boolean),
    "LEGACY_NODE_REPAIR": ("legacy_node_repair", parse_boolean),
    "MIN_VALUES_POLICY": ("best_effort_min_values", _is("BestEffort", "Strict")),
    "PREFERENCE_POLICY": ("ignores_preferences", _is("Ignore", "Respect")),
    "RESERVED_ENIS": ("reserved_enis", _count),
    "SCHEDULER_CONFIG": ("default_spreads", parse_default_spreads),
    "VM_MEMORY_OVERHEAD_PERCENT": ("vm_memory_overhead", _fraction),
}
_ADDED_IN_1_15 = {"AWS_FEATURE_GATES", "LEGACY_NODE_REPAIR", "SCHEDULER_CONFIG"}
# The controller's other settings, and the variables of its runtime and SDKs. None of them changes a verdict.
_HARMLESS = re.compile(
    r"(AWS|ARM|AZURE|CLUSTER|DISABLE|KUBE|KUBERNETES|LEADER_ELECTION|LOG|OTEL|POD)_\w+|GO[A-Z]+|\w+_(PORT|PROXY|INTERVAL)"
    r"|BATCH_IDLE_DURATION|CPU_REQUESTS|EKS_CONTROL_PLANE|ENABLE_PROFILING|ENABLE_ZONAL_SHIFT|INTERRUPTION_QUEUE"
    r"|ISOLATED_VPC|KARPENTER_SERVICE|MEMORY_LIMIT|SYSTEM_NAMESPACE|TZ",
    re.IGNORECASE,
)
DEFAULT_LEASE = Ref("Lease", "", "karpenter-leader-election")


class Controller(Value):
    """What Karpenter's Deployment tells."""

    settings: Settings
    pod_labels: Labels  # spec.selector.matchLabels
    lease: Ref = DEFAULT_LEASE
    metrics_port: int = 8080
    running: bool = True
    warnings: tuple[Caveat, ...] = ()


def read_controller(deployment: Typed) -> Controller | None:
    """Return what Karpenter's Deployment tells, and None for any other."""
    spec, labels = deployment.spec, deployment.metadata.labels
    container = _controller_container(labels, spec.template.spec.containers)
    if container is None:
        return None
    given = Decoder(CONTROLLER_OPTIONS).from_raw(plain(container))
    ref = values.ref(deployment)
    # None stands for a value that is kept somewhere else.
    variables = {each.name: None if each.valueFrom else each.value for each in given.env}
    flags = _flags(given.command + given.args)
    options = {**variables, **flags}
    fields, warnings = _read_options(options)
    version = _version(container.image, labels)
    is_newer = version is not None and version[:2] > LATEST[:2]
    expected = SETTINGS.keys() if is_newer else SETTINGS.keys() - _ADDED_IN_1_15
    if container.envFrom and not options.keys() >= expected:
        warnings.append(EnvFromNotRead())
    # A release whose source was read takes no variable that we do not know, so there it is someone else's.
    named = options if is_newer else {}
    if unknown := sorted(name for name in named if name not in SETTINGS and not _HARMLESS.fullmatch(name)):
        warnings.append(SettingsUnknown(tuple(unknown)))
    settings = Settings(
        version=version,
        deployment=ref,
        container=container.name,
        set_by_flag=frozenset(flags.keys() & SETTINGS.keys()),
        **fields,
    )
    ports = {each.name: each.containerPort for each in container.ports}
    port = options.get("METRICS_PORT") or ""
    return Controller(
        settings=settings,
        pod_labels=values.labels(spec.selector.matchLabels),
        lease=Ref(
            "Lease",
            options.get("LEADER_ELECTION_NAMESPACE") or ref.namespace,
            options.get("LEADER_ELECTION_NAME") or DEFAULT_LEASE.name,
        ),
        metrics_port=int(port) if port.isdecimal() else ports.get("http-metrics") or 8080,
        running=spec.replicas != 0,
        warnings=tuple(warnings),
    )


def _controller_container(labels: Labels, containers: list[Typed]) -> Typed | None:
    for container in containers:
        if any(variable.get("name") == "KARPENTER_SERVICE" for variable in plain(container.env) or ()):
            return container
    if labels.get("app.kubernetes.io/name") != "karpenter":
        return None
    return min(containers, key=lambda container: container.name != "controller", default=None)


def _flags(words: list[str]) -> dict[str, str | None]:
    """Return the flags by the name of their environment variable. Go takes one dash or two, and `=` or a space."""
    flags: dict[str, str | None] = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("-"):
            flag, equals, value = word.lstrip("-").partition("=")
            name = flag.upper().replace("-", "_")
            if equals:
                flags[name] = value
            elif name in ("IGNORE_DRA_REQUESTS", "LEGACY_NODE_REPAIR"):  # A boolean flag never takes the next word.
                flags[name] = "true"
            else:
                flags[name] = following
    return flags


def _read_options(options: Mapping[str, str | None]) -> tuple[dict[str, Any], list[Caveat]]:
    fields = {}
    warnings: list[Caveat] = []
    for name, (field, read) in SETTINGS.items():
        written = options.get(name, "")
        if written is None or "$(" in written:
            warnings.append(SettingHidden(name))
        elif written:
            try:
                fields[field] = read(written)
            except ValueError:
                is_word = written.isascii() and written.isalpha()
                warnings.append(SettingValueUnknown(name, written) if is_word else SettingInvalid(name))
    return fields, warnings


def _version(image: str, labels: Labels) -> Version | None:
    tag = image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    chart = re.sub(r"^\D*-", "", labels.get("helm.sh/chart", ""))
    written = (tag, labels.get("app.kubernetes.io/version", ""), chart)
    # A mirror may tag images its own way, such as by date, so a number that Karpenter could have comes first.
    versions = [version for version in map(parse_version, written) if version and version[0] <= LATEST[0] + 1]
    return min(versions, key=lambda version: version[0] != LATEST[0], default=None)


def parse_lease(lease: Typed) -> Lease:
    return Lease(values.ref(lease), lease.spec.holderIdentity, time(lease.spec.acquireTime))
