"""The base of immutable values: msgspec's structs, which are quick to define, build, compare and copy."""

from typing import TYPE_CHECKING, Any, dataclass_transform

from msgspec import Struct, StructMeta, field
from msgspec.structs import asdict, astuple

if TYPE_CHECKING:
    from dataclasses import replace  # mypy checks the fields that are given to this one.
else:
    from msgspec.structs import replace

__all__ = ["KeywordValue", "Value", "asdict", "astuple", "field", "replace"]


class _ByKeyword(StructMeta):
    """msgspec's `kw_only` is not inherited, so this gives it to every subclass."""

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any) -> "_ByKeyword":
        return super().__new__(cls, name, bases, namespace, kw_only=True, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Value(Struct, frozen=True):
    """An immutable value, equal to another of its class with equal fields. `cached_property` needs `dict=True`."""


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class KeywordValue(Value, metaclass=_ByKeyword):
    """A value whose fields are given by name. They may then come in any order, which is that of the JSON."""
