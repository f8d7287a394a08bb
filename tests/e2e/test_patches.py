"""Real Kustomize makes the same change with a fix's patch as the fix's command does."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.e2e.test_printed_commands import find, printed_fixes
from tests.support import objects as o
from tests.support.kubectl import carried_out
from tests.support.situations import SITUATIONS

pytestmark = pytest.mark.skipif("KUBEBUILDER_ASSETS" not in os.environ, reason="needs KUBEBUILDER_ASSETS")


def kustomized(folder, resource, patch):
    kustomization = {"resources": ["resource.json"], "patches": [{"path": "patch.json"}]}
    for name, content in {"resource.json": resource, "patch.json": patch, "kustomization.yaml": kustomization}.items():
        (folder / name).write_text(json.dumps(content))
    kubectl = Path(os.environ["KUBEBUILDER_ASSETS"], "kubectl")
    return yaml.safe_load(subprocess.run([kubectl, "kustomize", folder], capture_output=True, check=True).stdout)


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
        metadata = fix["patch"]["metadata"]
        reference = "/".join(filter(None, (fix["patch"]["kind"], metadata.get("namespace"), metadata["name"])))
        patched = kustomized(tmp_path, find(objects, reference), fix["patch"])
        if fix["kind"].endswith("-delete"):
            assert patched is None
            continue
        expected = find(carried_out(objects, fix["command"]), reference)
        assert essentials(patched["spec"]) == essentials(expected["spec"]), fix["command"]
        assert patched["metadata"].get("annotations", {}) == expected["metadata"].get("annotations", {})
