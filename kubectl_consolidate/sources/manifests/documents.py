"""The raw objects in a file, a folder or standard input. What is passed over is named."""

import os
import re
import subprocess
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.findings.unchecked import ManifestNotRead
from kubectl_consolidate.findings.warnings import FilesSkipped
from kubectl_consolidate.sources.files.json_stream import json_documents
from kubectl_consolidate.sources.files.text import Text, errors_named, opened, origin_of
from kubectl_consolidate.sources.files.yaml_documents import yaml_documents
from kubectl_consolidate.sources.parse.values import Raw

_MAX_MIB = 32
_KUSTOMIZE_SECONDS = 120
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")
_TEMPLATE_SUFFIXES = (".cue", ".gotmpl", ".j2", ".jsonnet", ".template", ".tftpl", ".tmpl", ".tpl")
_OBJECT_KEY = re.compile(r"""\b(?:apiVersion|kind)["']?\s*:""")
# What Helm prints around its manifests: the header and the notes of a dry run, and single lines.
_HELM_LINES = re.compile(
    r"""^NAME: .*\nLAST\ DEPLOYED: (?s:.*?) ^(?:HOOKS|MANIFEST):$
      | ^NOTES:$ (?s:.*?) (?=^NAME:.*\nLAST\ DEPLOYED: | ^---\n\#\ Source: | \Z)
      | ^(?:Pulled:\ |Digest:\ |WARNING:\ |Release\ "|MANIFEST:$).*""",
    re.MULTILINE | re.VERBOSE,
)


class ManifestFiles:
    """A reader of the objects in manifests, which notes what it passes over."""

    def __init__(self) -> None:
        self.unread: list[ManifestNotRead] = []
        self._foreign: list[str] = []

    @property
    def warnings(self) -> list[Caveat]:
        return [*self.unread, *([FilesSkipped(tuple(self._foreign))] if self._foreign else [])]

    def objects_in(self, path: str) -> Iterator[tuple[Raw, str]]:
        """Yield each object with its origin. Raise ConsolidateError."""
        if os.path.basename(path) in _KUSTOMIZATIONS and os.path.isfile(path):
            path = os.path.dirname(path) or "."
        if path != "-" and os.path.isdir(path):
            yield from self._in_folder(path)
            return
        with opened(path) as text:
            yield from self._in_text(text, origin_of(path))

    def _in_folder(self, folder: str) -> Iterator[tuple[Raw, str]]:
        with errors_named(folder):
            names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
        if any(name in names for name in _KUSTOMIZATIONS):
            with errors_named(folder):
                yield from self._in_text(Text(BytesIO(self._kustomized(folder))), folder)
            return
        if "Chart.yaml" in names:
            self._pass_over(folder, "it is a Helm chart", "Pipe `helm template` into --what-if manifest=-.")
            return
        for path in (os.path.join(folder, name) for name in names):
            if os.path.islink(path) and not os.path.isfile(path):
                self._pass_over(path, "a link to a folder is not followed", "Give it its own --what-if manifest.")
            elif os.path.isdir(path):
                yield from self._in_folder(path)
            elif path.lower().endswith(_TEMPLATE_SUFFIXES):
                self._pass_over(path, "it is a template, so render it first")
            elif path.lower().removesuffix(".gz").endswith(_SUFFIXES) and os.path.isfile(path):
                with opened(path) as text:
                    yield from self._in_text(text, path, may_be_foreign=True)

    def _kustomized(self, folder: str) -> bytes:
        command = ["kubectl", "kustomize", Path(folder).absolute().as_posix()]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_KUSTOMIZE_SECONDS, check=False
            )
        except OSError:
            self._pass_over(folder, "it takes kubectl on PATH to build a Kustomize folder")
        except subprocess.TimeoutExpired:
            self._pass_over(folder, f"`kubectl kustomize` took over {_KUSTOMIZE_SECONDS} seconds")
        else:
            if done.returncode == 0:
                return done.stdout
            problem = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("error: ")
            # The address of a remote base can hold a token.
            self._pass_over(folder, f"`kubectl kustomize` failed: {re.sub(r'//[^/ ]*@', '//', problem):.300}")
        return b""

    def _in_text(self, source: Text, origin: str, *, may_be_foreign: bool = False) -> Iterator[tuple[Raw, str]]:
        text = source.whole(_MAX_MIB)
        if may_be_foreign and not _OBJECT_KEY.search(text):
            self._foreign.append(origin)
            return
        documents = list(_decoded(text))
        if may_be_foreign and documents and not any(map(_is_object, documents)):
            self._foreign.append(origin)
            return
        for raw in _flattened(documents):
            if not _is_object(raw):
                raise ValueError(f"the document that starts {_start_of(raw)} is not a Kubernetes object")
            yield raw, origin

    def _pass_over(self, path: str, reason: str, hint: str = "") -> None:
        self.unread.append(ManifestNotRead((), f"{path} was not read: {reason}.", hint))


def _decoded(text: str) -> Iterator[Any]:
    if text.lstrip().startswith(("{", "[")):
        return json_documents(text)
    # Blank lines take the place of Helm's, so that an error still names the right line.
    return yaml_documents(_HELM_LINES.sub(lambda match: "\n" * match[0].count("\n"), text))


def _is_object(document: Any) -> bool:
    if isinstance(document, list):
        return any(map(_is_object, document))
    return isinstance(document, dict) and bool(
        document.keys() & {"apiVersion", "kind"} or _is_object(document.get("items"))
    )


def _flattened(documents: list[Any], head: Raw | None = None) -> Iterator[Any]:
    """Yield the objects. Those of a typed list, such as a DeploymentList, take their kind from its `head`."""
    for document in documents:
        if isinstance(document, list):
            yield from _flattened(document)
        elif not isinstance(document, dict):
            yield document
        elif isinstance(document.get("items", ()), list | None) and str(document.get("kind", "List")).endswith("List"):
            kind = str(document.get("kind", "")).removesuffix("List")
            typed = {"kind": kind, "apiVersion": document.get("apiVersion")} if kind else None
            yield from _flattened(document["items"] or [], typed)
        else:
            yield {**(head or {}), **document}


def _start_of(document: Any) -> str:
    return f"with {str(next(iter(document), '') if isinstance(document, dict) else document)[:40]!r}"
