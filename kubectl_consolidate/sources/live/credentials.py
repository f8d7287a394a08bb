"""From a kubeconfig entry to TLS settings and request headers."""

import base64
import json
import os
import subprocess
import sys
from typing import Any, cast
from urllib.parse import quote, urlsplit
from urllib.request import getproxies_environment

from kubernetes.client import Configuration
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import KubeConfigLoader

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.live.kubeconfig import Entry, Target
from kubectl_consolidate.value import Value

_STATIC_CREDENTIALS = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"


class Credentials(Value):
    configuration: Any  # the kubernetes client's
    headers: tuple[tuple[str, str], ...]  # a name can repeat


def sign_in(target: Target, *, interactive: bool = True) -> Credentials:
    """Runs the credential plugin, if there is one, exactly once. Never writes to the kubeconfig."""
    server = target.cluster["server"]
    configuration = Configuration()
    try:
        # Like kubectl, send no credential in the clear.
        user = _static_user(target, interactive) if server.startswith("https://") else {}
        # The public load_kube_config_from_dict hides the token, so its undocumented loader is used.
        loader = cast(Any, KubeConfigLoader)(_minimal_kubeconfig(target.cluster, user), active_context="chosen")
        loader.load_and_set(configuration)
        # The name under which the configuration holds the token differs between releases.
        headers = [("Authorization", loader.token.strip())] if hasattr(loader, "token") else []
        headers += _impersonation(target.user)
        configuration.proxy = target.cluster.get("proxy-url") or _proxy_from_environment(server)
    except (ConfigException, OSError) as error:
        raise ConsolidateError(f"cannot use the kubeconfig: {error}") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ConsolidateError(f'the cluster or user of context "{target.context}" is malformed') from None
    if not all(value.isprintable() for _, value in headers):
        raise ConsolidateError("the token or the name to impersonate holds a line break or a control character")
    configuration.no_proxy = None
    return Credentials(configuration, tuple(headers))


def _minimal_kubeconfig(cluster: Entry, user: Entry) -> Entry:
    return {
        "clusters": [{"name": "chosen", "cluster": cluster}],
        "users": [{"name": "chosen", "user": user}],
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
    }


def _static_user(target: Target, interactive: bool) -> Entry:
    user = dict(target.user)
    plugin, provider = user.pop("exec", None), user.pop("auth-provider", None)
    if any(field in user for field in _STATIC_CREDENTIALS):
        return user
    if plugin:
        return _run_plugin(plugin, target.cluster, interactive)
    # Refreshing an OIDC token can spend the refresh token, and we would not save its successor.
    return {"token": provider["config"].get("id-token")} if provider else user


def _run_plugin(plugin: Entry, cluster: Entry, interactive: bool) -> Entry:
    """The client's own runner only logs a failure, and then sends the request anonymously."""
    command = plugin["command"]
    prompts = interactive and plugin.get("interactiveMode") != "Never" and os.isatty(0)
    spec: Entry = {"interactive": prompts}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    variables = {entry["name"]: str(entry["value"]) for entry in plugin.get("env") or ()}
    try:
        result = subprocess.run(
            [command, *map(str, plugin.get("args") or ())],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if prompts else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            # A person at a terminal must see a sign-in prompt while the plugin waits.
            stderr=None if interactive and sys.stderr.isatty() else subprocess.PIPE,
            errors="replace",
        )
    except OSError as error:
        hint = " ".join(plugin.get("installHint", "").split())
        raise ConsolidateError(
            f"cannot run the credential plugin {command}: {error.strerror}. {hint}".strip()
        ) from None
    if result.returncode:
        said = " ".join((result.stderr or "").split()) or f"exit status {result.returncode}"
        raise ConsolidateError(f"the credential plugin {command} failed: {said}")
    return _user_from_output(result.stdout, command)


def _cluster_info(cluster: Entry) -> Entry:
    extensions = {entry["name"]: entry["extension"] for entry in cluster.get("extensions") or ()}
    return {key: value for key, value in cluster.items() if key != "extensions"} | {
        "config": extensions.get(_EXEC_EXTENSION)
    }


def _user_from_output(output: str, command: str) -> Entry:
    try:
        status = json.loads(output)["status"]
        user = {"token": status["token"]} if status.get("token") else {}
        if not user or status.get("clientCertificateData"):
            user["client-certificate-data"] = base64.b64encode(status["clientCertificateData"].encode())
            user["client-key-data"] = base64.b64encode(status["clientKeyData"].encode())
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ConsolidateError(f"the credential plugin {command} printed no token or certificate") from None
    return user


def _impersonation(user: Entry) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return [(name, str(value)) for name, value in headers if value]


def _proxy_from_environment(server: str) -> str | None:
    """Releases of the client disagree on the proxy variables, so decide as kubectl does."""
    url, proxies = urlsplit(server), getproxies_environment()
    proxy = None if url.hostname in ("localhost", "127.0.0.1", "::1") else proxies.get(url.scheme)
    # should_bypass_proxies is requests' function, which the client passes on without documenting it.
    if not proxy or should_bypass_proxies(server, no_proxy=proxies.get("no", "")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
