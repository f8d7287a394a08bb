"""A finding is data: a code, the objects involved and the figures. The words are in `report`."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from kubectl_consolidate.cluster.meta import Ref

Clears = Literal["by-waiting", "recurring", "never"]
Verdict = Literal["delete", "replace", "keep", "blocked", "unmanaged", "unknown"]


class Finding(NamedTuple):
    code: str
    objects: tuple[Ref, ...] = ()
    clears: Clears = "never"
    # As in the JSON, except that a key ending in "At" holds seconds since the epoch.
    details: Mapping[str, Any] = MappingProxyType({})

    def with_details(self, **more: Any) -> "Finding":
        return self._replace(details={**self.details, **more})


def waiting_if(condition: bool) -> Clears:
    return "by-waiting" if condition else "never"
