"""Following pods and NodeClaims on a live cluster, through dropped connections and expired versions."""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Literal

from kubectl_consolidate.cluster.nodes import NodeClaim
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.recording import Period, WatchEvent
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.history.resets.tracker import Tracker
from kubectl_consolidate.sources.live.api import Api, Listing
from kubectl_consolidate.sources.live.failures import ApiError, Expired, Forbidden, NotFound, Unavailable
from kubectl_consolidate.sources.live.resources import NODE_CLAIMS, PODS, Resource
from kubectl_consolidate.sources.parse.values import MALFORMED, Raw
from kubectl_consolidate.sources.recording import feed, watched_object
from kubectl_consolidate.value import Value

RETRY_PAUSES = (0.2, 0.5, 1.0, 2.0, 5.0, 5.0, 10.0)  # the last one repeats
# A connection that died without a word is noticed only when the server fails to end it on time.
WATCH_SECONDS = 60
# An idle watch says nothing, so a short one is the way to learn that the server is there and has no more news.
PROBE_SECONDS = 1
CATCH_UP_SECONDS = 4.0
# A probe that brings this many events may have been ended before the rest of a backlog.
_BACKLOG = 500
_TICK_SECONDS = 0.25
_QUEUE_SIZE = 2000


class ConnectionNews(Value):
    """News of the connection. `relisted` means that changes were lost, and `unconfirmed` that some may be."""

    what: Literal["lost", "resumed", "relisted", "unconfirmed"]
    detail: str = ""


class _Message(Value):
    resource: Resource
    what: Literal["listed", "event", "lost", "intact", "failed"]
    received_at: float
    version: str  # where a watch goes on from, once this message is taken
    payload: Any = None


class Watch:
    """A watch of pods and NodeClaims. It lists at once, so that a failure to start is an ordinary error."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._tracker = Tracker()
        self._stopping = False
        self._down: dict[Resource, type] = {}  # with the kind of the latest failure
        claims, pods = _first_list(api, NODE_CLAIMS), _first_list(api, PODS)
        self._versions = {NODE_CLAIMS: claims.resource_version, PODS: pods.resource_version}
        self.started_at = time.time()
        self._intact_since = self._vouched_until = self.started_at
        self._intact_until = dict.fromkeys(self._versions, self.started_at)
        self._tracker.claims_listed(claims.items, self.started_at)
        self._tracker.pods_listed(pods.items, self.started_at)

    def follow(self) -> Iterator[WatchEvent | Period | ConnectionNews]:
        """Go on until `stop`. A Period says, now and then, for how long nothing has been missed."""
        try:
            yield from self._listen(_Stream.run, lambda: self._stopping)
            # The open connections may have died unnoticed, so only new ones can vouch for the last moments.
            stopped_at = time.time()
            yield from self._listen(_Stream.catch_up, lambda: self._is_caught_up(stopped_at))
        except Exception:
            yield from self._settled(math.inf)
            raise
        yield from self._settled(math.inf)
        if (confirmed_until := min(self._intact_until.values())) < stopped_at:
            yield ConnectionNews("unconfirmed", format_time(confirmed_until))

    def stop(self) -> None:
        """End `follow`. It takes no lock, so a signal handler may call it."""
        self._stopping = True

    def _is_caught_up(self, stopped_at: float) -> bool:
        return min(self._intact_until.values()) >= stopped_at or time.time() > stopped_at + CATCH_UP_SECONDS

    def _listen(
        self, work: Callable[["_Stream"], None], is_done: Callable[[], bool]
    ) -> Iterator[WatchEvent | Period | ConnectionNews]:
        inbox: queue.Queue[_Message] = queue.Queue(_QUEUE_SIZE)
        stopped = threading.Event()
        for resource, version in self._versions.items():
            stream = _Stream(self._api, resource, version, inbox.put, stopped)
            threading.Thread(target=work, args=(stream,), daemon=True).start()
        try:
            while not is_done():
                try:
                    message = inbox.get(timeout=_TICK_SECONDS)
                except queue.Empty:
                    yield from self._settled(time.time())
                else:
                    yield from self._take(message)
                    yield from self._settled(message.received_at)
        finally:
            stopped.set()
        for _ in range(inbox.qsize()):
            yield from self._take(inbox.get())

    def _take(self, message: _Message) -> Iterator[ConnectionNews]:
        resource, what, received_at, payload = message.resource, message.what, message.received_at, message.payload
        self._versions[resource] = message.version
        if what == "event":
            feed(self._tracker, payload[0], payload[1], received_at)
        elif what == "failed":
            raise payload
        elif what == "listed":
            listed = self._tracker.pods_listed if resource == PODS else self._tracker.claims_listed
            listed(payload, received_at)
            self._intact_since = self._vouched_until = self._intact_until[resource] = received_at
            yield ConnectionNews("relisted", resource.plural)
        elif what == "lost":
            if type(payload) not in self._down.values():
                yield ConnectionNews("lost", str(payload))
            self._down[resource] = type(payload)
        else:
            self._intact_until[resource] = payload
            if self._down.pop(resource, None) and not self._down:
                yield ConnectionNews("resumed")
        self._tracker.pods_connected = PODS not in self._down

    def _settled(self, now: float) -> Iterator[WatchEvent | Period]:
        """Yield the settled resets, and only then a Period that covers them: a recording is true wherever it is cut."""
        yield from self._tracker.settled(now)
        end = min(self._intact_until.values())
        if self._vouched_until + PROBE_SECONDS <= end < self._tracker.unsettled_since:
            self._vouched_until = end
            yield Period(math.ceil(self._intact_since), end)


class _Stream:
    """One kind's watch, on a thread of its own."""

    def __init__(
        self, api: Api, resource: Resource, version: str, post: Callable[[_Message], None], stopped: threading.Event
    ) -> None:
        self._api = api
        self._resource = resource
        self._version = version
        self._post = post
        self._stopped = stopped

    def run(self) -> None:
        try:
            self._follow()
        except Exception as error:  # whatever it is, the main thread must not wait for ever
            self._tell("failed", error)

    def catch_up(self) -> None:
        with suppress(ConsolidateError):
            while self._version and not self._stopped.is_set() and not self._watch_once(PROBE_SECONDS):
                pass

    def _follow(self) -> None:
        """Try again after any failure, and list again if need be, as client-go's reflector does."""
        failures, started, intact = 0, False, True
        while not self._stopped.is_set():
            try:
                if not self._version:
                    listing = self._api.list_all(self._resource, reduce=_parsed)
                    self._version = listing.resource_version
                    self._tell("listed", listing.items)
                intact = self._watch_once(WATCH_SECONDS if intact else PROBE_SECONDS)
                failures = 0
            except ConsolidateError as error:
                if isinstance(error, Forbidden) and not started:
                    raise _explained(error, self._resource, "watch") from None
                if not isinstance(error, Expired):
                    self._tell("lost", error)
                if _needs_new_list(error):
                    self._version = ""
                failures, intact = failures + 1, False
            started = True
            self._stopped.wait(RETRY_PAUSES[min(failures, len(RETRY_PAUSES) - 1)])

    def _watch_once(self, seconds: int) -> bool:
        """Return whether the server kept the watch open for all its time, which proves that nothing was missed."""
        began_at, count = time.time(), 0
        for change, raw in self._api.watch(self._resource, self._version, seconds):
            if self._stopped.is_set():
                return False
            changed = _parsed(raw) if change != "BOOKMARK" else None
            self._version = (raw.get("metadata") or {}).get("resourceVersion", "")
            if changed:
                self._tell("event", (change, changed))
            count += 1
        lasted = time.time() - began_at
        if lasted < PROBE_SECONDS and not count:
            raise Unavailable(f"the API server at {self._api.server} ended the watch at once")
        if lasted < seconds or (seconds == PROBE_SECONDS and count >= _BACKLOG):
            return False
        # Not the time now: a laptop that slept reads the end of this watch long after it came.
        self._tell("intact", began_at + seconds)
        return True

    def _tell(self, what: Literal["listed", "event", "lost", "intact", "failed"], payload: Any = None) -> None:
        self._post(_Message(self._resource, what, time.time(), self._version, payload))


def _needs_new_list(error: ConsolidateError) -> bool:
    """Return whether the version is too old, too new (after a restore), or leads to an object that cannot be read."""
    return isinstance(error, Expired) or not isinstance(error, ApiError) or "Too large resource version" in str(error)


def _first_list(api: Api, resource: Resource) -> Listing:
    try:
        return api.list_all(resource, reduce=_parsed)
    except (Forbidden, NotFound) as error:
        raise _explained(error, resource, "list") from None


def _parsed(raw: Raw) -> Pod | NodeClaim | None:
    try:
        return watched_object(raw)
    except MALFORMED as error:
        name = (raw.get("metadata") or {}).get("name")
        raise ConsolidateError(f"cannot read {raw['kind']}/{name}: {error}") from error


def _explained(error: ApiError, resource: Resource, verb: str) -> ApiError:
    if isinstance(error, Forbidden):
        return Forbidden(f"churn --watch needs the permission to {resource.permission(verb)} in all namespaces")
    return NotFound(f"the cluster does not serve {resource.api_version} {resource.plural}: is Karpenter 1.x installed?")
