"""Get, paged list and watch through the `kubernetes` ApiClient, as raw JSON, since its typed models are slow."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
import urllib3

from kubectl_consolidate import __version__
from kubectl_consolidate.sources.connection import ConnectionFlags
from kubectl_consolidate.sources.live import failures
from kubectl_consolidate.sources.live.credentials import Credentials, Login
from kubectl_consolidate.sources.live.failures import ApiError, Expired, Forbidden, TimedOut, Unavailable, Unreachable
from kubectl_consolidate.sources.live.jobs import within
from kubectl_consolidate.sources.live.kubeconfig import Target, choose_target
from kubectl_consolidate.sources.live.resources import Resource
from kubectl_consolidate.value import Value

T = TypeVar("T")
Raw = dict[str, Any]
Query = Mapping[str, str | int]

PAGE_SIZE = 500
CONNECT_TIMEOUT = 10.0
READ_TIMEOUT = 70.0  # just over the API server's own limit for one request
RETRY_PAUSES = (0.2, 0.5, *[1.0] * 8)  # ten retries, as in kubectl
RETRY_SECONDS = 90.0  # room for one more try after a timeout
MAX_RETRY_AFTER = 30.0
MAX_LIST_ATTEMPTS = 3

_USER_AGENT = f"kubectl-consolidate/{__version__}"
_JSON = "application/json"
_METADATA_ONLY = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{_JSON}"


class Page(Value):
    items: Iterable[Raw]  # to be read once. Each has its kind and apiVersion, which the server leaves out
    size: int = 0
    resource_version: str = ""
    remaining: int = 0  # items on later pages, if the server says
    starts_over: bool = False  # the list expired: forget the pages before this one


class _List(Value):
    """A page as it arrives. Its items stay JSON until each is used, which takes a fraction of the memory."""

    items: list[msgspec.Raw] | None  # Go writes null for what is empty
    metadata: Raw | None = None


class Listing(Value):
    items: list[Any]
    resource_version: str  # where a watch goes on from


def connect(flags: ConnectionFlags, *, patient: bool = True, sign_in_seconds: float | None = None) -> "Api":
    """Sign in to the cluster that the flags choose. Unless `patient`, nothing is retried and no plugin may prompt."""
    timeout, target = flags.timeout_seconds(), choose_target(flags)
    return Api(target, Login(target, patient, sign_in_seconds), timeout, patient)


class Api:
    """One API server, safe to share between threads. Every failure is a ConsolidateError, as in `failures`."""

    def __init__(self, target: Target, login: Login, timeout: float | None, patient: bool) -> None:
        self.server: str = target.cluster["server"].rstrip("/")
        self.context = target.context or self.server
        self.login = login
        self._patient = patient
        self._request_timeout = timeout
        self._read_timeout = READ_TIMEOUT if timeout is None else timeout or None
        self._encoding = "identity" if target.cluster.get("disable-compression") else "gzip"
        self._closed = threading.Event()
        self._reached = False
        if target.cluster.get("insecure-skip-tls-verify"):
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)

    def close(self) -> None:
        """End the retries of every thread."""
        self._closed.set()
        for client in self.login.latest.clients.values():
            client.rest_client.close()

    def get(self, path: str, query: Query | None = None, *, accept: str = _JSON, form: type = dict) -> Any:
        return self.in_time(path, partial(self._get_with_retries, path, query, accept, form))

    def read(self, path: str, query: Query | None = None, **options: Any) -> bytes:
        """Return the body of one GET, with no retry. The options are those of `open`."""
        return self.in_time(path, partial(self._read, path, query, **options))

    def in_time(self, path: str, request: Callable[[], T]) -> T:
        """Make --request-timeout the deadline of a whole request: connecting, retrying and reading."""
        if not self._request_timeout:
            return request()
        try:
            return within(self._request_timeout, request)
        except TimeoutError:
            raise failures.too_slow(server=self.server, path=path) from None

    def get_object(self, resource: Resource, namespace: str, name: str) -> Raw:
        with self._needing(resource.permission("get")):
            found: Raw = self.get(f"{resource.path(quote(namespace, safe=''))}/{quote(name, safe='')}")
        return found

    def pages(
        self, resource: Resource, query: Query | None = None, *, namespace: str = "", accept: str = _JSON
    ) -> Iterator[Page]:
        """Yield every page of a list, or raise if it cannot be finished."""
        path = resource.path(namespace)
        token, attempts = "", 1
        while True:
            paging: Query = {"limit": PAGE_SIZE, "continue": token}
            try:
                with self._needing(resource.permission("list")):
                    body = self.get(path, {**paging, **(query or {})}, accept=accept, form=_List)
            except Expired:
                if attempts == MAX_LIST_ATTEMPTS:
                    raise ApiError(f"the list of {resource.plural} expired {attempts} times before its end") from None
                token, attempts = "", attempts + 1
                continue
            items, metadata = self._items(body, resource), body.metadata or {}
            version, remaining = metadata.get("resourceVersion") or "", metadata.get("remainingItemCount") or 0
            yield Page(items, len(body.items or ()), version, remaining, starts_over=attempts > 1 and not token)
            token = metadata.get("continue") or ""
            if not token:
                return

    def list_all(
        self,
        resource: Resource,
        query: Query | None = None,
        *,
        namespace: str = "",
        accept: str = _JSON,
        reduce: Callable[[Raw], Any] = lambda raw: raw,
    ) -> Listing:
        items: list[Any] = []
        for page in self.pages(resource, query, namespace=namespace, accept=accept):
            if page.starts_over:
                items.clear()
            items += map(reduce, page.items)
        return Listing(items, page.resource_version)

    def list_once(self, resource: Resource, timeout: float) -> Page:
        body = self._decode(self.read(resource.path(), timeout=timeout), resource.path(), _List)
        return Page(self._items(body, resource))

    def names(self, resource: Resource, namespace: str = "") -> list[str]:
        listing = self.list_all(resource, namespace=quote(namespace, safe=""), accept=_METADATA_ONLY)
        return sorted({item["metadata"]["name"] for item in listing.items})

    def watch(self, resource: Resource, resource_version: str, seconds: int) -> Iterator[tuple[str, Raw]]:
        """Yield the type and the object of each event, until the server closes the connection.

        Raises Expired when that version is too old, and Unavailable when the connection fails.
        """
        path = resource.path()
        query: Query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": resource_version,
            "timeoutSeconds": seconds,
        }
        silence = seconds + CONNECT_TIMEOUT
        with self._needing(resource.permission("watch")), self.open(path, query, timeout=silence) as response:
            for line in _lines_as_they_come(response):
                event = self._decode(line, path, dict)
                raw = event.get("object")
                if "type" not in event or not isinstance(raw, dict):
                    raise ApiError(f"the answer of {self.server} to {path} is not a watch")
                if event["type"] == "ERROR":
                    raise failures.refusal(raw.get("code", 500), raw.get("message", ""), server=self.server, path=path)
                yield event["type"], raw

    @contextmanager
    def open(
        self,
        path: str,
        query: Query | None = None,
        *,
        accept: str = _JSON,
        timeout: float | None = None,
        redirect: bool = True,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """Send one GET, with no retry, and give the response unread. `timeout` limits silence."""
        send = partial(self._send, path, query or {}, accept, timeout or self._read_timeout, redirect)
        try:
            response = self._send_renewing(send)
            try:
                if response.status != 200:
                    raise failures.of_response(response, server=self.server, path=path)
                yield response
            finally:
                # A body read to its end has already handed its connection back to the pool.
                response.close()
        except urllib3.exceptions.HTTPError as error:
            raise failures.broken_connection(error, server=self.server, path=path) from None

    @contextmanager
    def _needing(self, permission: str) -> Iterator[None]:
        try:
            yield
        except Forbidden:
            error = Forbidden(f'in context "{self.context}" you lack permission to {permission}')
            error.permission = permission
            raise error from None

    def _get_with_retries(self, path: str, query: Query | None, accept: str, form: type) -> Any:
        """Retry as kubectl does. The client's own retries have no deadline, and miss a body that is cut short."""
        deadline = time.monotonic() + min(RETRY_SECONDS, self._request_timeout or math.inf)
        pauses = list(RETRY_PAUSES) if self._patient else []
        while True:
            try:
                return self._decode(self._read(path, query, accept=accept), path, form)
            except Unavailable as error:
                # A server that never answered is down or misnamed, and the user should hear so at once.
                if not pauses or (isinstance(error, Unreachable | TimedOut) and not self._reached):
                    raise
                usual_pause = pauses.pop(0)
                pause = min(error.retry_after or usual_pause, MAX_RETRY_AFTER)
                if time.monotonic() + pause > deadline or self._closed.wait(pause):
                    raise

    def _read(self, path: str, query: Query | None, **options: Any) -> bytes:
        with self.open(path, query, **options) as response:
            return response.read()

    def _decode(self, body: bytes, path: str, form: type) -> Any:
        if not body.lstrip().startswith(b"{"):
            raise ApiError(f"{self.server} does not look like a Kubernetes API server: {path} is not JSON")
        try:
            return msgspec.json.decode(body, type=form)
        except msgspec.ValidationError:
            raise ApiError(f"the answer of {self.server} to {path} is not a list") from None
        except ValueError:
            raise Unavailable(f"the answer of the API server at {self.server} to {path} was cut short") from None

    def _items(self, body: _List, resource: Resource) -> Iterator[Raw]:
        identity = {"kind": resource.kind, "apiVersion": resource.api_version}
        try:
            for item in map(msgspec.json.decode, body.items or ()):
                if item is not None:
                    yield item | identity
        except (TypeError, ValueError):
            raise ApiError(f"the answer of {self.server} to {resource.path()} is not a list") from None

    def _send_renewing(self, send: Callable[[Credentials], urllib3.BaseHTTPResponse]) -> urllib3.BaseHTTPResponse:
        """Send, and once more with renewed credentials if they are refused, by a 401 or in the TLS handshake."""
        credentials = self.login.current()
        try:
            response = send(credentials)
        except urllib3.exceptions.HTTPError as error:
            if not (credentials.certificate and failures.is_tls_failure(error) and self.login.renew(credentials)):
                raise
        else:
            if response.status != 401 or not self.login.renew(credentials):
                return response
            response.close()
        return send(self.login.latest)

    def _send(
        self, path: str, query: Query, accept: str, timeout: float | None, redirect: bool, credentials: Credentials
    ) -> urllib3.BaseHTTPResponse:
        client = credentials.clients[redirect]
        parameters = {key: value for key, value in query.items() if value != ""}
        method, url, *_ = client.param_serialize("GET", path, query_params=parameters)
        # The client's own headers hold one group at most. http.client writes Latin-1, and the server reads UTF-8.
        headers = urllib3.HTTPHeaderDict([(key, text.encode().decode("latin-1")) for key, text in credentials.headers])
        headers.update({"Accept": accept, "Accept-Encoding": self._encoding, "User-Agent": _USER_AGENT})
        limits = min(CONNECT_TIMEOUT, timeout or CONNECT_TIMEOUT), timeout
        response: urllib3.BaseHTTPResponse = client.call_api(method, url, headers, _request_timeout=limits).response
        self._reached = True
        return response


def _lines_as_they_come(response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
    """Yield each line at once. The client's Watch, like a response, holds them back unless the body is chunked."""
    unfinished = b""
    while received := response.read1(65536):
        *lines, unfinished = (unfinished + received).split(b"\n")
        yield from filter(bytes.strip, lines)
    if unfinished.strip():
        yield unfinished
