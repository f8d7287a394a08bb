"""The stretch of time that the evidence covers."""

from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import Value

Stretch = tuple[float, float]


class Coverage(Value):
    log: Stretch | None
    events: Stretch | None

    @property
    def whole(self) -> Stretch | None:
        parts = [each for each in (self.log, self.events) if each]
        return (min(start for start, _ in parts), max(end for _, end in parts)) if parts else None


def coverage_of(snapshot: Snapshot) -> Coverage:
    """An event expires a fixed time after its last occurrence, so none is missing after the oldest of those."""
    oldest = next((event.last_at for event in snapshot.events if event.last_at), None)
    events = (oldest, max(snapshot.now, snapshot.events[-1].last_at)) if oldest else None
    return Coverage((snapshot.log.start, snapshot.log.end) if snapshot.log else None, events)
