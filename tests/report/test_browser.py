"""The HTML pages in a real browser: on a desk, on a phone, in the dark and on paper. It opens only local files."""

import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from tests.support import logs
from tests.support import objects as o
from tests.support.cli import run
from tests.support.situations import ask

PHONE, DESK = {"width": 390, "height": 844}, {"width": 1280, "height": 720}
NODES = [f"ip-10-0-{number}-200.ap-southeast-2.compute.internal" for number in range(12)]

pytestmark = pytest.mark.slow


def program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {' or '.join(names)} on PATH")
    return path


def cluster():
    """Seven teams hold a node each with a PDB, and five nodes are free to merge."""
    objects = [o.basics(), [o.managed_node(name, "m6i.2xlarge") for name in NODES]]
    for number, node in enumerate(NODES[:7]):
        team = f"team-{number}"
        objects.append(o.deployment_with_pods("api", [node, node], namespace=team))
        objects.append(o.pdb("api", {"app": "api"}, namespace=team, allowed=0, max_unavailable=0))
    return [*objects, o.deployment_with_pods("web", NODES[7:], namespace="shop")]


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    (folder / "plan.html").write_text(ask(cluster(), "plan", "--trials", "3", "-o", "html").out)
    (folder / "karpenter.log").write_text(logs.story().text())
    (folder / "history.html").write_text(run("history", "-f", folder / "karpenter.log", "-o", "html").out)
    return folder


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def visit(browser, pages):
    def visit(name="plan", viewport=DESK, **settings):
        page = browser.new_page(viewport=viewport, offline=True, **settings)
        page.goto((pages / f"{name}.html").as_uri())
        return page

    yield visit
    for context in browser.contexts:
        context.close()


@pytest.mark.parametrize("name", ["plan", "history"])
def test_on_a_phone_nothing_scrolls_sideways(visit, name):
    page = visit(name, PHONE)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.locator("td").count() > 20
    too_wide = """[...document.querySelectorAll('html, body *')]
        .filter(each => each.getBoundingClientRect().right > 390 || each.scrollWidth > each.clientWidth + 1)
        .map(each => each.outerHTML.slice(0, 80))"""
    assert page.evaluate(too_wide) == []


def test_print_has_every_outcome_and_fix(visit, tmp_path):
    report = ask(cluster(), "plan", "--trials", "3", "-o", "json").json()
    page = visit()
    page.pdf(path=tmp_path / "plan.pdf", format="A4")
    printed = subprocess.check_output([program("pdftotext"), "-raw", tmp_path / "plan.pdf", "-"], text=True)
    outcomes = page.locator('#nodes td[data-label="Outcome"]').all_inner_texts()
    commands = [fix["command"] for fix in report["fixes"]]
    assert len(outcomes) >= len(NODES)
    assert len(commands) > 5
    moved = page.locator('td[data-label="Pod"]').all_text_contents()
    assert len(moved) >= 5
    for text in (*outcomes, *NODES, *commands, *moved):
        assert "".join(text.split()) in "".join(printed.split())


def test_the_bars_are_printed(visit):
    page = visit()
    page.emulate_media(media="print")
    assert page.locator(".track span").first.evaluate("each => getComputedStyle(each).printColorAdjust") == "exact"


@pytest.mark.parametrize("viewport", [DESK, PHONE], ids=["desk", "phone"])
def test_the_first_screen_has_the_costs_the_evictions_and_how_sure_we_are(visit, viewport):
    page = visit(viewport=viewport)
    for part in (page.locator(".costs"), page.get_by_text("pod evictions.").first, page.locator("#sure")):
        box = part.bounding_box()
        assert box["y"] + box["height"] <= viewport["height"]


def test_every_link_leads_somewhere_and_every_list_opens(visit):
    page = visit()
    broken = "[...document.links].map(a => a.hash.slice(1)).filter(id => !document.getElementById(id))"
    assert page.evaluate(broken) == []
    more = page.locator("#steps .more").first
    assert not more.locator("span").is_visible()
    more.locator("summary").click()
    assert more.locator("span").is_visible()
    assert len(re.findall(r"\d more\b", page.content())) == page.locator(".more").count()


def test_headers_stay_in_view(visit):
    page = visit(viewport={"width": 1280, "height": 300})
    page.locator("#nodes tbody tr").nth(8).evaluate("each => each.scrollIntoView()")
    assert page.locator("#nodes th").first.bounding_box()["y"] == pytest.approx(0, abs=1)


@pytest.mark.parametrize("name", ["plan", "history"])
def test_the_dark_theme_is_for_screens_only(visit, name):
    page, paper = visit(name, color_scheme="dark"), "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(paper) == "rgb(20, 24, 31)"
    page.emulate_media(media="print")
    assert page.evaluate(paper) == "rgb(255, 255, 255)"
