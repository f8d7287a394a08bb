"""Annotations that say how a field of a value appears in JSON.

A field without one appears under its name in camel case, and is left out when it is None.
"""

from enum import IntEnum, auto
from typing import Annotated, TypeVar

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.value import Value

_T = TypeVar("_T")


class Shown(IntEnum):
    AS_TIME = auto()
    AS_PATH = auto()
    NEVER = auto()
    IF_SET = auto()
    INLINE = auto()
    LAST = auto()


class JsonKey(Value):
    """The key of a field that cannot have the same name in Python."""

    name: str


# Seconds since the epoch, shown in RFC 3339.
Time = Annotated[float, Shown.AS_TIME]
# A reference that is shown without its kind, as `namespace/name` or `name`.
RefPath = Annotated[Ref, Shown.AS_PATH]
# A field that is not in the JSON.
Hidden = Annotated[_T, Shown.NEVER]
# A field that is left out when it is false, zero or empty.
IfSet = Annotated[_T, Shown.IF_SET]
# A value whose own fields take the place of this one.
Inline = Annotated[_T, Shown.INLINE]
