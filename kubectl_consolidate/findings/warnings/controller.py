"""Warnings about Karpenter's version and settings."""

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.rules import LATEST, nearest_known
from kubectl_consolidate.cluster.settings import CORRECTABLE, flag_of, format_version


class Assumption(Caveat):
    """Follows from the settings in force, so it is worked out again whenever they are corrected."""

    is_public = True


class VersionNotDetected(Assumption):
    is_grave = True

    @property
    def brief(self) -> str:
        return "The version is assumed (--karpenter-version)."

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
    version: str

    @property
    def text(self) -> str:
        return f"Karpenter {self.version} is older than this plugin knows, so the rules of 1.0.0 are used."


class DeploymentNotRead(Assumption):
    gates_given: bool

    @property
    def brief(self) -> str:
        return "Karpenter's default settings are assumed."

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

    variable: str

    @property
    def brief(self) -> str:
        return f"Karpenter's {self.variable} was not read."

    @property
    def text(self) -> str:
        remedy = f" Set it with {flag_of(self.variable)}." if self.variable in CORRECTABLE else ""
        return f"Karpenter's {self.variable} is set outside its Deployment, so the default is assumed.{remedy}"


class SettingInvalid(Caveat):
    is_public = True

    variable: str

    @property
    def text(self) -> str:
        return f"Karpenter's setting {self.variable} is not valid, so its default is assumed."


class SettingValueUnknown(Caveat):
    is_grave = True

    variable: str
    value: str

    @property
    def brief(self) -> str:
        return f"Unknown value: {self.variable}={self.value}."

    @property
    def text(self) -> str:
        return (
            f"Karpenter's {self.variable} is {self.value}, which this plugin does not know, so the default is assumed."
        )


class SettingsUnknown(Caveat):
    is_grave = True

    variables: tuple[str, ...]

    @property
    def brief(self) -> str:
        return f"Unknown settings: {', '.join(self.variables)}."

    @property
    def text(self) -> str:
        return f"This plugin does not know Karpenter's {', '.join(self.variables)}, so any verdict could be wrong."


class EnvFromNotRead(Caveat):
    is_public = True

    @property
    def text(self) -> str:
        return "Karpenter's Deployment uses envFrom, which is not read. Settings made there are not applied."
