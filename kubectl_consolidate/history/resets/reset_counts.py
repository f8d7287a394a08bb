"""Totals of a watch, in bounded memory."""

from collections import Counter

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import MarkChange, WatchEvent

# Standalone Jobs and bare pods bring ever new names, and nodes come and go.
MAX_WORKLOADS = 2000
MAX_NODES_PER_WORKLOAD = 100


class ResetCounts:
    def __init__(self) -> None:
        self.causes: Counter[str] = Counter()
        self.marks: Counter[bool] = Counter()
        self.workloads: Counter[Ref] = Counter()
        self.nodes: dict[Ref, set[str]] = {}

    def add(self, watch_event: WatchEvent) -> None:
        change = watch_event.change
        if isinstance(change, MarkChange):
            self.marks[change.marked] += 1
            return
        self.causes[change.cause] += 1
        if change.owner is None:
            return
        if len(self.workloads) >= MAX_WORKLOADS:
            self.workloads = Counter(dict(self.workloads.most_common(MAX_WORKLOADS // 2)))
            self.nodes = {workload: self.nodes[workload] for workload in self.workloads}
        self.workloads[change.owner] += 1
        nodes = self.nodes.setdefault(change.owner, set())
        if len(nodes) < MAX_NODES_PER_WORKLOAD:
            nodes.add(watch_event.claim)
