"""Following pods and NodeClaims on a live cluster, through dropped connections and expired versions."""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal

from kubectl_consolidate.churn.tracker import Tracker
from kubectl_consolidate.cluster.nodes import NodeClaim
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.recording import Period, WatchEvent
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.live.api import Api
from kubectl_consolidate.sources.live.failures import ApiError, Expired, Forbidden, NotFound, Unauthorized, Unavailable
from kubectl_consolidate.sources.live.resources import NODE_CLAIMS, PODS, Resource
from kubectl_consolidate.sources.parse.values import MALFORMED, Raw
from kubectl_consolidate.sources.recording import feed, watched_object
from kubectl_consolidate.value import Value

RETRY_PAUSES = (0.2, 0.5, 1.0, 2.0, 5.0)
# A server that is starting refuses requests until it has read its roles and CRDs.
REFUSALS_TOLERATED = 6
# A connection that died without a word is noticed only when the server fails to end it on time.
WATCH_SECONDS = 60
_TICK_SECONDS = 0.25
_QUEUE_SIZE = 2000


class Notice(Value):
    """News of the connection. `relisted` means that changes were lost."""

    what: Literal["lost", "resumed", "relisted"]
    detail: str = ""


class _Message(Value):
    resource: Resource
    what: Literal["listed", "event", "lost", "intact", "failed"]
    received_at: float
    payload: Any = None


class Watch:
    """Lists at once, so that a failure to start is an ordinary error. `follow` goes on from there."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._tracker = Tracker()
        self._inbox: queue.Queue[_Message] = queue.Queue(_QUEUE_SIZE)
        self._stopped = threading.Event()
        self._stopping = False
        self._down: set[Resource] = set()
        claims, claims_version = _list(api, NODE_CLAIMS)
        pods, pods_version = _list(api, PODS)
        self._versions = {NODE_CLAIMS: claims_version, PODS: pods_version}
        self.started_at = time.time()
        self._intact_since = self.started_at
        self._intact_until = dict.fromkeys(self._versions, self.started_at)
        self._tracker.claims_listed(claims, self.started_at)
        self._tracker.pods_listed(pods, self.started_at)

    def follow(self) -> Iterator[WatchEvent | Period | Notice]:
        """Goes on until `stop`. A Period says, now and then, for how long nothing has been missed."""
        for resource in self._versions:
            threading.Thread(target=self._run, args=(resource,), daemon=True).start()
        while not self._stopping:
            try:
                message = self._inbox.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                yield from self._tracker.settled(time.time())
            else:
                yield from self._take(message)
                yield from self._tracker.settled(message.received_at)
        self._stopped.set()
        yield from self._tracker.settled(math.inf)
        if not self._down:
            yield Period(self._intact_since, min(time.time(), min(self._intact_until.values()) + WATCH_SECONDS))

    def stop(self) -> None:
        """Takes no lock, so that a signal handler may call it."""
        self._stopping = True

    def _take(self, message: _Message) -> Iterator[Period | Notice]:
        resource, what, received_at, payload = message.resource, message.what, message.received_at, message.payload
        if what == "event":
            feed(self._tracker, payload[0], payload[1], received_at)
        elif what == "failed":
            raise payload
        elif what == "listed":
            listed = self._tracker.pods_listed if resource == PODS else self._tracker.claims_listed
            listed(payload, received_at)
            self._intact_since = self._intact_until[resource] = received_at
            yield Notice("relisted", resource.plural)
        else:
            was_down = bool(self._down)
            if what == "lost":
                self._down.add(resource)
            else:
                self._down.discard(resource)
            self._tracker.pods_connected = PODS not in self._down
            if bool(self._down) != was_down:
                yield Notice("lost", payload) if self._down else Notice("resumed")
            if what == "intact":
                yield from self._vouch(resource, payload)

    def _vouch(self, resource: Resource, until: float) -> Iterator[Period]:
        before = max(self._intact_since, min(self._intact_until.values()))
        self._intact_until[resource] = until
        if (end := min(self._intact_until.values())) >= before + 1:
            yield Period(self._intact_since, end)

    def _run(self, resource: Resource) -> None:
        try:
            _Stream(self._api, resource, self._versions[resource], self._inbox.put).run(self._stopped)
        except Exception as error:  # whatever it is, the main thread must not wait for ever
            self._inbox.put(_Message(resource, "failed", time.time(), error))


class _Stream:
    """One kind's watch, on a thread of its own."""

    def __init__(self, api: Api, resource: Resource, version: str, post: Callable[[_Message], None]) -> None:
        self._api = api
        self._resource = resource
        self._version = version
        self._post = post
        self._failures = 0

    def run(self, stopped: threading.Event) -> None:
        refusals = 0
        while not stopped.is_set():
            try:
                self._follow_once(stopped)
                refusals, pause = 0, RETRY_PAUSES[0]
            except Expired:
                self._version, pause = "", RETRY_PAUSES[0]
            except (Unavailable, Unauthorized, Forbidden, NotFound) as error:
                refusals = 0 if isinstance(error, Unavailable) else refusals + 1
                if refusals > (REFUSALS_TOLERATED if self._failures else 0):
                    raise _explained(error, self._resource, "watch" if self._version else "list") from None
                if "Too large resource version" in str(error):  # the cluster was restored from a backup
                    self._version = ""
                self._tell("lost", str(error))
                pause = RETRY_PAUSES[min(self._failures, len(RETRY_PAUSES) - 1)]
                self._failures += 1
            stopped.wait(pause)

    def _follow_once(self, stopped: threading.Event) -> None:
        if not self._version:
            objects, self._version = _list(self._api, self._resource)
            self._tell("listed", objects)
        # An idle watch says nothing, so after a failure a short one shows that the server is back.
        seconds = 1 if self._failures else WATCH_SECONDS
        ends_at = time.time() + seconds
        for event in self._api.watch(self._resource, self._version, seconds=seconds):
            if stopped.is_set():
                return
            if event.type != "BOOKMARK":
                self._tell("event", (event.type, _parsed(event.object)))
            self._version = event.object["metadata"]["resourceVersion"]
        self._failures = 0
        # A laptop that slept reads the end of this watch long after it came.
        self._tell("intact", min(time.time(), ends_at))

    def _tell(self, what: Literal["listed", "event", "lost", "intact"], payload: Any = None) -> None:
        self._post(_Message(self._resource, what, time.time(), payload))


def _list(api: Api, resource: Resource) -> tuple[list[Any], str]:
    """The typed objects, and the version to watch from."""
    objects: list[Any] = []
    try:
        for page in api.pages(resource):
            if page.starts_over:
                objects.clear()
            objects += map(_parsed, page.items)
    except (Forbidden, NotFound) as error:
        raise _explained(error, resource, "list") from None
    return objects, page.resource_version


def _parsed(raw: Raw) -> Pod | NodeClaim | None:
    try:
        return watched_object(raw)
    except MALFORMED as error:
        raise ConsolidateError(f"cannot read {raw['kind']}/{raw['metadata']['name']}: {error}") from error


def _explained(error: ApiError, resource: Resource, verb: str) -> ApiError:
    if isinstance(error, Forbidden):
        return Forbidden(f"churn --watch needs the permission to {resource.permission(verb)} in all namespaces")
    if isinstance(error, NotFound):
        return NotFound(
            f"the cluster does not serve {resource.api_version} {resource.plural}: is Karpenter 1.x installed?"
        )
    return error
