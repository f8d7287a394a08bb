"""What can be typed as the value of a flag or an argument. Each function is a `shell_complete` of click's.

They may return words that do not start with what has been typed, since `shell_protocol` drops those.
"""

import os
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from kubectl_consolidate.cli.options import Options
    from kubectl_consolidate.cluster.meta import Ref
    from kubectl_consolidate.cluster.snapshot import Snapshot

TIMEOUT = "3s"
_WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "Pod")

SCHEDULERS = ("least-allocated", "most-allocated")
IGNORABLE = ("budgets", "pdbs", "preferences")
# Every key of --what-if, with the values to offer. They are here so that `--help` and completion load nothing more.
WHAT_IF_VALUES: dict[str, tuple[str, ...]] = {
    "consolidate-after": (),
    "policy": ("WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"),
    "feature-gates": ("SpotToSpotConsolidation=true", "SpotToSpotConsolidation=false"),
    "karpenter-version": (),
    "scheduler": SCHEDULERS,
    "ignore": IGNORABLE,
    "manifest": (),
    "delete": (),
    "churn-ignored": ("CronJob", "Deployment", "Job", "StatefulSet"),
}


def nodes(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    kind = "node/" if typed.startswith("node/") else ""
    already = ctx.params.get(param.name or "") or ()
    return [kind + name for name in _names("Node", ctx) if kind + name not in already]


def nodes_or_workloads(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    """Offers nodes and kinds, and after a kind the names of that kind in the namespace that -n gives."""
    already = ctx.params.get(param.name or "") if param.nargs != 1 else None
    return [word for word in _nodes_or_workloads(ctx, typed) if word not in (already or ())]


def _nodes_or_workloads(ctx: click.Context, typed: str) -> list[str]:
    word, slash, _ = typed.partition("/")
    if not slash:
        kinds = [f"{kind.lower()}/" for kind in _WORKLOAD_KINDS]
        if ctx.params.get("namespace"):
            return kinds
        # With nothing typed, kinds would be lost among the nodes.
        return [*_names("Node", ctx), *(kinds if typed else ())]
    from kubectl_consolidate.cluster.meta import find_kind

    kind = find_kind(word, ("Node", "ReplicaSet", *_WORKLOAD_KINDS))
    return [f"{word}/{name}" for name in _names(kind, ctx, ctx.params.get("namespace") or "")] if kind else []


def namespaces(ctx: click.Context, _param: click.Parameter, _typed: str) -> list[str]:
    return _names("Namespace", ctx)


def node_pools(ctx: click.Context, _param: click.Parameter, _typed: str) -> list[str]:
    return _names("NodePool", ctx)


def node_pool_prefixes(ctx: click.Context, _param: click.Parameter, _typed: str) -> list[str]:
    return [f"{pool}=" for pool in _names("NodePool", ctx)]


def feature_gates(_ctx: click.Context, _param: click.Parameter, _typed: str) -> list[str]:
    return list(WHAT_IF_VALUES["feature-gates"])


def what_ifs(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    key, equals, started = typed.partition("=")
    if not equals:
        return [f"{key}=" for key in WHAT_IF_VALUES]
    if key in ("manifest", "delete"):
        from glob import escape, glob

        return [f"{key}={path}" for path in sorted(glob(f"{escape(started)}*"))]
    return [f"{key}={value}" for value in WHAT_IF_VALUES.get(key, ())]


def kubeconfig_names(ctx: click.Context, param: click.Parameter, _typed: str) -> list[str]:
    """Complete --context, --cluster and --user from the kubeconfig's section of that name."""
    return _kubeconfig_section(ctx, f"{param.name}s")


def context_lists(ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    """Complete the last name of `a,b`."""
    earlier = typed.split(",")[:-1]
    return [",".join([*earlier, name]) for name in _kubeconfig_section(ctx, "contexts") if name not in earlier]


def _kubeconfig_section(ctx: click.Context, section: str) -> list[str]:
    import subprocess

    path = os.path.expanduser(_options(ctx).connection.kubeconfig or "")
    command = ["kubectl", "config", "view", f"--kubeconfig={path}", f"--output=jsonpath={{.{section}[*].name}}"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()


def _options(ctx: click.Context) -> "Options":
    """On an unfinished command line, a flag that is missing or wrong is None."""
    from kubectl_consolidate.cli.options import Options

    given = {name: value for name, value in ctx.params.items() if value is not None}
    return Options.take_from(given)


def _names(kind: str, ctx: click.Context, namespace: str = "") -> list[str]:
    """Return the names of a kind's objects: in the files if there are any, else in the cluster."""
    options = _options(ctx)
    if options.input.files:
        from kubectl_consolidate.sources.files.reader import read_files
        from kubectl_consolidate.sources.parse import Collector

        collector = Collector()
        # The shell has not expanded the words yet, and stdin is the terminal.
        read_files([os.path.expanduser(path) for path in options.input.files if path != "-"], collector)
        return sorted({ref.name for ref in _refs(kind, collector.snapshot()) if namespace in ("", ref.namespace)})
    from kubectl_consolidate.sources.live import resources
    from kubectl_consolidate.sources.live.api import connect
    from kubectl_consolidate.value import replace

    api = connect(
        replace(options.connection, request_timeout=options.connection.request_timeout or TIMEOUT), patient=False
    )
    return api.names(next(each for each in resources.ALWAYS_LISTED if each.kind == kind), namespace)


def _refs(kind: str, snapshot: "Snapshot") -> list["Ref"]:
    from kubectl_consolidate.analysis.selection import selectable
    from kubectl_consolidate.cluster.meta import Ref

    in_namespaces = selectable(snapshot)
    names = {
        "Node": [node.name for node in snapshot.nodes],
        "NodePool": list(snapshot.pools),
        "Namespace": [*snapshot.namespaces, *(ref.namespace for ref in in_namespaces)],
    }
    return [*(Ref(kind, "", name) for name in names.get(kind, ())), *(ref for ref in in_namespaces if ref.kind == kind)]
