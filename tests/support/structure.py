"""Find where source code breaks the architecture's rules. Each check returns a list of faults, empty if all is well."""

import ast
from collections import defaultdict
from typing import NamedTuple

PACKAGE = "kubectl_consolidate"
LAYERS = [
    "cluster",
    "catalog",
    "text",
    "scheduling",
    "findings",
    "disruption",
    "playback",
    "history",
    "edits",
    "advice",
    "analysis",
    "sources",
    "report",
    "cli",
]
# Modules beside the packages. Any layer may import them, so they import no layer and are pure.
SHARED = {"__init__", "errors", "grouping", "progress", "value"}
PURE = {*SHARED, *LAYERS[: LAYERS.index("sources")]}
# zoneinfo reads the time zone database, which is fixed data. random is narrowed down by `_impure_name`.
PURE_IMPORTS = {
    *(PACKAGE, "__future__", "abc", "base64", "bisect", "collections", "contextlib", "copy", "cronsim", "dataclasses"),
    *("datetime", "decimal", "difflib", "enum", "fractions", "functools", "graphlib", "hashlib", "heapq", "itertools"),
    *("json", "math", "operator", "random", "re", "shlex", "statistics", "string", "textwrap", "types", "typing"),
    *("contextvars", "fnmatch", "msgspec", "zoneinfo"),
}
IMPURE_BUILTINS = {"open", "print", "input", "breakpoint", "exec", "eval", "exit", "quit", "__import__"}
CLOCKS = {"datetime.datetime.now", "datetime.datetime.utcnow", "datetime.datetime.today", "datetime.date.today"}
FILE_METHODS = {"read_text", "read_bytes", "write_text", "write_bytes"}


class Module:
    def __init__(self, path, text):
        """`path` is relative to the package, as in cluster/pods.py."""
        self.path = path
        self.tree = ast.parse(text)
        parts = path.removesuffix(".py").split("/")
        self.layer = "cli" if parts == ["__main__"] else parts[0]
        self.folders = [PACKAGE, *parts[:-1]]
        self.name = ".".join([PACKAGE, *parts]).removesuffix(".__init__")
        self.nodes = list(ast.walk(self.tree))
        self.imports = list(_imports(self))


class Import(NamedTuple):
    line: int
    target: str  # `from a.b import c` gives a.b.c
    alias: str  # the name that it binds, or with `import a.b`, the dotted name by which it is used
    only_for_types: bool


def read_modules(folder):
    paths = sorted(folder.rglob("*.py"))
    return [Module(path.relative_to(folder).as_posix(), path.read_text(encoding="utf-8")) for path in paths]


def _imports(module):
    only_for_types = set()
    for node in module.nodes:
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            only_for_types.update(inner for statement in node.body for inner in ast.walk(statement))
    for node in module.nodes:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        origin = []
        if isinstance(node, ast.ImportFrom):
            if node.level:
                origin += module.folders[: len(module.folders) - node.level + 1]
            if node.module:
                origin.append(node.module)
        for name in node.names:
            yield Import(node.lineno, ".".join([*origin, name.name]), name.asname or name.name, node in only_for_types)


def unlisted_packages(modules):
    return sorted({module.layer for module in modules} - {*LAYERS, *SHARED})


def imports_against_the_layers(modules):
    faults = []
    for module in modules:
        allowed = set(LAYERS[: LAYERS.index(module.layer) + 1]) if module.layer in LAYERS else set()
        if module.layer == "report":
            allowed.remove("sources")
        for each in module.imports:
            package, layer, *_ = [*each.target.split("."), ""]
            if package == PACKAGE and layer in LAYERS and layer not in allowed:
                faults.append(f"{module.path}:{each.line} imports {layer}")
    return faults


def impurities(modules):
    faults = []
    for module in modules:
        if module.layer in PURE:
            faults += [f"{module.path}:{line} {fault}" for line, fault in _impurities_of(module)]
    return faults


def _impurities_of(module):
    for each in module.imports:
        if each.target.split(".")[0] not in PURE_IMPORTS or each.target.endswith("*"):
            yield each.line, f"imports {each.target}"
    targets = {each.alias: each.target for each in module.imports}
    variables = {node.arg for node in module.nodes if isinstance(node, ast.arg)}
    variables |= {node.id for node in module.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    for node in module.nodes:
        if isinstance(node, ast.Name) and node.id in IMPURE_BUILTINS - variables:
            yield node.lineno, f"uses {node.id}"
        elif isinstance(node, ast.Name | ast.Attribute) and _impure_name(name := _imported_name(node, targets)):
            yield node.lineno, f"uses {name}"
        elif isinstance(node, ast.Call) and (fault := _impure_call(node, targets)):
            yield node.lineno, fault


def _imported_name(node, targets):
    """The full name of something imported, such as datetime.datetime.now. It is empty for anything else."""
    if isinstance(node, ast.Name):
        return targets.get(node.id, "")
    if isinstance(node, ast.Attribute) and (owner := _imported_name(node.value, targets)):
        return f"{owner}.{node.attr}"
    return ""


def _impure_name(name):
    return name in CLOCKS or (name.startswith("random.") and name.split(".")[1] != "Random")


def _impure_call(call, targets):
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    given = [each for each in arguments if not (isinstance(each, ast.Constant) and each.value is None)]
    method = call.func.attr if isinstance(call.func, ast.Attribute) else ""
    if _imported_name(call.func, targets) == "random.Random" and not given:
        return "makes a random.Random with no seed"
    if (method == "fromtimestamp" and len(given) < 2) or (method == "astimezone" and not given):
        return "uses the machine's time zone"
    if method in FILE_METHODS:
        return f"calls {method}"
    return None


def hidden_cycles(modules):
    """Imports under TYPE_CHECKING of a module that, directly or not, imports the importer."""
    names = {module.name for module in modules}

    def module_of(each):
        return each.target if each.target in names else each.target.rpartition(".")[0]

    graph = {module.name: {module_of(each) for each in module.imports} & names for module in modules}
    return [
        f"{module.path}:{each.line} hides a cycle with {module_of(each)}"
        for module in modules
        for each in module.imports
        if each.only_for_types and module.name in _reachable(module_of(each), graph)
    ]


def _reachable(start, graph):
    reached, waiting = set(), [start]
    while waiting:
        new = graph.get(waiting.pop(), set()) - reached
        reached |= new
        waiting += new
    return reached


def repeated_class_names(modules):
    paths = defaultdict(list)
    for module in modules:
        for node in module.nodes:
            if isinstance(node, ast.ClassDef):
                paths[node.name.lstrip("_")].append(module.path)
    return [f"{name} is in {' and '.join(found)}" for name, found in paths.items() if len(found) > 1]
