"""What can stand between a client and a server on loopback. Each relays to its one server, whatever is asked for."""

import base64
import select
import socket
import ssl
import threading
from contextlib import suppress
from socketserver import ThreadingTCPServer


def server_tls(certificate, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


class Relay(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 32

    def __init__(self, upstream_url, tls=None):
        super().__init__(("127.0.0.1", 0), None)
        self.upstream = ("127.0.0.1", int(upstream_url.rpartition(":")[2]))
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.tls = tls
        self.asked_for = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, _address):
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) if self.tls else request as client:
            if self.admits(client):
                with self.dial() as server:
                    _copy_both_ways(client, server)

    def admits(self, _client):
        return True

    def dial(self):
        return socket.create_connection(self.upstream)


class Front(Relay):
    """Shows a certificate of its own, or speaks plain HTTP as `kubectl proxy` does."""

    def dial(self):
        return ssl._create_unverified_context().wrap_socket(super().dial())


class HttpProxy(Relay):
    login = None

    def admits(self, client):
        with client.makefile("rb") as lines:
            head = b"".join(iter(lambda: lines.readline().lstrip(b"\r\n"), b""))
        if self.login and base64.b64encode(self.login.encode()) not in head:
            client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            return False
        self.asked_for.append(head.split()[1].decode().rpartition(":")[0])
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return True


class SocksProxy(Relay):
    login = None

    def admits(self, client):
        def counted():
            return client.recv(client.recv(1)[0])

        client.recv(1), counted()
        client.sendall(b"\5\2" if self.login else b"\5\0")
        if self.login:
            client.recv(1)
            accepted = b":".join([counted(), counted()]).decode() == self.login
            client.sendall(b"\1\0" if accepted else b"\1\1")
            if not accepted:
                return False
        by_name = client.recv(4)[3] == 3
        self.asked_for.append(counted().decode() if by_name else socket.inet_ntoa(client.recv(4)))
        client.recv(2)
        client.sendall(b"\5\0\0\1" + bytes(6))
        return True


def proxy_for(scheme, server, login=None):
    """An https proxy shows the server's own certificate, so that one authority serves both."""
    tls = server_tls(server.certificate, server.certificate.with_suffix(".key")) if scheme == "https" else None
    proxy = (SocksProxy if scheme == "socks5" else HttpProxy)(server.url, tls)
    proxy.login = login
    return proxy


def _copy_both_ways(one, other):
    peers = {one: other, other: one}
    for side in peers:
        side.setblocking(False)  # a TLS record that holds no data must not stall the other direction
    while True:
        for side in select.select(list(peers), [], [])[0]:
            with suppress(ssl.SSLWantReadError):
                data = side.recv(65536)
                if not data:
                    return
                peers[side].setblocking(True)
                peers[side].sendall(data)
                peers[side].setblocking(False)
