import json

import pytest
import yaml

from kubectl_consolidate.report.output import OutputOptions, emit

SHARED = {"nodePool": "general"}
STEPS = [
    {"nodes": ("b", "c"), "savings": 0.3, "replacement": SHARED},
    {"nodes": ("a",), "savings": 0.1, "replacement": SHARED},
]


@pytest.fixture
def show(capsys):
    def show(output="", steps=STEPS, document=None, **options):
        def text(screen):
            screen.table(["NODES"], [[" ".join(step["nodes"]) + " !" * screen.wide] for step in screen.sorted(steps)])

        emit(
            OutputOptions(format=output, **options),
            document=document or (lambda: {"kind": "Plan", "warnings": [], "steps": steps}),
            text=text,
            names=(step["nodes"] for step in steps),
            key="steps",
            html=lambda: "<p>€</p>",
        )
        return capsys.readouterr().out

    return show


@pytest.mark.parametrize(
    ("output", "expected"),
    [("", "NODES\nb c\na\n"), ("wide", "NODES\nb c !\na !\n"), ("name", "b\nc\na\n"), ("html", "<p>€</p>")],
)
def test_formats_for_people_do_not_build_the_document(show, output, expected):
    assert show(output, document=pytest.fail) == expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("", "a\nb c\n"),
        ("name", "a\nb\nc\n"),
        ("jsonpath={.steps[*].savings}", "0.1 0.3"),
        ("custom-columns=NODES:.nodes[*]", "a\nb,c\n"),
    ],
)
def test_sorting_and_no_headers_apply_to_every_format(show, output, expected):
    assert show(output, sort_by=".savings", no_headers=True) == expected


def test_an_empty_list_sorts_without_complaint(show):
    assert json.loads(show("json", steps=[], sort_by=".savings"))["steps"] == []


def test_yaml_holds_the_same_data_as_json_with_no_aliases(show):
    assert yaml.safe_load(show("yaml")) == json.loads(show("json"))
    assert "&" not in show("yaml")


def test_a_long_json_list_has_one_entry_on_each_line(show):
    text = show("json", steps=STEPS * 100)
    assert json.loads(text) == json.loads(show("json")) | {"steps": json.loads(json.dumps(STEPS * 100))}
    assert text.count("\n") == 206


@pytest.mark.parametrize(
    "output",
    ["name", "json", "yaml", "jsonpath={..nodes[0]}{.steps}", "jsonpath-as-json={.steps}", "custom-columns=N:nodes"],
)
def test_no_format_lets_a_terminal_escape_through(show, output):
    text = show(output, steps=[{"nodes": ["a\x1b[2J\x7f\x9b\u202e"]}], color="always")
    assert "[2J" in text
    assert text.replace("\n", "").isprintable()


def test_yaml_survives_half_a_surrogate_pair(show):
    assert yaml.safe_load(show("yaml", steps=[{"nodes": ["é\ud800"]}]))["steps"] == [{"nodes": ["é?"]}]
