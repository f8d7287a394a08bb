"""Decodes JSON a few list items at a time, so that memory does not grow with the file."""

import io
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from kubectl_consolidate.sources.files.text import Text

MAX_OBJECT_MIB = 32
# Larger pieces are slower: the allocator hands their memory back to the system each time.
_CHUNK = 2**16
_LOOKAHEAD = 2**16
_BATCH = 2**14
# After a batch could not be cut, so many items are read singly before the next try.
_SINGLE_ITEMS = 32
# Nearly always the end of one item of kubectl's list and the start of the next. An event starts with its count.
_BETWEEN_ITEMS = re.compile(r'\}(,)\s*\{\s*"apiVersion":\s*"[^"]+",\s*(?:"kind":\s*"\w+",\s*"metadata"|"count")')
_SPACE = re.compile(r"[ \t\r\n]*")
_COMMA_AND_OBJECT = re.compile(r",[ \t\r\n]*(?=\{)")
_decode = json.JSONDecoder().raw_decode

# Takes the fields of a list that came before its items, and the items.
ItemSink = Callable[[dict[str, Any], Iterator[Any]], None]


class CutOff(ValueError):
    """The text ends in the middle of a document."""


class JsonDocuments:
    """A reader of one JSON document after another. It raises ValueError. `decode_batch` may take any run of items."""

    def __init__(self, source: Text, decode_batch: Callable[[str], list[Any]] = msgspec.json.decode) -> None:
        self._source = source
        self._decode_batch = decode_batch
        self._text = source.start
        self._position = 0
        self._ended = False

    def each(self, take_items: ItemSink) -> Iterator[dict[str, Any]]:
        """Yield each document once it is whole. Its items have gone to `take_items` by then, leaving an empty list."""
        while opener := self._peek():
            if opener == "[":
                take_items({}, self._items())
                yield {"items": []}
            else:
                yield self._document(take_items)

    def _document(self, take_items: ItemSink) -> dict[str, Any]:
        document: dict[str, Any] = {}
        for _ in self._members("{", "}"):
            if self._peek() != '"':
                raise self._error("expected a name in double quotes", self._position)
            key = self._value()
            self._expect(":")
            if key == "items" and self._peek() == "[":
                take_items(document, self._items())
                document[key] = []
            else:
                document[key] = self._value()
        return document

    def _items(self) -> Iterator[Any]:
        for _ in self._members("[", "]"):
            while batch := self._batch():
                yield from batch
            yield self._value()
            for _ in range(_SINGLE_ITEMS):
                if not (comma := _COMMA_AND_OBJECT.match(self._text, self._position)):
                    break
                self._position = comma.end()
                yield self._value()

    def _batch(self) -> list[Any]:
        """Return the next items and pass the comma after them, or return nothing and stay.

        msgspec is much faster than `json`, but must be told where to stop. A wrong guess cannot parse.
        """
        self._peek()
        start = self._position
        if not (between := _BETWEEN_ITEMS.search(self._text, start + _BATCH, start + _LOOKAHEAD)):
            return []
        try:
            items = self._decode_batch(f"[{self._text[start : between.start(1)]}]")
        except (msgspec.DecodeError, ValueError):
            return []
        self._position = between.end(1)
        return items

    def _members(self, opener: str, closer: str) -> Iterator[None]:
        """Pause before each member, which the caller reads."""
        self._expect(opener)
        if self._peek() == closer:
            self._position += 1
            return
        yield
        while self._expect("," + closer) == ",":
            yield

    def _expect(self, choices: str) -> str:
        found = self._peek()
        if not found or found not in choices:
            raise self._error(f"expected {' or '.join(map(repr, choices))}", self._position)
        self._position += 1
        return found

    def _peek(self) -> str:
        """Return the next character that is not white space; nothing at the end."""
        while True:
            self._position = _SPACE.match(self._text, self._position).end()  # type: ignore[union-attr]
            if self._ended or len(self._text) - self._position > _LOOKAHEAD:
                return self._text[self._position : self._position + 1]
            self._extend(_CHUNK)

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, self._position = _decode(self._text, self._position)
            except json.JSONDecodeError as error:
                # The decoder blames the start of a string, word or escape that it could not finish.
                unfinished = error.msg.startswith("Unterminated") or _is_last_word(self._text, error.pos)
                if self._ended or not unfinished:
                    raise self._error(error.msg.lower(), len(self._text) if unfinished else error.pos) from None
                room = MAX_OBJECT_MIB * 2**20 - (len(self._text) - self._position)
                if room <= 0:
                    raise ValueError(f"one object is larger than the limit of {MAX_OBJECT_MIB} MiB") from None
                self._extend(min(room, max(_CHUNK, len(self._text))))
            except ValueError:
                raise self._error("a number is too long", self._position) from None
            else:
                return value

    def _extend(self, size: int) -> None:
        more = self._source.read(size)
        self._ended = not more
        self._text, self._position = self._text[self._position :] + more, 0

    def _error(self, problem: str, position: int) -> ValueError:
        line = self._source.line - self._text.count("\n", position)
        if position >= len(self._text):
            return CutOff(f"the JSON is cut off at line {line}")
        return ValueError(f"not valid JSON at line {line}: {problem}")


def json_documents(text: str) -> Iterator[Any]:
    """Yield each document of a text whole. An array is given as the `items` of an object. Raise ValueError."""
    items: list[Any] = []
    for document in JsonDocuments(Text(io.BytesIO(text.encode()))).each(lambda _head, each: items.extend(each)):
        yield {**document, "items": items.copy()} if items else document
        items.clear()


def _is_last_word(text: str, position: int) -> bool:
    return len(text) - position < 16 and re.fullmatch(r"[\w\\.+-]*\s*", text[position:]) is not None
