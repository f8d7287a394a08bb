"""The way to the API server: direct, or through the one proxy that serves every request."""

import ipaddress
import os
import socket
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import urllib3
from urllib3.util import Url, parse_url

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.live.kubeconfig import Entry

MAX_PARALLEL = 4


def choose_proxy(cluster: Entry) -> str | None:
    """Python's libraries read the proxy variables in other ways than Go, so this follows Go's httpproxy."""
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


def open_pool(cluster: Entry, tls: ssl.SSLContext) -> urllib3.PoolManager:
    settings: Entry = {"ssl_context": tls, "server_hostname": cluster.get("tls-server-name"), "maxsize": MAX_PARALLEL}
    try:
        proxy = parse_url(choose_proxy(cluster) or "")
    except ValueError:  # its message would show the password
        raise ConsolidateError("the address of the proxy is not a valid URL") from None
    if not proxy.url:
        return urllib3.PoolManager(**settings)
    user, _, password = map(unquote, (proxy.auth or "").partition(":"))
    if proxy.scheme in ("socks5", "socks5h"):
        from urllib3.contrib.socks import SOCKSProxyManager

        # With socks5h the proxy resolves the server's name, as it always does for kubectl.
        return SOCKSProxyManager(f"socks5h://{proxy.netloc}", user or None, password or None, **settings)
    if proxy.scheme not in ("http", "https") or not proxy.host:
        raise ConsolidateError("the address of the proxy must start with http://, https:// or socks5://")
    login = f"{user}:{password}".encode().decode("latin-1") if proxy.auth else None
    return urllib3.ProxyManager(
        f"{proxy.scheme}://{proxy.netloc}",
        proxy_headers=urllib3.make_headers(proxy_basic_auth=login),
        proxy_ssl_context=tls,
        **settings,
    )


def open_socket(manager: urllib3.PoolManager, server: str, timeout: float) -> socket.socket:
    """Returns a connection of the caller's own, made just as the manager makes those of its requests."""
    url = parse_url(server)
    pool: Any = manager.connection_from_url(server)
    first_hop = pool.proxy or pool
    connection = pool.ConnectionCls(host=first_hop.host, port=first_hop.port, timeout=timeout, **pool.conn_kw)
    if pool.proxy:
        connection.set_tunnel(url.host, url.port or pool.port, pool.proxy_headers, pool.proxy.scheme)
    connection.connect()
    opened: socket.socket = connection.sock
    return opened
