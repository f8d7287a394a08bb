"""What an edit can break, for the workload that it is made on."""

from enum import IntEnum

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.findings.phrases import named
from kubectl_consolidate.value import Value

JOB_KINDS = ("Job", "CronJob")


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
    return [pod for pod in snapshot.pods_by_workload.get(workload, ()) if pod.active]


def ready_count(snapshot: Snapshot, workload: Ref) -> int:
    return sum(pod.ready == "True" for pod in running_pods(snapshot, workload))


def rollout_risk(snapshot: Snapshot, workload: Ref) -> Risk:
    """The risk of changing a pod template. Only a Deployment starts the new pod before it stops the old one."""
    count = len(running_pods(snapshot, workload))
    if count != 1:
        return Risk(RiskLevel.RESTARTS, f"Its {count} pods restart.")
    if workload.kind == "StatefulSet":
        return Risk(RiskLevel.OUTAGE, f"{named(workload)} is down while its only pod restarts.")
    return Risk(RiskLevel.RESTARTS, "Its pod restarts.")


def eviction_risk(snapshot: Snapshot, workload: Ref) -> Risk:
    """The risk of letting Karpenter evict pods that were protected."""
    if workload.kind in JOB_KINDS:
        return Risk(RiskLevel.OUTAGE, "The running job is killed, and its work so far is lost.")
    if workload.kind == "Pod":
        return Risk(RiskLevel.OUTAGE, "The pod is deleted, and nothing creates it again.")
    if workload.kind != "DaemonSet" and ready_count(snapshot, workload) == 1:
        return Risk(RiskLevel.OUTAGE, f"{named(workload)} goes down during the drain: it has one ready replica.")
    return Risk(RiskLevel.AVAILABILITY, "Its pods can be evicted in mid-work.")
