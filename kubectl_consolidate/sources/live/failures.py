"""Why a request failed, in one line that says what to do."""

import json
import ssl

from urllib3 import BaseHTTPResponse, exceptions
from urllib3.util import parse_url

from kubectl_consolidate.errors import ConsolidateError

WAY_OUT = "If kubectl connects, run 'kubectl proxy' and pass -s http://127.0.0.1:8001"


class ApiError(ConsolidateError):
    """The server answered with a failure."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail or message  # the cause alone, for a message that has named the request already


class Unauthorized(ApiError):
    """401: the credentials were refused."""


class PluginFailed(Unauthorized):
    """The credential plugin gave no credentials."""


class Forbidden(ApiError):
    """403: a permission is missing."""

    permission = ""  # such as "list pods", where the request tells


class NotFound(ApiError):
    """404: no such object, or no such kind."""


class Expired(ApiError):
    """410: the continue token or resource version is too old. List again."""


class Unavailable(ApiError):
    """A 429, a 5xx, a timeout or a broken connection: trying again may help."""

    retry_after: float | None = None


class Unreachable(Unavailable):
    """No connection could be made."""


class TimedOut(Unavailable):
    """Connected, but no answer came in time."""


def status_message(body: bytes) -> str:
    """Return the message of a Status object. Any other body, such as a gateway's HTML page, says nothing of use."""
    try:
        return " ".join(json.loads(body)["message"].split())[:300]
    except (AttributeError, KeyError, TypeError, ValueError):
        return ""


def of_response(response: BaseHTTPResponse, *, server: str, path: str) -> ApiError:
    redirects = response.retries.history if response.retries else ()
    hosts = {parse_url(each.redirect_location or "").netloc for each in redirects}
    elsewhere = hosts - {None, parse_url(server).netloc}
    if elsewhere and response.status in (401, 403):
        return ApiError(f"{server} redirects to {elsewhere.pop()}, which is not sent your token. {WAY_OUT}")
    message, wait = status_message(response.read(65536)), response.headers.get("Retry-After", "")
    return refusal(response.status, message, server=server, path=path, retry_after=wait)


def refusal(status: int, message: str, *, server: str, path: str, retry_after: str = "") -> ApiError:
    if status == 401:
        advice = "they may have expired; sign in again"
        return Unauthorized(f"the API server at {server} refused your credentials: {advice}")
    text = f"the API server at {server} answered {status} to {path}{': ' if message else ''}{message}"
    detail = message or f"status {status}"
    if status == 429 or status >= 500:
        error = Unavailable(text, detail)
        error.retry_after = float(retry_after) if retry_after.isdecimal() else None
        return error
    return {403: Forbidden, 404: NotFound, 410: Expired}.get(status, ApiError)(text, detail)


def too_slow(*, server: str, path: str) -> TimedOut:
    return TimedOut(f"the API server at {server} did not answer {path} in time: raise --request-timeout")


def is_tls_failure(error: Exception) -> bool:
    cause = root_cause(error)
    return isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError | ssl.SSLZeroReturnError)


def broken_connection(error: Exception, *, server: str, path: str) -> ApiError:
    if isinstance(error, exceptions.MaxRetryError) and error.reason:
        error = error.reason
    cause = root_cause(error)
    detail = getattr(cause, "strerror", None) or str(cause)
    if isinstance(error, exceptions.ProxyError):
        return Unreachable(f"cannot reach the API server at {server} through the proxy: {detail}")
    if isinstance(cause, ssl.SSLCertVerificationError):
        return ApiError(f"cannot trust the API server at {server}: {cause.verify_message.rstrip('.')}. {WAY_OUT}")
    if isinstance(cause, ssl.SSLError) and cause.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return ApiError(f"{server} does not speak TLS. If it is 'kubectl proxy', start its address with http://")
    if is_tls_failure(error):
        return ApiError(f"cannot set up TLS with the API server at {server}: {detail}. {WAY_OUT}")
    if isinstance(error, exceptions.LocationValueError):
        return ApiError(f"{server} is not a valid server address")
    if isinstance(error, exceptions.ResponseError):
        return ApiError(f"the API server at {server} answered {path} with {detail}")
    if isinstance(error, exceptions.ConnectTimeoutError):
        return Unreachable(f"cannot reach the API server at {server}: {detail}")
    if isinstance(error, exceptions.ReadTimeoutError):
        return too_slow(server=server, path=path)
    return Unavailable(f"the connection to the API server at {server} broke while reading {path}", "cut off")


def root_cause(error: BaseException) -> BaseException:
    inner = error.__cause__ or next((part for part in error.args if isinstance(part, BaseException)), None)
    return root_cause(inner) if inner else error
