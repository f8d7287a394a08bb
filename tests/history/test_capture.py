"""Karpenter 1.14.1's own log and events, against what a separate watch of the same cluster saw."""

import json
from pathlib import Path

import pytest

from tests.support.cli import run

CAPTURE = Path(__file__).parent / "capture"
WATCHED = [json.loads(line) for line in (CAPTURE / "watched.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "files", [("cluster.json.gz", "controller.log.gz"), ("cluster.json.gz",)], ids=["log", "events"]
)
def test_every_reason_replacement_and_evicted_pod(files):
    report = run("history", "-o", "json", *(f"--filename={CAPTURE / name}" for name in files)).json()
    found = {item["node"]: item for item in report["items"] if item["removedAt"]}
    assert len(found) == len(WATCHED) == 73
    for seen in WATCHED:
        item = found[seen["node"]]
        assert item["reason"] == seen["reason"].replace("Manual", "Unknown")
        assert (item["replacedBy"], sorted(item["evictedPods"])) == (seen["replacedBy"], seen["evictedPods"])
        assert len(item["together"]) == len(seen["together"])
        assert item["nodeClaim"] == seen["nodeClaim"] or (item["nodeClaim"] is None and len(files) == 1)
