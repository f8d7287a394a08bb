"""The way to a server: direct, or through the one proxy that serves every request."""

import ipaddress
import os
from contextlib import suppress

import urllib3
from urllib3.util import Url, parse_url

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.live.kubeconfig import Entry


def choose_proxy(cluster: Entry) -> str | None:
    """Return the proxy by Go's rules. The client's differ on loopback, wildcards, ports and which variable wins."""
    if "proxy-url" in cluster:
        return str(cluster["proxy-url"])
    server = parse_url(cluster["server"])
    proxy = _variable(f"{server.scheme}_proxy")
    exemptions = f"localhost,127.0.0.0/8,::1,{_variable('no_proxy')}".lower().split(",")
    if not proxy or any(_is_exempt(server, entry.strip()) for entry in exemptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _is_exempt(server: Url, entry: str) -> bool:
    host, port = server.host or "", server.port or (443 if server.scheme == "https" else 80)
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")) in ipaddress.ip_network(entry, strict=False)
    name = entry.removesuffix(f":{port}")
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    return name in ("*", host) or (bool(name) and host.endswith(f".{name}"))


def proxy_of(cluster: Entry) -> tuple[str, dict[str, str]]:
    """Return the proxy's address, which is empty if there is none, and the headers that sign in to it."""
    try:
        proxy = parse_url(choose_proxy(cluster) or "")
    except ValueError:  # its message would show the password
        raise ConsolidateError("the address of the proxy is not a valid URL") from None
    if not proxy.url:
        return "", {}
    if proxy.scheme in ("socks5", "socks5h"):
        # With socks5h the proxy resolves the server's name, as it always does for kubectl.
        return proxy._replace(scheme="socks5h").url, {}
    if proxy.scheme not in ("http", "https") or not proxy.host:
        raise ConsolidateError("the address of the proxy must start with http://, https:// or socks5://")
    login = urllib3.make_headers(proxy_basic_auth=proxy.auth_decoded_joined, proxy_basic_auth_encoding="utf-8")
    return f"{proxy.scheme}://{proxy.netloc}", login
