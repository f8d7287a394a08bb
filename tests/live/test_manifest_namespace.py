"""A manifest that names no namespace gets the one that kubectl would give it."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support import objects as o
from tests.support.cli import run


@pytest.mark.parametrize(("flags", "namespace"), [((), "shop"), (("-n", "other"), "other")])
def test_the_flag_beats_the_namespace_of_the_context(server, flags, namespace):
    path = Path(server.kubeconfig())
    config = yaml.safe_load(path.read_text())
    config["contexts"][0]["context"]["namespace"] = "shop"
    path.write_text(yaml.safe_dump(config))
    pdb = json.dumps(o.pdb("new", namespace=None, max_unavailable=0))
    result = run("diff", "--kubeconfig", path, "--what-if=manifest=-", "--trials=0", "-ojson", *flags, stdin=pdb)
    assert result.json()["harms"][0]["objects"] == [f"PodDisruptionBudget/{namespace}/new"]
