"""Tab completion. Every script asks `kubectl-consolidate __complete`, so none goes stale on an upgrade."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import click

from kubectl_consolidate.cli.commands import (
    COMMANDS,
    flags_by_spelling,
    parse,
    summaries,
    take_command,
    take_first_argument,
)
from kubectl_consolidate.cli.flags import WHAT_IF_VALUES
from kubectl_consolidate.errors import ConsolidateError

if TYPE_CHECKING:
    from kubectl_consolidate.cli.options import Options

# In a checkout these are links to completions/; a wheel holds copies.
SCRIPTS = {
    "kubectl": "kubectl_complete-consolidate",
    "bash": "kubectl-consolidate.bash",
    "zsh": "kubectl-consolidate.zsh",
    "fish": "kubectl-consolidate.fish",
}
# The last line of an answer: a sum of these, as kubectl defines them.
FILES, NO_SPACE, NO_FILES = 0, 2, 4
_TIMEOUT = "3s"
_WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "Pod")

# A mapping holds descriptions, and None stands for file names. Those that do not start as typed are dropped later.
Candidates = Mapping[str, str] | Iterable[str] | None


def print_script(_options: "Options", shell: str) -> None:
    with open(os.path.join(os.path.dirname(__file__), "data", SCRIPTS[shell]), encoding="utf-8") as script:
        click.echo(script.read(), nl=False)


def answer(words: Sequence[str]) -> str:
    """Return a candidate on each line, with a tab before its description, then a colon and what the shell should do."""
    try:
        candidates, prefix = _candidates(words[:-1], words[-1] if words else "")
    except (ConsolidateError, OSError):
        candidates, prefix = (), ""  # an error message would land in the middle of the user's command line
    if candidates is None:
        return f":{FILES}\n"
    described = candidates if isinstance(candidates, Mapping) else dict.fromkeys(candidates, "")
    # Names from a file were never checked by an API server, and the shell will put them on the command line.
    matches = [word for word in described if word.startswith(prefix) and _is_plain(word)]
    unfinished = matches and all(word.endswith("=") for word in matches)
    lines = [f"{word}\t{described[word]}".rstrip() for word in matches]
    return "\n".join([*lines, f":{NO_FILES + (NO_SPACE if unfinished else 0)}\n"])


def _is_plain(word: str) -> bool:
    return all(char.isalnum() or char in "-_.:/=@+," for char in word)


def _candidates(before: Sequence[str], typed: str) -> tuple[Candidates, str]:
    """Return the candidates, and the start that they must have."""
    given, rest = take_command(before)
    is_named = given not in (None, "help")
    name = given if given and is_named else "version"  # It has only the global flags.
    if name not in COMMANDS:
        return (), typed
    flags = flags_by_spelling(COMMANDS[name].params)
    if rest and rest[-1] in flags and not flags[rest[-1]].is_flag:
        return _values(flags[rest[-1]], name, rest[:-1], typed), typed
    spelling, equals, value = typed.partition("=")
    if equals and spelling in flags:
        return _values(flags[spelling], name, rest, value), value
    if typed.startswith("-"):
        first_sentences = {
            spelling: (flag.help or "").partition(". ")[0].rstrip(".") for spelling, flag in flags.items()
        }
        return {**first_sentences, "--help": "Show the help"}, typed
    if commands := summaries(name if is_named else ""):
        return commands, typed
    argument = next((param for param in COMMANDS[name].params if isinstance(param, click.Argument)), None)
    if argument is None or (argument.nargs == 1 and take_first_argument(rest)[0]):
        return (), typed
    return _values(argument, name, rest, typed), typed


def _values(param: click.Parameter, command: str, words: Sequence[str], typed: str) -> Candidates:
    """Return what a flag or an argument can take. `words` are the others on the line, without the command's name."""
    if (param.metavar or param.human_readable_name) in ("FILE", "PATH", "[SNAPSHOT...]", "[OLD"):
        return None
    if isinstance(param.type, click.Choice):
        return param.type.choices
    match param.name:
        case "format":
            return COMMANDS[command].formats
        case "sort_by":
            return COMMANDS[command].sort_fields
        case "feature_gates":
            return WHAT_IF_VALUES["feature-gates"]
        case "what_ifs":
            return _what_ifs(typed)
        case "codes" | "allowed":
            from kubectl_consolidate.findings.explained import EXPLAINED, GATE_CODES

            return sorted(EXPLAINED) if param.name == "codes" else GATE_CODES
    from kubectl_consolidate.cli.options import Options

    values = parse(command, words, is_unfinished=True).params
    options = Options.take_from({name: value for name, value in values.items() if value is not None})
    already = (values.get(param.name or "") or ()) if param.nargs != 1 else ()
    return [word for word in _names_for(param.name, options, typed) if word not in already]


def _what_ifs(typed: str) -> list[str]:
    key, equals, started = typed.partition("=")
    if not equals:
        return [f"{key}=" for key in WHAT_IF_VALUES]
    if key in ("manifest", "delete"):
        from glob import escape, glob

        return [f"{key}={path}" for path in sorted(glob(f"{escape(started)}*"))]
    return [f"{key}={value}" for value in WHAT_IF_VALUES.get(key, ())]


def _names_for(param: str | None, options: "Options", typed: str) -> list[str]:
    """Return the names that a flag or an argument can take, from the cluster or the kubeconfig."""
    match param:
        case "nodes":
            kind = "node/" if typed.startswith("node/") else ""
            return [kind + name for name in _objects("Node", options)]
        case "target" | "targets":
            return _nodes_or_workloads(options, typed)
        case "namespace":
            return _objects("Namespace", options)
        case "pools":
            return _objects("NodePool", options)
        case "min_price_improvements":
            return [f"{pool}=" for pool in _objects("NodePool", options)]
        case "context" | "cluster" | "user":
            return _kubeconfig_section(f"{param}s", options)
        case "contexts":
            earlier = typed.split(",")[:-1]
            return [",".join([*earlier, name]) for name in _kubeconfig_section(param, options) if name not in earlier]
    return []


def _nodes_or_workloads(options: "Options", typed: str) -> list[str]:
    """Offer nodes and kinds, and after a kind the names of that kind in the namespace that -n gives."""
    word, slash, _ = typed.partition("/")
    if not slash:
        kinds = [f"{kind.lower()}/" for kind in _WORKLOAD_KINDS]
        if options.namespace:
            return kinds
        # With nothing typed, kinds would be lost among the nodes.
        return [*_objects("Node", options), *(kinds if typed else ())]
    from kubectl_consolidate.cluster.meta import find_kind

    kind = find_kind(word, ("Node", "ReplicaSet", *_WORKLOAD_KINDS))
    return [f"{word}/{name}" for name in _objects(kind, options, options.namespace or "")] if kind else []


def _kubeconfig_section(section: str, options: "Options") -> list[str]:
    import subprocess

    path = os.path.expanduser(options.connection.kubeconfig or "")
    command = ["kubectl", "config", "view", f"--kubeconfig={path}", f"--output=jsonpath={{.{section}[*].name}}"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()


def _objects(kind: str, options: "Options", namespace: str = "") -> list[str]:
    """Return the names of a kind's objects: in the files if there are any, else in the cluster."""
    if options.files:
        return sorted(set(_objects_in_files(kind, options.files, namespace)))
    from kubectl_consolidate.sources.live.api import connect
    from kubectl_consolidate.sources.live.resources import ALWAYS_LISTED
    from kubectl_consolidate.value import replace

    connection = replace(options.connection, request_timeout=options.connection.request_timeout or _TIMEOUT)
    return connect(connection, patient=False).names(
        next(each for each in ALWAYS_LISTED if each.kind == kind), namespace
    )


def _objects_in_files(kind: str, paths: Sequence[str], namespace: str) -> Iterable[str]:
    from kubectl_consolidate.analysis.selection import selectable
    from kubectl_consolidate.sources.files.reader import read_files
    from kubectl_consolidate.sources.parse import Collector

    collector = Collector()
    # The shell has not expanded the words yet, and stdin is the terminal.
    read_files([os.path.expanduser(path) for path in paths if path != "-"], collector)
    snapshot = collector.snapshot()
    match kind:
        case "Node":
            return [node.name for node in snapshot.nodes]
        case "NodePool":
            return snapshot.pools
        case "Namespace":
            return [*snapshot.namespaces, *(ref.namespace for ref in selectable(snapshot))]
    return [ref.name for ref in selectable(snapshot) if ref.kind == kind and namespace in ("", ref.namespace)]
