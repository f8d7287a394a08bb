import pytest

from kubectl_consolidate.text import units


@pytest.mark.parametrize(
    ("spell", "arguments", "expected"),
    [
        (units.monthly, [3.072], "$2,243/month"),
        (units.monthly, [0.0042], "$3.07/month"),
        (units.monthly, [0], "$0/month"),
        (units.money, [-1e-12], "$0"),
        (units.money, [-0.1], "-$73"),
        (units.money, [1, "EUR"], "€730"),
        (units.money, [1, "CNY"], "CNY 730"),
        (units.hourly, [0.768], "$0.768/h"),
        (units.hourly, [0.8064], "$0.8064/h"),
        (units.hourly, [2], "$2.00/h"),
        (units.duration, [-5], "0s"),
        (units.duration, [59.7], "1m"),
        (units.duration, [480], "8m"),
        (units.duration, [5415], "1h30m"),
        (units.duration, [172_900], "2d"),
        (units.go_duration, [172_805], "48h5s"),
        (units.go_duration, [0], "0s"),
        (units.quantity, ["cpu", 14260], "14260m"),
        (units.quantity, ["memory", 1_993_011_328], "1,901Mi"),
        (units.quantity, ["memory", 1], "1Ki"),
        (units.quantity, ["nvidia.com/gpu", 2], "2"),
        (units.percent, [0.03], "3%"),
        (units.percent, [0.075, 1], "7.5%"),
        (units.plural, [1, "node"], "1 node"),
        (units.plural, [1134, "node"], "1,134 nodes"),
        (units.plural, [0, "policy", "policies"], "0 policies"),
    ],
)
def test_figures_read_as_an_operator_writes_them(spell, arguments, expected):
    assert spell(*arguments) == expected
