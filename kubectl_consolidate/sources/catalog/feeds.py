"""Fetches a vendor's public JSON feed, without credentials."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from urllib3 import PoolManager, ProxyManager, Timeout, exceptions
from urllib3.contrib.socks import SOCKSProxyManager
from urllib3.util import parse_url

from kubectl_consolidate.cluster.meta import MIB
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.live.failures import root_cause
from kubectl_consolidate.sources.live.transport import proxy_of, trusting
from kubectl_consolidate.value import Value

MAX_MIB = 32  # of one reply, unpacked. The largest real one has 3
_TIMEOUT = Timeout(connect=10, read=60)


class FeedError(Exception):
    """What is wrong with the feed that is being read."""


class Feeds(Value):
    """The way to the feeds: through the proxy that the environment names, if any."""

    progress: Callable[[str], None]
    mirror: str = ""  # https://HOST/PATH is asked for as MIRROR/HOST/PATH

    @contextmanager
    def read(self, url: str, what: str) -> Iterator[Any]:
        """Yield the JSON at a percent-encoded address. A lookup that fails in the block is a change of its shape."""
        self.progress(f"Reading {what}")
        parts = parse_url(url)
        address = f"{self.mirror.rstrip('/')}/{parts.host}{parts.request_uri}" if self.mirror else url
        try:
            document = _decoded(self._download(address, what))
            try:
                yield document
            except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
                raise FeedError(f"the reply has a shape that this release does not know ({error!r:.80})") from None
        except FeedError as error:
            raise ConsolidateError(f"cannot read {what}: {error}; nothing was saved") from None

    def _download(self, address: str, what: str) -> bytearray:
        host, body = address.split("/")[2], bytearray()
        headers = {"Accept-Encoding": "gzip"}
        try:
            with (
                _open_pool(address) as pool,
                pool.request(
                    "GET", address, headers=headers, timeout=_TIMEOUT, retries=False, preload_content=False
                ) as reply,
            ):
                if reply.status != 200:
                    raise FeedError(f"{host} answered with status {reply.status}")
                while piece := reply.read(MIB // 4):
                    body += piece
                    if len(body) > MAX_MIB * MIB:
                        raise FeedError(f"the reply is larger than {MAX_MIB} MiB")
                    self.progress(f"Reading {what}: {len(body) / MIB:.1f} MiB")
        except (exceptions.ProtocolError, exceptions.DecodeError):
            raise FeedError(f"the reply from {host} is cut short or damaged") from None
        except exceptions.HTTPError as error:
            cause = root_cause(error)
            way = " through the proxy" if isinstance(error, exceptions.ProxyError) else ""
            raise FeedError(f"no answer from {host}{way} ({getattr(cause, 'strerror', None) or cause})") from None
        return body


def _decoded(body: bytearray) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise FeedError("the reply is cut short, or is not JSON" if body.strip() else "the reply is empty") from None


def _open_pool(address: str) -> PoolManager:
    tls = trusting(b"", verify=True)
    proxy, headers = proxy_of({"server": address})
    if proxy.startswith("socks"):
        return SOCKSProxyManager(proxy, ssl_context=tls)
    if proxy:
        return ProxyManager(proxy, proxy_headers=headers, proxy_ssl_context=tls, ssl_context=tls)
    return PoolManager(ssl_context=tls)
