"""Finds the files of a folder that may hold objects or a log."""

import os
import re
from collections.abc import Iterator

OBJECT_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")
# `kubectl cluster-info dump` names every log logs.txt.
_LOG_SUFFIXES = (".log", "logs.txt")
_OBJECT_KEY = re.compile(r"""\b(?:apiVersion|kind|items|receivedAt)["']?\s*:""")


def files_in(folder: str) -> list[str]:
    paths = (os.path.join(folder, name) for name in _visible(folder))
    return [path for path in paths if _has_suffix(path, OBJECT_SUFFIXES + _LOG_SUFFIXES) and os.path.isfile(path)]


def files_below(folder: str) -> Iterator[str]:
    """Yields the files of the subfolders, at any depth. Links to folders are not followed, since they can loop."""
    for name in _visible(folder):
        path = os.path.join(folder, name)
        if os.path.isdir(path) and not os.path.islink(path):
            yield from files_in(path)
            yield from files_below(path)


def is_named_as_log(path: str) -> bool:
    return _has_suffix(path, _LOG_SUFFIXES)


def may_hold_objects(start: str) -> bool:
    return _OBJECT_KEY.search(start) is not None


def is_default_cluster_info_dump(folder: str) -> bool:
    """Without -A, `kubectl cluster-info dump` saves only these two namespaces, each in a folder."""
    names = set(_visible(folder))
    subfolders = {name for name in names if os.path.isdir(os.path.join(folder, name))}
    return subfolders == {"default", "kube-system"} and bool(names & {"nodes.json", "nodes.yaml"})


def _visible(folder: str) -> list[str]:
    return [name for name in sorted(os.listdir(folder)) if not name.startswith(".")]


def _has_suffix(path: str, suffixes: tuple[str, ...]) -> bool:
    return path.lower().removesuffix(".gz").endswith(suffixes)
