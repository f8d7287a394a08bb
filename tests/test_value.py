import pytest

from kubectl_consolidate.value import Value, field, replace


class Size(Value):
    cpu: int
    memory: int = 0


class Request(Value):
    cpu: int
    memory: int = 0


class Labelled(Size, kw_only=True):
    labels: dict = field(default_factory=dict)


def test_values_are_equal_by_class_and_fields():
    assert {Size(1, 2), Size(cpu=1, memory=2), replace(Size(1), memory=2)} == {Size(1, 2)}
    assert Size(1, 2) != Request(1, 2)
    assert Size(1, 2) != (1, 2)


def test_a_subclass_keeps_the_fields_and_defaults_of_its_base():
    assert repr(Labelled(1)) == "Labelled(cpu=1, memory=0, labels={})"


@pytest.mark.parametrize("fields", [{}, {"cpu": 1, "memry": 2}, {"cpy": 1}])
def test_a_missing_or_misspelt_field_is_an_error(fields):
    with pytest.raises(TypeError):
        Size(**fields)


def test_a_value_cannot_be_changed():
    with pytest.raises(AttributeError):
        Size(1).cpu = 2
