"""Reading a cluster from the paths given to `-f`."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.warnings import FilesSkipped, TwoNamespacesOnly
from kubectl_consolidate.sources.files.census import Census
from kubectl_consolidate.sources.files.json_stream import CutOff, JsonDocuments
from kubectl_consolidate.sources.files.text import Text, errors_named, opened, origin_of
from kubectl_consolidate.sources.logs.exports import may_be_log, read_log
from kubectl_consolidate.sources.logs.lines import LogBuilder
from kubectl_consolidate.sources.metadata import SourceMetadata
from kubectl_consolidate.sources.parse import Collector, decode_objects
from kubectl_consolidate.sources.parse.schema import Fields
from kubectl_consolidate.sources.recording import RecordingReader, is_recorded
from kubectl_consolidate.sources.snapshot.file import check_version, is_snapshot, read_header
from kubectl_consolidate.value import replace

MAX_YAML_MIB = 32
_OBJECT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_OBJECT_KEY = re.compile(r"""\b(?:apiVersion|kind|items|receivedAt)["']?\s*:""")
_NOT_KUBERNETES = (
    "not a Kubernetes object or list; it should be the output of kubectl get -o json or -o yaml, or Karpenter's log"
)


class _Foreign(ValueError):
    """The file holds nothing for us, which is an error unless it was only found in a folder."""


def read_files(paths: Iterable[str], collector: Collector) -> SourceMetadata:
    """Give every object to the collector and return the rest. Raise ConsolidateError."""
    paths = list(dict.fromkeys(paths))
    reader = _FileReader(collector)
    for path in paths:
        if path != "-" and os.path.isdir(path):
            reader.read_folder(path)
        else:
            reader.read_file(path)
    saved = reader.saved()
    if not (collector.kinds() or saved.recording or saved.settings or saved.log):
        raise ConsolidateError(f"{', '.join(map(origin_of, paths))}: no nodes, pods or other objects of use were found")
    return saved


class _FileReader:
    """A reader of files and folders. It gives their objects to a collector, and keeps whatever else they hold."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._recordings = RecordingReader()
        self._log = LogBuilder()
        self._header: tuple[str, SourceMetadata] | None = None
        self._listed_kinds: set[str] = set()
        self._continued: dict[str, str] = {}  # by kind, the origin of a page that is not the last of its list
        self._warnings: list[Caveat] = []
        self._skipped: list[str] = []
        self._census = Census()

    def saved(self) -> SourceMetadata:
        if kind := min(self._continued.keys() - self._listed_kinds, default=""):
            raise ConsolidateError(f"{self._continued[kind]}: only part of a {kind}List; its last page is missing")
        saved = SourceMetadata(listed_kinds=frozenset(self._listed_kinds), census=self._census)
        saved = self._header[1] if self._header else saved
        skipped = [FilesSkipped(tuple(sorted(self._skipped)))] if self._skipped else []
        saved = replace(saved, warnings=(*saved.warnings, *self._warnings, *skipped))
        if saved.log:
            self._log.merge(saved.log)
        return replace(saved, recording=self._recordings.recording(), log=self._log.build())

    def read_folder(self, folder: str) -> None:
        """Read its files, and its subfolders if it has no pods of its own, as in a cluster-info dump or a bundle."""
        pods_before = self._census.counts["Pod"]
        with errors_named(folder):
            own, subfolders = _entries_of(folder)
            foreign = [path for path in own if not self.read_file(path, skip_foreign=True)]
            if self._census.counts["Pod"] > pods_before:
                self._skipped += foreign + subfolders
                return
            below = list(self._files_below(subfolders))
        if not own and not below:
            raise ConsolidateError(f"{folder}: the folder has no {' or '.join(_OBJECT_SUFFIXES)} file")
        # Without -A, `kubectl cluster-info dump` saves only these two namespaces, each in a folder.
        has_node_list = not {"nodes.json", "nodes.yaml"}.isdisjoint(map(os.path.basename, own))
        if below and has_node_list and {*map(os.path.basename, subfolders)} == {"default", "kube-system"}:
            self._warnings.append(TwoNamespacesOnly())
        for path in below:
            self.read_file(path, skip_foreign=True)
        if not below:  # A bundle has hundreds of other files, and nobody expects those to be read.
            self._skipped += foreign

    def _files_below(self, folders: list[str]) -> Iterator[str]:
        for folder in folders:
            if os.path.islink(folder):  # Links can loop.
                self._skipped.append(folder)
            else:
                files, subfolders = _entries_of(folder)
                yield from files
                yield from self._files_below(subfolders)

    def read_file(self, path: str, *, skip_foreign: bool = False) -> bool:
        """Read a file, and return False if it holds nothing for us.

        In a folder, objects are known by a file's name, as kubectl knows them, and a log by its content.
        """
        name = path.lower()
        with opened(path) as text:
            taken: list[bool] = []  # for each document, whether it was a line of a recording
            is_log_by_name = name.endswith((".csv", ".log")) and not skip_foreign
            try:
                if may_be_log(text.preview) or (is_log_by_name and not _OBJECT_KEY.search(text.preview)):
                    self._read_log(text)
                elif skip_foreign and not _OBJECT_KEY.search(text.preview):
                    return False
                elif not skip_foreign or name.removesuffix(".gz").endswith(_OBJECT_SUFFIXES):
                    self._read(text, origin_of(path), taken)
                elif "apiVersion" in text.preview:
                    self._skipped.append(path)
                else:
                    return False
            except CutOff:
                # A recorder can be stopped in the middle of a line.
                if not (taken and all(taken)):
                    raise
            except _Foreign:
                if taken or not skip_foreign:
                    raise
                return False
        return True

    def _read_log(self, text: Text) -> None:
        lines_before, skipped_before = self._log.lines, self._log.skipped
        read_log(text.pieces_despite_bad_bytes(), self._log)
        if self._log.lines == lines_before:
            self._log.skipped = skipped_before
            raise _Foreign("it has no Kubernetes object, and no whole line of Karpenter's log with a time and its zone")

    def _read(self, text: Text, origin: str, taken: list[bool]) -> None:
        untyped: list[Any] = []
        self._census.start_list(origin)

        def take_items(head: dict[str, Any], items: Iterator[Any]) -> None:
            if head:  # A bare array may yet prove to be none of ours.
                taken.append(False)
            untyped.extend(self._take_items(head, items, origin))

        is_json = text.start.lstrip().startswith(("{", "["))
        documents = JsonDocuments(text, decode_objects).each(take_items) if is_json else _yaml_documents(text)
        for document in documents:
            if is_recorded(document):
                self._recordings.add(document, origin)
            else:
                if not is_json:
                    _check_not_cut(document)
                self._take({**document, "items": untyped} if untyped else document, origin)
                untyped.clear()
            taken.append(is_recorded(document))
        if text.archive_cut_off:
            raise CutOff("the gzip data is cut off")
        if not taken:
            raise ValueError("it is empty")

    def _take(self, document: Any, origin: str) -> None:
        if isinstance(document, list):
            document = {"items": self._take_items({}, document, origin)}
        if not isinstance(document, dict) or not document.keys() & {"kind", "items"}:
            raise _Foreign(_NOT_KUBERNETES)
        if is_snapshot(document):
            self._take_header(read_header(document), origin)
            for record in document.get("churn") or ():
                self._recordings.add(record, origin)
        elif "items" not in document and not _is_list(document):
            self._add(document, origin)
            return
        items = document.get("items", ())
        if not isinstance(items, list | None):
            raise ValueError("items is not a list")
        self._take_items({"kind": "List", "apiVersion": "v1", **document}, items or (), origin)
        self._census.start_list(origin)
        if kind := _item_kind(document):
            metadata = document.get("metadata")
            if isinstance(metadata, dict) and metadata.get("continue"):
                self._continued[kind] = origin
            else:
                self._listed_kinds.add(kind)

    def _take_items(self, head: dict[str, Any], items: Iterable[Any], origin: str) -> list[Any]:
        """Take the items of a list. Return those that must wait, because it says what they are only after them."""
        if is_snapshot(head) and "formatVersion" in head:
            check_version(head)
        kind = _item_kind(head)
        api_version = head.get("apiVersion", "") if kind else ""
        names_type = "kind" in head and "apiVersion" in head
        waiting = []
        for index, item in enumerate(items):
            keys = item.keys() if isinstance(item, dict) else ()
            if isinstance(item, Fields):
                self._add(item, origin)
            elif index == 0 and not head and "kind" not in keys and "metadata" not in keys:
                raise _Foreign("an item of the list is not a Kubernetes object")
            elif not names_type and "kind" not in keys and "metadata" in keys:
                waiting.append(item)
            elif "items" in keys and _is_list(item):
                self._take(item, origin)
            else:
                self._add(item, origin, api_version=api_version, kind=kind)
        return waiting

    def _add(self, raw: Any, origin: str, *, api_version: str = "", kind: str = "") -> None:
        typed = self._collector.add(raw, origin, api_version=api_version, kind=kind)
        if typed is not None:
            self._census.add(typed)

    def _take_header(self, header: SourceMetadata, origin: str) -> None:
        if self._header and self._header[1] != header:
            raise ValueError(f"a different snapshot from {self._header[0]}; give one at a time")
        self._header = origin, header


def _check_not_cut(document: Any) -> None:
    # YAML that is cut at the end of a line is still valid, but kubectl writes a list's kind after its items.
    if isinstance(document, dict) and list(document) == ["apiVersion", "items"]:
        raise ValueError("the YAML is cut off: its list does not end with a kind, such as `kind: List`")


def _is_list(document: dict[str, Any]) -> bool:
    kind = document.get("kind")
    return isinstance(kind, str) and (kind == "List" or (kind.endswith("List") and "spec" not in document))


def _item_kind(document: dict[str, Any]) -> str:
    """Return the kind of a typed list's items, and "" for any other document."""
    return str(document["kind"]).removesuffix("List") if _is_list(document) else ""


def _yaml_documents(text: Text) -> Iterator[Any]:
    from kubectl_consolidate.sources.files.yaml_documents import yaml_documents

    return yaml_documents(text.whole(MAX_YAML_MIB, advice=" for YAML; save it with -o json instead"))


def _entries_of(folder: str) -> tuple[list[str], list[str]]:
    """Return the paths of the files and of the subfolders that are not hidden."""
    paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if not name.startswith(".")]
    return list(filter(os.path.isfile, paths)), list(filter(os.path.isdir, paths))
