"""Edits of the choices behind a NodePool or a workload. They lift no blocker, so they are not in the registry."""

from kubectl_consolidate.cluster.labels import ARCH, CAPACITY_TYPE
from kubectl_consolidate.cluster.meta import Expression
from kubectl_consolidate.cluster.nodes import Budget, NodePool
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.base import Description, Reach, Stake
from kubectl_consolidate.edits.commands import field_patch, set_field_command
from kubectl_consolidate.edits.pools import PoolEdit, budget_json
from kubectl_consolidate.edits.requirements import AllowValues, describe_requirements
from kubectl_consolidate.edits.workloads import WorkloadEdit
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.value import replace

_CAUTIONS = {
    CAPACITY_TYPE: "Any pod of the pool may then run on spot, which is taken back at short notice whatever its PDB.",
    ARCH: "Any pod of the pool may then run on arm64, and fails there unless its images are built for it.",
}


class AllowTypes(PoolEdit):
    """Widens several requirements in one patch."""

    kind = "requirements"

    parts: tuple[AllowValues, ...]

    def edited(self, pool: NodePool) -> NodePool:
        for part in self.parts:
            pool = part.edited(pool)
        return pool

    def describe(self, snapshot: Snapshot) -> Description:
        pool = snapshot.pools[self.pool]
        values = "; ".join(f"{part.key.rpartition('/')[2]} {listed(part.values, 6)}" for part in self.parts)
        if architectures := self.parts[0].architectures:
            values += f", on {listed(architectures)} only"
        cautions = [_CAUTIONS[part.key] for part in self.parts if part.key in _CAUTIONS]
        caution = " ".join([*cautions, "Types are compared at the same requests, whatever their speed."])
        return describe_requirements(pool, self.edited(pool), f"also allow {values}", caution)

    def stake(self, snapshot: Snapshot) -> Stake:
        """Even if no trial moves a pod there, later nodes may be of the new kind."""
        return "unchecked" if any(part.key in _CAUTIONS for part in self.parts) else ""


class ExcludeValue(PoolEdit):
    """Stops a pool from launching the types with one value of a label."""

    kind = "requirements"

    key: str
    value: str

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, requirements=(*pool.requirements, Expression(self.key, "NotIn", (self.value,))))

    def describe(self, snapshot: Snapshot) -> Description:
        pool = snapshot.pools[self.pool]
        summary = f"rule out {self.key.rpartition('/')[2]} {self.value}, so that it is not launched again"
        caution = f"Its {self.value} nodes drift and are replaced, and spot has fewer types to draw on."
        return describe_requirements(pool, self.edited(pool), summary, caution)

    def stake(self, snapshot: Snapshot) -> Stake:
        return "unchecked"


class RetirePool(PoolEdit):
    """Stops a pool's launches. Deleting it would drain all its nodes at once, whatever its budgets."""

    kind = "limit"

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, limits={**pool.limits, "cpu": 0})

    def describe(self, snapshot: Snapshot) -> Description:
        summary = f"set the cpu limit of {named(self.target)} to 0"
        caution = "A later pod that selects this pool stays pending. Delete the pool once it has no nodes."
        return self._setting("spec.limits.cpu", "0", summary=summary, caution=caution)

    def stake(self, snapshot: Snapshot) -> Stake:
        return "unchecked"


class DisruptOneAtATime(PoolEdit):
    kind = "budgets"

    def edited(self, pool: NodePool) -> NodePool:
        one = Budget("1", ("Underutilized",))
        return replace(pool, budgets=(*pool.budgets, one))

    def describe(self, snapshot: Snapshot) -> Description:
        budgets = [budget_json(each) for each in self.edited(snapshot.pools[self.pool]).budgets]
        summary = f"give {named(self.target)} a budget of 1 for Underutilized"
        return self._setting("spec.disruption.budgets", budgets, summary=summary, caution="Nodes no longer merge.")

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()


class PinWorkload(WorkloadEdit):
    """Keeps a workload on the kind of node that it runs on."""

    kind = "pin"

    key: str
    value: str

    def apply(self, snapshot: Snapshot) -> Snapshot:
        pin = Expression(self.key, "In", (self.value,))
        return self._with_template(snapshot, lambda each: replace(each, node_selector=(*each.node_selector, pin)))

    def describe(self, snapshot: Snapshot) -> Description:
        field = ("spec.jobTemplate." if self.workload.kind == "CronJob" else "") + "spec.template.spec.nodeSelector"
        selector = {self.key: self.value}
        return Description(
            f"pin {named(self.workload)} to {self.value}",
            field,
            "Its pods then run only on nodes with that label.",
            set_field_command(self.workload, field, selector),
            field_patch(field, selector),
        )
