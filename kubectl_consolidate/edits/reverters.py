"""What would undo an edit that is made with kubectl."""

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.phrases import named
from kubectl_consolidate.value import Value


class RevertedByAutoscaler(Value):
    """A HorizontalPodAutoscaler would scale the workload down again."""

    autoscaler: Ref

    @property
    def warning(self) -> str:
        return f"{named(self.autoscaler)} would revert this: raise its minReplicas instead."


class RevertedByManager(Value):
    """A tool such as Helm or Argo CD would restore the object from its own source."""

    manager: str
    target: Ref

    @property
    def warning(self) -> str:
        return f"{self.manager} manages {named(self.target)} and would revert this: change it there."


Reverter = RevertedByAutoscaler | RevertedByManager


def manager_of(target: Ref, managed_by: str) -> RevertedByManager | None:
    return RevertedByManager(managed_by, target) if managed_by else None
