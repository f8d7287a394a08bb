"""Changes to the controller's settings."""

from kubectl_consolidate.analysis.fixes.proposals import worst_memory_loss
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.edits.changes import Change
from kubectl_consolidate.findings.units import percent
from kubectl_consolidate.report.fixes.base import Facts, FixWording, Writer, kubectl, resource_name


def _gate(facts: Facts, change: Change) -> FixWording:
    gates = {**facts.snapshot.settings.gates, change.value: True}
    value = ",".join(f"{name}={str(on).lower()}" for name, on in gates.items())
    risk = "Cluster-wide: spot nodes are replaced more often."
    return _setting(facts, "FEATURE_GATES", value, f"turn on the {change.value} feature gate", risk)


def _vm_overhead(facts: Facts, change: Change) -> FixWording:
    worst = worst_memory_loss(facts.engine)
    loss = f"; the worst loss on your running nodes is {percent(worst, 1)}" if worst is not None else ""
    name, value = "VM_MEMORY_OVERHEAD_PERCENT", f"{change.value:g}"
    return _setting(facts, name, value, f"set {name} to {value}", f"Cluster-wide{loss}.")


def _preference_policy(facts: Facts, change: Change) -> FixWording:
    risk = "Cluster-wide: no node is launched or kept for any pod's preferences."
    return _setting(facts, "PREFERENCE_POLICY", "Ignore", "ignore preferences with PREFERENCE_POLICY=Ignore", risk)


def _setting(facts: Facts, name: str, value: str, summary: str, risk: str) -> FixWording:
    settings = facts.snapshot.settings
    target = settings.deployment
    if target is None:
        return FixWording(summary, Ref("Deployment", "", "karpenter"), f"env {name}", "", risk)
    if name in settings.set_by_flag:
        flag = "--" + name.lower().replace("_", "-")
        return FixWording(
            f"{summary} ({flag}={value})", target, f"args {flag}", kubectl(target, "edit", resource_name(target)), risk
        )
    command = kubectl(target, "set", "env", resource_name(target), "-c", settings.container, f"{name}={value}")
    return FixWording(summary, target, f"env {name}", command, risk)


WRITERS: dict[str, Writer] = {
    "gate": _gate,
    "vm-overhead": _vm_overhead,
    "preference-policy": _preference_policy,
}
