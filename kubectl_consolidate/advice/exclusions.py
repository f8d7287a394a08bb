"""What `--exclude` keeps the advice away from."""

from collections.abc import Iterable, Sequence

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import join_nodes
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.playback.impact import Impact


class Exclusions:
    """Namespaces, NodePools and single objects. A NodePool stands for its nodes and the workloads on them too."""

    def __init__(self, snapshot: Snapshot, excluded: Sequence[Ref] = ()) -> None:
        self._snapshot = snapshot
        self._namespaces = {ref.name for ref in excluded if ref.kind == "Namespace"}
        self._objects = set(excluded)
        pods = [pod for pod in snapshot.pods if pod.ref in self._objects] if excluded else []
        if pools := {ref.name for ref in excluded if ref.kind == "NodePool"}:
            for state in join_nodes(snapshot, rules_of(snapshot)):
                if state.pool_name in pools:
                    self._objects.add(state.ref)
                    self._objects.add(Ref("NodeClaim", "", state.claim.name if state.claim else ""))
                    pods += (pod for pod in state.pods if pod.reschedulable)
        self._objects.update(workload_of(pod, snapshot.workloads) for pod in pods)

    def covers(self, ref: Ref) -> bool:
        in_series = bool(self._objects) and self._snapshot.series.of(ref) in self._objects
        return ref.namespace in self._namespaces or ref in self._objects or in_series

    def bars_edit(self, edit: Edit) -> bool:
        """A workload's PDB counts as part of it."""
        if not self._objects:
            return False
        edited = (*edit.targets, edit.target_in(self._snapshot), *edit.reach(self._snapshot).unprotected)
        return any(map(self.covers, edited))

    def bars_outcome(self, impact: Iterable[Impact], nodes_removed: Iterable[str]) -> bool:
        touched = [*(each.workload for each in impact), *(Ref("Node", "", name) for name in nodes_removed)]
        return any(map(self.covers, touched))
