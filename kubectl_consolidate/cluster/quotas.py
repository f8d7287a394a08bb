"""ResourceQuotas, which cap what the pods of a namespace may ask for in all."""

from kubectl_consolidate.cluster.managers import Manager
from kubectl_consolidate.cluster.meta import Expressions, Owner, Ref, Resources
from kubectl_consolidate.value import Value


class ResourceQuota(Value):
    ref: Ref
    hard: Resources  # by the quota's own names, such as requests.cpu
    used: Resources  # empty until its controller has counted
    scopes: Expressions = ()  # it counts only the pods that meet them all; each key is a scope's name
    owners: tuple[Owner, ...] = ()
    managed_by: Manager | None = None


def resource_of(name: str) -> str:
    """Return the resource that an entry of a quota counts: `cpu` for `requests.cpu`."""
    return name.removeprefix("requests.").removeprefix("limits.").removeprefix("count/")
