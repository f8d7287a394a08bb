"""The way to a server: direct or through a proxy, with TLS settings that are the same on every release of Python."""

import ipaddress
import os
import re
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from urllib3.util import Url, create_urllib3_context, make_headers, parse_url

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.live.kubeconfig import Entry

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]*-----END CERTIFICATE-----")
# Where Debian, Red Hat, SUSE and macOS keep the authorities that they trust.
SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


def trusting(authorities: bytes, *, verify: bool) -> ssl.SSLContext:
    """Return a context that trusts the given PEM certificates, or the system's if there are none."""
    context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if verify else ssl.CERT_NONE)
    # Go trusts any certificate that it is given, root or not, and does not ask for key identifiers or key usage.
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        return context
    if not authorities:
        _trust_the_system(context)
        return context
    for block in _CERTIFICATE.findall(authorities):
        with suppress(ssl.SSLError):  # kubectl passes over a damaged block
            context.load_verify_locations(cadata=block.decode())
    if not context.cert_store_stats()["x509"]:
        raise ConsolidateError("the cluster's certificate authority holds no certificate in PEM format")
    return context


def _trust_the_system(context: ssl.SSLContext) -> None:
    context.load_default_certs()
    # The krew archive's OpenSSL looks in the folder where it was built, unless SSL_CERT_FILE is set.
    if not ssl.get_default_verify_paths().cafile and (bundle := next(filter(os.path.isfile, SYSTEM_BUNDLES), None)):
        with suppress(OSError):  # an empty or unreadable bundle adds no trust
            context.load_verify_locations(bundle)


def present(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """Make the context show a client certificate."""
    try:
        with _as_path(certificate) as certificate_path, _as_path(key) as key_path:
            context.load_cert_chain(certificate_path, key_path, password="")
    except OSError:  # not always an SSLError, since OpenSSL has tried to seek in the pipe
        raise ConsolidateError("the client certificate and key are not a matching, unencrypted PEM pair") from None


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    """Give a path, since ssl loads a key only from one. That of a pipe keeps it off the disk, however the run ends."""
    if os.name == "nt":
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "pem").write_bytes(content)
            yield os.path.join(folder, "pem")
        return
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb", buffering=0) as pipe:
            os.set_blocking(writing, False)  # what overfills a pipe is no key, and must not hang us
            pipe.write(content)
        yield f"/dev/fd/{reading}"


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
    login = make_headers(proxy_basic_auth=proxy.auth_decoded_joined, proxy_basic_auth_encoding="utf-8")
    return f"{proxy.scheme}://{proxy.netloc}", login
