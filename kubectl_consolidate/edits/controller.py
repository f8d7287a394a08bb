"""Edits of the settings of Karpenter's controller."""

from typing import Self

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.rules import LONG_TERM_SUPPORT
from kubectl_consolidate.cluster.settings import Settings, format_version
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.edits.base import BlockedNode, Description, Edit, Reach, Stake
from kubectl_consolidate.edits.commands import command_on, container_patch, field_patch
from kubectl_consolidate.edits.pools import UseBalancedPolicy
from kubectl_consolidate.edits.reverters import Reverter, owner_of
from kubectl_consolidate.findings.stalls import ClusterNotSynced, UnsyncedByMetrics
from kubectl_consolidate.text.units import percent
from kubectl_consolidate.value import replace

# Stands for the controller's Deployment, whatever that is called in a cluster.
_CONTROLLER = Ref("Deployment", "", "karpenter")


class ControllerEdit(Edit):
    """The base of edits of one setting."""

    @property
    def target(self) -> Ref:
        return _CONTROLLER

    def target_in(self, snapshot: Snapshot) -> Ref:
        return snapshot.settings.deployment or _CONTROLLER

    def edited(self, settings: Settings) -> Settings:
        raise NotImplementedError

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return replace(snapshot, settings=self.edited(snapshot.settings))

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        workload = snapshot.workloads.get(self.target_in(snapshot))
        return owner_of(workload, snapshot) if workload else None

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach(pools=tuple(snapshot.pools))


class EnableFeatureGate(ControllerEdit):
    kind = "gate"
    frees_other_nodes = True

    gate: str

    def edited(self, settings: Settings) -> Settings:
        return replace(settings, gates={**settings.gates, self.gate: True})

    def describe(self, snapshot: Snapshot) -> Description:
        gates = self.edited(snapshot.settings).gates
        description = _setting(
            snapshot.settings,
            "FEATURE_GATES",
            ",".join(f"{name}={str(on).lower()}" for name, on in gates.items()),
            summary=f"turn on the {self.gate} feature gate",
            caution="Cluster-wide: spot nodes are replaced more often.",
        )
        return replace(description, brief=f"Turn on {self.gate}")


class LowerVmOverhead(ControllerEdit):
    kind = "vm-overhead"

    fraction: float
    worst_loss: float  # the largest share of its nominal memory that any running node lacks

    def edited(self, settings: Settings) -> Settings:
        return replace(settings, vm_memory_overhead=min(settings.vm_memory_overhead, self.fraction))

    def describe(self, snapshot: Snapshot) -> Description:
        name, value = "VM_MEMORY_OVERHEAD_PERCENT", f"{self.fraction:g}"
        worst = percent(self.worst_loss, 1)
        caution = f"Cluster-wide: pods may not fit a type that loses more memory. Your nodes lose up to {worst}."
        return _setting(snapshot.settings, name, value, summary=f"set {name} to {value}", caution=caution)

    def stake(self, snapshot: Snapshot) -> Stake:
        return "unchecked"


class IgnorePreferences(ControllerEdit):
    kind = "preference-policy"
    frees_other_nodes = True

    def edited(self, settings: Settings) -> Settings:
        return replace(settings, ignores_preferences=True)

    def describe(self, snapshot: Snapshot) -> Description:
        return _setting(
            snapshot.settings,
            "PREFERENCE_POLICY",
            "Ignore",
            summary="ignore preferences with PREFERENCE_POLICY=Ignore",
            caution="Cluster-wide: no node is launched or kept for any pod's preferences.",
        )

    def stake(self, snapshot: Snapshot) -> Stake:
        return "protection"


class RestartController(Edit):
    """Makes Karpenter build its state afresh."""

    kind = "controller-restart"
    lifts = (ClusterNotSynced,)

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        stall = blocked.finding_as(ClusterNotSynced)
        return cls() if stall.lasting and isinstance(stall.cause, UnsyncedByMetrics) else None

    @property
    def target(self) -> Ref:
        return _CONTROLLER

    def target_in(self, snapshot: Snapshot) -> Ref:
        return snapshot.settings.deployment or _CONTROLLER

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return with_sync_unknown(snapshot)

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

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach(pools=tuple(snapshot.pools))


def with_sync_unknown(snapshot: Snapshot) -> Snapshot:
    """Forget what the metrics said of the controller's state, after an edit that changes it."""
    if snapshot.counters is None:
        return snapshot
    return replace(snapshot, counters=replace(snapshot.counters, synced=None, unsynced_seconds=None))


def _setting(settings: Settings, name: str, value: str, *, summary: str, caution: str) -> Description:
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


class UpgradeKarpenter(ControllerEdit):
    """No command can do this, since the CRDs and the node role may have to change too."""

    kind = "upgrade"

    balanced_pool: str = ""  # one that is to take the Balanced policy, which older releases refuse

    def edited(self, settings: Settings) -> Settings:
        return replace(settings, version=LONG_TERM_SUPPORT)

    def apply(self, snapshot: Snapshot) -> Snapshot:
        upgraded = super().apply(snapshot)
        return UseBalancedPolicy(self.balanced_pool).apply(upgraded) if self.balanced_pool else upgraded

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        return None

    def describe(self, snapshot: Snapshot) -> Description:
        then = ", which moves no pod to a node inside its consolidateAfter"
        if self.balanced_pool:
            then = f" and set consolidationPolicy: Balanced on NodePool {self.balanced_pool}"
        caution = "An upgrade can make nodes drift."
        return Description(f"upgrade Karpenter to {format_version(LONG_TERM_SUPPORT)}{then}", "image", caution)

    def stake(self, snapshot: Snapshot) -> Stake:
        return "unchecked"

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()
