"""Warnings about what could not be read from a cluster."""

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.text.units import duration


class PermissionsMissing(Caveat):
    is_severe = True
    brief_template = "Not checked, for lack of permission: {kinds}."
    template = "Not checked: {kinds}. Missing permission: {permissions}."

    kinds: tuple[str, ...]
    permissions: tuple[str, ...]


class KindNotRead(Caveat):
    is_severe = True
    brief_template = "Not checked: {kind}."
    template = "Not checked: {kind}, because {cause}."

    kind: str
    cause: str


class TooManyEvents(Caveat):
    template = "The cluster has over {limit:,} events, so only Karpenter's own were read."

    limit: int


class ControllerNotRunning(Caveat):
    is_severe = True
    brief_template = "Karpenter has no running pod, and may be down."
    template = "{deployment} has no running pod. Karpenter may be down, and its own prices cannot be read."

    deployment: str


class ControllerPodsNotRead(Caveat):
    template = "Karpenter's own prices were not read, because {cause}."

    cause: str


class MetricsNotRead(Caveat):
    """No route reached the metrics of the controller's pod. A scrape given with `--prices` withdraws this."""

    brief_template = "Karpenter's own prices were not read (--prices)."

    pod: str
    causes: tuple[str, ...]  # There is one for each route that was tried.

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
    template = "No Prometheus found, so no usage history (--prometheus URL or off)."


class PrometheusNotRead(UsageCaveat):
    brief_template = "No usage from Prometheus: {cause}."

    service: str  # empty for a URL, which may hold a secret
    cause: str

    @property
    def text(self) -> str:
        return f"No usage from Prometheus at {self.service}: {self.cause}." if self.service else self.brief


class UsagePartlyRead(UsageCaveat):
    template = "No usage from Prometheus for {missed} of {namespaces} namespaces: {cause}."

    missed: int
    namespaces: int
    cause: str


class UsageHistoryShort(UsageCaveat):
    is_public = True

    seconds: int

    @property
    def text(self) -> str:
        return f"Prometheus has only {duration(self.seconds)} of usage; a safe cut needs a week."
