"""--prometheus and --prometheus-header. Either may hold a password, so no message repeats them."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl, unquote

from urllib3.util import make_headers, parse_url

from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.value import Value

_HEADER = re.compile(r"([\w-]+) *[:=] *([!-~][ -~]*)", re.ASCII)
_BAD_URL = "--prometheus takes off, or a URL such as http://localhost:9090, with any password percent-encoded"


class PrometheusAddress(Value):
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
