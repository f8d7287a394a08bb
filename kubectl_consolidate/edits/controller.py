"""Edits of Karpenter's controller."""

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.rules import LONG_TERM_SUPPORT
from kubectl_consolidate.cluster.settings import Settings, format_version
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.edits.base import Edit, Reach
from kubectl_consolidate.edits.commands import Description, command_on, container_patch, field_patch
from kubectl_consolidate.edits.pools import SetPolicy
from kubectl_consolidate.edits.reverters import Reverter
from kubectl_consolidate.text.units import percent
from kubectl_consolidate.value import replace


class ControllerEdit(Edit):
    """The base of edits of the controller's Deployment."""

    # It stands for that Deployment, whatever it is called in a cluster.
    target = Ref("Deployment", "", "karpenter")

    def target_in(self, snapshot: Snapshot) -> Ref:
        return snapshot.settings.deployment or self.target

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach(pools=tuple(snapshot.pools))


class EnableFeatureGate(ControllerEdit):
    """An edit that turns on one of the FEATURE_GATES."""

    kind = "gate"

    gate: str

    def apply(self, snapshot: Snapshot) -> Snapshot:
        gates = {**snapshot.settings.gates, self.gate: True}
        return replace(snapshot, settings=replace(snapshot.settings, gates=gates))

    def describe(self, snapshot: Snapshot) -> Description:
        gates = ",".join(f"{name}={str(on).lower()}" for name, on in self.apply(snapshot).settings.gates.items())
        summary = f"turn on the {self.gate} feature gate"
        caution = "Cluster-wide: spot nodes are replaced more often."
        description = _set_env(snapshot.settings, "FEATURE_GATES", gates, summary, caution)
        return replace(description, brief=f"Turn on {self.gate}")


class LowerVmOverhead(ControllerEdit):
    """An edit that lets Karpenter count on more of each instance type's memory."""

    kind = "vm-overhead"
    stakes = "unchecked"

    fraction: float
    worst_loss: float  # the largest share of its nominal memory that any running node lacks

    def apply(self, snapshot: Snapshot) -> Snapshot:
        fraction = min(snapshot.settings.vm_memory_overhead, self.fraction)
        return replace(snapshot, settings=replace(snapshot.settings, vm_memory_overhead=fraction))

    def describe(self, snapshot: Snapshot) -> Description:
        name, value = "VM_MEMORY_OVERHEAD_PERCENT", f"{self.fraction:g}"
        worst = percent(self.worst_loss, 1)
        caution = f"Cluster-wide: pods may not fit a type that loses more memory. Your nodes lose up to {worst}."
        return _set_env(snapshot.settings, name, value, f"set {name} to {value}", caution)


class IgnorePreferences(ControllerEdit):
    """An edit that makes Karpenter ignore every pod's scheduling preferences."""

    kind = "preference-policy"
    stakes = "protection"

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return replace(snapshot, settings=replace(snapshot.settings, ignores_preferences=True))

    def describe(self, snapshot: Snapshot) -> Description:
        summary = "ignore preferences with PREFERENCE_POLICY=Ignore"
        caution = "Cluster-wide: no node is launched or kept for any pod's preferences."
        return _set_env(snapshot.settings, "PREFERENCE_POLICY", "Ignore", summary, caution)


class RestartController(ControllerEdit):
    """An edit that makes Karpenter build its state afresh."""

    kind = "controller-restart"
    unblocks = True

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return with_sync_unknown(snapshot)

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        return None

    def describe(self, snapshot: Snapshot) -> Description:
        deployment = snapshot.settings.deployment
        # This is the annotation that `kubectl rollout restart` writes.
        restarted = {"kubectl.kubernetes.io/restartedAt": format_time(snapshot.now)}
        return Description(
            summary="restart the controller",
            field="",
            caution="Timers start again, and then all that Karpenter held back goes ahead.",
            arguments=command_on(deployment, "rollout restart") if deployment else (),
            patch=field_patch("spec.template.metadata.annotations", restarted) if deployment else None,
        )


class UpgradeKarpenter(ControllerEdit):
    """An upgrade. No command can make it, since the CRDs and the node role may have to change too."""

    kind = "upgrade"
    stakes = "unchecked"

    balanced_pool: str = ""  # one that is to take the Balanced policy, which older releases refuse

    def apply(self, snapshot: Snapshot) -> Snapshot:
        upgraded = replace(snapshot, settings=replace(snapshot.settings, version=LONG_TERM_SUPPORT))
        return SetPolicy(self.balanced_pool, "Balanced").apply(upgraded) if self.balanced_pool else upgraded

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        return None

    def describe(self, snapshot: Snapshot) -> Description:
        then = ", which moves no pod to a node inside its consolidateAfter"
        if self.balanced_pool:
            then = f" and set consolidationPolicy: Balanced on NodePool {self.balanced_pool}"
        caution = "An upgrade can make nodes drift."
        return Description(f"upgrade Karpenter to {format_version(LONG_TERM_SUPPORT)}{then}", "image", caution)

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()


def with_sync_unknown(snapshot: Snapshot) -> Snapshot:
    """Forget what the metrics said of the controller's state, after an edit that changes it."""
    if snapshot.counters is None:
        return snapshot
    return replace(snapshot, counters=replace(snapshot.counters, synced=None, unsynced_seconds=None))


def _set_env(settings: Settings, name: str, value: str, summary: str, caution: str) -> Description:
    deployment = settings.deployment
    if deployment is None:
        return Description(summary, f"env {name}", caution)
    # A flag beats the environment variable, so setting the variable would do nothing. No command edits one flag.
    if name in settings.set_by_flag:
        flag = "--" + name.lower().replace("_", "-")
        return Description(f"{summary} ({flag}={value})", f"args {flag}", caution)
    arguments = command_on(deployment, "set env", "-c", settings.container, f"{name}={value}")
    patch = container_patch(settings.container, {"env": [{"name": name, "value": value}]})
    return Description(summary, f"env {name}", caution, arguments, patch)
