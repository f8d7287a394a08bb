"""Requests to the API server, as raw JSON: get, paged list and watch."""

import json
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, urlencode

import urllib3
from kubernetes.client.rest import RESTClientObject

from kubectl_consolidate import __version__
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.connection import ConnectionFlags
from kubectl_consolidate.sources.live import failures
from kubectl_consolidate.sources.live.credentials import Credentials, sign_in
from kubectl_consolidate.sources.live.failures import ApiError, Expired, Forbidden, Unavailable
from kubectl_consolidate.sources.live.kubeconfig import Target, choose_target
from kubectl_consolidate.sources.live.resources import Resource
from kubectl_consolidate.value import Value

Raw = dict[str, Any]
Query = Mapping[str, str | int]

PAGE_SIZE = 500
MAX_PARALLEL = 4
CONNECT_TIMEOUT = 10.0
READ_TIMEOUT = 70.0  # just over the API server's own limit for one request
RETRY_PAUSES = (0.2, 0.5, 1.0, 2.0, 4.0)
RETRY_SECONDS = 90.0  # room for one more try after a timeout
MAX_RETRY_AFTER = 30.0
MAX_LIST_ATTEMPTS = 3
WATCH_SECONDS = 300

_JSON = "application/json"
_METADATA_ONLY = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{_JSON}"


class Page(Value):
    items: list[Raw]  # each with its kind and apiVersion, which the server leaves out
    resource_version: str = ""
    remaining: int = 0  # items on later pages, if the server says
    starts_over: bool = False  # the list expired: forget the pages before this one


class Listing(Value):
    items: list[Raw]
    resource_version: str  # where a watch goes on from


class RawWatchEvent(Value):
    type: str  # ADDED, MODIFIED, DELETED or BOOKMARK
    object: Raw


def connect(flags: ConnectionFlags, *, patient: bool = True) -> "Api":
    """An Api that is not patient never retries and never prompts, as shell completion needs."""
    timeout = flags.timeout_seconds()
    return Api(choose_target(flags), timeout=timeout, patient=patient)


class Api:
    """Safe to share between threads. Every failure is a ConsolidateError; see `failures` for the kinds."""

    def __init__(self, target: Target, *, timeout: float | None = None, patient: bool = True) -> None:
        self.server: str = target.cluster["server"].rstrip("/")
        self.context = target.context or self.server
        self._target = target
        self._patient = patient
        self._read_timeout = READ_TIMEOUT if timeout is None else timeout or None
        self._closed = threading.Event()
        self._renewal = threading.Lock()
        self._reached = False
        self._accepted: Credentials | None = None
        self._sign_in()

    def close(self) -> None:
        """Ends the retries of every thread."""
        self._closed.set()
        self._pool.clear()

    def get(self, path: str, query: Query | None = None, *, accept: str = _JSON) -> Raw:
        deadline = time.monotonic() + RETRY_SECONDS
        pauses = RETRY_PAUSES if self._patient else ()
        for pause in pauses:
            try:
                return self._get_once(path, query, accept)
            except Unavailable as error:
                # A server that never answered is down or misnamed, and the user should hear so at once.
                hopeless = not self._reached or time.monotonic() > deadline
                if hopeless or self._closed.wait(min(error.retry_after or pause, MAX_RETRY_AFTER)):
                    raise
        return self._get_once(path, query, accept)

    def get_object(self, resource: Resource, namespace: str, name: str) -> Raw:
        with self._needing(resource.permission("get")):
            return self.get(f"{resource.path(quote(namespace, safe=''))}/{quote(name, safe='')}")

    def pages(
        self, resource: Resource, query: Query | None = None, *, namespace: str = "", accept: str = _JSON
    ) -> Iterator[Page]:
        """Ends only after the last page: a list that cannot be finished raises."""
        path = resource.path(namespace)
        token, attempts = "", 1
        while True:
            try:
                with self._needing(resource.permission("list")):
                    body = self.get(path, {"limit": PAGE_SIZE, "continue": token, **(query or {})}, accept=accept)
            except Expired:
                if attempts == MAX_LIST_ATTEMPTS:
                    raise ApiError(f"the list of {resource.plural} expired {attempts} times before its end") from None
                token, attempts = "", attempts + 1
                continue
            if "items" not in body:
                raise ApiError(f"the answer of {self.server} to {path} is not a list")
            items, metadata = body["items"] or [], body.get("metadata", {})
            for item in items:
                item["kind"], item["apiVersion"] = resource.kind, resource.api_version
            version, remaining = metadata.get("resourceVersion", ""), metadata.get("remainingItemCount", 0)
            yield Page(items, version, remaining, starts_over=attempts > 1 and not token)
            token = metadata.get("continue")
            if not token:
                return

    def list_all(
        self,
        resource: Resource,
        query: Query | None = None,
        *,
        namespace: str = "",
        accept: str = _JSON,
        reduce: Callable[[Raw], Raw] = lambda raw: raw,
    ) -> Listing:
        items: list[Raw] = []
        for page in self.pages(resource, query, namespace=namespace, accept=accept):
            if page.starts_over:
                items.clear()
            items += map(reduce, page.items)
        return Listing(items, page.resource_version)

    def names(self, resource: Resource) -> list[str]:
        return sorted(item["metadata"]["name"] for item in self.list_all(resource, accept=_METADATA_ONLY).items)

    def watch(
        self, resource: Resource, resource_version: str, *, seconds: int = WATCH_SECONDS
    ) -> Iterator[RawWatchEvent]:
        """One connection's events. Ends when the server closes it: go on from the last version seen.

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
            for line in response:
                event = self._decode(line, path)
                raw = event["object"]
                if event["type"] == "ERROR":
                    raise failures.refusal(raw.get("code", 500), raw.get("message", ""), server=self.server, path=path)
                yield RawWatchEvent(event["type"], raw)

    @contextmanager
    def open(
        self, path: str, query: Query | None = None, *, accept: str = _JSON, timeout: float | None = None
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """One GET with no retry. The body is unread, and yields lines when iterated."""
        parameters = urlencode({key: value for key, value in (query or {}).items() if value != ""})
        url = f"{self.server}{path}{'?' if parameters else ''}{parameters}"
        try:
            response = self._send(url, accept, timeout or self._read_timeout)
            try:
                if response.status != 200:
                    message, wait = failures.status_message(response.read(65536)), response.headers.get("Retry-After")
                    raise failures.refusal(
                        response.status, message, server=self.server, path=path, retry_after=wait or ""
                    )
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

    def _get_once(self, path: str, query: Query | None, accept: str) -> Raw:
        with self.open(path, query, accept=accept) as response:
            return self._decode(response.read(), path)

    def _decode(self, body: bytes, path: str) -> Raw:
        if not body.lstrip().startswith(b"{"):
            raise ApiError(f"{self.server} does not look like a Kubernetes API server: {path} is not JSON")
        try:
            document: Raw = json.loads(body)
        except ValueError:
            raise Unavailable(f"the answer of the API server at {self.server} to {path} was cut short") from None
        return document

    def _send(self, url: str, accept: str, timeout: float | None) -> urllib3.BaseHTTPResponse:
        credentials = self.credentials
        # http.client writes Latin-1, and the server reads a user's name as UTF-8.
        headers = urllib3.HTTPHeaderDict(
            [(name, text.encode().decode("latin-1")) for name, text in credentials.headers]
        )
        headers.update(
            {"Accept": accept, "Accept-Encoding": "gzip", "User-Agent": f"kubectl-consolidate/{__version__}"}
        )
        limits = urllib3.Timeout(connect=min(CONNECT_TIMEOUT, timeout or CONNECT_TIMEOUT), read=timeout)
        response = self._pool.request(
            "GET", url, headers=headers, timeout=limits, retries=False, redirect=False, preload_content=False
        )
        self._reached = True
        if response.status != 401:
            self._accepted = credentials
        elif self._renewed_since(credentials):
            response.close()
            return self._send(url, accept, timeout)
        return response

    def _renewed_since(self, refused: Credentials) -> bool:
        """Credentials that once worked have run out, as they do in a long watch."""
        with self._renewal:
            if self.credentials is refused and self._accepted is refused:
                self._sign_in()
            return self.credentials is not refused

    def _sign_in(self) -> None:
        credentials = sign_in(self._target, interactive=self._patient)
        credentials.configuration.connection_pool_maxsize = MAX_PARALLEL
        if not credentials.configuration.verify_ssl:
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
        try:
            # The pool is undocumented. The public ApiClient cannot repeat a header, as impersonating groups needs.
            self._pool: urllib3.PoolManager = RESTClientObject(credentials.configuration).pool_manager
        except (ImportError, ValueError):
            raise ConsolidateError("cannot use the proxy: only http:// and https:// proxies are supported") from None
        self.credentials: Credentials = credentials
