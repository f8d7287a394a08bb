"""The source keeps the architecture's rules, and each check of them can fail."""

from pathlib import Path

import pytest

from tests.support import structure
from tests.support.structure import Module

CHECKS = [
    structure.unlisted_packages,
    structure.imports_against_the_layers,
    structure.impurities,
    structure.hidden_cycles,
    structure.repeated_class_names,
]


@pytest.fixture(scope="module")
def project():
    modules = structure.read_modules(Path(__file__).parents[1] / structure.PACKAGE)
    assert {"cluster", "cli"} <= {module.layer for module in modules}
    return modules


@pytest.mark.parametrize("check", CHECKS)
def test_the_project_passes(project, check):
    assert check(project) == []


def faults_in(sources):
    modules = [Module(path, text.replace("PACKAGE", structure.PACKAGE)) for path, text in sources.items()]
    return [fault for check in CHECKS for fault in check(modules)]


@pytest.mark.parametrize(
    ("path", "text", "layer"),
    [
        ("cluster/a.py", "from PACKAGE.catalog.model import Catalog", "catalog"),
        ("cluster/a.py", "from PACKAGE import catalog", "catalog"),
        ("disruption/a.py", "import PACKAGE.playback.chance", "playback"),
        ("analysis/why/a.py", "from ...report import terminal", "report"),
        ("analysis/__init__.py", "from .. import sources", "sources"),
        ("sources/a.py", "def lazy(): import PACKAGE.cli", "cli"),
        ("edits/a.py", "if TYPE_CHECKING: from PACKAGE.analysis import why", "analysis"),
        ("report/a.py", "from PACKAGE.sources.files import read", "sources"),
        ("value.py", "from PACKAGE.cluster import pods", "cluster"),
    ],
)
def test_an_import_against_the_layers_is_caught(path, text, layer):
    assert faults_in({path: text}) == [f"{path}:1 imports {layer}"]


@pytest.mark.parametrize("path", ["analysis/why/a.py", "cluster/a.py", "errors.py"])
@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("import os.path", "imports os.path"),
        ("import logging", "imports logging"),
        ("from time import monotonic", "imports time.monotonic"),
        ("def lazy(): from importlib.resources import files", "imports importlib.resources.files"),
        ("from random import *", "imports random.*"),
        ("open('prices')", "uses open"),
        ("print('here')", "uses print"),
        ("list(map(print, lines))", "uses print"),
        ("__import__('os')", "uses __import__"),
        ("def load(path): return path.read_text()", "calls read_text"),
        ("from datetime import UTC, datetime; datetime.now(UTC)", "uses datetime.datetime.now"),
        ("import datetime as dt; dt.date.today()", "uses datetime.date.today"),
        ("from datetime import datetime as Time; clock = Time.utcnow", "uses datetime.datetime.utcnow"),
        ("from datetime import datetime; datetime.fromtimestamp(0)", "uses the machine's time zone"),
        ("moment.astimezone()", "uses the machine's time zone"),
        ("import random; random.shuffle(nodes)", "uses random.shuffle"),
        ("from random import choice; choice(nodes)", "uses random.choice"),
        ("import random; random.SystemRandom(1)", "uses random.SystemRandom"),
        ("import random; random.Random()", "makes a random.Random with no seed"),
        ("from random import Random; Random(None)", "makes a random.Random with no seed"),
    ],
)
def test_reaching_outside_from_a_pure_package_is_caught(path, text, fault):
    assert faults_in({path: text}) == [f"{path}:1 {fault}"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("analysis/a.py", "import random\ndef trial(rng: random.Random): rng.shuffle([])\ntrial(random.Random(7))"),
        ("cluster/a.py", "from datetime import UTC, datetime; datetime.fromtimestamp(snapshot.now, UTC)"),
        ("cluster/a.py", "def is_open(open): return open"),
        ("analysis/a.py", "from PACKAGE.cluster import pods; from PACKAGE import errors; from . import b"),
        ("sources/a.py", "import os, time; open('prices')"),
        ("cli/a.py", "from PACKAGE import report, sources; print()"),
    ],
)
def test_what_the_rules_allow_passes(path, text):
    assert faults_in({path: text}) == []


@pytest.mark.parametrize(("path", "name"), [("extras/a.py", "extras"), ("helpers.py", "helpers")])
def test_a_package_without_a_layer_is_caught(path, name):
    assert faults_in({path: ""}) == [name]


def test_a_cycle_behind_type_checking_is_caught():
    sources = {
        "disruption/blockers.py": "if typing.TYPE_CHECKING: from PACKAGE.disruption.engine import Engine",
        "disruption/engine.py": "from PACKAGE.disruption import methods",
        "disruption/methods.py": "def lazy(): from .blockers import check",
    }
    assert faults_in(sources) == ["disruption/blockers.py:1 hides a cycle with kubectl_consolidate.disruption.engine"]
    assert faults_in({**sources, "disruption/methods.py": ""}) == []


def test_a_class_name_used_twice_is_caught():
    sources = {"cluster/a.py": "class Shelf: ...", "report/b.py": "class _Shelf: ..."}
    assert faults_in(sources) == ["Shelf is in cluster/a.py and report/b.py"]
