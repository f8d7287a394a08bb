"""Every list that a report needs, fed page by page to a Collector."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from functools import partial

from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.events import KARPENTER_SOURCES
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.usage import KINDS_THAT_CHECK_A_CUT
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.warnings import (
    ControllerPodsNotRead,
    KindNotRead,
    PermissionsMissing,
    TooManyEvents,
)
from kubectl_consolidate.progress import Progress
from kubectl_consolidate.sources.live import resources
from kubectl_consolidate.sources.live.api import Api, Page, Raw
from kubectl_consolidate.sources.live.failures import ApiError, Forbidden, NotFound
from kubectl_consolidate.sources.live.jobs import a_few_at_a_time, a_page_ahead
from kubectl_consolidate.sources.live.karpenter_pods import USUAL_CONTROLLER, Metrics, read_metrics
from kubectl_consolidate.sources.live.resources import NODE_POOLS, Resource
from kubectl_consolidate.sources.metadata import SourceMetadata
from kubectl_consolidate.sources.parse import MAX_EVENTS, Collector
from kubectl_consolidate.text.units import plural

# The key in Snapshot.unreadable for the controller's /metrics.
METRICS = "Metrics"
# For the whole list of a kind that the report can do without.
OPTIONAL_LIST_SECONDS = 30.0

_POD_METRICS_SECONDS = 5.0
_COUNTED = ("Node", "Pod", "Event")


class ClusterReader:
    """One reading of a live cluster. Each kind ends up in the collector whole, or not at all."""

    def __init__(self, api: Api, collector: Collector, progress: Progress, *, with_metrics: bool) -> None:
        progress(f"Connecting to {api.context}")
        self._api = api
        self._collector = collector
        self._progress = progress
        self._with_metrics = with_metrics
        self._discovery = Discovery(api)
        self._lock = threading.Lock()  # Kinds are read on several threads, which take turns at the collector.
        self._has_ended = False
        self._counts: Counter[str] = Counter()
        self._denied: dict[str, str] = {}
        self._unreadable: dict[str, str] = {}
        self._node_classes: set[tuple[str, str]] = set()
        self._metrics = Metrics()
        self._warnings: list[Caveat] = []
        self._services: list[Raw] = []
        self._failures: dict[str, ApiError] = {}

    def read(self) -> SourceMetadata:
        """Fill the collector, and return what the cluster tells besides its objects."""
        self._discovery.require_karpenter()
        try:
            for job in a_few_at_a_time(partial(self._read_kind, *each) for each in self._first_lists()):
                job.result()
        finally:
            with self._lock:
                self._has_ended = True
        if essential := [self._denied[kind] for kind in resources.ESSENTIAL_KINDS if kind in self._denied]:
            raise ConsolidateError(f'in context "{self._api.context}" you lack permission to {", ".join(essential)}')
        pools = self._collector.parsed("NodePool")
        if pools and all(provider_of(pool.node_class).hides_metrics for pool in pools):
            self._denied.pop("Lease", None)  # A hosted controller has none to read.
        if kinds := tuple(sorted(self._denied)):
            self._warnings.append(PermissionsMissing(kinds, tuple(self._denied[kind] for kind in kinds)))
        return SourceMetadata(
            captured_at=time.time() // 1,  # as a snapshot file stores it, so that a replay gives the same report
            context=self._api.context,
            scrape=self._metrics.scrape,
            unreadable=self._denied | self._unreadable,
            # Lists finish in any order, and the output must not show it.
            warnings=tuple(sorted(self._warnings, key=lambda warning: warning.text)),
        )

    @property
    def services(self) -> list[Raw] | ApiError:
        """The Services, whole, for the search for Prometheus; or why they were not read."""
        return self._failures.get("Service", self._services)

    def _first_lists(self) -> Iterator[tuple[str, Iterable[Page]]]:
        """Yield each kind that waits for no other, with its pages, which are not asked for until they are read."""
        for resource in resources.ALWAYS_LISTED:
            yield resource.kind, self._events() if resource == resources.EVENTS else self._api.pages(resource)
        for group, kind in resources.OPTIONAL_CRDS:
            yield kind, self._custom(group, kind)
        yield "PodMetrics", self._pod_metrics()

    def _read_kind(self, kind: str, pages: Iterable[Page]) -> None:
        """Read a kind, and then what can be asked for only once that is in."""
        try:
            for page in a_page_ahead(pages, OPTIONAL_LIST_SECONDS if kind in resources.ADVISORY_KINDS else math.inf):
                self._take(kind, page)
        except ApiError as failure:
            self._take(kind, Page([], starts_over=True))
            self._do_without(kind, failure)
        with self._lock:
            sequels = list(self._lists_after(kind))
        for sequel in sequels:
            self._read_kind(*sequel)
        if kind == "Lease" and self._with_metrics:
            self._read_metrics()

    def _lists_after(self, kind: str) -> Iterator[tuple[str, Iterable[Page]]]:
        if kind in ("NodePool", "NodeClaim"):
            named = {user.node_class.provider for user in self._collector.parsed(kind)}
            for group, class_kind in sorted(named - self._node_classes):
                yield class_kind, self._custom(group, class_kind)
            self._node_classes |= named
        if kind == "NodeClaim" and any(claim.deleted_at is not None for claim in self._collector.parsed(kind)):
            yield "VolumeAttachment", self._api.pages(resources.VOLUME_ATTACHMENTS)
        if kind == "CapacityBuffer" and self._counts[kind]:
            yield "PodTemplate", self._api.pages(resources.POD_TEMPLATES)
        if kind == "Deployment":
            yield "Lease", self._lease((self._collector.controller or USUAL_CONTROLLER).lease)

    def _take(self, kind: str, page: Page) -> None:
        with self._lock:
            if self._has_ended:  # by an error or Ctrl-C, after which nothing more may be shown
                raise CancelledError
            if page.starts_over:
                self._collector.drop(kind)
                self._counts[kind] = 0
                if kind == "Service":
                    self._services.clear()
            origin = f'context "{self._api.context}"'
            for raw in page.items:
                self._collector.add(raw, origin)
                self._counts[kind] += 1
                if kind == "Service":
                    self._services.append(raw)
            so_far = ", ".join(plural(self._counts[each], each.lower()) for each in _COUNTED)
            self._progress(f"Reading {so_far} from {self._api.context}")

    def _do_without(self, kind: str, failure: ApiError) -> None:
        self._failures[kind] = failure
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

    def _read_metrics(self) -> None:
        with self._lock:
            controller = self._collector.controller or USUAL_CONTROLLER
            holder = next((lease.holder for lease in self._collector.parsed("Lease")), "")
        try:
            self._metrics = read_metrics(self._api, controller, holder)
        except ApiError as failure:
            self._warnings.append(ControllerPodsNotRead(str(failure)))
        if self._metrics.warning:
            self._warnings.append(self._metrics.warning)
        if self._metrics.missing_permission:
            self._unreadable[METRICS] = self._metrics.missing_permission

    def _custom(self, group: str, kind: str) -> Iterator[Page]:
        if resource := self._discovery.find(group, kind):
            yield from self._api.pages(resource)

    def _pod_metrics(self) -> Iterator[Page]:
        """Ask once and briefly: metrics-server is often registered but down, and it does not page."""
        if version := self._discovery.best_version("metrics.k8s.io"):
            resource = Resource("PodMetrics", f"metrics.k8s.io/{version}", "pods")
            yield self._api.list_once(resource, _POD_METRICS_SECONDS)

    def _events(self) -> Iterator[Page]:
        seen = 0
        for page in self._api.pages(resources.EVENTS):
            seen = page.size + (0 if page.starts_over else seen)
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


class Discovery:
    """What the server serves. A role that omits a custom kind gets a 403 for it, whether or not it is installed."""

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
        """Return a group's version, asking nothing of its own server, which for an aggregated API may be down."""
        return next(iter(self._versions.get(group, ())), None)

    def find(self, group: str, kind: str) -> Resource | None:
        for version in self._versions.get(group, ()):
            for served in self._api.get(f"/apis/{group}/{version}").get("resources") or ():
                if served["kind"] == kind and "/" not in served["name"]:
                    return Resource(kind, f"{group}/{version}", served["name"])
        return None
