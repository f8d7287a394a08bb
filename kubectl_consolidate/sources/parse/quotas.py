"""ResourceQuotas."""

from kubectl_consolidate.cluster.meta import Expression, Resources
from kubectl_consolidate.cluster.quantities import parse_quantity
from kubectl_consolidate.cluster.workloads import ResourceQuota, resource_of
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.managers import parse_manager
from kubectl_consolidate.sources.parse.values import Raw, part, text


def parse_quota(raw: Raw) -> ResourceQuota:
    spec = part(raw, "spec")
    selected = (
        Expression(text(each.get("scopeName")), values.operator(each.get("operator")), values.texts(each.get("values")))
        for each in part(spec, "scopeSelector").get("matchExpressions") or ()
    )
    return ResourceQuota(
        ref=values.ref(raw),
        hard=_amounts(part(spec, "hard")),
        used=_amounts(part(raw, "status", "used")),
        scopes=(*(Expression(scope, "Exists", ()) for scope in values.texts(spec.get("scopes"))), *selected),
        owners=values.owners(raw["metadata"]),
        managed_by=parse_manager(raw["metadata"]),
    )


def _amounts(raw: Raw) -> Resources:
    return {text(name): parse_quantity(str(amount), resource_of(name)) for name, amount in sorted(raw.items())}
