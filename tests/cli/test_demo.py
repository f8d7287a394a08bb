from pathlib import Path

from kubectl_consolidate.cli.demo import SNAPSHOT
from tests.support.cli import run
from tools import build_demo


def test_demo_shows_a_pdb_a_tight_node_a_replacement_and_churn_without_a_cluster():
    result = run("demo", env={"KUBECONFIG": "/nonexistent"})
    text = " ".join(result.out.split())

    assert (result.status, result.err) == (0, "")
    assert "PDB shop/api allows no eviction" in text
    assert "Closest: r6g.4xlarge" in text
    assert "REPLACE with c6i.xlarge" in text
    assert "The timer will never run out" in text
    assert "$ kubectl consolidate plan" in text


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
