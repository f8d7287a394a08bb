"""Each shortcut of the k9s plugin file runs as k9s runs it, in the selected context."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support import objects as o
from tests.support.apiserver import ApiServer

PLUGINS = yaml.safe_load((Path(__file__).parents[2] / "deploy/k9s-plugins.yaml").read_text())["plugins"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("server")) as server:
        server.install_crds()
        server.load(o.flatten(o.basics(), o.managed_node("worker"), o.pod("api", "worker")))
        yield server


@pytest.mark.parametrize(
    ("key", "view", "name", "shown"),
    [
        ("Shift-W", "nodes", "worker", "worker"),
        ("Shift-W", "pods", "api", "worker"),
        ("Shift-H", "pods", "api", "Karpenter's log"),
        ("Shift-W", "nodepools", "default", "/month"),
    ],
)
def test_a_shortcut_answers_and_waits(server, tmp_path, key, view, name, shown):
    (plugin,) = (each for each in PLUGINS.values() if each["shortCut"] == key and view in each["scopes"])
    (tmp_path / "first").write_text("current-context: another\n")
    values = {
        "KUBECONFIG": f"{tmp_path / 'first'}:{server.kubeconfig()}",
        "CONTEXT": "test",
        "NAMESPACE": "default",
        "RESOURCE_NAME": view,
        "NAME": name,
    }
    args = [re.sub(r"\$([\w-]+)", lambda found: values[found[1]], each) for each in plugin["args"]]
    env = server.environment() | {"KUBECONFIG": ""}
    done = subprocess.run([plugin["command"], *args], env=env, input="\n", capture_output=True, text=True)
    assert done.returncode == 0
    assert shown in done.stdout, done.stderr
