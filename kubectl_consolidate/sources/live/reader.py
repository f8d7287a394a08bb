"""Every list that a report needs, fed page by page to a Collector."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.events import KARPENTER_SOURCES
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.usage import KINDS_THAT_CHECK_A_CUT
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.warnings.live import (
    ControllerPodsNotRead,
    KindNotRead,
    PermissionsMissing,
    TooManyEvents,
)
from kubectl_consolidate.sources.live import resources
from kubectl_consolidate.sources.live.api import MAX_PARALLEL, Api, Page, Raw
from kubectl_consolidate.sources.live.failures import ApiError, Forbidden, NotFound
from kubectl_consolidate.sources.live.jobs import Jobs, optional_list
from kubectl_consolidate.sources.live.leader import USUAL_CONTROLLER
from kubectl_consolidate.sources.live.metrics import Metrics, read_metrics
from kubectl_consolidate.sources.live.resources import NODE_POOLS, Resource
from kubectl_consolidate.sources.parse import MAX_EVENTS, Collector
from kubectl_consolidate.sources.parse.deployment import Controller
from kubectl_consolidate.sources.prices import Scrape
from kubectl_consolidate.value import Value

# The key in Snapshot.unreadable for the controller's /metrics.
METRICS = "Metrics"

_POD_METRICS_SECONDS = 5.0

# Told how many objects of each kind have been read so far.
Progress = Callable[[Mapping[str, int]], None]


class Reading(Value):
    """What a cluster tells besides its objects."""

    scrape: Scrape | None
    unreadable: Mapping[str, str]
    warnings: tuple[Caveat, ...]
    services: list[Raw] | ApiError  # whole, for the search for Prometheus


def read_cluster(
    api: Api, collector: Collector, *, metrics: bool = True, progress: Progress = lambda _: None
) -> Reading:
    """Each kind ends up in the collector whole, or not at all."""
    return _ClusterReader(api, collector, metrics, progress).read()


class _ClusterReader:
    """Lists every kind of a live cluster into a collector."""

    def __init__(self, api: Api, collector: Collector, wants_metrics: bool, progress: Progress) -> None:
        self._api = api
        self._collector = collector
        self._wants_metrics = wants_metrics
        self._progress = progress
        self._discovery = Discovery(api)
        self._jobs = Jobs(MAX_PARALLEL)
        self._counts: Counter[str] = Counter()
        self._denied: dict[str, str] = {}
        self._unreadable: dict[str, str] = {}
        self._node_classes: set[tuple[str, str]] = set()
        self._scrape: Scrape | None = None
        self._warnings: list[Caveat] = []
        self._services: list[Raw] = []
        self._failures: dict[str, ApiError] = {}
        # What can be asked for only once another kind is in.
        self._sequels: dict[str, Callable[[], None]] = {
            "CapacityBuffer": self._add_pod_templates,
            "Deployment": self._add_lease,
            "Lease": self._add_metrics,
            "NodeClaim": self._follow_node_claims,
            "NodePool": partial(self._add_node_classes, "NodePool"),
        }

    def read(self) -> Reading:
        self._discovery.require_karpenter()
        for resource in resources.ALWAYS_LISTED:
            self._add(resource.kind, self._events() if resource == resources.EVENTS else self._api.pages(resource))
        for group, kind in resources.OPTIONAL_CRDS:
            self._add(kind, self._custom(group, kind))
        self._add("LimitRange", self._api.pages(resources.LIMIT_RANGES))
        self._add("VerticalPodAutoscaler", self._custom("autoscaling.k8s.io", "VerticalPodAutoscaler"))
        self._add("PodMetrics", self._pod_metrics())
        self._jobs.run()
        if essential := [self._denied[kind] for kind in resources.ESSENTIAL_KINDS if kind in self._denied]:
            raise ConsolidateError(f'in context "{self._api.context}" you lack permission to {", ".join(essential)}')
        pools = self._collector.parsed("NodePool")
        if pools and all(provider_of(pool.node_class).hides_metrics for pool in pools):
            self._denied.pop("Lease", None)  # A hosted controller has none to read.
        if kinds := tuple(sorted(self._denied)):
            self._warnings.append(PermissionsMissing(kinds, tuple(self._denied[kind] for kind in kinds)))
        # Lists finish in any order, and the output must not show it.
        warnings = sorted(self._warnings, key=lambda warning: warning.text)
        services = self._failures.get("Service", self._services)
        return Reading(self._scrape, self._denied | self._unreadable, tuple(warnings), services)

    def _add(self, kind: str, pages: Iterable[Page], *, urgent: bool = False) -> None:
        if kind in resources.ADVISORY_KINDS:
            pages = optional_list(pages)
        self._jobs.add(pages, partial(self._take, kind), partial(self._finish, kind), urgent=urgent)

    def _take(self, kind: str, page: Page) -> None:
        if page.starts_over:
            self._forget(kind)
        origin = f'context "{self._api.context}"'
        for raw in page.items:
            self._collector.add(raw, origin)
        if kind == "Service":
            self._services = page.items if page.starts_over else self._services + page.items
        self._counts[kind] += len(page.items)
        self._progress(self._counts)

    def _forget(self, kind: str) -> None:
        self._collector.drop(kind)
        self._counts[kind] = 0

    def _finish(self, kind: str, failure: ApiError | None) -> None:
        if failure is not None:
            self._failures[kind] = failure
            self._forget(kind)
            self._do_without(kind, failure)
        if sequel := self._sequels.get(kind):
            sequel()

    def _do_without(self, kind: str, failure: ApiError) -> None:
        if kind in resources.ADVISORY_KINDS:
            # A role may leave these out, and metrics-server is often down. Any other failure is news.
            if not isinstance(failure, Forbidden) and kind != "PodMetrics":
                self._warnings.append(KindNotRead(kind, str(failure)))
            if kind in (*KINDS_THAT_CHECK_A_CUT, "ResourceQuota"):
                self._unreadable[kind] = failure.permission if isinstance(failure, Forbidden) else ""
        elif isinstance(failure, Forbidden) and failure.permission:
            self._denied[kind] = failure.permission
        elif kind in resources.ESSENTIAL_KINDS:
            raise failure
        elif not (kind == "Lease" and isinstance(failure, NotFound)):  # without leader election there is none
            self._unreadable[kind] = ""  # no permission would help
            self._warnings.append(KindNotRead(kind, str(failure)))

    def _follow_node_claims(self) -> None:
        self._add_node_classes("NodeClaim")
        if any(claim.deleted_at is not None for claim in self._collector.parsed("NodeClaim")):
            self._add("VolumeAttachment", self._api.pages(resources.VOLUME_ATTACHMENTS))

    def _add_node_classes(self, user_kind: str) -> None:
        named = {user.node_class.provider for user in self._collector.parsed(user_kind)}
        for group, kind in sorted(named - self._node_classes):
            self._add(kind, self._custom(group, kind))
        self._node_classes |= named

    def _add_pod_templates(self) -> None:
        if self._counts["CapacityBuffer"]:
            self._add("PodTemplate", self._api.pages(resources.POD_TEMPLATES))

    def _add_lease(self) -> None:
        self._add("Lease", self._lease(self._controller.lease), urgent=True)

    def _add_metrics(self) -> None:
        # Urgent, so that a proxy that never answers is waited for while the pods are still being listed.
        if self._wants_metrics:
            holder = next((lease.holder for lease in self._collector.parsed("Lease")), "")
            scrapes = self._metrics(self._controller, holder)
            self._jobs.add(scrapes, self._take_metrics, self._finish_metrics, urgent=True)

    def _take_metrics(self, metrics: Metrics) -> None:
        self._scrape = metrics.scrape
        if metrics.warning:
            self._warnings.append(metrics.warning)
        if metrics.missing_permission:
            self._unreadable[METRICS] = metrics.missing_permission

    def _finish_metrics(self, failure: ApiError | None) -> None:
        if failure is not None:
            self._warnings.append(ControllerPodsNotRead(str(failure)))

    @property
    def _controller(self) -> Controller:
        return self._collector.controller or USUAL_CONTROLLER

    # The generators below run on the jobs' threads.

    def _custom(self, group: str, kind: str) -> Iterator[Page]:
        if resource := self._discovery.find(group, kind):
            yield from self._api.pages(resource)

    def _pod_metrics(self) -> Iterator[Page]:
        """Ask once and briefly: metrics-server is often registered but down, and it does not page."""
        if version := self._discovery.best_version("metrics.k8s.io"):
            resource = resources.Resource("PodMetrics", f"metrics.k8s.io/{version}", "pods")
            yield self._api.list_once(resource, _POD_METRICS_SECONDS)

    def _events(self) -> Iterator[Page]:
        seen = 0
        for page in self._api.pages(resources.EVENTS):
            seen = len(page.items) + (0 if page.starts_over else seen)
            if seen + page.remaining > MAX_EVENTS:
                break
            yield page
        else:
            return
        self._warnings.append(TooManyEvents(MAX_EVENTS))
        yield Page([], starts_over=True)
        for source in KARPENTER_SOURCES:
            yield from self._api.pages(resources.EVENTS, {"fieldSelector": f"source={source}"})

    def _lease(self, ref: Ref) -> Iterator[Page]:
        yield Page([self._api.get_object(resources.LEASES, ref.namespace, ref.name)])

    def _metrics(self, controller: Controller, holder: str) -> Iterator[Metrics]:
        yield read_metrics(self._api, controller, holder)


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
        """Ask nothing of the group's own server, which for an aggregated API may be down."""
        return next(iter(self._versions.get(group, ())), None)

    def find(self, group: str, kind: str) -> Resource | None:
        for version in self._versions.get(group, ()):
            for served in self._api.get(f"/apis/{group}/{version}").get("resources") or ():
                if served["kind"] == kind and "/" not in served["name"]:
                    return Resource(kind, f"{group}/{version}", served["name"])
        return None
