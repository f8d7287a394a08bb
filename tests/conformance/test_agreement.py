"""Every case against the decisions that Karpenter's own code made on it, judged as `check` judges them."""

import importlib.machinery
import importlib.util
from pathlib import Path

import pytest

from tests.support.cli import run

HERE = Path(__file__).parent
CASES = sorted((HERE / "cases").iterdir())
# docs/internals/accuracy.md explains each.
KNOWN_MISMATCHES = {
    "preferences-005": ["preferences-005: next is multi-node"],
    "volumes-005": ["volumes-005: next is multi-node"],
}


def ask_in_this_process(_command, case, *words):
    own = case / "metrics.txt.gz"
    prices = own if own.exists() else HERE / "metrics.txt"
    inputs = ["-f", case / "cluster.json.gz", "--prices", prices, "--now", "2026-09-15T12:00:00Z"]
    result = run(*words, *map(str, inputs), "-o", "json")
    assert result.status == 0, result.err
    return result.json()


@pytest.fixture(scope="module")
def checker():
    loader = importlib.machinery.SourceFileLoader("check", str(HERE / "check"))
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader("check", loader))
    loader.exec_module(module)
    module.ask = ask_in_this_process
    return module


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
@pytest.mark.slow_but_one_in(6)
def test_verdicts_replacements_and_next_move_are_karpenters(checker, case):
    results = list(checker.judge(None, case, with_plan=True))
    mismatches = [said for _, agrees, said in results if said and not agrees]
    known = KNOWN_MISMATCHES.get(case.name, [])

    assert {measure for measure, _, _ in results} >= {"verdict", "next"}
    assert len(mismatches) == len(known), mismatches
    assert all(said.startswith(start) for said, start in zip(mismatches, known, strict=True)), mismatches
