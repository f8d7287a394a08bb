"""Finds Karpenter's lines in a log as people save it, by one rule for every shipper.

A line is a JSON object with Karpenter's keys, wherever it stands: after a prefix, in a column, after another value, or
at any depth in one, strings included. A message or a time that was moved out of it is taken from around it.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from kubectl_consolidate.sources.logs.lines import Line, LogBuilder

MAX_RECORD_MIB = 256  # a whole export can be one line
_DEEPEST = 32
_MOST_FAULTS = 64  # in one record, since each can take a pass over it
_MANY_QUOTES = 200
_LONGEST_PREFIX = 1000
_BAD_BYTE = "\N{REPLACEMENT CHARACTER}"
_LEVELS = ("INFO", "DEBUG", "ERROR", "WARN")
_decode = json.JSONDecoder().raw_decode

# The keys that `_is_karpenters` looks for. A wrapper escapes the quotes, CSV doubles them, and jq adds space.
_KARPENTERS_KEYS = re.compile(
    r'logger[\\"]+:\s*[\\"]+controller[\\".]|message[\\"]+:.{0,300}?"commit[\\"]+:'
    rf'|level[\\"]+:\s*[\\"]+(?:{"|".join(_LEVELS)})[\\"]+,\s*[\\"]+time[\\"]+:'
)
_KUBERNETES_OBJECT = re.compile(r'^[ \t]*(?:-\s+)?apiVersion:|(?<!\\)"apiVersion"\s*:', re.MULTILINE)
_LIST_OR_RECORDING = re.compile(r'^items:|(?<!\\)"(?:items|receivedAt)"\s*:', re.MULTILINE)
# The container runtime splits a long line, and marks all but its last part with P.
_PARTIAL = re.compile(r"\S+ std(?:out|err) ([PF]) ")
_OBJECT_OR_QUOTED_OBJECT = re.compile(r'\{\s*"|"\{\\"')
_DOUBLED_QUOTES = re.compile(r'"\{\s*""\w')
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)")


def may_be_log(start: str) -> bool:
    """Return whether a file that starts like this is a log, and not an object that quotes a line of one."""
    if line := _KARPENTERS_KEYS.search(start):
        return not _KUBERNETES_OBJECT.search(start, 0, line.start())
    # Other pods' lines may come first.
    is_much_json = start.count('"') > _MANY_QUOTES
    return is_much_json and not _KUBERNETES_OBJECT.search(start) and not _LIST_OR_RECORDING.search(start)


def read_log(chunks: Iterable[str], builder: LogBuilder) -> None:
    """Take the text in any pieces, and count what is cut or is not Karpenter's. Raise ValueError past a limit."""
    finder = _LineFinder(builder)
    for record in _records(_take_plain(chain.from_iterable(_split(chunks)), builder)):
        finder.read(record)


def _split(chunks: Iterable[str]) -> Iterator[list[str]]:
    unfinished: list[str] = []
    size = 0
    for chunk in chunks:
        *whole, rest = chunk.replace("\N{NO-BREAK SPACE}", " ").split("\n")  # as a web page gives it to copy
        if whole:
            whole[0] = "".join((*unfinished, whole[0]))
            unfinished, size = [], 0
            yield whole
        unfinished.append(rest)
        size = _checked(size + len(rest))
    yield ["".join(unfinished)]


def _take_plain(lines: Iterable[str], builder: LogBuilder) -> Iterator[str]:
    """Take the lines that need no search, and yield the others."""
    for text in lines:
        if line := _plain_line(text):
            builder.add(line)
        else:
            yield text


def _plain_line(text: str) -> Line | None:
    """Return the line if the text ends with it just as Karpenter wrote it, which is worth a short cut."""
    start = text.find('{"level"')
    if start < 0 or (start and text.find("{") < start) or _BAD_BYTE in text:
        return None
    try:
        line: Line = msgspec.json.decode(text[start:])
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return line if line.get("logger") == "controller" else None


def _records(lines: Iterable[str]) -> Iterator[str]:
    """Yield each line, but join the parts of a split line, and the lines of an indented JSON value."""
    held: list[str] = []
    size = 0
    is_indented = False
    for line in lines:
        if not held and line[:1] == "{" and line[-1] == "}":  # for speed
            yield line
            continue
        part = _PARTIAL.match(line)
        if held and not (line[:1] in " \t}]" if is_indented else part):
            yield "".join(held)
            held, size = [], 0
        if not held:
            is_indented = not part and line.rstrip().endswith(("{", "["))
        held.append(line[part.end() :] if part else line)
        size = _checked(size + len(line))
        if not is_indented and not (part and part[1] == "P"):
            yield "".join(held)
            held, size = [], 0
    yield "".join(held)


def _checked(size: int) -> int:
    if size > MAX_RECORD_MIB * 2**20:
        raise ValueError(f"one line or JSON document is larger than the limit of {MAX_RECORD_MIB} MiB")
    return size


class _LineFinder:
    """A search of records for lines.

    Each `_in_` method returns whether it met a line, whole or not. `around` is what directly holds the value.
    """

    def __init__(self, builder: LogBuilder) -> None:
        self._builder = builder
        self._last: Line = {}
        self._has_bad_byte = False

    def read(self, record: str) -> None:
        self._last, self._has_bad_byte = {}, _BAD_BYTE in record
        if record.strip() and not self._in_text(record, {}, 0):
            self._builder.skipped += 1

    def _in_text(self, text: str, around: Line, depth: int) -> bool:
        if not text.startswith(("{", "[")) and _DOUBLED_QUOTES.search(text):
            text = text.replace('""', '"')
        faults: set[int] = set()
        around = around or ({} if text.startswith("{") else _columns(text))
        lines_before = self._builder.lines
        met = [self._in_value(value, around, depth + 1) for value in _values_in(text, faults)]
        # The parts of a broken value are no records of their own.
        self._builder.skipped += len(faults) or self._foreign(met, lines_before)
        return any(met) or bool(faults)

    def _in_value(self, value: Any, around: Line, depth: int) -> bool:
        if depth > _DEEPEST:
            return False
        if isinstance(value, str):
            if line := _plain_line(value):
                return self._take(line, around)
            return self._in_text(value, around, depth)
        if isinstance(value, list):
            lines_before = self._builder.lines
            met = [self._in_value(each, around, depth + 1) for each in value]
            self._builder.skipped += self._foreign(met, lines_before)
            return any(met)
        if not isinstance(value, dict):
            return False
        if _is_karpenters(value):
            return self._take(value, around)
        has_met = False
        for each in value.values():
            if not isinstance(each, str) or "{" in each:
                has_met |= self._in_value(each, value, depth + 1)
        return has_met

    def _foreign(self, met: list[bool], lines_before: int) -> int:
        """Return how many records held no line. What holds only one line is a record, and the rest are its columns."""
        return met.count(False) if self._builder.lines > lines_before + 1 else 0

    def _take(self, line: Line, around: Line) -> bool:
        if "message" not in line:
            line["message"] = around.get("message")
        if "time" not in line:
            texts = (each for each in around.values() if isinstance(each, str))
            line["time"] = next(filter(_TIME.fullmatch, texts), None)
        if self._has_bad_byte and _BAD_BYTE in str(line):
            self._builder.skipped += 1
        elif line != self._last:  # A record can hold its line twice: as text, and parsed.
            self._builder.add(line)
        self._last = line
        return True


def _values_in(text: str, faults: set[int]) -> Iterator[Any]:
    """Yield each JSON value, and the whole values within a broken one. Note in `faults` where each broke."""
    position = 0
    for _ in range(_MOST_FAULTS):
        try:
            while opening := _OBJECT_OR_QUOTED_OBJECT.search(text, position):
                position = opening.end()
                value, position = _decode(text, opening.start())
                yield value
        except (ValueError, RecursionError) as error:
            faults.add(getattr(error, "pos", 0))
        else:
            return
    faults.update(each.start() for each in re.compile("logger").finditer(text, position))  # the lines given up on


def _columns(text: str) -> Line:
    """Return the time in front of the line, as a record would hold it. One within the line may be a deadline."""
    time = _TIME.search(text[:_LONGEST_PREFIX].partition('"message"')[0])
    return {"time": time and time[0]}


def _is_karpenters(record: Line) -> bool:
    message = record.get("message")
    if message is None and "logger" not in record:
        return False
    if isinstance(message, str) and message.startswith("{"):  # A shipper's record can have the same keys.
        return False
    if str(record.get("logger")).partition(".")[0] == "controller":
        return True
    return message is not None and ("commit" in record or (record.get("level") in _LEVELS and "time" in record))
