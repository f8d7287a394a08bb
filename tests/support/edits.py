"""Every class of edit that `why` or `plan` can propose to free a node."""

from kubectl_consolidate.edits import controller, nodes, pdbs, pools, quotas, requests, requirements, workloads
from kubectl_consolidate.edits.base import Edit

# These make Karpenter do less, or are options of `tune`. The tests of those commands cover them.
_OTHERS = {
    controller.UpgradeKarpenter,
    pdbs.AddPdb,
    pools.AddQuietHours,
    pools.DisruptOneAtATime,
    pools.HoldDrift,
    pools.LengthenConsolidateAfter,
    pools.LengthenExpireAfter,
    pools.RetirePool,
    requirements.AllowTypes,
    requirements.ExcludeValue,
    workloads.PinWorkload,
    workloads.ProtectPods,
}

EDIT_CLASSES = {
    member
    for module in (controller, nodes, pdbs, pools, quotas, requests, requirements, workloads)
    for member in vars(module).values()
    if isinstance(member, type) and issubclass(member, Edit) and hasattr(member, "kind")
} - {*_OTHERS, requirements.RequirementEdit}
