"""The whole text of a file given to `--prices` or `--catalog`."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.files_text import Text, open_input


@contextmanager
def whole_text(path: str, *, limit_mib: int) -> Iterator[str]:
    """A ValueError raised in the block becomes an error that names the file."""
    try:
        with open_input(path) as stream:
            text = Text(stream)
            pieces = [text.start]
            while piece := text.read(2**20):
                pieces.append(piece)
                if len(pieces) > limit_mib + 1:
                    raise ValueError(f"larger than the limit of {limit_mib} MiB")
        if text.archive_cut_off:
            raise ValueError("the gzip data is cut off")
        yield "".join(pieces)
    except (OSError, zlib.error) as error:
        raise ConsolidateError(f"{path}: {getattr(error, 'strerror', None) or 'the gzip data is damaged'}") from None
    except RecursionError:
        raise ConsolidateError(f"{path}: nested too deeply") from None
    except ValueError as error:
        raise ConsolidateError(f"{path}: {error}") from None
