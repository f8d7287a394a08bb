"""Events, in both of their API forms."""

from kubectl_consolidate.cluster.events import KARPENTER_SOURCES, Event
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.values import EMPTY, Raw, part, text, time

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


def parse_event(raw: Raw) -> Event:
    about = raw.get("involvedObject") or raw.get("regarding") or EMPTY
    source = raw.get("source") or raw.get("deprecatedSource") or EMPTY
    series = part(raw, "series")
    first = time(raw.get("firstTimestamp") or raw.get("deprecatedFirstTimestamp") or raw.get("eventTime"))
    last = time(series.get("lastObservedTime") or raw.get("lastTimestamp") or raw.get("deprecatedLastTimestamp"))
    first_at = first or last or time(raw["metadata"].get("creationTimestamp")) or 0.0
    reason = text(raw.get("reason"))
    component = text(source.get("component") or raw.get("reportingComponent") or raw.get("reportingController"))
    if component in KARPENTER_SOURCES:
        component = "karpenter"
    kind = text(about.get("kind"))
    telling = component == "karpenter" or kind == "NodeClaim" or reason in _TELLING_REASONS.get(kind, ())
    return Event(
        about=Ref(kind, text(about.get("namespace")), text(about.get("name"))),
        reason=reason,
        message=text(raw.get("message") or raw.get("note")) if telling else "",
        first_at=first_at,
        last_at=last or first_at,
        occurrences=values.integer(series.get("count") or raw.get("count") or raw.get("deprecatedCount")) or 1,
        about_uid=text(about.get("uid")),
        component=component,
        host=text(source.get("host")),
        warning=text(raw.get("type")) == "Warning",
    )
