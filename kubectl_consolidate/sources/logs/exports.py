"""Finds Karpenter's lines in a log as people save it: with prefixes, wrapped by a shipper, or exported whole."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from kubectl_consolidate.sources.logs.lines import LogBuilder

MAX_LINE_MIB = 256  # an export from Loki's API is one line
_DEEPEST = 12
_decode = json.JSONDecoder().raw_decode

# Karpenter starts each line with its level and time. A wrapper escapes the quotes, CSV doubles them, and jq adds space.
_KARPENTER_LINE = re.compile(r'level[\\"]+:\s*[\\"]+(?:INFO|DEBUG|ERROR|WARN)[\\"]+,\s*[\\"]+time[\\"]+:')
_CONTROLLER_LOGGER = re.compile(r'logger[\\"]+:\s*[\\"]+controller[\\".]')
# A shipper's or an export's own keys, for a log that starts with other pods' lines.
_WRAPPER = re.compile(r'"stream":\s*"std(?:out|err)"|"logStreamName":|"resultType":\s*"streams"')
_KUBERNETES_OBJECT = re.compile(r'^\s*(?:-\s+)?apiVersion:|(?<!\\)"apiVersion"\s*:', re.MULTILINE)
# The container runtime splits a long line, and marks all but its last part with P.
_PARTIAL = re.compile(r"\S+ std(?:out|err) ([PF]) ")
# Where Fluent Bit, Docker, CloudWatch and Loki put a line, and where their exports put lists of those.
_HOLDS_LINE = ("log_processed", "log", "line", "@message", "message")
_HOLDS_LINES = ("events", "logEvents", "results", "data", "result", "values")


def is_log(start: str) -> bool:
    """Whether a file that starts like this is a saved log. An object may quote a line, in an event or annotation."""
    line = _KARPENTER_LINE.search(start) or _CONTROLLER_LOGGER.search(start) or _WRAPPER.search(start)
    return line is not None and not _KUBERNETES_OBJECT.search(start, 0, line.start())


def read_log(chunks: Iterable[str], builder: LogBuilder) -> None:
    """Takes the text in pieces of any size. Raises ValueError past a limit."""
    read_lines(_lines(chunks), builder)


def _lines(chunks: Iterable[str]) -> Iterator[str]:
    unfinished: list[str] = []
    size = 0
    for chunk in chunks:
        *whole, rest = chunk.split("\n")
        if whole:
            whole[0] = "".join((*unfinished, whole[0]))
            unfinished, size = [], 0
            yield from whole
        unfinished.append(rest)
        size += len(rest)
        if size > MAX_LINE_MIB * 2**20:
            raise ValueError(f"one line is longer than the limit of {MAX_LINE_MIB} MiB")
    yield "".join(unfinished)


def read_lines(lines: Iterable[str], builder: LogBuilder) -> None:
    """Counts as skipped each line, or entry of an export, that is cut or is not Karpenter's."""
    lines = iter(lines)
    held = ""
    for line in lines:
        if line.startswith('{"level"'):  # as Karpenter wrote it, which is worth a short cut
            try:
                builder.add(_decode(line)[0])
            except (ValueError, RecursionError):
                builder.skipped += 1
            continue
        if not line.startswith('{"'):
            if part := _PARTIAL.match(line):
                line, held = held + line[part.end() :], ""
                if part[1] == "P":
                    held = line
                    continue
            elif line.strip() in ("{", "["):
                _read_indented(chain([line], lines), builder)
                continue
            elif not line.strip():
                continue
        _read_line(line, builder)
    builder.skipped += bool(held)


def _read_line(line: str, builder: LogBuilder, depth: int = 0) -> None:
    start = line.find('{"')  # logcli puts {label="value"} first
    if line.startswith(("[{", "[[", '["')):
        start = 0
    elif line.startswith('{""', start):
        line = next((cell for cell in _cells(line) if cell.startswith("{")), "")
        start = 0
    try:
        value = _decode(line, start if start >= 0 else line.index("{"))[0]
    except (ValueError, RecursionError):
        _salvage(line, builder, depth)
        return
    _unwrap(value, builder, depth)


def _cells(row: str) -> list[str]:
    try:
        return next(csv.reader([row]))
    except csv.Error:
        return []


def _salvage(text: str, builder: LogBuilder, depth: int) -> None:
    """Keeps the whole lines that an export held before it was cut."""
    builder.skipped += 1
    if depth:
        return
    for opening in re.finditer(r'(?<!\\)"\{\\"', text):
        try:
            _unwrap(_decode(text, opening.start())[0], builder, 1)
        except ValueError:
            return


def _unwrap(value: Any, builder: LogBuilder, depth: int) -> None:
    if isinstance(value, dict) and "level" in value and "time" in value and "message" in value:
        builder.add(value)
    elif depth > _DEEPEST:
        builder.skipped += 1
    elif isinstance(value, str):
        _read_line(value, builder, depth + 1)
    else:
        for inner in _contents(value):
            _unwrap(inner, builder, depth + 1)
        builder.skipped += not isinstance(value, list) and not _contents(value)


def _contents(value: Any) -> list[Any]:
    if isinstance(value, list):
        if value and isinstance(value[0], str) and value[0].isdecimal():  # Loki's [nanoseconds, line]
            return value[1:2]
        if value and all(isinstance(each, dict) and "field" in each for each in value):  # a row of Logs Insights
            return [each.get("value") for each in value if each["field"] in _HOLDS_LINE][:1] or [None]
        return value
    if isinstance(value, dict):
        return [value[key] for key in (*_HOLDS_LINE, *_HOLDS_LINES) if key in value][:1]
    return []


def _read_indented(lines: Iterator[str], builder: LogBuilder) -> None:
    """One JSON document over many lines, as the AWS CLI and jq print. It ends at a bracket in the first column."""
    document, size = [], 0
    for line in lines:
        document.append(line)
        size += len(line)
        if size > MAX_LINE_MIB * 2**20:
            raise ValueError(f"one JSON document is larger than the limit of {MAX_LINE_MIB} MiB")
        if line.startswith(("}", "]")):
            break
    text = "\n".join(document).lstrip()
    try:
        value = _decode(text)[0]
    except (ValueError, RecursionError):
        _salvage(text, builder, 0)
        return
    _unwrap(value, builder, 0)
