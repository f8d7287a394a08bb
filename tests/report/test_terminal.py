import re
import sys

import pytest

from kubectl_consolidate.report.terminal import Screen, Span, warn

HOSTILE = "a\x1b[2Jb\x9bc\u202ed\re\nf\x07\udcff"
SPELLED_OUT = r"a\x1b[2Jb\x9bc\u202ed e f\x07\udcff"
WRITERS = {
    "line": lambda screen, text: screen.line(text),
    "text": lambda screen, text: screen.text(Span(text, "bad")),
    "heading": lambda screen, text: screen.heading(text, code="Code"),
    "code": lambda screen, text: screen.heading("", code=text),
    "command": lambda screen, text: screen.command(text),
    "cell": lambda screen, text: screen.table([], [[text]]),
    "header": lambda screen, text: screen.table([text], []),
}


def lines(screen):
    return screen.render().splitlines()


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_no_control_or_bidi_character_reaches_the_terminal(write):
    screen = Screen()
    write(screen, HOSTILE)
    assert SPELLED_OUT in screen.render()
    assert screen.render().removesuffix("\n").isprintable()


def test_a_warning_is_one_safe_line_on_stderr(capsys):
    warn(HOSTILE)
    assert capsys.readouterr() == ("", f"warning: {SPELLED_OUT}\n")


def test_prose_wraps_at_spaces_only_with_a_hanging_indent():
    screen = Screen(width=30)
    screen.text("moves to ip-10-0-1-7.eu-west-1.compute.internal and then to node-pool-a at once", indent=2, hang=2)
    assert lines(screen) == [
        "  moves to",
        "    ip-10-0-1-7.eu-west-1.compute.internal",
        "    and then to node-pool-a at",
        "    once",
    ]


def test_a_heading_keeps_its_code_at_the_right_edge():
    screen = Screen(width=40)
    screen.heading("✗ PDB shop/api allows no eviction", code="PDBBlocks")
    assert lines(screen) == ["✗ PDB shop/api allows no       PDBBlocks", "  eviction"]


def test_colour_changes_no_layout():
    def draw(screen):
        screen.heading(Span("✗ ", "bad"), "one two ", Span("three four five six seven", "good"), "!", code="Code")
        screen.table(["A", "B"], [[Span("x", "warn"), "1"], ["longer", Span("100", "dim")]], right=[1])
        return screen.render()

    coloured = draw(Screen(width=28, color=True))
    assert "\x1b[32mthree four\x1b[0m" in coloured
    assert re.sub(r"\x1b\[\d+m", "", coloured) == draw(Screen(width=28))


def test_a_command_is_never_broken():
    screen = Screen(width=40)
    for command in ("kubectl get pdb", "kubectl -n shop delete pdb/api-pdb", "kubectl " + "very-long " * 5 + "'a  b'"):
        screen.command(command, label="fix:", indent=2)
    assert lines(screen) == [
        "  fix: kubectl get pdb",
        "  fix:",
        "    kubectl -n shop delete pdb/api-pdb",
        "  fix: kubectl " + "very-long " * 5 + "'a  b'",
    ]


def test_a_table_aligns_text_as_it_is_given():
    screen = Screen()
    screen.table(["NODE", "COST", "NOTE"], [["1e5", "0.10", ""], ["b", "$2,243", "kept"]], right=[1], indent=2)
    assert lines(screen) == ["  NODE    COST  NOTE", "  1e5     0.10", "  b     $2,243  kept"]


def test_no_headers_leaves_only_the_rows():
    screen = Screen(headers=False)
    screen.table(["NODE"], [])
    screen.table(["NODE", "POOL"], [["a", "general"]])
    assert lines(screen) == ["a  general"]


def test_blank_lines_only_separate():
    screen = Screen()
    for text in ("a", "b"):
        screen.blank()
        screen.line(text)
        screen.blank()
    assert screen.render() == "a\n\nb\n"


def test_without_unicode_glyphs_become_ascii_and_timelines_keep_their_scale():
    screen = Screen(unicode=False)
    screen.line("✗ ┊▲━━░░┊ 2 → 1 é")
    assert lines(screen) == [r"x |^==..| 2 -> 1 \xe9"]


@pytest.mark.parametrize(
    ("flag", "terminal", "environment", "coloured"),
    [
        ("auto", True, {}, True),
        ("auto", False, {}, False),
        ("auto", True, {"NO_COLOR": "1"}, False),
        ("auto", True, {"TERM": "dumb"}, False),
        ("always", False, {"NO_COLOR": "1"}, True),
        ("never", True, {}, False),
    ],
)
def test_when_there_is_colour(monkeypatch, flag, terminal, environment, coloured):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    for name, value in ({"NO_COLOR": "", "TERM": "xterm"} | environment).items():
        monkeypatch.setenv(name, value)
    screen = Screen.for_stdout(flag)
    screen.line("x", style="bold")
    assert ("\x1b" in screen.render()) == coloured


@pytest.mark.parametrize(("terminal", "columns", "width"), [(False, 200, 80), (True, 200, 100), (True, 60, 60)])
def test_the_width_follows_a_terminal_but_not_a_pipe(monkeypatch, terminal, columns, width):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    monkeypatch.setenv("COLUMNS", str(columns))
    assert Screen.for_stdout().width == width
