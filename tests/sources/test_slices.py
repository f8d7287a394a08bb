"""A large list that is read in slices gives what reading it whole gives."""

import json
import pickle

import pytest

from benchmarks import generate
from kubectl_consolidate.cli import workers
from kubectl_consolidate.sources.files import slices
from kubectl_consolidate.sources.files.reader import read_files
from kubectl_consolidate.sources.parse import Collector
from tests.support import objects as o
from tests.support.cli import run

ITEMS = list(generate.generate(3, draining=1))
AS_KUBECTL = {"apiVersion": "v1", "items": ITEMS, "kind": "List", "metadata": {"resourceVersion": ""}}
WHOLE = json.dumps(AS_KUBECTL)


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(slices, "SLICE_BYTES", 2**16)
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)


def saved(tmp_path, text):
    (tmp_path / "dump.json").write_bytes(text.encode())
    return str(tmp_path / "dump.json")


def through_pickle(work, positions):
    return [pickle.loads(pickle.dumps(work(position))) for position in positions]


def with_items(items):
    return json.dumps({**AS_KUBECTL, "items": items})


@pytest.mark.parametrize(
    "text",
    [WHOLE, json.dumps(AS_KUBECTL, indent=4).replace("\n", "\r\n"), with_items(ITEMS + ITEMS), with_items(ITEMS[:-40])],
    ids=["compact", "indented", "twice", "pods missing"],
)
def test_slices_give_the_same_snapshot_with_the_same_shapes(tmp_path, text):
    path = saved(tmp_path, text)
    assert len(slices.read_in_slices(path, map)) > 2
    whole, sliced = (
        read_files([path], collector := Collector(), slice_map).snapshot(collector, now=None)
        for slice_map in (None, through_pickle)
    )
    assert sliced == whole


FIRST_POD = next(item for item in ITEMS if item["kind"] == "Pod")


@pytest.mark.parametrize(
    "text",
    [
        WHOLE[:-5000],
        WHOLE + WHOLE,
        with_items([*ITEMS, {**FIRST_POD, "spec": {"nodeName": 7}}]),
        with_items([o.as_list(ITEMS)]),
        with_items([*ITEMS, o.as_list([FIRST_POD])]),
        json.dumps({"apiVersion": "v1", "items": ITEMS[:50], "others": ITEMS[50:], "kind": "List"}),
        json.dumps({**AS_KUBECTL, "kind": "PodList"}),
    ],
    ids=["cut off", "two lists", "bad field", "nested", "nested at the end", "another key", "typed"],
)
def test_anything_but_one_sound_list_is_read_whole(tmp_path, text):
    assert slices.read_in_slices(saved(tmp_path, text), map) == []


@pytest.mark.parametrize(("text", "status"), [(WHOLE, 0), (WHOLE[:-5000], 1)], ids=["sound", "cut off"])
def test_the_answer_or_error_is_the_same(tmp_path, monkeypatch, text, status):
    words = "why", "--all", "-o", "json", "-f", saved(tmp_path, text)
    sliced = run(*words)
    monkeypatch.setattr(slices, "SLICE_BYTES", 2**30)
    assert sliced == run(*words)
    assert sliced.status == status
