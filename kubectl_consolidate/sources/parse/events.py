"""Events, in both of their API forms, and leader election."""

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.workloads import Event, Lease
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.values import EMPTY, Raw, part, text, time


def parse_event(raw: Raw) -> Event:
    about = raw.get("involvedObject") or raw.get("regarding") or EMPTY
    source = raw.get("source") or raw.get("deprecatedSource") or EMPTY
    series = part(raw, "series")
    first = time(raw.get("firstTimestamp") or raw.get("deprecatedFirstTimestamp") or raw.get("eventTime"))
    last = time(series.get("lastObservedTime") or raw.get("lastTimestamp") or raw.get("deprecatedLastTimestamp"))
    first_at = first or last or time(raw["metadata"].get("creationTimestamp")) or 0.0
    return Event(
        about=Ref(text(about.get("kind")), text(about.get("namespace")), text(about.get("name"))),
        reason=text(raw.get("reason")),
        message=text(raw.get("message") or raw.get("note")),
        first_at=first_at,
        last_at=last or first_at,
        occurrences=values.integer(series.get("count") or raw.get("count") or raw.get("deprecatedCount")) or 1,
        about_uid=text(about.get("uid")),
        component=text(source.get("component") or raw.get("reportingComponent") or raw.get("reportingController")),
        host=text(source.get("host")),
        warning=text(raw.get("type")) == "Warning",
    )


def parse_lease(raw: Raw) -> Lease:
    spec = part(raw, "spec")
    holder = text(spec.get("holderIdentity"))
    return Lease(values.ref(raw), holder, time(spec.get("acquireTime")), time(spec.get("renewTime")))
