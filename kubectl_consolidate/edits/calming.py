"""Edits that make Karpenter do less. They lift no blocker, so they are not in the registry."""

from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT
from kubectl_consolidate.cluster.meta import Expression, Ref, Selector
from kubectl_consolidate.cluster.nodes import Budget, NodePool
from kubectl_consolidate.cluster.rules import LONG_TERM_SUPPORT
from kubectl_consolidate.cluster.settings import Settings, format_version
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.edits.base import Description, Edit, Reach, Stake
from kubectl_consolidate.edits.commands import field_patch, in_namespace_of, resource_name
from kubectl_consolidate.edits.controller import ControllerEdit
from kubectl_consolidate.edits.pools import PoolEdit, SetConsolidateAfter, SetPolicy, budget_json
from kubectl_consolidate.edits.reverters import Reverter
from kubectl_consolidate.text.phrases import named
from kubectl_consolidate.text.units import go_duration
from kubectl_consolidate.value import replace


class LengthenConsolidateAfter(SetConsolidateAfter):
    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        """A log alone names the pool, but does not hold it."""
        return super().reverter(snapshot) if self.pool in snapshot.pools else None

    def describe(self, snapshot: Snapshot) -> Description:
        caution = "A node whose pods change more often than that stays."
        return replace(super().describe(snapshot), caution=caution)

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()


class UseBalancedPolicy(SetPolicy):
    policy: str = "Balanced"

    def describe(self, snapshot: Snapshot) -> Description:
        caution = "Small savings are left for good."
        return replace(super().describe(snapshot), caution=caution)

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()


class UseWhenEmptyPolicy(SetPolicy):
    policy: str = "WhenEmpty"

    def describe(self, snapshot: Snapshot) -> Description:
        return replace(super().describe(snapshot), caution="A node stays for as long as it has a pod.")

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()


class AddQuietHours(PoolEdit):
    """A budget that stops the consolidation of busy nodes for some hours of each day."""

    kind = "quiet-hours"

    first_hour: int  # in UTC
    hours: int

    def edited(self, pool: NodePool) -> NodePool:
        quiet = Budget("0", ("Underutilized",), f"0 {self.first_hour} * * *", f"{self.hours}h")
        return pool if quiet in pool.budgets else replace(pool, budgets=(*pool.budgets, quiet))

    def describe(self, snapshot: Snapshot) -> Description:
        budgets = self.edited(snapshot.pools[self.pool]).budgets
        hours = f"{self.first_hour:02}:00 to {(self.first_hour + self.hours) % 24:02}:00 UTC"
        return self._setting(
            "spec.disruption.budgets",
            [budget_json(budget) for budget in budgets],
            summary=f"give {named(self.target)} a budget of 0 for Underutilized from {hours}",
            caution="Moves that still pay are made when those hours end.",
        )

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()


class HoldDrift(PoolEdit):
    """A budget that stops drifted nodes from being replaced."""

    kind = "drift-hold"

    def edited(self, pool: NodePool) -> NodePool:
        hold = Budget("0", ("Drifted",))
        return pool if hold in pool.budgets else replace(pool, budgets=(*pool.budgets, hold))

    def describe(self, snapshot: Snapshot) -> Description:
        return self._setting(
            "spec.disruption.budgets",
            [budget_json(budget) for budget in self.edited(snapshot.pools[self.pool]).budgets],
            summary=f"give {named(self.target)} a budget of 0 for Drifted",
            caution="No change reaches its nodes until you remove that budget.",
        )

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()


class LengthenExpireAfter(PoolEdit):
    kind = "expire-after"

    seconds: float

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, expire_after=self.seconds)

    def describe(self, snapshot: Snapshot) -> Description:
        value = go_duration(self.seconds)
        return self._setting(
            "spec.template.spec.expireAfter",
            value,
            summary=f"set expireAfter: {value} on {named(self.target)}",
            caution="Its nodes drift once, and a policy may limit their age.",
        )

    def stake(self, snapshot: Snapshot) -> Stake:
        return "protection"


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


class AddPdb(Edit):
    """A PDB that lets a workload's pods be evicted only one at a time."""

    kind = "pdb-create"

    workload: Ref
    labels: tuple[tuple[str, str], ...]

    @property
    def target(self) -> Ref:
        return Ref("PodDisruptionBudget", self.workload.namespace, self.workload.name)

    def apply(self, snapshot: Snapshot) -> Snapshot:
        selector = Selector(tuple(Expression(key, "In", (value,)) for key, value in self.labels))
        pods = [pod for pod in snapshot.pods_by_workload.get(self.workload, ()) if pod.active]
        healthy, desired = sum(pod.ready == "True" for pod in pods), max(len(pods) - 1, 0)
        pdb = Pdb(
            self.target,
            selector,
            max_unavailable="1",
            allowed=max(healthy - desired, 0),
            healthy=healthy,
            desired_healthy=desired,
            expected=len(pods),
        )
        others = (each for each in snapshot.pdbs if each.ref != pdb.ref)
        return replace(snapshot, pdbs=tuple(sorted((*others, pdb), key=lambda each: each.ref)))

    def describe(self, snapshot: Snapshot) -> Description:
        selector = ",".join(f"{key}={value}" for key, value in self.labels)
        words = "create", "pdb", self.target.name, f"--selector={selector}", "--max-unavailable=1"
        return Description(
            f"give {named(self.workload)} a PDB with maxUnavailable: 1",
            "spec.maxUnavailable",
            "Drains take longer, and stop while one of its pods is not ready.",
            in_namespace_of(self.target, *words),
            {"spec": {"selector": {"matchLabels": dict(self.labels)}, "maxUnavailable": 1}},
        )


class ProtectPods(Edit):
    """Marks the running pods of a job, or a bare pod, as not to be disrupted. That restarts nothing."""

    kind = "pod-protect"

    workload: Ref

    @property
    def target(self) -> Ref:
        return self.workload

    def apply(self, snapshot: Snapshot) -> Snapshot:
        own = {pod.key for pod in snapshot.running_pods(self.workload)}
        pods = (replace(pod, do_not_disrupt="true") if pod.key in own else pod for pod in snapshot.pods)
        return replace(snapshot, pods=tuple(pods))

    def describe(self, snapshot: Snapshot) -> Description:
        pods = tuple(pod.ref for pod in snapshot.running_pods(self.workload))
        field = "metadata.annotations"
        words = "annotate", "--overwrite", *map(resource_name, pods), f"{DO_NOT_DISRUPT}=true"
        return Description(
            f"annotate {named(self.workload)} with {DO_NOT_DISRUPT}",
            field,
            "Its node stays until it ends, or until a terminationGracePeriod runs out. Later pods are not covered.",
            in_namespace_of(self.workload, *words),
            field_patch(field, {DO_NOT_DISRUPT: "true"}),
            patched=pods,
        )
