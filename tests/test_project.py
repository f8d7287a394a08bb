"""What the README and the docs promise about the project itself."""

import re
from pathlib import Path

from tests.support.cli import run

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_readme_shows_real_output():
    excerpts = re.findall(r"```text\n(.*?)```", README, re.DOTALL)
    demo = run("demo").out

    assert excerpts
    for shown in excerpts:
        assert shown in demo


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^.*pytest.*$", README, re.MULTILINE)

    assert command in (ROOT / ".ci/run").read_text(encoding="utf-8")


def test_links_lead_somewhere():
    links = [
        (page, path, anchor)
        for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", page.read_text(encoding="utf-8"))
    ]
    assert any(anchor for _, _, anchor in links)
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(encoding="utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{page.name} links to {path}#{anchor}"
