"""Warnings about what could not be read from a cluster."""

from kubectl_consolidate.cluster.caveats import Caveat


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
