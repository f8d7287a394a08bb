"""The heap sizes that containers state. Only the figure is kept, as arguments and variables can hold secrets."""

import re
from collections.abc import Iterator

from kubectl_consolidate.cluster.meta import MIB
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.values import Raw, integer, part, text

# Not a field of Kubernetes: a snapshot stores the sizes under this key of the pod.
HEAPS = "heaps"
# Of a container. No snapshot stores them.
STATING_FIELDS = ("env", "command", "args")

_JVM_SIZE = re.compile(r"-(?:Xm[sx]|XX:(?:Max|Initial)HeapSize=)([0-9]{1,15})([kKmMgGtT]?)\b")
_JVM_SHARE_OF_LIMIT = re.compile(r"-XX:(?:Max|Initial)RAMPercentage=([0-9]{1,3}(?:\.[0-9]+)?)")
_NODE_MEBIBYTES = re.compile(r"--max[-_]old[-_]space[-_]size[= ]([0-9]{1,9})\b")
_GO_SIZE = re.compile(r"GOMEMLIMIT=([0-9]{1,15})(?:([KMGT])i)?B?\b")
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


def parse_heaps(pod: Raw) -> tuple[tuple[str, int], ...]:
    """Return the name of each container that states a heap size, with the largest that it states, in bytes."""
    if stored := pod.get(HEAPS):
        return tuple((text(each.get("name")), integer(each.get("bytes"))) for each in stored)
    spec = part(pod, "spec")
    heaps = []
    for container in (*(spec.get("initContainers") or ()), *(spec.get("containers") or ())):
        if not container.keys().isdisjoint(STATING_FIELDS) and (size := max(_stated_sizes(container), default=0)):
            heaps.append((text(container.get("name")), size))
    return tuple(heaps)


def may_state_heap(written: str) -> bool:
    """Few containers state a size, and this rules the others out sooner than the patterns do."""
    return "-X" in written or "--max" in written or "GOMEMLIMIT" in written


def _stated_sizes(container: Raw) -> Iterator[int]:
    words = [f"{each.get('name')}={each.get('value')}" for each in container.get("env") or ()]
    words += map(str, container.get("command") or ())
    words += map(str, container.get("args") or ())
    written = " ".join(words)
    if not may_state_heap(written):
        return
    for number, unit in _JVM_SIZE.findall(written) + _GO_SIZE.findall(written):
        yield int(number) * _UNITS[unit.lower()]
    for number in _NODE_MEBIBYTES.findall(written):
        yield int(number) * MIB
    for percent in _JVM_SHARE_OF_LIMIT.findall(written):
        limit = values.resources(part(container, "resources").get("limits")).get("memory", 0)
        yield int(limit * float(percent) / 100)
