"""The risk of lifting a protection that covers several workloads."""

from collections.abc import Iterable

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.risks import Risk, RiskLevel, eviction_risk
from kubectl_consolidate.text.phrases import named


def with_any_outage(risk: Risk, snapshot: Snapshot, exposed: Iterable[Ref]) -> Risk:
    """Adds the first outage that evicting these workloads' pods would cause."""
    for workload in exposed:
        eviction = eviction_risk(snapshot, workload)
        if eviction.level is RiskLevel.OUTAGE:
            whose = "" if named(workload) in eviction.text else f"It exposes {named(workload)}. "
            return Risk(RiskLevel.OUTAGE, f"{whose}{eviction.text} {risk.text}")
    return risk
