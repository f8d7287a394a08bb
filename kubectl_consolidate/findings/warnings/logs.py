"""Warnings about the controller's log. Only `history` depends on it, so a snapshot does not store these."""

from kubectl_consolidate.cluster.caveats import Caveat


class LogNotRead(Caveat):
    source: str  # a pod, or the controller as a whole
    cause: str

    @property
    def text(self) -> str:
        return f"The log of {self.source} was not read whole: {self.cause}."
