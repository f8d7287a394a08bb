"""Warnings about Karpenter's version and settings."""

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.rules import LATEST, nearest_known
from kubectl_consolidate.cluster.settings import CORRECTABLE, flag_of, format_version


class Assumption(Caveat):
    """Follows from the settings in force, so it is worked out again whenever they are corrected."""

    is_public = True


class VersionNotDetected(Assumption):
    is_severe = True
    brief_template = "The version is assumed (--karpenter-version)."

    @property
    def text(self) -> str:
        return (
            f"Karpenter's version was not detected, so the rules of {format_version(LATEST)} are used. "
            "On another release any verdict could be wrong: give it with --karpenter-version."
        )


class VersionTooNew(Assumption):
    version: str

    @property
    def text(self) -> str:
        major, minor, patch = map(int, self.version.split("."))
        latest = format_version(nearest_known((major, minor, patch)))
        return f"Karpenter {self.version} is newer than this plugin knows, so the rules of {latest} are used."


class VersionTooOld(Assumption):
    template = "Karpenter {version} is older than this plugin knows, so the rules of 1.0.0 are used."

    version: str


class DeploymentNotRead(Assumption):
    brief_template = "Karpenter's default settings are assumed."

    gates_given: bool

    @property
    def text(self) -> str:
        text = "Karpenter's Deployment was not read, so its default settings are assumed."
        if not self.gates_given:
            text += (
                " If it sets feature gates, verdicts on spot or reserved nodes, static pools, overlays and buffers "
                "could be wrong: give them, as in --feature-gates SpotToSpotConsolidation=true."
            )
        return (
            f"{text} If it changes other settings, any delete, replace or keep could be wrong: give them with "
            "--preference-policy, --min-values-policy or --vm-memory-overhead-percent."
        )


class SettingHidden(Caveat):
    is_public = True
    brief_template = "Karpenter's {variable} was not read."

    variable: str

    @property
    def text(self) -> str:
        remedy = f" Set it with {flag_of(self.variable)}." if self.variable in CORRECTABLE else ""
        return f"Karpenter's {self.variable} is set outside its Deployment, so the default is assumed.{remedy}"


class SettingInvalid(Caveat):
    is_public = True
    template = "Karpenter's setting {variable} is not valid, so its default is assumed."

    variable: str


class SettingValueUnknown(Caveat):
    is_severe = True
    brief_template = "Unknown value: {variable}={value}."
    template = "Karpenter's {variable} is {value}, which this plugin does not know, so the default is assumed."

    variable: str
    value: str


class SettingsUnknown(Caveat):
    is_severe = True
    brief_template = "Unknown settings: {variables}."
    template = "This plugin does not know Karpenter's {variables}, so any verdict could be wrong."

    variables: tuple[str, ...]


class EnvFromNotRead(Caveat):
    is_public = True
    template = "Karpenter's Deployment uses envFrom, which is not read. Settings made there are not applied."
