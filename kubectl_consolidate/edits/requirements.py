"""Edits of a NodePool's requirements."""

from kubectl_consolidate.cluster.labels import ARCH, CAPACITY_TYPE
from kubectl_consolidate.cluster.meta import Expression
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.requirements import as_integer, from_expression
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.base import Stake
from kubectl_consolidate.edits.commands import Description, Patch, patch_command
from kubectl_consolidate.edits.pools import PoolEdit
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.value import replace

_MOST_VALUES_LISTED = 6
_PATH = "/spec/template/spec/requirements"
_CAUTIONS = {
    CAPACITY_TYPE: "Any pod of the pool may then run on spot, which is taken back at short notice whatever its PDB.",
    ARCH: "Any pod of the pool may then run on arm64, and fails there unless its images are built for it.",
}


class RequirementEdit(PoolEdit):
    """The base of edits that change requirements in place, and may add some at the end."""

    kind = "requirements"

    def _changes(self, snapshot: Snapshot) -> list[tuple[int, Expression, Expression]]:
        """Return the position of each requirement that changes, with what it was and what it becomes."""
        pool = snapshot.pools[self.pool]
        pairs = enumerate(zip(pool.requirements, self.edited(pool).requirements, strict=False))
        return [(position, old, new) for position, (old, new) in pairs if old != new]

    def _patching(self, snapshot: Snapshot, summary: str, caution: str, brief: str = "") -> Description:
        pool, changes = snapshot.pools[self.pool], self._changes(snapshot)
        written = [expression_json(each) for each in self.edited(pool).requirements]
        patch = [_test(position, old) for position, old, _ in changes]
        for position, _, _ in changes:
            patch.append({"op": "replace", "path": f"{_PATH}/{position}", "value": written[position]})
        patch += [{"op": "add", "path": f"{_PATH}/-", "value": each} for each in written[len(pool.requirements) :]]
        summary = f"in {named(pool.ref)}, {summary}"
        whole_list = self._setting("spec.template.spec.requirements", written, summary, caution, brief)
        return replace(whole_list, arguments=patch_command(pool.ref, patch))


class AllowValues(RequirementEdit):
    """An edit that widens the requirements on a label just enough to admit these values."""

    key: str
    values: tuple[str, ...]
    architectures: tuple[str, ...] = ()  # to pin the pool to, if the values would admit another

    def edited(self, pool: NodePool) -> NodePool:
        requirements = [self._widened(each) if each.key == self.key else each for each in pool.requirements]
        if self.architectures:
            requirements = [self._pinned(each) if each.key == ARCH else each for each in requirements]
            if not any(each.key == ARCH for each in requirements):
                requirements.append(Expression(ARCH, "In", self.architectures))
        return replace(pool, requirements=tuple(requirements))

    def _pinned(self, expression: Expression) -> Expression:
        return Expression(ARCH, "In", tuple(filter(from_expression(expression).allows, self.architectures)))

    def _widened(self, expression: Expression) -> Expression:
        requirement, operator = from_expression(expression), expression.operator
        missing = [value for value in self.values if not requirement.allows(value)]
        if not missing:
            return expression
        if operator == "In":
            return expression._replace(values=(*expression.values, *missing))
        still_excluded = tuple(value for value in expression.values if value not in missing)
        if operator == "NotIn" and still_excluded:
            return expression._replace(values=still_excluded)
        numbers = [number for number in map(as_integer, missing) if number is not None]
        if operator in ("Gt", "Gte") and numbers:
            bound = min(numbers) - 1 if operator == "Gt" else min(numbers)
            return expression._replace(values=(str(max(bound, 0)),))
        if operator in ("Lt", "Lte") and numbers:
            bound = max(numbers) + 1 if operator == "Lt" else max(numbers)
            return expression._replace(values=(str(bound),))
        return expression._replace(operator="Exists", values=())

    def simplest_for(self, pool: NodePool) -> "AllowValues":
        """Return the edit for just one of the values, if moving a bound for it admits the rest."""
        singles = (replace(self, values=(value,)) for value in self.values)
        return next((single for single in singles if single.edited(pool) == self.edited(pool)), self)

    def describe(self, snapshot: Snapshot) -> Description:
        old, new = next((old, new) for _, old, new in self._changes(snapshot) if old.key == self.key)
        if old.operator in ("In", "NotIn"):
            how = f"allow {listed(sorted(set(old.values) ^ set(new.values)), _MOST_VALUES_LISTED)}"
        else:
            how = " ".join((new.operator, *new.values))
        if self.architectures:
            how += f", on {listed(self.architectures)} only"
        label = self.key.rpartition("/")[2].removeprefix("instance-")
        brief = f"{named(self.target)}: also allow {label} {listed(self.values)}"
        caution = "Check that its workloads suit those types."
        return self._patching(snapshot, f"widen {self.key} to {how}", caution, brief)


class AllowTypes(RequirementEdit):
    """An edit that widens several requirements in one patch."""

    parts: tuple[AllowValues, ...]

    def edited(self, pool: NodePool) -> NodePool:
        for part in self.parts:
            pool = part.edited(pool)
        return pool

    def describe(self, snapshot: Snapshot) -> Description:
        values = "; ".join(f"{part.key.rpartition('/')[2]} {listed(part.values, 6)}" for part in self.parts)
        if architectures := self.parts[0].architectures:
            values += f", on {listed(architectures)} only"
        cautions = [_CAUTIONS[part.key] for part in self.parts if part.key in _CAUTIONS]
        caution = " ".join([*cautions, "Types are compared at the same requests, whatever their speed."])
        return self._patching(snapshot, f"also allow {values}", caution)

    def stake(self, snapshot: Snapshot) -> Stake:
        # Even if no trial moves a pod there, later nodes may be of the new kind.
        return "unchecked" if any(part.key in _CAUTIONS for part in self.parts) else ""


class ExcludeValue(RequirementEdit):
    """An edit that stops a pool from launching the types with one value of a label."""

    stakes = "unchecked"

    key: str
    value: str

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, requirements=(*pool.requirements, Expression(self.key, "NotIn", (self.value,))))

    def describe(self, snapshot: Snapshot) -> Description:
        summary = f"rule out {self.key.rpartition('/')[2]} {self.value}, so that it is not launched again"
        caution = f"Its {self.value} nodes drift and are replaced, and spot has fewer types to draw on."
        return self._patching(snapshot, summary, caution)


class LowerMinValues(RequirementEdit):
    """An edit that lets a launch go ahead with fewer values of a label to choose from."""

    key: str
    min_values: int

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, requirements=tuple(map(self._lowered, pool.requirements)))

    def _lowered(self, expression: Expression) -> Expression:
        is_higher = expression.key == self.key and (expression.min_values or 0) > self.min_values
        return expression._replace(min_values=self.min_values) if is_higher else expression

    def describe(self, snapshot: Snapshot) -> Description:
        _, old, new = self._changes(snapshot)[0]
        summary = f"lower minValues on {self.key} from {old.min_values} to {new.min_values}"
        return self._patching(snapshot, summary, "Launches have fewer types to fall back on.")


def _test(position: int, expression: Expression) -> Patch:
    """Return the operation that makes a patch fail if this entry has moved or changed since it was read."""
    if not expression.values:
        # The entry may spell that as an empty list, or not at all.
        return {"op": "test", "path": f"{_PATH}/{position}/key", "value": expression.key}
    return {"op": "test", "path": f"{_PATH}/{position}", "value": expression_json(expression)}


def expression_json(expression: Expression) -> dict[str, object]:
    key, operator, values, min_values = expression
    fields = {"key": key, "operator": operator, "values": list(values), "minValues": min_values}
    return {name: value for name, value in fields.items() if value}
