"""Reads a large `kubectl get -o json` list in slices, so that several processes can share the work.

Where one item ends is only guessed, but a wrong guess cannot parse. On any doubt or fault the caller reads the file
from start to end, which also words the error.
"""

import codecs
import io
import os
import pickle
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from kubectl_consolidate.cluster.pods import PodShape
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.files.census import Census
from kubectl_consolidate.sources.files.json_stream import BETWEEN_ITEMS, JsonDocuments
from kubectl_consolidate.sources.files.pod_batches import decode_objects
from kubectl_consolidate.sources.files.text import open_input
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.sources.parse.shapes import pickle_shape

if TYPE_CHECKING:
    from kubectl_consolidate.playback.trials import TrialMap

SLICE_BYTES = 4 * 2**20
_SEARCHED_BYTES = _PIECE_BYTES = 2**18
_HEAD = re.compile(rb'\s*\{\s*"apiVersion":\s*"v1",\s*(?:"kind":\s*"List",\s*)?"items":\s*\[')
_BETWEEN_ITEMS = re.compile(BETWEEN_ITEMS.pattern.encode())


class Slice(NamedTuple):
    collector: Collector
    census: Census

    def __reduce__(self) -> tuple[Any, ...]:
        """Replicas must share one shape, whichever process read them."""
        pickled = io.BytesIO()
        pickler = pickle.Pickler(pickled, pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = {PodShape: pickle_shape}
        pickler.dump(tuple(self))
        return _unpickled, (pickled.getvalue(),)


def _unpickled(pickled: bytes) -> Slice:
    return Slice(*pickle.loads(pickled))


def read_in_slices(path: str, slice_map: "TrialMap") -> list[Slice]:
    """Return nothing if the file is small, or is not one faultless and uncompressed List."""
    if not os.path.isfile(path) or os.path.getsize(path) < 2 * SLICE_BYTES:
        return []
    try:
        bounds = list(pairwise(_cuts(path)))
        return list(slice_map(partial(_read_slice, path, bounds), range(len(bounds))))
    except (ConsolidateError, OSError, RecursionError, ValueError):
        return []


def _cuts(path: str) -> Iterator[int]:
    """Yield the positions of the list's opening bracket, of commas between items, and of the end of the file."""
    with open_input(path) as file:
        if not (head := _HEAD.match(file.read(_SEARCHED_BYTES))):
            return
        yield head.end() - 1
        size = file.seek(0, os.SEEK_END)
        for start in range(SLICE_BYTES, size - SLICE_BYTES // 2, SLICE_BYTES):
            file.seek(start)
            if not (between := _BETWEEN_ITEMS.search(file.read(min(_SEARCHED_BYTES, SLICE_BYTES)))):
                raise ValueError("no item starts here")
            yield start + between.start(1)
        yield size


def _read_slice(path: str, bounds: list[tuple[int, int]], position: int) -> Slice:
    read = Slice(Collector(), Census())
    saved = read.census.new_list(path)

    def take_items(_head: dict[str, Any], items: Iterator[Any]) -> None:
        for item in items:
            read.collector.add(item, path)
            if "items" in item:
                raise ValueError("a list within the list")
            read.census.add(item, saved)

    is_last = position == len(bounds) - 1
    pieces = chain(codecs.iterdecode(_bytes_between(path, *bounds[position]), "utf-8"), [] if is_last else ["]}"])
    (document,) = JsonDocuments('{"items": [', lambda _size: next(pieces, ""), decode_objects).each(take_items)
    allowed = {"items", "kind", "metadata"} if is_last else {"items"}
    if document.keys() - allowed or document["items"] != [] or document.get("kind", "List") != "List":
        raise ValueError("more than a plain list")
    return read


def _bytes_between(path: str, cut: int, next_cut: int) -> Iterator[bytes]:
    with open_input(path) as file:
        for start in range(file.seek(cut + 1), next_cut, _PIECE_BYTES):
            yield file.read(min(_PIECE_BYTES, next_cut - start))
