"""What the README and the architecture page promise about the project itself."""

import ast
import re
from pathlib import Path

import pytest

from tests.support.cli import run

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "kubectl_consolidate"
README = (ROOT / "README.md").read_text(encoding="utf-8")
LAYERS = [
    "cluster",
    "catalog",
    "scheduling",
    "findings",
    "disruption",
    "churn",
    "edits",
    "analysis",
    "sources",
    "report",
    "cli",
]
IMPURE = {"os", "sys", "time", "socket", "subprocess", "pathlib", "random", "click", "kubernetes"}


def imports_of(layer):
    for path in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.split(".")


@pytest.mark.parametrize("layer", LAYERS)
def test_a_package_imports_only_those_above_it(layer):
    imported = {parts[1] for parts in imports_of(layer) if parts[0] == "kubectl_consolidate" and parts[1:]}

    assert not imported & set(LAYERS[LAYERS.index(layer) + 1 :])


@pytest.mark.parametrize("layer", LAYERS[: LAYERS.index("sources")])
def test_the_engine_imports_nothing_that_reaches_outside(layer):
    assert not {parts[0] for parts in imports_of(layer)} & IMPURE


def test_the_readme_shows_real_output():
    (shown,) = re.findall(r"```text\n(.*?)```", README, re.DOTALL)

    assert shown in run("demo").out


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^.*pytest.*$", README, re.MULTILINE)

    assert command in (ROOT / ".ci/run").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)$", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
