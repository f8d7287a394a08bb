"""Every class of edit, and which of them lift a finding."""

from kubectl_consolidate.edits import controller, nodes, pdbs, pools, quotas, requests, requirements, workloads
from kubectl_consolidate.edits.base import BlockedNode, Edit

EDIT_CLASSES: tuple[type[Edit], ...] = tuple(
    member
    for module in (controller, nodes, pdbs, pools, quotas, requests, requirements, workloads)
    for member in vars(module).values()
    if isinstance(member, type) and issubclass(member, Edit) and hasattr(member, "kind")
)


def edits_that_lift(blocked: BlockedNode) -> list[Edit]:
    """Return alternatives, the one to try first leading. There are none if only waiting helps, or nothing does."""
    classes = [each for each in EDIT_CLASSES if isinstance(blocked.finding, each.lifts)]
    classes.sort(key=lambda each: each.rank)
    edits = [edit for each in classes if (edit := each.for_blocker(blocked))]
    return [quotas.with_room_for(edit, blocked.engine.snapshot) for edit in edits]
