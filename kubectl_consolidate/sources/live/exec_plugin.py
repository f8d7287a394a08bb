"""Running a credential plugin. The client's own runner only logs a failure, and then connects anonymously."""

import base64
import json
import math
import os
import shutil
import subprocess

from kubectl_consolidate.cluster.times import parse_time
from kubectl_consolidate.sources.live.failures import PluginFailed
from kubectl_consolidate.sources.live.kubeconfig import Entry, content_of

_EXTENSION = "client.authentication.k8s.io/exec"
_CLUSTER_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")


def run_plugin(
    plugin: Entry, cluster: Entry, *, interactive: bool, seconds: float | None = None
) -> tuple[Entry, float]:
    """Returns what the plugin gave, as a user in kubeconfig form, and when that expires."""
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
