"""Karpenter's version and settings: their text, the flags that correct them, and what to warn of."""

import re
from dataclasses import replace

from kubectl_consolidate.cluster.rules import LATEST, is_newer_than_known
from kubectl_consolidate.cluster.settings import Settings, Version, format_version
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.errors import UsageError

GATES = ("CapacityBuffer", "NodeOverlay", "NodeRepair", "ReservedCapacity", "SpotToSpotConsolidation", "StaticCapacity")
_VERSION = r"v?([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}))?(?:[-+_].*)?"


def parse_version(text: str) -> Version | None:
    """A missing patch number means the first release of that line. A suffix such as `-rc.1` is dropped."""
    match = re.fullmatch(_VERSION, text.strip())
    return (int(match[1]), int(match[2]), int(match[3] or 0)) if match else None


def parse_gates(text: str) -> dict[str, bool]:
    """Reads `Name=true,Other=false`. Raises ValueError."""
    pairs = (entry.partition("=") for entry in text.split(",") if entry.strip())
    return {name.strip(): parse_boolean(value.strip()) for name, _, value in pairs}


def with_overrides(settings: Settings, *, version: str | None = None, gates: str | None = None) -> Settings:
    """Applies the text of `--karpenter-version` and `--feature-gates`. Gates not named stay as they are."""
    if version is not None:
        parsed = parse_version(version)
        if parsed is None or parsed < (1, 0, 0):
            raise UsageError(f"{version!r} is not a Karpenter release from 1.0 on, such as {format_version(LATEST)}")
        settings = replace(settings, version=parsed)
    if gates is not None:
        settings = replace(settings, gates={**settings.gates, **_typed_gates(gates)})
    return settings


def corrected(
    snapshot: Snapshot, *, version: str | None = None, gates: str | None = None, running: Version | None = None
) -> Snapshot:
    """`with_overrides` for a Snapshot, whose warnings follow suit.

    `running` is the version in the controller's metrics, which beats the Deployment's and yields to the flag.
    """
    detected = replace(snapshot.settings, version=running or snapshot.settings.version)
    settings = with_overrides(detected, version=version, gates=gates)
    answered = [*assumption_warnings(snapshot.settings), *([hidden_warning("FEATURE_GATES")] if gates else [])]
    others = (warning for warning in snapshot.warnings if warning not in answered)
    return replace(snapshot, settings=settings, warnings=(*others, *assumption_warnings(settings)))


def assumption_warnings(settings: Settings) -> tuple[str, ...]:
    return (*_version_warnings(settings), *_default_warnings(settings))


def _default_warnings(settings: Settings) -> tuple[str, ...]:
    if settings.deployment:
        return ()
    gates = (
        " If it sets feature gates, verdicts on spot or reserved nodes, static pools, overlays and buffers could be "
        "wrong: give them, as in --feature-gates SpotToSpotConsolidation=true."
    )
    others = (
        " If it changes PREFERENCE_POLICY, MIN_VALUES_POLICY or VM_MEMORY_OVERHEAD_PERCENT, which have no flag here, "
        "any delete, replace or keep could be wrong."
    )
    start = "Karpenter's Deployment was not read, so its default settings are assumed."
    return (start + ("" if settings.gates else gates) + others,)


def _version_warnings(settings: Settings) -> tuple[str, ...]:
    latest = format_version(LATEST)
    if settings.version is None:
        risk = "On another release any verdict could be wrong: give it with --karpenter-version."
        return (f"Karpenter's version was not detected, so the rules of {latest} are used. {risk}",)
    found = format_version(settings.version)
    if is_newer_than_known(settings.version):
        return (f"Karpenter {found} is newer than this plugin knows, so the rules of {latest} are used.",)
    if settings.version < (1, 0, 0):
        return (f"Karpenter {found} is older than this plugin knows, so the rules of 1.0.0 are used.",)
    return ()


def _typed_gates(text: str) -> dict[str, bool]:
    """Karpenter ignores a gate that it does not know, but from a person that is a typing mistake."""
    try:
        gates = parse_gates(text)
    except ValueError:
        raise UsageError(f"{text!r} is not a list of feature gates such as SpotToSpotConsolidation=true") from None
    spellings = {name.lower(): name for name in GATES}
    for name in gates:
        if name.lower() not in spellings:
            raise UsageError(f"unknown feature gate {name!r}; the gates are {', '.join(GATES)}")
    return {spellings[name.lower()]: enabled for name, enabled in gates.items()}


def parse_boolean(text: str) -> bool:
    if text.lower() not in ("1", "t", "true", "0", "f", "false"):
        raise ValueError(f"{text!r} is not true or false")
    return text.lower() in ("1", "t", "true")


def hidden_warning(name: str) -> str:
    remedy = " Set it with --feature-gates." if name == "FEATURE_GATES" else ""
    return f"Karpenter's {name} is set outside its Deployment, so the default is assumed.{remedy}"
