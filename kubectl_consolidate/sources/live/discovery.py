"""Which custom kinds the cluster serves."""

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.live.api import Api
from kubectl_consolidate.sources.live.failures import Forbidden, NotFound
from kubectl_consolidate.sources.live.resources import NODE_POOLS, Resource


class Discovery:
    """Ask before listing a custom kind: a role that omits it gets a 403, whether or not it is installed."""

    def __init__(self, api: Api) -> None:
        self._api = api
        try:
            groups = api.get("/apis")["groups"]
            # The server lists each group's versions best first.
            self._versions = {group["name"]: [each["version"] for each in group["versions"]] for group in groups}
        except Forbidden as error:
            # Every signed-in user may read this path, so the request was anonymous, or impersonation was refused.
            raise ConsolidateError(f"the API server at {api.server} does not let you in: {error.detail}") from None
        except (NotFound, KeyError, TypeError):
            raise ConsolidateError(f"{api.server} does not look like a Kubernetes API server") from None

    def require_karpenter(self) -> None:
        versions = self._versions.get(NODE_POOLS.group, [])
        if "v1" in versions:
            return
        context = f'context "{self._api.context}"'
        if old := next((version for version in versions if version in ("v1beta1", "v1alpha5")), None):
            raise ConsolidateError(f"{context} serves only karpenter.sh/{old}, but Karpenter 1.0 or later is needed")
        raise ConsolidateError(f"Karpenter is not installed in {context}: it has no NodePool or NodeClaim CRDs")

    def best_version(self, group: str) -> str | None:
        """Asks nothing of the group's own server, which for an aggregated API may be down."""
        return next(iter(self._versions.get(group, ())), None)

    def find(self, group: str, kind: str) -> Resource | None:
        for version in self._versions.get(group, ()):
            for served in self._api.get(f"/apis/{group}/{version}").get("resources") or ():
                if served["kind"] == kind and "/" not in served["name"]:
                    return Resource(kind, f"{group}/{version}", served["name"])
        return None
