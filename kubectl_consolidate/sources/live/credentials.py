"""From a kubeconfig to headers and clients. The package's loader copies keys to files, and drops impersonation."""

import base64
import json
import math
import os
import shutil
import ssl
import subprocess
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from urllib3 import Retry, make_headers

from kubectl_consolidate.cluster.times import parse_time
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.live.failures import PluginFailed
from kubectl_consolidate.sources.live.jobs import MAX_PARALLEL
from kubectl_consolidate.sources.live.kubeconfig import Entry, Target, content_of
from kubectl_consolidate.sources.live.transport import present, proxy_of, trusting
from kubectl_consolidate.value import Value

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

# Where a plugin's credential has expired on arrival, as with a wrong clock, the plugin is not run for every request.
EXPIRED_REUSE_SECONDS = 30.0

_REDIRECTS_ONLY = Retry(None, connect=0, read=0, other=0, redirect=10, respect_retry_after_header=False)
_STATIC_CREDENTIALS = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")
_EXTENSION = "client.authentication.k8s.io/exec"
_CLUSTER_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")


class Credentials(Value):
    headers: tuple[tuple[str, str], ...]  # A name can repeat.
    certificate: bytes
    expires_at: float
    clients: "dict[bool, ApiClient]"  # By whether they follow redirects, which no single request can choose.


class Login:
    """The current credentials of all threads, renewed as kubectl renews them."""

    def __init__(self, target: Target, interactive: bool, seconds: float | None) -> None:
        self._target = target
        self._interactive = interactive
        self._seconds = seconds  # that a credential plugin may take
        self._lock = threading.Lock()
        self.latest = sign_in(target, interactive, seconds)

    def stop_prompting(self, seconds: float) -> None:
        """Give a plugin no terminal from now on, and only so much time."""
        self._interactive, self._seconds = False, seconds

    def current(self) -> Credentials:
        credentials = self.latest
        if time.time() >= credentials.expires_at:
            self.renew(credentials)
        return self.latest

    def renew(self, stale: Credentials) -> bool:
        """Sign in again, unless another thread just has. Return whether there is anything new to try."""
        with self._lock:
            if self.latest is stale:
                self.latest = sign_in(self._target, self._interactive, self._seconds)
            return (self.latest.headers, self.latest.certificate) != (stale.headers, stale.certificate)


def sign_in(target: Target, interactive: bool = True, seconds: float | None = None) -> Credentials:
    """Run the credential plugin, if there is one, exactly once. Never writes to the kubeconfig."""
    cluster = target.cluster
    try:
        user, expires_at = _static_user(target, interactive, seconds)
        headers = _authorization(user) + _impersonation(target.user)
        verify = not cluster.get("insecure-skip-tls-verify")
        context = trusting(content_of(cluster, "certificate-authority"), verify=verify)
        if certificate := content_of(user, "client-certificate"):
            present(context, certificate, content_of(user, "client-key"))
    except OSError as error:
        raise ConsolidateError(f"cannot use the kubeconfig: {error}") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ConsolidateError(f'the cluster or user of context "{target.context}" is malformed') from None
    if not all(value.isprintable() for _, value in headers):
        raise ConsolidateError("the token or the name to impersonate holds a line break or a control character")
    if expires_at <= time.time():
        expires_at = time.time() + EXPIRED_REUSE_SECONDS
    clients = {redirect: _open_client(cluster, context, redirect=redirect) for redirect in (True, False)}
    return Credentials(tuple(headers), certificate, expires_at, clients)


def _open_client(cluster: Entry, context: ssl.SSLContext, *, redirect: bool) -> "ApiClient":
    from kubernetes.client import ApiClient, Configuration  # slow, and runs on files load this module too

    proxy, proxy_headers = proxy_of(cluster)
    configuration = Configuration(
        host=cluster["server"].rstrip("/"),
        verify_ssl=context.verify_mode != ssl.CERT_NONE,
        tls_server_name=cluster.get("tls-server-name"),
        connection_pool_maxsize=MAX_PARALLEL,
        retries=_REDIRECTS_ONLY if redirect else _REDIRECTS_ONLY.new(redirect=False),
        proxy=proxy,
        no_proxy="",
        proxy_headers=proxy_headers,
        proxy_ssl_context=context,
    )
    configuration.keep_alive = True
    client = ApiClient(configuration)
    # A Configuration takes a key only as a file, and its trust varies with the release of Python.
    client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = context
    return client


def _static_user(target: Target, interactive: bool, seconds: float | None) -> tuple[Entry, float]:
    """Return the user's token or certificate in kubeconfig form, and when that expires."""
    user = target.user
    if not target.cluster["server"].startswith("https://"):
        return {}, math.inf  # Like kubectl, send no credential in the clear.
    if any(field in user for field in _STATIC_CREDENTIALS):
        return user, math.inf
    if "exec" in user:
        return _run_plugin(user["exec"], target.cluster, interactive, seconds)
    if "auth-provider" in user:
        # Refreshing an OIDC token can spend the refresh token, and we would not save its successor.
        return {"token": user["auth-provider"]["config"].get("id-token")}, math.inf
    return user, math.inf


def _authorization(user: Entry) -> list[tuple[str, str]]:
    token, path = user.get("token"), user.get("tokenFile")
    if path and (os.path.exists(path) or not token):  # kubectl prefers the file, which is the one that gets rotated
        token = Path(path).read_text(encoding="utf-8")
    if token:
        return [("Authorization", f"Bearer {token}".strip())]
    login = f"{user['username']}:{user.get('password', '')}" if "username" in user else None
    return list(make_headers(basic_auth=login, basic_auth_encoding="utf-8").items())


def _impersonation(user: Entry) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return [(name, str(value)) for name, value in headers if value]


def _run_plugin(plugin: Entry, cluster: Entry, interactive: bool, seconds: float | None) -> tuple[Entry, float]:
    """Run a credential plugin. The client's own runner only logs a failure, and then connects anonymously."""
    command = plugin["command"]
    prompts = interactive and plugin.get("interactiveMode") != "Never" and os.isatty(0)
    spec: Entry = {"interactive": prompts}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    variables = {entry["name"]: str(entry["value"]) for entry in plugin.get("env") or ()}
    try:
        result = subprocess.run(
            # kubectl looks on the user's own PATH, not on one that the entry sets.
            [shutil.which(command) or command, *map(str, plugin.get("args") or ())],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if prompts else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if interactive else subprocess.DEVNULL,  # a sign-in code must show while the plugin waits
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise PluginFailed(f"the credential plugin {command} gave no answer in {seconds:g}s: sign in first") from None
    except OSError as error:
        hint = " ".join(plugin.get("installHint", "").split())
        raise PluginFailed(f"cannot run the credential plugin {command}: {error.strerror}. {hint}".strip()) from None
    if result.returncode:
        raise PluginFailed(f"the credential plugin {command} failed with exit status {result.returncode}")
    try:
        return _read_status(json.loads(result.stdout)["status"])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise PluginFailed(f"the credential plugin {command} printed no token or certificate") from None


def _cluster_info(cluster: Entry) -> Entry:
    info = {field: cluster[field] for field in _CLUSTER_FIELDS if field in cluster}
    if authority := content_of(cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    extensions = {entry["name"]: entry["extension"] for entry in cluster.get("extensions") or ()}
    return info | {"config": extensions.get(_EXTENSION)}


def _read_status(status: Entry) -> tuple[Entry, float]:
    user = {"token": status["token"]} if status.get("token") else {}
    if not user or status.get("clientCertificateData"):
        user["client-certificate-data"] = base64.b64encode(status["clientCertificateData"].encode())
        user["client-key-data"] = base64.b64encode(status["clientKeyData"].encode())
    expiry = status.get("expirationTimestamp")
    return user, parse_time(expiry) if expiry else math.inf
