"""The archive and manifest meet the rules that krew applies, and the plugin runs as krew installs it."""

import configparser
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kubectl_consolidate import __version__
from tests.support import objects
from tests.support.apiserver import ApiServer, binary

ROOT = Path(__file__).parents[2]
ARCHIVE = "kubectl-consolidate.tar.gz"
REPOSITORY = "https://example.com/team/plugin"
LOCKED = dict(re.findall(r"^(\S+)==(\S+) ", (ROOT / "krew/requirements.lock").read_text(), re.MULTILINE))


def build(output, *flags, root=ROOT):
    command = [sys.executable, root / "krew/build.py", "--output", output, *flags]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def wheels():
    folder = os.environ.get("KREW_WHEELS")
    if not folder:
        message = "needs KREW_WHEELS: a folder filled by `python krew/build.py --download FOLDER`"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)
    return folder


@pytest.fixture(scope="module")
def dist(tmp_path_factory, wheels):
    folder = tmp_path_factory.mktemp("dist")
    done = build(folder, "--wheels", wheels, "--repository", REPOSITORY)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def krew(tmp_path_factory, dist):
    """krew's layout: the archive under store/, a symlink in bin/. Beside it, a python3 with nothing installed."""
    root = tmp_path_factory.mktemp("krew")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root], check=True)
    (root / "store").mkdir()
    subprocess.run(["tar", "-xzf", dist / ARCHIVE, "-C", root / "store"], check=True)
    (root / "bin/kubectl-consolidate").symlink_to(root / "store/kubectl-consolidate")
    return root


def plugin(krew, *words):
    command = [krew / "bin/kubectl-consolidate", *words]
    return subprocess.run(command, cwd="/", env={"PATH": krew / "bin", "HOME": krew}, capture_output=True, text=True)


def needed(requirements):
    return [each for each in map(Requirement, requirements) if not each.marker or each.marker.evaluate({"extra": ""})]


def project_requirements():
    settings = configparser.ConfigParser()
    settings.read(ROOT / "setup.cfg")
    return settings["options"]["install_requires"].strip().splitlines()


def unmet(requirements):
    versions = {str(each): (each.specifier, LOCKED.get(canonicalize_name(each.name))) for each in needed(requirements)}
    return [name for name, (allowed, locked) in versions.items() if not locked or locked not in allowed]


def test_the_lock_covers_the_projects_dependencies():
    assert unmet(project_requirements()) == [], "run python krew/lock.py"


def test_the_lock_holds_nothing_that_the_project_does_not_need(krew):
    bundled = {canonicalize_name(each.name): each for each in metadata.distributions(path=[str(krew / "store/lib")])}
    reached, waiting = set(), needed(project_requirements())
    while waiting:
        name = canonicalize_name(waiting.pop().name)
        if name not in reached:
            reached.add(name)
            waiting += needed(bundled[name].requires or ())
    assert LOCKED.keys() - reached == set(), "run python krew/lock.py"


def test_the_manifest_is_one_that_krew_accepts(dist):
    manifest = yaml.safe_load((dist / "consolidate.yaml").read_text())
    spec = manifest.pop("spec")
    assert manifest == {
        "apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
        "kind": "Plugin",
        "metadata": {"name": "consolidate"},
    }
    assert spec.keys() == {"version", "homepage", "shortDescription", "description", "caveats", "platforms"}
    assert spec["version"] == f"v{__version__}"
    assert re.fullmatch(r"v\d+\.\d+\.\d+(-[\w.]+)?", spec["version"])
    assert re.fullmatch(r".{1,50}", spec["shortDescription"])
    assert spec["platforms"] == [
        {
            "selector": {"matchExpressions": [{"key": "os", "operator": "In", "values": ["darwin", "linux"]}]},
            "uri": f"{REPOSITORY}/releases/download/v{__version__}/{ARCHIVE}",
            "sha256": hashlib.sha256((dist / ARCHIVE).read_bytes()).hexdigest(),
            "bin": "kubectl-consolidate",
        }
    ]


def test_the_archive_is_one_that_krew_unpacks_and_is_pure_python(dist):
    with tarfile.open(dist / ARCHIVE, "r:gz") as archive:
        entries = {entry.name: entry for entry in archive}
        assert not [name for name, entry in entries.items() if archive.extractfile(entry).read(4) == b"\x7fELF"]
    assert all(entry.isreg() for entry in entries.values())
    assert not [name for name in entries if ".." in name or name.startswith(("/", "\\")) or name.endswith(".pyc")]
    assert entries["kubectl-consolidate"].mode == entries["completions/kubectl_complete-consolidate"].mode == 0o755
    assert {"LICENSE", "NOTICE"} <= entries.keys()


def test_every_dependency_comes_with_its_licence_and_its_own_dependencies(krew):
    bundled = list(metadata.distributions(path=[str(krew / "store/lib")]))
    assert {canonicalize_name(each.name): each.version for each in bundled} == LOCKED
    for each in bundled:
        assert any(re.match("licen[cs]e|copying", file.name.lower()) and file.locate().exists() for file in each.files)
        assert unmet(each.requires or ()) == []


def test_the_same_sources_give_the_same_archive_anywhere(wheels, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for name in ("kubectl_consolidate", "krew", "completions"):
        shutil.copytree(ROOT / name, first / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(first, second, copy_function=shutil.copyfile)  # with new times and modes
    (second / "kubectl_consolidate/.DS_Store").touch()
    for root in (first, second):
        assert build(root / "dist", "--wheels", wheels, root=root).returncode == 0
    assert (first / "dist" / ARCHIVE).read_bytes() == (second / "dist" / ARCHIVE).read_bytes()
    assert yaml.safe_load((first / "dist/consolidate.yaml").read_text())["spec"]["platforms"][0]["uri"] == ARCHIVE


def test_a_wheel_that_is_not_the_locked_one_stops_the_build(tmp_path):
    (tmp_path / f"click-{LOCKED['click']}-py3-none-any.whl").write_text("something else")
    done = build(tmp_path / "dist", "--wheels", tmp_path)
    assert done.returncode == 1
    assert "no wheel with the locked hash" in done.stderr
    assert "click==" in done.stderr
    assert not (tmp_path / "dist").exists()


def test_it_runs_through_a_symlink_on_a_bare_python(krew):
    assert subprocess.run([krew / "bin/python3", "-c", "import click"], env={}, capture_output=True).returncode == 1
    demo = plugin(krew, "demo")
    assert demo.returncode == 0, demo.stderr
    assert "PDBBlocks" in demo.stdout
    assert yaml.safe_load(plugin(krew, "version", "-o", "yaml").stdout)["version"] == __version__
    assert plugin(krew, "version", "-o", "jsonpath={.version}").stdout == __version__
    page = plugin(krew, "plan", "-o", "html", "-f", ROOT / "tests/samples/snapshot-v1.json")
    assert page.stdout.startswith("<!DOCTYPE html>"), page.stderr


def test_kubectl_runs_it_against_a_live_cluster(krew, tmp_path):
    with ApiServer(tmp_path) as server:
        server.install_crds()
        server.load(objects.flatten(objects.basics(), objects.managed_node("idle")))
        done = server.kubectl("consolidate", "why", "idle", "-o", "json", env={"PATH": str(krew / "bin")})
    assert done.returncode == 0, done.stderr
    assert [(item["node"], item["reason"]) for item in json.loads(done.stdout)["items"]] == [("idle", "Empty")]


def test_an_old_python_is_told_so_plainly():
    program = "import runpy, sys; sys.version_info = (3, 9, 6); runpy.run_path(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", program, ROOT / "krew/launcher.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"needs Python 3.11 or later, but {sys.executable} is 3.9.6" in done.stderr


def test_the_release_workflow_passes_actionlint():
    command = [binary("actionlint"), *(ROOT / ".github/workflows").glob("*.yml")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
