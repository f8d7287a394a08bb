"""Edits of a NodePool's requirements."""

from kubectl_consolidate.cluster.labels import ARCH, CAPACITY_TYPE
from kubectl_consolidate.cluster.meta import Expression, Ref
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.requirements import as_integer, from_expression
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.base import Description, Stake
from kubectl_consolidate.edits.commands import Patch, field_patch, patch_command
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
    """The base of edits of the requirements on one label."""

    key: str

    def _edited_expression(self, expression: Expression) -> Expression:
        raise NotImplementedError

    def _summary_and_caution(self, old: Expression, new: Expression) -> tuple[str, str]:
        raise NotImplementedError

    def edited(self, pool: NodePool) -> NodePool:
        requirements = (self._edited_expression(each) if each.key == self.key else each for each in pool.requirements)
        return replace(pool, requirements=tuple(requirements))

    def describe(self, snapshot: Snapshot) -> Description:
        pool = snapshot.pools[self.pool]
        edited = self.edited(pool)
        pairs = zip(pool.requirements, edited.requirements, strict=False)
        old, new = next((old, new) for old, new in pairs if old != new and old.key == self.key)
        return describe_requirements(pool, edited, *self._summary_and_caution(old, new))

    def sort_key(self, snapshot: Snapshot) -> tuple[str, Ref, str]:
        return self.kind, self.target, repr(self.edited(snapshot.pools[self.pool]).requirements)


class AllowValues(RequirementEdit):
    """Widens the requirements on a label just enough to admit these values."""

    kind = "requirements"

    values: tuple[str, ...]
    architectures: tuple[str, ...] = ()  # to pin the pool to, if the values would admit another

    def edited(self, pool: NodePool) -> NodePool:
        pool = super().edited(pool)
        if not self.architectures:
            return pool
        requirements = [self._pinned(each) if each.key == ARCH else each for each in pool.requirements]
        if not any(each.key == ARCH for each in requirements):
            requirements.append(Expression(ARCH, "In", self.architectures))
        return replace(pool, requirements=tuple(requirements))

    def _pinned(self, expression: Expression) -> Expression:
        return Expression(ARCH, "In", tuple(filter(from_expression(expression).allows, self.architectures)))

    def simplest_for(self, pool: NodePool) -> "AllowValues":
        """Moving a bound for one value can admit the rest, and edits with one effect should be equal."""
        singles = (replace(self, values=(value,)) for value in self.values)
        return next((single for single in singles if single.edited(pool) == self.edited(pool)), self)

    def _edited_expression(self, expression: Expression) -> Expression:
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

    def describe(self, snapshot: Snapshot) -> Description:
        label = self.key.rpartition("/")[2].removeprefix("instance-")
        brief = f"{named(self.target)}: also allow {label} {listed(self.values)}"
        return replace(super().describe(snapshot), brief=brief)

    def _summary_and_caution(self, old: Expression, new: Expression) -> tuple[str, str]:
        if old.operator in ("In", "NotIn"):
            how = f"allow {listed(sorted(set(old.values) ^ set(new.values)), _MOST_VALUES_LISTED)}"
        else:
            how = " ".join((new.operator, *new.values))
        if self.architectures:
            how += f", on {listed(self.architectures)} only"
        return f"widen {self.key} to {how}", "Check that its workloads suit those types."


class LowerMinValues(RequirementEdit):
    kind = "requirements"

    min_values: int

    def _edited_expression(self, expression: Expression) -> Expression:
        if expression.min_values and expression.min_values > self.min_values:
            return expression._replace(min_values=self.min_values)
        return expression

    def _summary_and_caution(self, old: Expression, new: Expression) -> tuple[str, str]:
        summary = f"lower minValues on {self.key} from {old.min_values} to {new.min_values}"
        return summary, "Launches have fewer types to fall back on."


def describe_requirements(pool: NodePool, edited: NodePool, summary: str, caution: str) -> Description:
    """Describe a change that edits requirements in place, and may add some at the end."""
    before, after = pool.requirements, edited.requirements
    changed = [position for position in range(len(before)) if before[position] != after[position]]
    patch = [_test(position, before[position]) for position in changed]
    patch += [{"op": "replace", "path": f"{_PATH}/{each}", "value": expression_json(after[each])} for each in changed]
    patch += [{"op": "add", "path": f"{_PATH}/-", "value": expression_json(each)} for each in after[len(before) :]]
    field = "spec.template.spec.requirements"
    whole_list = field_patch(field, [expression_json(each) for each in after])
    return Description(f"in {named(pool.ref)}, {summary}", field, caution, patch_command(pool.ref, patch), whole_list)


def _test(position: int, expression: Expression) -> Patch:
    """Return the operation that makes a patch fail if this entry has moved or changed since it was read."""
    if not expression.values:
        # The entry may spell that as an empty list, or not at all.
        return {"op": "test", "path": f"{_PATH}/{position}/key", "value": expression.key}
    return {"op": "test", "path": f"{_PATH}/{position}", "value": expression_json(expression)}


def expression_json(expression: Expression) -> dict[str, object]:
    fields = {
        "key": expression.key,
        "operator": expression.operator,
        "values": list(expression.values),
        "minValues": expression.min_values,
    }
    return {key: value for key, value in fields.items() if value}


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
