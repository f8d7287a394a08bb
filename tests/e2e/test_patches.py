"""Real Kustomize makes the same change with a fix's patch as the fix's command does."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.analysis.test_sequence import CLUSTERS
from tests.e2e.test_printed_commands import find, printed_fixes
from tests.support import objects as o
from tests.support.kubectl import carried_out
from tests.support.situations import SITUATIONS, ask

pytestmark = pytest.mark.skipif("KUBEBUILDER_ASSETS" not in os.environ, reason="needs KUBEBUILDER_ASSETS")


def kustomize(folder, resources, patches):
    kustomization = {"resources": ["resources.yaml"], "patches": [{"path": "patches.yaml"}]}
    (folder / "kustomization.yaml").write_text(json.dumps(kustomization))
    (folder / "resources.yaml").write_text("\n---\n".join(map(json.dumps, resources)))
    (folder / "patches.yaml").write_text(patches)
    kubectl = Path(os.environ["KUBEBUILDER_ASSETS"], "kubectl")
    built = subprocess.run([kubectl, "kustomize", folder], capture_output=True, check=True).stdout
    return list(yaml.safe_load_all(built))


def reference_of(patch):
    metadata = patch["metadata"]
    return "/".join(filter(None, (patch["kind"], metadata.get("namespace"), metadata["name"])))


def essentials(value):
    """Without what is empty, and with lists in one order."""
    if isinstance(value, list):
        return sorted(map(essentials, value), key=lambda each: json.dumps(each, sort_keys=True))
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := essentials(each)) not in ({}, [])}
    return value


def test_a_patch_does_what_its_command_does(tmp_path):
    clusters = [o.flatten(build()) for build in SITUATIONS.values()]
    examples = {(fix["kind"], fix.get("field")): (fix, each) for each in clusters for fix in printed_fixes(each)}
    for fix, objects in examples.values():
        reference = reference_of(fix["patch"])
        built = kustomize(tmp_path, [find(objects, reference)], json.dumps(fix["patch"]))
        if fix["kind"].endswith("-delete"):
            assert built == []
            continue
        (patched,) = built
        expected = find(carried_out(objects, fix["command"]), reference)
        assert essentials(patched["spec"]) == essentials(expected["spec"]), fix["command"]
        assert patched["metadata"].get("annotations", {}) == expected["metadata"].get("annotations", {})


@pytest.mark.parametrize("name", ["blocked twice", "churn and a PDB", "seed 2"])
def test_the_patches_of_a_sequence_do_what_its_commands_do(name, tmp_path):
    objects = o.flatten(CLUSTERS[name]())
    patches = ask(objects, "plan", "--trials", "0", "--max-risk", "outage", "-o", "patches").out
    expected = objects
    for entry in ask(objects, "plan", "--trials", "0", "--max-risk", "outage", "-o", "json").json()["sequence"]:
        for change in entry["fix"]["changes"]:
            expected = carried_out(expected, change["command"])
    references = [reference_of(patch) for patch in yaml.safe_load_all(patches)]
    assert references
    built = kustomize(tmp_path, [find(objects, reference) for reference in references], patches)
    for reference in references:
        assert essentials(find(built, reference)["spec"]) == essentials(find(expected, reference)["spec"])
