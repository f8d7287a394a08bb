"""What an edit can break, for the workload that it is made on."""

from enum import IntEnum

from kubectl_consolidate.cluster.kinds import JOB_KINDS
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.series import is_series
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import UpdateStrategy
from kubectl_consolidate.text.phrases import named
from kubectl_consolidate.value import Value


class RiskLevel(IntEnum):
    """From the safest to the riskiest."""

    NONE = 0
    RESTARTS = 1  # pods restart, while their service stays up
    AVAILABILITY = 2  # a service is less well protected than its owner asked for
    OUTAGE = 3  # a service goes down, work is lost, or a freeze is lifted

    @property
    def word(self) -> str:
        """The level as flags, screens and the JSON spell it."""
        return self.name.lower()


class Risk(Value):
    level: RiskLevel
    text: str

    def along_with(self, other: "Risk") -> "Risk":
        return Risk(max(self.level, other.level), f"{self.text} {other.text}")


def running_pods(snapshot: Snapshot, workload: Ref) -> list[Pod]:
    pods = snapshot.pods_by_series if is_series(workload) else snapshot.pods_by_workload
    return [pod for pod in pods.get(workload, ()) if pod.active]


def ready_count(snapshot: Snapshot, workload: Ref) -> int:
    return sum(pod.ready == "True" for pod in running_pods(snapshot, workload))


def rollout_risk(snapshot: Snapshot, workload: Ref) -> Risk:
    """The risk of changing a pod template, by the way that the workload replaces its pods."""
    count = len(running_pods(snapshot, workload))
    known = snapshot.workloads.get(workload)
    if known and (known.strategy.type == "OnDelete" or known.strategy.paused):
        return Risk(RiskLevel.NONE, "Its pods keep the old template until they are replaced.")
    if known and workload.kind != "DaemonSet" and _stops_every_pod(known.strategy, count):
        pods = "only pod restarts" if count == 1 else f"{count} pods restart together"
        return Risk(RiskLevel.OUTAGE, f"{named(workload)} is down while its {pods}.")
    return Risk(RiskLevel.RESTARTS, "Its pod restarts." if count == 1 else f"Its {count} pods restart.")


def _stops_every_pod(strategy: UpdateStrategy, replicas: int) -> bool:
    if strategy.type == "Recreate":
        return replicas > 0
    # A percentage of unavailable pods is rounded down, so only 100% takes them all. With no surge, one must go first.
    at_once = int(strategy.max_unavailable) if strategy.max_unavailable.isdecimal() else 0
    if strategy.max_surge in ("0", "0%"):
        at_once = max(at_once, 1)
    return replicas > 0 and (at_once >= replicas or strategy.max_unavailable == "100%")


def eviction_risk(snapshot: Snapshot, workload: Ref) -> Risk:
    """The risk of letting Karpenter evict pods that were protected."""
    if is_series(workload):
        return Risk(RiskLevel.OUTAGE, "Runs under way are killed, and their work so far is lost.")
    if workload.kind in JOB_KINDS or any(pod.runs_to_completion for pod in running_pods(snapshot, workload)):
        return Risk(RiskLevel.OUTAGE, "The running job is killed, and its work so far is lost.")
    if workload.kind == "Pod":
        return Risk(RiskLevel.OUTAGE, "The pod is deleted, and nothing creates it again.")
    if workload.kind != "DaemonSet" and ready_count(snapshot, workload) == 1:
        return Risk(RiskLevel.OUTAGE, f"{named(workload)} goes down during the drain: it has one ready replica.")
    return Risk(RiskLevel.AVAILABILITY, "Its pods can be evicted in mid-work.")
