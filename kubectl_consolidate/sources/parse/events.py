"""Events, in both of their API forms, and what each says."""

import re
from sys import intern

from kubectl_consolidate.cluster import events
from kubectl_consolidate.cluster.events import KARPENTER_SOURCES, Event, Fact, LifeStep
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.sources.parse.schema import Typed
from kubectl_consolidate.sources.parse.values import time

# Besides Karpenter's own, the events whose message is read, by the kind that they are about. Others, such as a failed
# probe's, can quote a command and its output, which a snapshot must not hold.
_TELLING_REASONS = {
    "Node": (
        *("ConsolidationApproved", "ConsolidationCandidate", "ConsolidationRejected", "Unconsolidatable"),
        *("DisruptionBlocked", "DisruptionTerminating", "FailedDraining"),
    ),
    "NodePool": ("DisruptionBlocked",),
    "Pod": ("FailedScheduling", "Killing", "Nominated", "Scheduled"),
    "Deployment": ("ScalingReplicaSet",),
    "Lease": ("LeaderElection",),
    **dict.fromkeys(
        ("CronJob", "DaemonSet", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"),
        ("SuccessfulCreate", "SuccessfulDelete"),
    ),
}

_CONDITION_STEPS: dict[str, LifeStep] = {
    "Launched": "launched",
    "Registered": "registered",
    "Initialized": "initialized",
    "Drained": "drained",
}
_OTHER_STEPS: dict[str, LifeStep] = {
    "RegisteredNode": "joined",
    "FailedDraining": "draining",
    "RemovingNode": "removed",
    "DeletingNode": "removed",
}
_INTERRUPTIONS = (
    *("SpotInterrupted", "InstanceUnhealthy", "InstanceStopping", "InstanceTerminating"),
    "CapacityReservationInstanceInterrupted",
)

# Of these events' messages, only the stock phrase is kept.
_PHRASES = {
    "Evicted": re.compile(
        r"low on resource: (?P<lacking>memory|ephemeral-storage|inodes|pids)"
        r"|(?P<over>local storage usage exceeds|exceeded its local ephemeral storage limit|Usage of EmptyDir volume)"
    ),
    "TaintManagerEviction": re.compile("Marking for deletion"),
}
_UNTOLERATED = re.compile(r"had (?:untolerated )?taint \{([^:}\s]+)")
_COMMAND = re.compile(r": (\w+)(?:/(\w+))?")  # From 1.16, an explanation may follow.
_SOLE_CANDIDATE = re.compile(r"(?:delete|replace): \[([^\s,\]]+)\]")
_BLOCKING_PDBS = re.compile(r'[Pp]db "([^"]+)" prevents|PodDisruptionBudget(?:\(s\))?=\[?([\w./ -]+)')
_ATTACHMENTS = re.compile(r"\((.*?)(?: and \d+ other\(s\))?\)$")
_TYPE_NAME = re.compile(r"\b[a-z][a-z0-9-]*\.(?:nano|micro|small|medium|\d*x?large|metal(?:-\d+xl)?)\b|\bStandard_\w+")
_ERROR_CODE = re.compile(r"\b(?:Insufficient[A-Z]\w+|UnfulfillableCapacity|\w+(?:Limit|Count)Exceeded)\b")
_NOMINATED = re.compile(r"\b(node|nodeclaim)/([^\s,]+)")
_ASSIGNED = re.compile(r"Successfully assigned \S+ to (\S+)")
_CHILD = re.compile(r"(?:creat|delet)ed? (pod|job):? (\S+)", re.IGNORECASE)
_REPLICA_SET = re.compile(r"replica set (\S+)")


def parse_event(event: Typed) -> Event:
    about, source = event.involvedObject or event.regarding, event.source or event.deprecatedSource
    first = time(event.firstTimestamp or event.deprecatedFirstTimestamp or event.eventTime)
    last = time(event.series.lastObservedTime or event.lastTimestamp or event.deprecatedLastTimestamp)
    first_at = first or last or time(event.metadata.creationTimestamp) or 0.0
    reason, message = intern(event.reason), event.message or event.note
    component = intern(source.component or event.reportingComponent or event.reportingController)
    if component in KARPENTER_SOURCES:
        component = "karpenter"
    telling = component == "karpenter" or about.kind == "NodeClaim" or reason in _TELLING_REASONS.get(about.kind, ())
    ref = Ref(intern(about.kind), intern(about.namespace), intern(about.name))
    if not telling:
        phrase = _PHRASES[reason].search(message) if reason in _PHRASES else None
        message = phrase[0] if phrase else ""
    return Event(
        about=ref,
        reason=reason,
        message=intern(message),
        first_at=first_at,
        last_at=last or first_at,
        occurrences=event.series.count or event.count or event.deprecatedCount or 1,
        about_uid=intern(about.uid),
        component=component,
        host=intern(source.host),
        warning=event.type == "Warning",
        fact=_fact(ref, reason, message, component),
    )


def _fact(about: Ref, reason: str, message: str, component: str) -> Fact | None:
    if about.kind == "Pod":
        return _pod_fact(reason, message, component)
    if about.kind in ("Node", "NodeClaim"):
        return _disruption_fact(reason, message) or _life_fact(reason, message)
    return _controller_fact(about, reason, message)


def _pod_fact(reason: str, message: str, component: str) -> Fact | None:
    match reason:
        case "Nominated":
            names = dict(_NOMINATED.findall(message))
            return events.PodNominated(names.get("nodeclaim", ""), names.get("node", ""))
        case "FailedScheduling" if component != "karpenter":
            return events.PodUnschedulable(tuple(_UNTOLERATED.findall(message)))
        case "Scheduled" if assigned := _ASSIGNED.search(message):
            return events.PodScheduled(assigned[1])
        case "Started":
            return events.PodStarted()
        case "Killing" if message.startswith("Stopping container"):
            return events.PodStopping()
    return _eviction_fact(reason, message, component)


def _eviction_fact(reason: str, message: str, component: str) -> Fact | None:
    match reason:
        case "Evicted" | "Disrupted" if component == "karpenter":
            return events.PodEvicted("karpenter", at_deadline=reason == "Disrupted")
        case "Evicted" if phrase := _PHRASES[reason].search(message):
            return events.PodEvicted("kubelet", phrase["lacking"] or "", over_own_limit=bool(phrase["over"]))
        case "Evicted":
            return events.PodEvicted("kubelet" if component == "kubelet" else "other")
        case "Preempted" | "Preempting":
            return events.PodEvicted("preemption")
        case "TaintManagerEviction" if message:
            return events.PodEvicted("taint")
        case "EvictedByVPA":
            return events.PodEvicted("vpa")
    return None


def _disruption_fact(reason: str, message: str) -> Fact | None:
    match reason:
        case "DisruptionBlocked":
            pdbs = _BLOCKING_PDBS.search(message)
            return events.NodeBlocked("is nominated" in message, tuple((pdbs[1] or pdbs[2]).split()) if pdbs else ())
        case "Unconsolidatable":
            return events.NodeUnconsolidatable()
        case "ConsolidationCandidate" | "ConsolidationApproved" | "ConsolidationRejected":
            candidate = _SOLE_CANDIDATE.search(message)
            return events.NodeWeighed(candidate[1] if candidate else "", reason == "ConsolidationRejected")
        case "DisruptionTerminating":
            return events.NodeDisrupted(*_command_in(message))
        case "DisruptionLaunching":
            return events.ReplacementLaunching(_command_in(message)[0])
    return None


def _command_in(message: str) -> tuple[str, str]:
    """Return the reason and decision of `Disrupting Node: Underutilized`, which before 1.6 goes on with `/Replace`."""
    command = _COMMAND.search(message)
    return (command[1].title(), (command[2] or "").title()) if command else ("", "")


def _life_fact(reason: str, message: str) -> Fact | None:
    if reason in _CONDITION_STEPS or message.startswith("Status condition transitioned"):
        # InstanceTerminating is both an interruption and a condition that every NodeClaim ends with.
        step = "drained" if reason == "InstanceTerminating" else _CONDITION_STEPS.get(reason)
        is_true = "-> False" not in message and "-> Unknown" not in message
        return events.NodeReached(step) if step and is_true else None
    if reason in _OTHER_STEPS:
        return events.NodeReached(_OTHER_STEPS[reason])
    if reason in _INTERRUPTIONS:
        return events.NodeInterrupted(reason)
    match reason:
        case "TerminatingOnInterruption":
            return events.NodeInterrupted("")
        case "InsufficientCapacityError":
            types, codes = _TYPE_NAME.findall(message), _ERROR_CODE.findall(message)
            return events.CapacityLacking(reason, tuple(types), tuple(codes))
        case "NodeClassNotReady" | "FailedLaunch":
            return events.ClaimFailed(reason)
        case "AwaitingVolumeDetachment" if named := _ATTACHMENTS.search(message):
            return events.VolumesAwaited(tuple(named[1].split(", ")))
    return None


def _controller_fact(about: Ref, reason: str, message: str) -> Fact | None:
    match reason:
        case "SuccessfulCreate" | "SuccessfulDelete" if named := _CHILD.search(message):
            return events.ChildChanged(Ref(named[1].title(), about.namespace, named[2]), reason == "SuccessfulDelete")
        case "ScalingReplicaSet" if named := _REPLICA_SET.search(message):
            return events.ChildChanged(Ref("ReplicaSet", about.namespace, named[1]))
        case "Completed" | "BackoffLimitExceeded" | "DeadlineExceeded" if about.kind == "Job":
            return events.JobFinished()
        case "LeaderElection" if "stopped leading" not in message:
            return events.LeaderElected()
    return None
