"""From a kubeconfig entry to request headers and a pool of connections, renewed as kubectl renews them."""

import math
import os
import threading
import time
from dataclasses import replace
from urllib.parse import quote

import urllib3
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_kube_config_from_dict

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.live import tls
from kubectl_consolidate.sources.live.exec_plugin import run_plugin
from kubectl_consolidate.sources.live.kubeconfig import Entry, Target, content_of
from kubectl_consolidate.sources.live.route import open_pool
from kubectl_consolidate.value import Value

# Where a plugin's credential has expired on arrival, as with a wrong clock, the plugin is not run for every request.
EXPIRED_REUSE_SECONDS = 30.0

_TOKEN_FIELDS = ("token", "tokenFile", "username", "password")
_STATIC_CREDENTIALS = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")


class Credentials(Value):
    headers: tuple[tuple[str, str], ...]  # A name can repeat.
    certificate: bytes
    expires_at: float
    pool: urllib3.PoolManager  # Its connections show the certificate.


class Login:
    """The current credentials of all threads."""

    def __init__(self, target: Target, *, interactive: bool) -> None:
        self._target = target
        self._interactive = interactive
        self._lock = threading.Lock()
        self.latest = sign_in(target, interactive=interactive)

    def stop_prompting(self, seconds: float) -> None:
        """From now on, a plugin gets no terminal and only so much time."""
        self._interactive, self._target = False, replace(self._target, sign_in_seconds=seconds)

    def current(self) -> Credentials:
        credentials = self.latest
        if time.time() >= credentials.expires_at:
            self.renew(credentials)
        return self.latest

    def renew(self, stale: Credentials) -> bool:
        """Signs in again, unless another thread just has. Returns whether there is anything new to try."""
        with self._lock:
            if self.latest is stale:
                self.latest = sign_in(self._target, interactive=self._interactive)
            return (self.latest.headers, self.latest.certificate) != (stale.headers, stale.certificate)


def sign_in(target: Target, *, interactive: bool = True) -> Credentials:
    """Runs the credential plugin, if there is one, exactly once. Never writes to the kubeconfig."""
    cluster = target.cluster
    try:
        user, expires_at = _static_user(target, interactive)
        headers = _authorization(user) + _impersonation(target.user)
        verify = not cluster.get("insecure-skip-tls-verify")
        context = tls.trusting(content_of(cluster, "certificate-authority"), verify=verify)
        if certificate := content_of(user, "client-certificate"):
            tls.present(context, certificate, content_of(user, "client-key"))
    except (ConfigException, OSError) as error:
        raise ConsolidateError(f"cannot use the kubeconfig: {error}") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ConsolidateError(f'the cluster or user of context "{target.context}" is malformed') from None
    if not all(value.isprintable() for _, value in headers):
        raise ConsolidateError("the token or the name to impersonate holds a line break or a control character")
    if expires_at <= time.time():
        expires_at = time.time() + EXPIRED_REUSE_SECONDS
    return Credentials(tuple(headers), certificate, expires_at, open_pool(cluster, context))


def _static_user(target: Target, interactive: bool) -> tuple[Entry, float]:
    user = target.user
    if not target.cluster["server"].startswith("https://"):
        return {}, math.inf  # Like kubectl, send no credential in the clear.
    if any(field in user for field in _STATIC_CREDENTIALS):
        return user, math.inf
    if "exec" in user:
        return run_plugin(user["exec"], target.cluster, interactive=interactive, seconds=target.sign_in_seconds)
    if "auth-provider" in user:
        # Refreshing an OIDC token can spend the refresh token, and we would not save its successor.
        return {"token": user["auth-provider"]["config"].get("id-token")}, math.inf
    return user, math.inf


def _authorization(user: Entry) -> list[tuple[str, str]]:
    """The client is given no key, because it would copy that to a file that lasts as long as the run."""
    given = {field: user[field] for field in _TOKEN_FIELDS if field in user}
    if os.path.exists(given.get("tokenFile", "")):
        given.pop("token", None)  # kubectl prefers the file, which is the one that gets rotated
    kubeconfig = {
        "clusters": [{"name": "chosen", "cluster": {}}],
        "users": [{"name": "chosen", "user": given}],
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
    }
    configuration = Configuration()
    load_kube_config_from_dict(kubeconfig, "chosen", configuration, persist_config=False)  # type: ignore[no-untyped-call]
    # The name under which the configuration holds the token differs between releases.
    return [("Authorization", value.strip()) for value in set(configuration.api_key.values())]


def _impersonation(user: Entry) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return [(name, str(value)) for name, value in headers if value]
