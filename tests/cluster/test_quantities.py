import pytest

from kubectl_consolidate.cluster.meta import parse_quantity


@pytest.mark.parametrize(
    ("text", "resource", "amount"),
    [
        ("2", "cpu", 2000),
        ("250m", "cpu", 250),
        ("0.1", "cpu", 100),
        (".5", "cpu", 500),
        ("1.", "cpu", 1000),
        ("1n", "cpu", 1),
        ("1500u", "cpu", 2),
        ("1k", "cpu", 1_000_000),
        ("50M", "memory", 50_000_000),
        ("1.5Gi", "memory", 1_610_612_736),
        ("1288490188800m", "memory", 1_288_490_189),
        ("129e6", "memory", 129_000_000),
        ("1E3", "memory", 1000),
        ("1E", "memory", 10**18),
        ("7Ei", "memory", 7 * 2**60),
        ("9007199254740993", "memory", 2**53 + 1),
        ("+1", "pods", 1),
        ("-1.5", "pods", -2),
    ],
)
def test_quantities_are_exact_and_round_up(text, resource, amount):
    assert parse_quantity(text, resource) == amount


@pytest.mark.parametrize("text", ["", ".", "Gi", "1GB", "1K", "1gi", "1 Gi", "1,5", "1e", "1e999999999", "nan", "١"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_quantity(text, "memory")
