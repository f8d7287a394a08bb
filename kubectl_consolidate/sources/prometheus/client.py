"""Instant queries, at a URL or through the API server's proxy to a Service."""

import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

import urllib3
from urllib3.util import make_headers, parse_url

from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.sources.live import failures
from kubectl_consolidate.sources.live.api import Api
from kubectl_consolidate.sources.live.failures import ApiError, Forbidden, TimedOut
from kubectl_consolidate.sources.live.jobs import within
from kubectl_consolidate.sources.parse.values import MALFORMED
from kubectl_consolidate.value import Value

_QUERY_PATH = "/api/v1/query"
_TOO_SLOW = "it did not answer in time"
_HEADER = re.compile(r"([\w-]+) *[:=] *([!-~][ -~]*)", re.ASCII)
_BAD_URL = "--prometheus takes off, or a URL such as http://localhost:9090, with any password percent-encoded"

# Takes the parameters of a query and a timeout, and returns the body. Its ApiError holds nothing that the user typed.
Route = Callable[[Mapping[str, str], float], bytes]


class PrometheusAddress(Value):
    """--prometheus and --prometheus-header. Either may hold a password, so no message repeats them."""

    url: str
    parameters: Mapping[str, str]
    headers: Mapping[str, str]

    def __repr__(self) -> str:
        return "PrometheusAddress(...)"


def parse_address(text: str, header_lines: Sequence[str]) -> PrometheusAddress:
    try:
        url = parse_url(text.strip())
    except ValueError:
        raise UsageError(_BAD_URL) from None
    # A password with a bare / or # would be read as a port and a path.
    if url.scheme not in ("http", "https") or not url.host or "@" in f"{url.request_uri}{url.fragment}":
        raise UsageError(_BAD_URL)
    login = make_headers(basic_auth=url.auth and unquote(url.auth), basic_auth_encoding="utf-8")
    path = (url.path or "").rstrip("/").removesuffix("/api/v1/query")
    headers = login | dict(map(parse_header, header_lines))
    return PrometheusAddress(f"{url.scheme}://{url.netloc}{path}", dict(parse_qsl(url.query or "")), headers)


def parse_header(line: str) -> tuple[str, str]:
    match = _HEADER.fullmatch(line.strip())
    if not match:
        raise UsageError("--prometheus-header takes 'NAME: VALUE', in quotes and in plain ASCII")
    return match[1].lower(), match[2]


class Figure(NamedTuple):
    labels: Mapping[str, str]
    value: float


class Prometheus(Value):
    """A store that answers instant queries, until a deadline."""

    route: Route
    at: float  # the time that queries are evaluated at
    deadline: float  # by the monotonic clock

    def query(self, text: str) -> list[Figure]:
        seconds = self.deadline - time.monotonic()
        if seconds <= 0:
            raise TimedOut(_TOO_SLOW)
        # With `timeout` the server gives up when we do. Thanos would otherwise answer without a store that is down.
        parameters = {"query": text, "time": f"{self.at:.0f}", "timeout": f"{seconds:.3f}", "partial_response": "false"}
        try:
            return _parse_answer(within(seconds, partial(self.route, parameters, seconds)))
        except (TimeoutError, TimedOut):
            raise TimedOut(_TOO_SLOW) from None


def matchers(labels: Mapping[str, str]) -> str:
    """Return the matchers of exactly these label values. A JSON string is a PromQL string too."""
    return ",".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in labels.items())


def ask_url(address: PrometheusAddress, parameters: Mapping[str, str], seconds: float) -> bytes:
    try:
        # No redirect is followed, so the headers reach no other host.
        response = urllib3.request(
            "GET",
            address.url + _QUERY_PATH,
            fields={**address.parameters, **parameters},
            headers={"accept-encoding": "gzip", **address.headers},
            timeout=seconds,
            retries=False,
            redirect=False,
        )
    except urllib3.exceptions.ReadTimeoutError:
        raise TimedOut(_TOO_SLOW) from None
    except urllib3.exceptions.HTTPError as error:
        raise ApiError("TLS failed" if failures.is_tls_failure(error) else "it cannot be reached") from None
    if response.get_redirect_location():
        raise ApiError("it redirects, so give its final address")
    if response.status != 200:
        # The body is left out, since a gateway may echo the request's headers.
        raise ApiError(f"it answered {response.status}")
    return response.data


def ask_service(api: Api, proxy_path: str, parameters: Mapping[str, str], seconds: float) -> bytes:
    try:
        # A redirect would be the Service's word, not the API server's.
        return api.read(proxy_path + _QUERY_PATH, parameters, timeout=seconds, redirect=False)
    except Forbidden:
        raise ApiError("you may not get services/proxy there") from None
    except ApiError as error:
        raise type(error)(error.detail) from None


def _parse_answer(body: bytes) -> list[Figure]:
    try:
        answer = json.loads(body)
        if answer.get("warnings") or answer.get("isPartial"):
            raise ApiError("it gave only part of its data")
        found = [
            Figure({name: str(text) for name, text in each["metric"].items()}, float(each["value"][1]))
            for each in answer["data"]["result"]
        ]
    except MALFORMED:
        raise ApiError("its answer is not a query result") from None
    return [each for each in found if 0 <= each.value < inf]
