"""Finds the files of a folder. Objects are known by a file's name, as kubectl knows them, and a log by its content."""

import os
import re
from collections.abc import Iterator

OBJECT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_OBJECT_KEY = re.compile(r"""\b(?:apiVersion|kind|items|receivedAt)["']?\s*:""")


def files_in(folder: str) -> list[str]:
    return [path for path in _visible(folder) if os.path.isfile(path)]


def folders_in(folder: str) -> list[str]:
    return [path for path in _visible(folder) if os.path.isdir(path)]


def folders_below(folder: str) -> Iterator[str]:
    """Yield the subfolders at any depth. A link to a folder is not entered, since links can loop."""
    for path in folders_in(folder):
        yield path
        if not os.path.islink(path):
            yield from folders_below(path)


def is_named_as_objects(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith(OBJECT_SUFFIXES)


def may_hold_objects(start: str) -> bool:
    return _OBJECT_KEY.search(start) is not None


def is_default_cluster_info_dump(folder: str) -> bool:
    """Without -A, `kubectl cluster-info dump` saves only these two namespaces, each in a folder."""
    subfolders, files = ({*map(os.path.basename, paths)} for paths in (folders_in(folder), files_in(folder)))
    return subfolders == {"default", "kube-system"} and bool(files & {"nodes.json", "nodes.yaml"})


def _visible(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if not name.startswith(".")]
