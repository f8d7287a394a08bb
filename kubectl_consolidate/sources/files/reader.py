"""Reading a cluster from the paths given to `-f`."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from typing import Any

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.warnings.files import FilesSkipped
from kubectl_consolidate.sources.files.json_stream import CutOff, JsonDocuments
from kubectl_consolidate.sources.files.text import Text, errors_named, open_input
from kubectl_consolidate.sources.logs.exports import is_log, read_log
from kubectl_consolidate.sources.logs.lines import LogBuilder
from kubectl_consolidate.sources.metadata import SourceMetadata
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.sources.recording import RecordingReader, is_recorded
from kubectl_consolidate.sources.snapshot.file import check_version, is_snapshot, read_header

MAX_YAML_MIB = 32
_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")
_LOG = ".log"


class _NotKubernetes(ValueError):
    def __init__(self) -> None:
        super().__init__("not a Kubernetes object or list; it should be the output of kubectl get -o json or -o yaml")


def read_files(paths: Iterable[str], collector: Collector) -> SourceMetadata:
    """Gives every object to the collector and returns the rest. Raises ConsolidateError."""
    paths = list(dict.fromkeys(paths))
    reader = _FileReader(collector)
    for path in paths:
        if path != "-" and os.path.isdir(path):
            reader.read_folder(path)
        else:
            reader.read_file(path)
    saved = reader.saved()
    if not (collector.kinds() or saved.recording or saved.settings or saved.log):
        raise ConsolidateError(f"{', '.join(map(_origin, paths))}: no nodes, pods or other objects of use were found")
    return saved


class _FileReader:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._recordings = RecordingReader()
        self._log = LogBuilder()
        self._header: tuple[str, SourceMetadata] | None = None
        self._listed_kinds: set[str] = set()
        self._continued: dict[str, str] = {}  # by kind, the origin of a page that is not the last of its list
        self._skipped: list[str] = []

    def saved(self) -> SourceMetadata:
        if kind := min(self._continued.keys() - self._listed_kinds, default=""):
            raise ConsolidateError(f"{self._continued[kind]}: only part of a {kind}List; its last page is missing")
        saved = self._header[1] if self._header else SourceMetadata(listed_kinds=frozenset(self._listed_kinds))
        if self._skipped:
            saved = replace(saved, warnings=(*saved.warnings, FilesSkipped(tuple(sorted(self._skipped)))))
        if saved.log:
            self._log.merge(saved.log)
        return replace(saved, recording=self._recordings.recording(), log=self._log.build())

    def read_folder(self, folder: str) -> None:
        with errors_named(folder):
            names = [name for name in sorted(os.listdir(folder)) if not name.startswith(".")]
            paths = [
                os.path.join(folder, n) for n in names if n.lower().removesuffix(".gz").endswith((*_SUFFIXES, _LOG))
            ]
            if not paths:
                raise ValueError(f"the folder has no {', '.join(_SUFFIXES[:-1])} or {_SUFFIXES[-1]} file")
        for path in filter(os.path.isfile, paths):
            self.read_file(path, skip_foreign=True)

    def read_file(self, path: str, *, skip_foreign: bool = False) -> None:
        origin = _origin(path)
        with errors_named(origin), nullcontext(sys.stdin.buffer) if path == "-" else open_input(path) as stream:
            taken: list[bool] = []  # for each document, whether it was a line of a recording
            try:
                text = Text(stream)
                if is_log(text.start):
                    self._read_log(text)
                elif skip_foreign and path.lower().removesuffix(".gz").endswith(_LOG):
                    raise _NotKubernetes
                else:
                    self._read(text, origin, taken)
            except CutOff:
                # A recorder can be stopped in the middle of a line.
                if not (taken and all(taken)):
                    raise
            except _NotKubernetes:
                if taken or not skip_foreign:
                    raise
                self._skipped.append(path)

    def _read_log(self, text: Text) -> None:
        lines_before = self._log.lines
        read_log(chain([text.start], iter(lambda: text.read(2**20), "")), self._log)
        if self._log.lines == lines_before:
            raise ValueError("it looks like a log, but has no whole line of Karpenter's")

    def _read(self, text: Text, origin: str, taken: list[bool]) -> None:
        untyped: list[Any] = []

        def take_items(head: dict[str, Any], items: Iterator[Any]) -> None:
            taken.append(False)
            untyped.extend(self._take_items(head, items, origin))

        is_json = text.start.lstrip().startswith(("{", "["))
        for document in JsonDocuments(text.start, text.read).each(take_items) if is_json else _yaml_documents(text):
            if is_recorded(document):
                self._recordings.add(document, origin)
            else:
                self._take({**document, "items": untyped} if untyped else document, origin)
                untyped.clear()
            taken.append(is_recorded(document))
        if text.archive_cut_off:
            raise CutOff("the gzip data is cut off")
        if not taken:
            raise ValueError("it is empty")

    def _take(self, document: Any, origin: str) -> None:
        if isinstance(document, list):
            document = {"items": document}
        if not isinstance(document, dict) or not document.keys() & {"kind", "items"}:
            raise _NotKubernetes
        if is_snapshot(document):
            self._take_header(read_header(document), origin)
            for record in document.get("churn") or ():
                self._recordings.add(record, origin)
        elif "items" not in document and not _is_list(document):
            self._collector.add(document, origin)
            return
        items = document.get("items", ())
        if not isinstance(items, list | None):
            raise ValueError("items is not a list")
        self._take_items({"kind": "List", "apiVersion": "v1", **document}, items or (), origin)
        if kind := _item_kind(document):
            metadata = document.get("metadata")
            if isinstance(metadata, dict) and metadata.get("continue"):
                self._continued[kind] = origin
            else:
                self._listed_kinds.add(kind)

    def _take_items(self, head: dict[str, Any], items: Iterable[Any], origin: str) -> list[Any]:
        """Returns those that must wait, because the list says what they are only after them."""
        if is_snapshot(head) and "formatVersion" in head:
            check_version(head)
        kind = _item_kind(head)
        api_version = head.get("apiVersion", "") if kind else ""
        typed = "kind" in head and "apiVersion" in head
        waiting = []
        for item in items:
            if not typed and isinstance(item, dict) and "kind" not in item and "metadata" in item:
                waiting.append(item)
            elif isinstance(item, dict) and "items" in item and _is_list(item):
                self._take(item, origin)
            else:
                self._collector.add(item, origin, api_version=api_version, kind=kind)
        return waiting

    def _take_header(self, header: SourceMetadata, origin: str) -> None:
        if self._header and self._header[1] != header:
            raise ValueError(f"a different snapshot from {self._header[0]}; give one at a time")
        self._header = origin, header


def _is_list(document: dict[str, Any]) -> bool:
    kind = document.get("kind")
    return isinstance(kind, str) and (kind == "List" or (kind.endswith("List") and "spec" not in document))


def _item_kind(document: dict[str, Any]) -> str:
    """Nothing unless the document is a typed list."""
    return str(document["kind"]).removesuffix("List") if _is_list(document) else ""


def _yaml_documents(text: Text) -> Iterator[Any]:
    from kubectl_consolidate.sources.files.yaml_documents import yaml_documents

    return yaml_documents(text.whole(MAX_YAML_MIB, advice=" for YAML; save it with -o json instead"))


def _origin(path: str) -> str:
    return "standard input" if path == "-" else path
