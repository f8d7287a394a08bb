"""A stand-in for the API server on loopback, for what a real one will not do on request: fail, and reach a pod."""

import base64
import gzip
import hashlib
import json
import re
import ssl
import threading
import time
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from websocket import ABNF

from tests.support.tls import write_kubeconfig

_WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_POD_ROUTE = re.compile(r".*/([^/:]+)(?::\d+/proxy/metrics|/portforward)|/portForward/[^/]+/([^/]+)")


class Request(NamedTuple):
    path: str
    query: dict
    headers: object


def plural(kind):
    return kind.lower() + ("es" if kind.endswith("s") else "s")


def status(code, message="", **headers):
    """A fault: answer with this failure."""
    return lambda handler: handler.reply({"kind": "Status", "code": code, "message": message}, code, headers)


def cut(handler):
    """A fault: hang up halfway through the body."""
    handler.truncates = True
    handler.serve()


def hang(handler):
    """A fault: never answer."""
    handler.server.stopping.wait(30)
    handler.close_connection = True


def succeed(handler):
    handler.serve()


class StandIn(ThreadingHTTPServer):
    """`faults` holds, by the last part of a path, what to do with each of the next requests for it."""

    def __init__(self, folder, certificate, key, objects=()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.folder, self.certificate = folder, certificate
        self.objects = list(objects)
        self.metrics = {}  # text, by pod name
        self.faults = defaultdict(list)
        self.tokens = {"secret"}
        self.delay = 0
        self.requests = []
        self.busy = []
        self.most_at_once = 0
        self.stopping = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def finish_request(self, request, address):
        # Clients hang up on purpose, and refuse the certificate on purpose.
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) as secure:
            super().finish_request(secure, address)

    def kubeconfig(self, **user):
        return write_kubeconfig(self.folder / "kubeconfig", self.url, self.certificate, **(user or {"token": "secret"}))

    def always(self, ending, fault):
        self.faults[ending] = [fault] * 100

    def asked_for(self, ending):
        return [request for request in self.requests if request.path.endswith(ending)]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    truncates = False

    def log_message(self, *_):
        pass

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        self.route, self.query = url.path, dict(parse_qsl(url.query))
        server.requests.append(Request(self.route, self.query, self.headers))
        server.busy.append(self)
        server.most_at_once = max(server.most_at_once, len(server.busy))
        time.sleep(server.delay)
        server.busy.remove(self)
        if server.tokens and self.headers.get("Authorization", "").removeprefix("Bearer ") not in server.tokens:
            return status(401, "Unauthorized")(self)
        faults = server.faults[self.route.rpartition("/")[2]]
        return (faults.pop(0) if faults else succeed)(self)

    def serve(self):
        parts = self.route.strip("/").split("/")
        if match := _POD_ROUTE.fullmatch(self.route):
            text = self.server.metrics[match[1] or match[2]].encode()
            self.reply(text) if "/proxy/" in self.route else self._forward_port(text)
        elif parts == ["apis"]:
            served = {raw["apiVersion"] for raw in self.server.objects if "/" in raw["apiVersion"]}
            versions = defaultdict(list)
            for group, version in sorted(each.split("/") for each in served):
                versions[group].append({"version": version})
            self.reply({"groups": [{"name": group, "versions": each} for group, each in versions.items()]})
        elif parts[0] == "apis" and len(parts) == 3:
            kinds = {raw["kind"] for raw in self.server.objects if raw["apiVersion"] == "/".join(parts[1:])}
            self.reply({"resources": [{"kind": kind, "name": plural(kind)} for kind in kinds]})
        elif parts[-2] == "leases":
            found = [raw for raw in self._objects("leases") if raw["metadata"]["name"] == parts[-1]]
            self.reply(found[0]) if found else status(404)(self)
        else:
            self._list(parts[-1])

    def reply(self, body, code=200, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(code)
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            data = gzip.compress(data, 1)
            self.send_header("Content-Encoding", "gzip")
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if self.truncates else data)
        self.close_connection = self.truncates

    def _objects(self, name):
        return [raw for raw in self.server.objects if plural(raw["kind"]) == name]

    def _list(self, name):
        items = [raw for raw in self._objects(name) if self._selects(raw)]
        start = int(self.query.get("continue", 0))
        end = start + int(self.query.get("limit", len(items)))
        metadata = {"resourceVersion": "1"}
        if end < len(items):
            metadata |= {"continue": str(end), "remainingItemCount": len(items) - end}
        bare = [{key: raw[key] for key in raw.keys() - {"kind", "apiVersion"}} for raw in items[start:end]]
        self.reply({"metadata": metadata, "items": bare})

    def _selects(self, raw):
        known = {
            **raw["metadata"].get("labels", {}),
            "status.phase": raw.get("status", {}).get("phase"),
            "source": raw.get("source", {}).get("component"),
        }
        terms = f"{self.query.get('labelSelector', '')},{self.query.get('fieldSelector', '')}".split(",")
        return all(known.get(key) == value for key, value in (term.split("=") for term in terms if term))

    def _forward_port(self, text):
        """As a kubelet does: a data and an error channel, each opening with the port's number."""
        accept = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + _WEBSOCKET_GUID).encode()).digest()
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(accept).decode())
        self.send_header("Sec-WebSocket-Protocol", "v4.channel.k8s.io")
        self.end_headers()
        port = int(self.query.get("ports") or self.query["port"]).to_bytes(2, "little")
        self._send_frame(0, port)
        self._send_frame(1, port)
        length = self.rfile.read(2)[1] & 0x7F
        mask = self.rfile.read(4)
        assert ABNF.mask(mask, self.rfile.read(length)).startswith(b"\0GET /metrics HTTP/1.1\r\n")
        response = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(text), text)
        if not text:
            self._send_frame(1, b"connection refused")
        for start in range(0, len(response) // (2 if self.truncates else 1), 1024):
            self._send_frame(0, response[start : start + 1024])
        self.close_connection = True

    def _send_frame(self, channel, data):
        self.wfile.write(ABNF(fin=1, opcode=ABNF.OPCODE_BINARY, mask_value=0, data=bytes([channel]) + data).format())
