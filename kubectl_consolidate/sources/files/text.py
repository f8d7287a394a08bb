"""The text of one input, unpacked and decoded, within limits."""

import codecs
import gzip
import io
import json
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from itertools import chain
from typing import Any, BinaryIO

from kubectl_consolidate.errors import ConsolidateError

MAX_GIB = 8
MAX_EXPANSION = 400  # real dumps shrink 10 to 100 times; deflate cannot pass 1,032
_EXPANSION_COUNTS_FROM = 16 * 2**20
_GZIP_MAGIC = b"\x1f\x8b"


class _Counted:
    """A stream that counts what is read, also from a pipe, and lets the first bytes be seen in advance."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.ahead = stream.read(len(_GZIP_MAGIC))
        self.count = 0

    def read(self, size: int) -> bytes:
        data, self.ahead = self.ahead[:size], self.ahead[size:]
        data += self._stream.read(size - len(data))
        self.count += len(data)
        return data


class Text:
    """The text of a stream. It raises ValueError past a limit, and OSError or zlib.error on a damaged archive."""

    def __init__(self, stream: BinaryIO) -> None:
        stored: Any = _Counted(stream)
        self._stored = stored
        self._archive = gzip.GzipFile(fileobj=stored, mode="rb") if stored.ahead == _GZIP_MAGIC else None
        self._size = 0
        self.archive_cut_off = False
        self._first = self._bytes(2**16)
        self._encoding = json.detect_encoding(self._first)
        self._decoder = self._new_decoder("strict")
        self.line = 1  # the number of the line that reading has reached
        # For telling what the input is, before a bad byte can refuse it.
        self.preview = self._new_decoder("replace").decode(self._first)

    @cached_property
    def start(self) -> str:
        return self._decoded(self._first)

    def pieces_despite_bad_bytes(self) -> Iterator[str]:
        """Yield the whole text, with U+FFFD for each byte that is not text."""
        pieces = chain([self._first], iter(partial(self._bytes, 2**20), b""))
        return map(self._new_decoder("replace").decode, pieces)

    def read(self, size: int) -> str:
        """Return about `size` more characters after `start`; nothing at the end."""
        return self._decoded(self._bytes(max(size, 4)))

    def whole(self, limit_mib: int, *, advice: str = "") -> str:
        text = self.start + self.read(limit_mib * 2**20)
        if self.read(1) or len(text) > limit_mib * 2**20:
            raise ValueError(f"larger than the limit of {limit_mib} MiB{advice}")
        if self.archive_cut_off:
            raise ValueError("the gzip data is cut off")
        return text

    def _new_decoder(self, errors: str) -> io.IncrementalNewlineDecoder:
        return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self._encoding)(errors), translate=True)

    def _decoded(self, data: bytes) -> str:
        try:
            text = self._decoder.decode(data)
        except UnicodeDecodeError as error:
            line = self.line + error.object.count(b"\n", 0, error.start)
            raise ValueError(f"line {line} is not valid {error.encoding.upper()}; save the file as UTF-8") from None
        self.line += text.count("\n")
        return text

    def _bytes(self, size: int) -> bytes:
        data: bytes = self._unpacked(self._archive, size) if self._archive else self._stored.read(size)
        self._size += len(data)
        _check_size(self._size)
        if self._size > max(_EXPANSION_COUNTS_FROM, MAX_EXPANSION * self._stored.count):
            raise ValueError(f"it unpacks to more than the limit of {MAX_EXPANSION} times its size")
        return data

    def _unpacked(self, archive: gzip.GzipFile, size: int) -> bytes:
        """Keep what came before a cut, which `GzipFile.read` would lose."""
        pieces = []
        try:
            while size and not self.archive_cut_off and (piece := archive.read1(size)):
                pieces.append(piece)
                size -= len(piece)
        except EOFError:
            self.archive_cut_off = True
        return b"".join(pieces)


def origin_of(path: str) -> str:
    return "standard input" if path == "-" else path


@contextmanager
def opened(path: str) -> Iterator[Text]:
    """Open a file, or standard input for `-`. A ValueError raised in the block becomes an error that names it."""
    with errors_named(origin_of(path)), nullcontext(sys.stdin.buffer) if path == "-" else _open(path) as stream:
        yield Text(stream)


@contextmanager
def whole_text(path: str, *, limit_mib: int) -> Iterator[str]:
    """Read a file whole. A ValueError raised in the block becomes an error that names it."""
    with errors_named(path), _open(path) as stream:
        yield Text(stream).whole(limit_mib)


def _open(path: str) -> BinaryIO:
    _check_size(os.stat(path).st_size)
    return open(path, "rb")


@contextmanager
def errors_named(origin: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise ConsolidateError(f"{origin}: nested too deeply") from None
    except (OSError, zlib.error) as error:
        raise ConsolidateError(f"{origin}: {getattr(error, 'strerror', None) or 'the gzip data is damaged'}") from None
    except ValueError as error:
        raise ConsolidateError(f"{origin}: {error}") from None


def _check_size(size: int) -> None:
    if size > MAX_GIB * 2**30:
        raise ValueError(f"larger than the limit of {MAX_GIB} GiB")
