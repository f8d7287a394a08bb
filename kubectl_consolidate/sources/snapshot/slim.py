"""Cuts raw objects down to what a snapshot file stores."""

import json
from typing import Any

from kubectl_consolidate.cluster.events import Event
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Lease
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.sources.parse.fields import fields_of
from kubectl_consolidate.sources.parse.schema import Typed, plain, project

compact_json = json.JSONEncoder(separators=(",", ":")).encode


class SlimCollector(Collector):
    """Also keeps each object as one line of JSON, which takes a tenth of the memory of its decoded form."""

    def lines(self, lease: Lease | None) -> list[str]:
        """Sorted by kind, namespace and name. Of the Leases, only the one given."""
        return [
            entries[ref].line
            for _, entries in sorted(self._entries.items())
            for ref in sorted(entries)
            if ref.kind != "Lease" or (lease and ref == lease.ref)
        ]

    def _line(self, ref: Ref, typed: Typed, parsed: Any) -> str:
        slim = project(fields_of(typed.apiVersion, typed.kind), plain(typed))
        if ref.namespace:
            slim["metadata"]["namespace"] = ref.namespace
        if isinstance(parsed, Event):
            slim = {key: value for key, value in slim.items() if key not in ("message", "note")}
            if parsed.message:
                slim["note" if typed.note else "message"] = parsed.message
        if isinstance(parsed, Pod):
            if parsed.heaps:
                slim["heaps"] = [{"name": name, "bytes": size} for name, size in parsed.heaps]
            # Other messages, such as a failed readiness gate's, are anyone's text.
            for condition in slim.get("status", {}).get("conditions", ()):
                if condition.get("type") != "PodScheduled":
                    condition.pop("message", None)
        return compact_json(slim)
