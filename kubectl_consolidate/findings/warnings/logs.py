"""Warnings about the controller's log. Only `history` depends on it, so a snapshot does not store these."""

from kubectl_consolidate.cluster.caveats import Caveat


class LogNotRead(Caveat):
    template = "The log of {source} was not read whole: {cause}."

    source: str  # a pod, or the controller as a whole
    cause: str
