from tests.support import objects as o


def quota(hard, used=None, *, name="team", namespace="default", **spec):
    return o.resource("v1", "ResourceQuota", name, namespace, spec={"hard": hard, **spec}, status={"used": used or {}})
