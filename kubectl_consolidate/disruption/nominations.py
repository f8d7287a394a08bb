"""Nominations live in the controller's memory; only a fresh event shows one."""

import re

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import Value

_DEDUPE_SECONDS = 120
_TARGET = re.compile(r"\b(?:node|nodeclaim)/([^\s,]+)")


class Nomination(Value):
    pod: Ref | None
    seen_at: float


def nominations_in(snapshot: Snapshot, waiting: set[Ref]) -> dict[str, Nomination]:
    """Return the nominations by Node or NodeClaim name. `waiting` are the pods that still need a node."""
    window = max(2 * snapshot.settings.batch_max_duration, 10)
    found: dict[str, Nomination] = {}
    latest_for_pod: set[Ref] = set()
    for event in reversed(snapshot.events):
        age = snapshot.now - event.last_at
        if age > window + _DEDUPE_SECONDS:
            break
        if age < -window:
            continue
        if event.reason == "Nominated" and event.about.kind == "Pod":
            # Karpenter renews the nomination while the pod waits, but repeats the event only every two minutes.
            renewed = event.about in waiting and event.about not in latest_for_pod
            latest_for_pod.add(event.about)
            if age > window and not renewed:
                continue
            for name in _TARGET.findall(event.message):
                if name not in found or found[name].pod is None:
                    found[name] = Nomination(event.about, event.last_at)
        elif event.reason == "DisruptionBlocked" and "is nominated" in event.message and age <= window:
            found.setdefault(event.about.name, Nomination(None, event.last_at))
    return found
