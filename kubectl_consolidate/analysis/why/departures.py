"""What surviving events say about a node that no longer exists."""

from dataclasses import replace

from kubectl_consolidate.analysis.why.karpenter_events import NodeEvents
from kubectl_consolidate.cluster.events import Event
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.findings.lifecycle import Gone, Successor
from kubectl_consolidate.value import Value

_INTERRUPTIONS = ("SpotInterrupted", "InstanceUnhealthy", "InstanceStopping", "InstanceTerminating")
_ENDINGS = ("DisruptionTerminating", "FailedDraining", "Drained", "RemovingNode", "DeletingNode", *_INTERRUPTIONS)
# A replacement has this long to initialize before Karpenter rolls the command back.
_COMMAND_SECONDS = 600
_SAME_MOMENT = 5


class Departure(Value):
    name: str
    kind: str  # Node or NodeClaim
    finding: Gone


def departed_names(engine: Engine, events: NodeEvents) -> list[str]:
    present = engine.states.keys() | {claim.name for claim in engine.snapshot.claims}
    return sorted(
        name
        for name, own in events.by_name.items()
        if name not in present and any(each.reason in _ENDINGS for each in own)
    )


def departure(engine: Engine, events: NodeEvents, name: str) -> Departure:
    own = events.by_name[name]
    endings = [event for event in own if event.reason in _ENDINGS]
    disrupted = next((event for event in reversed(own) if event.reason == "DisruptionTerminating"), None)
    interrupted = next((event.reason for event in own if event.reason in _INTERRUPTIONS), None)
    gone = Gone(
        node=own[0].about,
        started_at=disrupted.last_at if disrupted else min(event.first_at for event in endings),
        gone_at=max(event.last_at for event in endings),
        cause="interrupted" if interrupted else "unknown",
        interruption=interrupted,
    )
    if disrupted:
        gone = _by_karpenter(gone, engine, events, disrupted)
    return Departure(name, own[0].about.kind, gone)


def _by_karpenter(gone: Gone, engine: Engine, events: NodeEvents, disrupted: Event) -> Gone:
    # "Disrupting Node: Underutilized", and in older releases "Underutilized/Replace".
    cause = disrupted.message.rpartition(": ")[2].partition("/")[0].title()
    together = sorted(
        name
        for name, others in events.by_name.items()
        for event in others
        if event.reason == disrupted.reason
        and event.message == disrupted.message
        and abs(event.last_at - disrupted.last_at) <= _SAME_MOMENT
        and name != disrupted.about.name
    )
    method = {"Empty": "empty", "Drifted": "drift"}.get(cause) or ("multi-node" if together else "single-node")
    replacements = _replacements(engine, events, cause, disrupted.last_at) if cause != "Empty" else []
    return replace(gone, cause=cause, method=method, together=together, replaced_by=replacements)


def _replacements(engine: Engine, events: NodeEvents, cause: str, at: float) -> list[Successor]:
    """Karpenter deletes a node the moment its replacement is initialized, which is what ties the two together."""
    states = {state.claim.name: state for state in engine.states.values() if state.claim}
    found = []
    for name, own in sorted(events.by_name.items()):
        launched = any(
            event.reason == "DisruptionLaunching"
            and cause in event.message.title()
            and 0 <= at - event.first_at <= _COMMAND_SECONDS
            for event in own
        )
        state = states.get(name)
        ready = [event.last_at for event in own if event.reason == "Initialized"]
        if state and state.claim and (condition := state.claim.conditions.get("Initialized")) and condition.since:
            ready.append(condition.since)
        if launched and (not ready or any(-1 <= at - moment <= 3 * _SAME_MOMENT for moment in ready)):
            found.append(
                Successor(
                    node_claim=name,
                    node=state.name if state else None,
                    instance_type=state.instance_type if state else None,
                )
            )
    return found
