"""The base of immutable values."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar, NoReturn, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Value:
    """A frozen dataclass. Use `dataclasses.replace` and `dataclasses.fields` on it as usual.

    `@dataclass(frozen=True)` compiles six methods for each class, which would slow every start. These are shared.
    """

    _names: ClassVar[tuple[str, ...]]
    _name_set: ClassVar[frozenset[str]]
    _defaults: ClassVar[dict[str, Any]]
    _factories: ClassVar[dict[str, Callable[[], Any]]]

    def __init_subclass__(cls, *, kw_only: bool = False) -> None:
        # Without a docstring, `dataclass` spends most of its time on making one up.
        cls.__doc__ = cls.__doc__ or cls.__name__
        declared = fields(dataclass(cls, init=False, repr=False, eq=False, kw_only=kw_only))  # type: ignore[arg-type]
        cls._names = tuple(each.name for each in declared)
        cls._name_set = frozenset(cls._names)
        cls._defaults = {each.name: each.default for each in declared if each.default is not MISSING}
        cls._factories = {each.name: each.default_factory for each in declared if each.default_factory is not MISSING}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        values = self.__dict__
        names = self._names
        values.update(self._defaults)
        if self._factories:
            values.update({name: factory() for name, factory in self._factories.items()})
        if args:
            for position, value in enumerate(args[: len(names)]):
                values[names[position]] = value
        values.update(kwargs)
        if len(values) != len(names) or len(args) > len(names) or not self._name_set.issuperset(kwargs):
            raise TypeError(f"{type(self).__name__} takes the fields {self._names}, not {tuple(values)}")

    def _values(self) -> tuple[Any, ...]:
        return tuple(map(self.__dict__.__getitem__, self._names))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and type(other) is type(self) and other._values() == self._values()

    def __hash__(self) -> int:
        return hash(self._values())

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._names)
        return f"{type(self).__name__}({shown})"

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable, so {name} cannot be set")
