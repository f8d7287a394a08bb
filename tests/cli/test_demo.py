import re
from pathlib import Path

import pytest

from kubectl_consolidate.cli.demo import SNAPSHOT
from tests.support.cli import run
from tools import build_demo


def test_demo_answers_each_main_question_without_a_cluster():
    result = run("demo", env={"KUBECONFIG": "/nonexistent"})
    text = " ".join(result.out.split())

    assert (result.status, result.err) == (0, "")
    assert "PDB shop/api allows no eviction" in text
    assert "CronJob reports/export holds 1 node" in text
    assert "For their owners to decide" in text
    assert "Allow spot" in text
    assert "3 by drift, 3 by consolidation" in text
    assert "1 new harm" in text
    assert len(result.out.splitlines()) < 155


def test_each_command_of_the_demo_prints_what_the_demo_shows():
    *screens, _invitation = re.findall(
        r"^\$ kubectl consolidate (.*)\n((?:(?!\n# ).*\n)*)", run("demo").out, re.MULTILINE
    )

    assert {words.split()[0] for words, _ in screens} == {"why", "plan", "tune", "history", "diff"}
    for words, shown in screens:
        assert run(*words.split(), "-f", SNAPSHOT).out == shown


@pytest.mark.slow
def test_a_command_pasted_from_the_demo_reaches_no_real_cluster():
    commands = re.findall(r"^[ #]*kubectl (?!consolidate).*", run("demo").out, re.MULTILINE)

    assert commands
    assert [each for each in commands if "--context=made-up" not in each] == []


def test_demo_as_json_is_one_report():
    items = run("demo", "-o", "json").json()["items"]

    assert [item["reason"] for item in items] == [
        "PDBBlocks",
        "NoCheaperReplacement",
        "CheaperReplacement",
        "ConsolidateAfter",
    ]


def test_the_bundled_snapshot_gives_the_same_report_as_a_fresh_build(tmp_path):
    assert build_demo.build(tmp_path / "demo.json") == 0

    bundled, fresh = (
        run("why", "--all", "-o", "json", "-f", str(path)) for path in (Path(SNAPSHOT), tmp_path / "demo.json")
    )
    assert bundled.json() == fresh.json()
