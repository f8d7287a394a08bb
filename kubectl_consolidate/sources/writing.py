"""Writes a file without ever leaving part of one."""

import gzip
import os
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from typing import IO

from kubectl_consolidate.errors import ConsolidateError


def write_atomically(path: str, pieces: Iterable[str]) -> None:
    """Write a file whole or not at all, for only its owner to read. A name ending in .gz compresses it."""
    import tempfile

    target = os.path.realpath(path)
    try:
        # mkstemp gives mode 0600.
        descriptor, temporary = tempfile.mkstemp(dir=os.path.dirname(target), prefix=".snapshot-")
        try:
            with open(descriptor, "wb") as file:
                _write(file, pieces, compress=path.endswith(".gz"))
                file.flush()
                os.fsync(descriptor)
            os.replace(temporary, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary)
    except OSError as error:
        raise ConsolidateError(f"cannot write {path}: {error.strerror}") from None


def _write(file: IO[bytes], pieces: Iterable[str], *, compress: bool) -> None:
    # Without a name or a time in the gzip header, the same input gives the same bytes.
    with gzip.GzipFile("", "wb", 6, file, mtime=0) if compress else nullcontext(file) as output:
        for piece in pieces:
            output.write(piece.encode())
