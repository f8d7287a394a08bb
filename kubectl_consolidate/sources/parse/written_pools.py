"""NodePools as their owner wrote them, to be printed again with no field lost."""

import json
from typing import Any

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.sources.parse import Collector, digests
from kubectl_consolidate.sources.parse.values import Raw, part


class PoolCollector(Collector):
    """Also keeps each NodePool before it is cut down to the fields that we read."""

    def __init__(self) -> None:
        super().__init__()
        self.read_a_snapshot = False
        self._taking: Raw = {}

    def snapshot(self, **how: Any) -> Snapshot:
        self.read_a_snapshot = how.get("settings") is not None
        return super().snapshot(**how)

    def written(self) -> dict[str, Raw]:
        """Return the manifest of each NodePool that the input holds whole, by name."""
        pools = {ref.name: json.loads(entry.line) for ref, entry in self._entries["NodePool"].items()}
        return {name: _manifest(raw) for name, raw in pools.items() if self._is_whole(raw)}

    def _is_whole(self, raw: Raw) -> bool:
        """A snapshot has only a digest of most labels and annotations, and an early one lacks other fields too."""
        if digests.DIGESTS in raw:
            return bool(raw[digests.DIGESTS] == digests.of_pool(raw))
        return not self.read_a_snapshot

    def _take(self, raw: Raw, kind: str) -> None:
        self._taking = raw
        super()._take(raw, kind)

    def _line(self, ref: Ref, raw: Raw, parsed: Any) -> str:
        return json.dumps(self._taking, default=str) if ref.kind == "NodePool" else ""


def _manifest(raw: Raw) -> Raw:
    return {
        "apiVersion": raw["apiVersion"],
        "kind": "NodePool",
        "metadata": {"name": raw["metadata"]["name"], **digests.written_metadata(raw)},
        "spec": part(raw, "spec"),
    }
