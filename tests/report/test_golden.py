"""Whole screens of a generated cluster that is shaped like a real one. UPDATE_GOLDEN=1 rewrites them."""

import math
import os
from pathlib import Path

import pytest

from tests.support.cli import run

GOLDEN = Path(__file__).parent / "golden"
CLUSTER = ("-f", GOLDEN / "prod-eks.json.gz", "--prices", GOLDEN / "metrics-eu-west-1.txt.gz")

pytestmark = pytest.mark.slow


def screen_of(words):
    return run(*words.split(), *CLUSTER, "--now", "2026-12-30T10:00:00Z").out


def rows(screen):
    return sum(max(1, math.ceil(len(line) / 80)) for line in screen.splitlines())


@pytest.mark.parametrize(
    ("name", "words"), [("plan", "plan"), ("why-all", "why --all"), ("why-node", "why ip-10-42-159-174")]
)
def test_the_screen_is_as_it_was_last_read(name, words):
    screen, golden = screen_of(words), GOLDEN / f"{name}.txt"
    if os.environ.get("UPDATE_GOLDEN"):
        golden.write_text(screen, encoding="utf-8")
    assert screen == golden.read_text(encoding="utf-8")


@pytest.mark.parametrize("node", ["107-142", "156-131", "162-203", "29-154", "97-116"])
def test_a_node_with_many_causes_fits_a_terminal(node):
    assert 0 < rows(screen_of(f"why ip-10-42-{node}")) <= 24


def test_wide_is_short_and_only_its_safe_commands_can_be_pasted():
    lines = [line.strip() for line in screen_of("plan -o wide").splitlines()]
    decisions = next(place for place, line in enumerate(lines) if line.startswith("For their owners"))
    pasted = [place for place, line in enumerate(lines) if line.startswith("kubectl ")]
    assert pasted
    assert max(pasted) < decisions
    assert sum("would revert" in line for line in lines) == 1
    assert len(lines) <= 100
