"""Karpenter's version and settings: their text, the flags that correct them, and what to warn of."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from kubectl_consolidate.cluster.rules import LATEST, is_aws, is_newer_than_known
from kubectl_consolidate.cluster.settings import Settings, Version, format_version
from kubectl_consolidate.cluster.snapshot import Snapshot, hosting_service
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.findings.warnings import (
    Assumption,
    DeploymentNotRead,
    SettingHidden,
    VersionNotDetected,
    VersionTooNew,
    VersionTooOld,
)
from kubectl_consolidate.value import replace

AWS_GATES = (
    "DRAEFA",
    "DRANVIDIAGPU",
    "NodeClassCEL",
    "RebootForRepair",
    "ReplaceRootVolume",
    "ReservedCapacityMigration",
)
GATES = (
    "CapacityBuffer",
    "NodeOverlay",
    "NodePoolDriftBackoff",
    "NodeRepair",
    "PodDeletionCostManagement",
    "PredictionEnabled",
    "ReservedCapacity",
    "SpotToSpotConsolidation",
    "StaticCapacity",
    "TerminateFirstDrift",
    "TerminateFirstRepair",
)
_VERSION = r"v?([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}))?(?:[-+_].*)?"


def parse_version(text: str) -> Version | None:
    """Read a version, dropping a suffix such as `-rc.1`. Without a patch number, it is the first of its line."""
    match = re.fullmatch(_VERSION, text.strip())
    return (int(match[1]), int(match[2]), int(match[3] or 0)) if match else None


def parse_gates(text: str) -> dict[str, bool]:
    """Read `Name=true,Other=false`. Raise ValueError."""
    pairs = (entry.partition("=") for entry in text.split(",") if entry.strip())
    return {name.strip(): parse_boolean(value.strip()) for name, _, value in pairs}


def with_overrides(settings: Settings, *, version: str | None = None, gates: str | None = None) -> Settings:
    """Apply the text of `--karpenter-version` and `--feature-gates`. Gates not named stay as they are."""
    if version is not None:
        parsed = parse_version(version)
        if parsed is None or parsed < (1, 0, 0):
            raise UsageError(f"{version!r} is not a Karpenter release from 1.0 on, such as {format_version(LATEST)}")
        settings = replace(settings, version=parsed)
    if gates is not None:
        typed = _typed_gates(gates)
        aws = {name: typed.pop(name) for name in AWS_GATES if name in typed}
        settings = replace(settings, gates={**settings.gates, **typed}, aws_gates={**settings.aws_gates, **aws})
    return settings


def corrected(
    snapshot: Snapshot, *, version: str | None = None, gates: str | None = None, running: Version | None = None
) -> Snapshot:
    """Apply `with_overrides` to a Snapshot, whose warnings follow suit.

    `running` is the version in the controller's metrics, which beats the Deployment's and yields to the flag.
    """
    detected = replace(snapshot.settings, version=running or snapshot.settings.version)
    settings = with_overrides(detected, version=version, gates=gates)
    kept = [warning for warning in snapshot.warnings if not isinstance(warning, Assumption)]
    if gates:
        kept = [warning for warning in kept if warning != SettingHidden("FEATURE_GATES")]
    # Where a service runs the controller, there is no Deployment to read and no version to give.
    is_hosted = bool(snapshot.pools) and all(hosting_service(snapshot, pool) for pool in snapshot.pools.values())
    assumed = () if is_hosted else assumption_warnings(settings, aws=is_aws(snapshot))
    return replace(snapshot, settings=settings, warnings=(*kept, *assumed))


def assumption_warnings(settings: Settings, *, aws: bool) -> Iterator[Assumption]:
    if settings.version is None:
        yield VersionNotDetected()
    elif is_newer_than_known(settings.version, aws=aws):
        yield VersionTooNew(format_version(settings.version))
    elif settings.version < (1, 0, 0):
        yield VersionTooOld(format_version(settings.version))
    if not settings.deployment:
        yield DeploymentNotRead(gates_given=bool(settings.gates))


def _typed_gates(text: str) -> dict[str, bool]:
    """Refuse a known name that is cut short or a letter off. Any other may be of a newer release, and is kept."""
    try:
        gates = parse_gates(text)
    except ValueError:
        raise UsageError(f"{text!r} is not a list of feature gates such as SpotToSpotConsolidation=true") from None
    spellings = {name.lower(): name for name in GATES + AWS_GATES}
    for name in (each for each in gates if each.lower() not in spellings):
        longer = [each for each in spellings if each.startswith(name.lower())]
        if meant := longer or get_close_matches(name.lower(), spellings, cutoff=0.91):
            raise UsageError(f"unknown feature gate {name!r}; did you mean {spellings[meant[0]]}?")
    return {spellings.get(name.lower(), name): enabled for name, enabled in gates.items()}


def parse_boolean(text: str) -> bool:
    if text.lower() not in ("1", "t", "true", "0", "f", "false"):
        raise ValueError(f"{text!r} is not true or false")
    return text.lower() in ("1", "t", "true")
