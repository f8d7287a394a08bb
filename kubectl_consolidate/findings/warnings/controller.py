"""An old name of `findings.warnings`, until its importers have moved."""

from kubectl_consolidate.findings.warnings import (
    Assumption,
    DeploymentNotRead,
    EnvFromNotRead,
    SettingHidden,
    SettingInvalid,
    SettingsUnknown,
    SettingValueUnknown,
    VersionNotDetected,
    VersionTooNew,
    VersionTooOld,
)

__all__ = [
    "Assumption",
    "DeploymentNotRead",
    "EnvFromNotRead",
    "SettingHidden",
    "SettingInvalid",
    "SettingValueUnknown",
    "SettingsUnknown",
    "VersionNotDetected",
    "VersionTooNew",
    "VersionTooOld",
]
