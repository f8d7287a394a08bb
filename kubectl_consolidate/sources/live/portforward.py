"""One HTTP request to a pod, through the API server's port-forward.

The client's own drops impersonation, chooses its own proxy and trust, has no timeout, and fails in another thread.
"""

import http.client
import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import urllib3
import websocket

from kubectl_consolidate.sources.live import failures
from kubectl_consolidate.sources.live.api import Api
from kubectl_consolidate.sources.live.failures import Unavailable

_PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERROR = 0, 1
_PORT_BYTES = 2  # each channel opens with the port's number


def get_from_pod(api: Api, pod_path: str, port: int, path: str, *, timeout: float) -> bytes:
    forward = f"{pod_path}/portforward"
    try:
        with _open_websocket(api, f"{forward}?ports={port}", timeout) as connection:
            request = f"GET {path} HTTP/1.1\r\nHost: localhost:{port}\r\nConnection: close\r\n\r\n"
            connection.send_binary(bytes([_DATA]) + request.encode())
            with http.client.HTTPResponse(_Tunnel(connection)) as response:  # type: ignore[arg-type]
                response.begin()
                if response.status != 200:
                    raise Unavailable(f"the pod answered {response.status}")
                return response.read()
    except websocket.WebSocketBadStatusException as error:
        message = failures.status_message(error.resp_body or b"")
        raise failures.refusal(error.status_code, message, server=api.server, path=forward) from None
    except urllib3.exceptions.HTTPError as error:
        raise failures.broken_connection(error, server=api.server, path=forward) from None
    except (websocket.WebSocketTimeoutException, TimeoutError):
        raise failures.TimedOut("timed out") from None
    except (websocket.WebSocketException, http.client.HTTPException, OSError):
        raise Unavailable("cut off") from None


@contextmanager
def _open_websocket(api: Api, path: str, timeout: float) -> Iterator[websocket.WebSocket]:
    """Connect as requests do, and only then hand over to the library, which would choose its own proxy and trust."""
    credentials, url = api.login.current(), urllib3.util.parse_url(api.server)
    pool: Any = credentials.clients[False].rest_client.pool_manager.connection_from_url(api.server)
    first_hop = pool.proxy or pool
    connection = pool.ConnectionCls(host=first_hop.host, port=first_hop.port, timeout=timeout, **pool.conn_kw)
    if pool.proxy:
        connection.set_tunnel(url.host, url.port or pool.port, pool.proxy_headers, pool.proxy.scheme)
    address, headers = f"ws{api.server.removeprefix('http')}{path}", list(map(": ".join, credentials.headers))
    with closing(connection):
        connection.connect()
        yield websocket.create_connection(
            address, timeout, socket=connection.sock, header=headers, subprotocols=[_PROTOCOL], redirect_limit=0
        )


class _Tunnel(io.RawIOBase):
    """The data channel, as enough of a socket for http.client to read."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._opened: set[int] = set()
        self._unread = b""

    def makefile(self, _mode: str) -> io.BufferedIOBase:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._unread:
            opcode, frame = self._connection.recv_data()
            if opcode == websocket.ABNF.OPCODE_CLOSE:
                return 0
            if frame:
                self._receive(frame[0], frame[1:])
        chunk, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def _receive(self, channel: int, payload: bytes) -> None:
        if channel not in self._opened:
            self._opened.add(channel)
            payload = payload[_PORT_BYTES:]
        if channel == _ERROR and payload:
            raise Unavailable(" ".join(payload.decode(errors="replace").split())[-120:])
        self._unread = payload
