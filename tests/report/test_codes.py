"""Every code has a wording, an `explain` entry and a place in the docs."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.codes import CODES, GROUPS
from kubectl_consolidate.findings.explained import EXPLAINED, GATE_CODES
from kubectl_consolidate.report.explain import meaning_of
from tests.support.cli import run

ROOT = Path(__file__).parents[2]


def test_every_code_has_a_wording_and_a_group():
    assert [code for code, cls in CODES.items() if cls.wording is Finding.wording] == []
    assert {code.group for code in EXPLAINED.values()} == GROUPS.keys()


def test_the_catalogue_holds_just_the_codes_that_the_engine_gives():
    def leaves(cls):
        return {leaf for each in cls.__subclasses__() for leaf in leaves(each)} or {cls}

    assert leaves(Finding) == set(CODES.values())
    producers = [
        path
        for name in ("disruption", "playback", "advice", "analysis")
        for path in (ROOT / "kubectl_consolidate" / name).rglob("*.py")
    ]
    called = set(re.findall(r"(\w+)\(", "".join(path.read_text("utf-8") for path in producers)))
    assert CODES.keys() - called == set()


@pytest.mark.parametrize("code", EXPLAINED)
def test_explain_gives_its_meaning_in_80_columns(code):
    text = run("explain", code.lower()).out
    assert text.startswith(f"{code}: ")
    assert meaning_of(code) in " ".join(text.split())
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.slow
def test_explain_says_the_same_where_python_strips_docstrings():
    words = ["explain", "PDBBlocks", "CostRises", "-o", "json"]
    stripped = subprocess.run([sys.executable, "-BOO", "-m", "kubectl_consolidate", *words], capture_output=True)
    assert stripped.stdout.decode() == run(*words).out
    assert all(each["meaning"] for each in run("explain", "-o", "json").json()["items"])


def test_explain_lists_the_codes_and_suggests_one_for_a_typo():
    lines = run("explain", "--no-headers").out.splitlines()
    assert [line.split()[0] for line in lines] == list(EXPLAINED)
    assert set(GATE_CODES) <= EXPLAINED.keys()
    assert max(map(len, lines)) <= 80
    result = run("explain", "PDBBlock")
    assert result.status == 1
    assert "Did you mean PDBBlocks" in result.err


def test_the_page_of_codes_is_current():
    tool = runpy.run_path(str(ROOT / "tools/build_codes_page.py"))
    assert tool["PAGE"].read_text("utf-8") == tool["page"](), "run: python tools/build_codes_page.py"
