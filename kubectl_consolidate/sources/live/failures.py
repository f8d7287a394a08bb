"""Why a request failed, in one line that says what to do."""

import json
import ssl

from urllib3 import exceptions

from kubectl_consolidate.errors import ConsolidateError


class ApiError(ConsolidateError):
    """The server answered with a failure."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail or message  # the cause alone, for a message that has named the request already


class Unauthorized(ApiError):
    """401: the credentials were refused."""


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


class TimedOut(Unavailable):
    """Connected, but no answer came in time."""


def status_message(body: bytes) -> str:
    """The message of a Status object. Any other body, such as a gateway's HTML page, says nothing of use."""
    try:
        return " ".join(json.loads(body)["message"].split())[:300]
    except (AttributeError, KeyError, TypeError, ValueError):
        return ""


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


def broken_connection(error: Exception, *, server: str, path: str) -> ApiError:
    cause = _root_cause(error)
    detail = getattr(cause, "strerror", None) or str(cause)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return ApiError(f"cannot trust the API server at {server}: {cause.verify_message}")
    if isinstance(error, exceptions.SSLError) and not isinstance(cause, ssl.SSLEOFError):
        return ApiError(f"cannot set up TLS with the API server at {server}: {detail}")
    if isinstance(error, exceptions.LocationValueError):
        return ApiError(f"{server} is not a valid server address")
    if isinstance(error, exceptions.ProxyError):
        return Unavailable(f"cannot reach the API server at {server} through the proxy: {detail}")
    if isinstance(error, exceptions.ConnectTimeoutError):
        return Unavailable(f"cannot reach the API server at {server}: {detail}")
    if isinstance(error, exceptions.ReadTimeoutError):
        return TimedOut(f"the API server at {server} did not answer {path} in time: raise --request-timeout")
    return Unavailable(f"the connection to the API server at {server} broke while reading {path}", "cut off")


def _root_cause(error: BaseException) -> BaseException:
    inner = error.__cause__ or next((part for part in error.args if isinstance(part, BaseException)), None)
    return _root_cause(inner) if inner else error
