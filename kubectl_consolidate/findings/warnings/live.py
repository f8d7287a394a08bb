"""Warnings about what could not be read from a cluster."""

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.text.units import duration


class PermissionsMissing(Caveat):
    is_grave = True

    kinds: tuple[str, ...]
    permissions: tuple[str, ...]

    @property
    def brief(self) -> str:
        return f"Not checked, for lack of permission: {', '.join(self.kinds)}."

    @property
    def text(self) -> str:
        return f"Not checked: {', '.join(self.kinds)}. Missing permission: {', '.join(self.permissions)}."


class KindNotRead(Caveat):
    is_grave = True

    kind: str
    cause: str

    @property
    def brief(self) -> str:
        return f"Not checked: {self.kind}."

    @property
    def text(self) -> str:
        return f"Not checked: {self.kind}, because {self.cause}."


class TooManyEvents(Caveat):
    limit: int

    @property
    def text(self) -> str:
        return f"The cluster has over {self.limit:,} events, so only Karpenter's own were read."


class ControllerNotRunning(Caveat):
    is_grave = True

    deployment: str

    @property
    def brief(self) -> str:
        return "Karpenter has no running pod, and may be down."

    @property
    def text(self) -> str:
        return f"{self.deployment} has no running pod. Karpenter may be down, and its own prices cannot be read."


class ControllerPodsNotRead(Caveat):
    cause: str

    @property
    def text(self) -> str:
        return f"Karpenter's own prices were not read, because {self.cause}."


class MetricsNotRead(Caveat):
    """No route reached the metrics of the controller's pod. A scrape given with `--prices` withdraws this."""

    pod: str
    causes: tuple[str, ...]  # There is one for each route that was tried.

    @property
    def brief(self) -> str:
        return "Karpenter's own prices were not read (--prices)."

    @property
    def text(self) -> str:
        return (
            f"Karpenter's own prices were not read from pod {self.pod} ({'; '.join(self.causes)}). "
            "A saved scrape can be given with --prices."
        )


class UsageCaveat(Caveat):
    """About Prometheus. Only a command that advises on requests shows it."""


class PrometheusNotFound(UsageCaveat):
    is_public = True

    @property
    def text(self) -> str:
        return "No Prometheus found, so no usage history (--prometheus URL or off)."


class PrometheusNotRead(UsageCaveat):
    service: str  # empty for a URL, which may hold a secret
    cause: str

    @property
    def brief(self) -> str:
        return f"No usage from Prometheus: {self.cause}."

    @property
    def text(self) -> str:
        return f"No usage from Prometheus at {self.service}: {self.cause}." if self.service else self.brief


class UsagePartlyRead(UsageCaveat):
    missed: int
    namespaces: int
    cause: str

    @property
    def text(self) -> str:
        return f"No usage from Prometheus for {self.missed} of {self.namespaces} namespaces: {self.cause}."


class UsageHistoryShort(UsageCaveat):
    is_public = True

    seconds: int

    @property
    def text(self) -> str:
        return f"Prometheus has only {duration(self.seconds)} of usage; a safe cut needs a week."
