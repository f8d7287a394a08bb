"""Which cluster and user kubectl would pick.

The `kubernetes` package merges KUBECONFIG files differently from kubectl, and so can pick another cluster.
"""

import base64
import os
from pathlib import Path
from typing import Any, NoReturn

import yaml
from urllib3.util import parse_url

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.connection import ConnectionFlags, without_credentials
from kubectl_consolidate.sources.files.yaml_documents import GoLoader
from kubectl_consolidate.value import Value

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

Entry = dict[str, Any]

_SECTIONS = ("cluster", "context", "user")
_MOST_NAMES_SHOWN = 8
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_TLS_FIELDS = ("certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify")
# What would otherwise win over the flag.
_OTHER_FORM = {"token": "tokenFile", "client-certificate": "client-certificate-data", "client-key": "client-key-data"}


class Target(Value):
    """One cluster and one user, in kubeconfig form, with the flags applied and every path absolute."""

    context: str  # empty if the flags lead to another server than the context's
    cluster: Entry
    user: Entry


class _Merged(Value):
    """The kubeconfig files as one: each entry by its section and name."""

    current_context: str
    sections: dict[str, dict[str, Entry]]

    def entry(self, section: str, name: object) -> Entry:
        known = self.sections[section]
        if name and str(name) not in known:
            problem = f'the kubeconfig has no {section} "{name}"'
            if known:
                problem += f"; it has {', '.join(sorted(known)[:_MOST_NAMES_SHOWN])}"
            if len(known) > _MOST_NAMES_SHOWN:
                problem += ", ..."
            raise ConsolidateError(problem)
        return dict(known[str(name)]) if name else {}


def choose_target(flags: ConnectionFlags) -> Target:
    paths = _paths(flags)
    merged = _merge(paths)
    name = flags.context or merged.current_context
    context = merged.entry("context", name)
    cluster = merged.entry("cluster", flags.cluster or context.get("cluster"))
    # kubectl accepts a context that names a missing user, for use with --token.
    user = merged.entry("user", flags.user) or dict(merged.sections["user"].get(str(context.get("user")), {}))
    if not (cluster.get("server") or flags.server):
        own = _own_pod() or _no_cluster(paths, merged, name)
        name, cluster, user = own.context, own.cluster, own.user
    elif flags.server or flags.cluster:
        of_context = merged.sections["cluster"].get(str(context.get("cluster")), {})
        name = name if (flags.server or cluster["server"]) == of_context.get("server") else ""
    return Target(name, _with_cluster_flags(cluster, flags), _with_user_flags(user, flags))


def context_namespace(flags: ConnectionFlags) -> str | None:
    """Return the namespace that the context gives to objects that name none."""
    merged = _merge(_paths(flags))
    namespace = merged.entry("context", flags.context or merged.current_context).get("namespace")
    return str(namespace) if namespace else None


def context_names(flags: ConnectionFlags) -> list[str]:
    paths = _paths(flags)
    if names := sorted(_merge(paths).sections["context"]):
        return names
    raise ConsolidateError(f"no kubeconfig with a context at {', '.join(map(str, paths))}: pass --kubeconfig")


def content_of(entry: Entry, field: str) -> bytes:
    """Return a certificate or key, which an entry holds either as data or as the path of a file."""
    if data := entry.get(f"{field}-data"):
        return base64.b64decode(data)
    return Path(entry[field]).read_bytes() if field in entry else b""


def _paths(flags: ConnectionFlags) -> list[Path]:
    if flags.kubeconfig:
        path = Path(flags.kubeconfig).expanduser()
        if not path.exists():
            raise ConsolidateError(f"--kubeconfig {path}: no such file")
        return [path]
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    return [Path(part).expanduser() for part in listed.split(os.pathsep) if part]


def _merge(paths: list[Path]) -> _Merged:
    """Merge the files. The first to set a name, or the current context, wins."""
    current = ""
    sections: dict[str, dict[str, Entry]] = {section: {} for section in _SECTIONS}
    for path in filter(Path.exists, paths):
        document = _read(path)
        try:
            current = current or str(document.get("current-context") or "")
            for section, entries in sections.items():
                for named in document.get(f"{section}s") or ():
                    entries.setdefault(str(named["name"]), _anchored(named.get(section) or {}, path.absolute().parent))
        except (AttributeError, KeyError, TypeError):
            raise ConsolidateError(f"{path} is not a kubeconfig: expected named clusters, contexts and users") from None
    return _Merged(current, sections)


def _read(path: Path) -> Any:
    try:
        return next(yaml.load_all(path.read_bytes(), GoLoader), None) or {}
    except OSError as error:
        raise ConsolidateError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a credential.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise ConsolidateError(f"the kubeconfig {path} is not valid YAML{where}") from None


def _anchored(entry: Entry, folder: Path) -> Entry:
    """Make an entry's paths absolute from the kubeconfig's folder, and drop its empty values."""
    entry = {key: value for key, value in entry.items() if value not in (None, "")}
    entry |= {field: str(folder / entry[field]) for field in _PATH_FIELDS if field in entry}
    if "exec" in entry and os.sep in entry["exec"].get("command", ""):
        entry["exec"] = entry["exec"] | {"command": str(folder / entry["exec"]["command"])}
    return entry


def _own_pod() -> Target | None:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port and (SERVICE_ACCOUNT / "token").exists()):
        return None
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")}
    return Target("in-cluster", cluster, {"tokenFile": str(SERVICE_ACCOUNT / "token")})


def _no_cluster(paths: list[Path], merged: _Merged, context: str) -> NoReturn:
    if context:
        raise ConsolidateError(f'the kubeconfig gives no server for context "{context}"')
    if merged.sections["context"]:
        raise ConsolidateError("the kubeconfig has no current context: choose one with --context")
    looked_in = ", ".join(map(str, paths))
    raise ConsolidateError(f"no kubeconfig with a cluster at {looked_in}: pass --kubeconfig, or read a dump with -f")


def _with_cluster_flags(cluster: Entry, flags: ConnectionFlags) -> Entry:
    if flags.certificate_authority or flags.insecure_skip_tls_verify:
        cluster = {key: value for key, value in cluster.items() if not key.startswith("certificate-authority")}
        cluster["insecure-skip-tls-verify"] = flags.insecure_skip_tls_verify
    if flags.server:
        cluster.pop("tls-server-name", None)
    given = {
        "certificate-authority": _absolute(flags.certificate_authority),
        "tls-server-name": flags.tls_server_name,
        "disable-compression": flags.disable_compression,
    }
    cluster |= {key: value for key, value in given.items() if value}
    server = without_credentials(str(flags.server or cluster["server"]))
    if "://" not in server:
        secure = flags.token or flags.client_certificate or any(map(cluster.get, _TLS_FIELDS))
        server = f"{'https' if secure else 'http'}://{server}"
    try:
        parse_url(server)
    except ValueError:
        raise ConsolidateError(f"{server} is not a valid server address") from None
    return cluster | {"server": server}


def _with_user_flags(user: Entry, flags: ConnectionFlags) -> Entry:
    given = {
        "token": flags.token,
        "username": flags.username,
        "password": flags.password,
        "client-certificate": _absolute(flags.client_certificate),
        "client-key": _absolute(flags.client_key),
        "as": flags.as_user,
        "as-uid": flags.as_uid,
        "as-groups": list(flags.as_groups),
    }
    for field, value in given.items():
        if value:
            user[field] = value
            user.pop(_OTHER_FORM.get(field, ""), None)
    if (user.get("as-groups") or user.get("as-uid")) and not user.get("as"):
        raise ConsolidateError("impersonating a group or a UID needs a user as well: pass --as")
    return user


def _absolute(path: str | None) -> str | None:
    return path and str(Path(path).expanduser().absolute())
