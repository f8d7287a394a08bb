"""The archives and manifest meet the rules that krew applies, and the plugin runs as krew installs it."""

import configparser
import hashlib
import importlib
import json
import os
import re
import shutil
import ssl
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
from tests.support.tls import write_kubeconfig

ROOT = Path(__file__).parents[2]
ARCHIVE = "kubectl-consolidate.tar.gz"
REPOSITORY = "https://example.com/team/plugin"
RELEASE = f"{REPOSITORY}/releases/download/v{__version__}"
LOCK = json.loads((ROOT / "krew/lock.json").read_text())
# How a binary starts, and where it names its processor.
BINARY_FORMATS = {
    "darwin-amd64": rb"\xcf\xfa\xed\xfe\x07",
    "darwin-arm64": rb"\xcf\xfa\xed\xfe\x0c",
    "linux-amd64": rb"\x7fELF.{14}\x3e",
    "linux-arm64": rb"\x7fELF.{14}\xb7",
}
UNIVERSAL_BINARY = b"\xca\xfe\xba\xbe"


def build(output, *flags, root=ROOT):
    command = [sys.executable, root / "krew/build.py", "--this-machine", "--output", output, *flags]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def builder():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "krew")
        yield importlib.import_module("build")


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
    """krew's layout: the archive under store/, a symlink in bin/."""
    root = tmp_path_factory.mktemp("krew") / "with a space"
    (root / "store").mkdir(parents=True)
    (root / "bin").mkdir()
    subprocess.run(["tar", "-xzf", dist / ARCHIVE, "-C", root / "store"], check=True)
    (root / "bin/kubectl-consolidate").symlink_to(root / "store/kubectl-consolidate")
    return root


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("server")) as server:
        server.install_crds()
        server.load(objects.flatten(objects.basics(), objects.managed_node("idle")))
        yield server


def plugin(krew, *words, **variables):
    env = {"PATH": str(krew / "bin"), "HOME": krew, **variables}
    return subprocess.run(["kubectl-consolidate", *words], cwd="/", env=env, capture_output=True, text=True)


def bundled_python(krew, program):
    command = [krew / "store/python/bin/python3", "-B", "-S", "-c", program]
    done = subprocess.run(command, cwd=krew / "store/lib", env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def locked(platform):
    return dict(pin.split("==") for pin in LOCK[platform]["wheels"])


def needed(requirements, platform):
    markers = {
        "extra": "",
        "python_version": "3.13",
        "python_full_version": "3.13.0",
        "sys_platform": platform.split("-")[0],
    }
    return [each for each in map(Requirement, requirements) if not each.marker or each.marker.evaluate(markers)]


def project_requirements():
    settings = configparser.ConfigParser()
    settings.read(ROOT / "setup.cfg")
    return settings["options"]["install_requires"].strip().splitlines()


def unmet(requirements, platform):
    versions = [(each, locked(platform).get(canonicalize_name(each.name))) for each in needed(requirements, platform)]
    return [str(each) for each, version in versions if not version or version not in each.specifier]


@pytest.mark.parametrize("platform", BINARY_FORMATS)
def test_the_lock_covers_the_projects_dependencies(platform):
    assert unmet(project_requirements(), platform) == [], "run python krew/lock.py"


def test_the_lock_holds_nothing_that_the_project_does_not_need(krew, builder):
    platform = builder.this_machine().name
    bundled = {canonicalize_name(each.name): each for each in metadata.distributions(path=[str(krew / "store/lib")])}
    reached, waiting = set(), needed(project_requirements(), platform)
    while waiting:
        name = canonicalize_name(waiting.pop().name)
        if name not in reached:
            reached.add(name)
            assert unmet(bundled[name].requires or (), platform) == []
            waiting += needed(bundled[name].requires or (), platform)
    assert bundled.keys() == reached, "run python krew/lock.py"


def test_the_manifest_is_one_that_krew_accepts(dist, builder):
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
    own = builder.this_machine()
    assert spec["platforms"] == [
        {
            "selector": {"matchLabels": {"os": own.os, "arch": own.arch}},
            "uri": f"{RELEASE}/kubectl-consolidate-{own.name}.tar.gz",
            "sha256": hashlib.sha256((dist / ARCHIVE).read_bytes()).hexdigest(),
            "bin": "kubectl-consolidate",
        }
    ]
    assert (dist / f"kubectl-consolidate-{own.name}.tar.gz").read_bytes() == (dist / ARCHIVE).read_bytes()


@pytest.mark.parametrize(
    ("repository", "uri", "folder", "own_name"),
    [
        ("", "", "", None),
        (REPOSITORY + ".git", "", RELEASE + "/", None),
        (REPOSITORY, "https://example.com/files/", "https://example.com/files/", None),
        ("", "https://example.com/files/plugin.tar.gz", "https://example.com/files/", "plugin.tar.gz"),
    ],
)
def test_each_platform_has_its_own_archive_in_the_manifest(builder, repository, uri, folder, own_name):
    text = builder.manifest({target: name for name, target in builder.PLATFORMS.items()}, repository, uri)
    names = {platform: f"kubectl-consolidate-{platform}.tar.gz" for platform in BINARY_FORMATS}
    if own_name:
        names[builder.this_machine().name] = own_name
    assert [
        ("{os}-{arch}".format(**each["selector"]["matchLabels"]), each["sha256"], each["uri"])
        for each in yaml.safe_load(text)["spec"]["platforms"]
    ] == [(platform, platform, folder + name) for platform, name in names.items()]


def test_the_archive_is_one_that_krew_unpacks_and_is_compiled(dist):
    with tarfile.open(dist / ARCHIVE, "r:gz") as archive:
        entries = {entry.name: entry for entry in archive}
    assert all(entry.isreg() for entry in entries.values())
    assert entries["kubectl-consolidate"].mode == entries["completions/kubectl_complete-consolidate"].mode == 0o755
    assert sum(name.endswith(".py") for name in entries) == sum(name.endswith(".pyc") for name in entries)


@pytest.mark.parametrize("platform", BINARY_FORMATS)
def test_each_platform_gets_its_own_binaries_with_their_libraries_and_licences(builder, wheels, platform):
    files = builder.archive_files(builder.PLATFORMS[platform], Path(wheels))
    assert not [name for name in files if ".." in name or name.startswith(("/", "\\"))]

    binaries = {name: files[name] for name in files if re.search(r"/python3$|\.dylib$|\.so[.\d]*$", name)}
    assert {"python/bin/python3", "lib/yaml/_yaml"} <= {name.split(".")[0] for name in binaries}
    for name, content in binaries.items():
        is_universal = platform.startswith("darwin") and content.startswith(UNIVERSAL_BINARY)
        assert is_universal or re.match(BINARY_FORMATS[platform], content, re.DOTALL), name

    modules = b"".join(content for name, content in binaries.items() if "/lib-dynload/" in name)
    linked = {
        name.decode() for name in re.findall(rb"(?:@rpath/|\0)(lib\w+(?:\.so[.\d]+|[.\d]*\.dylib))(?=\0)", modules)
    }
    of_glibc = {"libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "libutil.so.1"}
    assert linked - of_glibc == {Path(name).name for name in binaries if name.startswith("python/lib/lib")}

    assert {"LICENSE", "NOTICE"} <= files.keys()
    licensed = {name.split("/")[1] for name in files if re.search("/(licen[cs]e|copy)[^/]*$", name, re.IGNORECASE)}
    assert {package.rsplit("-", 1)[0] for package in LOCK[platform]["conda"]} <= licensed
    assert {name.split("/")[1] for name in files if name.endswith(".dist-info/METADATA")} <= licensed


def test_the_same_sources_give_the_same_archive_anywhere(wheels, dist, tmp_path):
    for name in ("kubectl_consolidate", "krew", "completions"):
        shutil.copytree(ROOT / name, tmp_path / name, copy_function=shutil.copyfile)  # with new times and modes
    for name in ("LICENSE", "NOTICE"):
        shutil.copyfile(ROOT / name, tmp_path / name)
    (tmp_path / "kubectl_consolidate/.DS_Store").touch()
    assert build(tmp_path / "dist", "--wheels", wheels, "--repository", REPOSITORY, root=tmp_path).returncode == 0
    assert (tmp_path / "dist/consolidate.yaml").read_text() == (dist / "consolidate.yaml").read_text()


def test_a_package_that_is_not_the_locked_one_stops_the_build(builder, tmp_path):
    for digest in LOCK[builder.this_machine().name]["conda"].values():
        (tmp_path / digest).write_text("something else")
    done = build(tmp_path / "dist", "--wheels", tmp_path)
    assert done.returncode == 1
    assert "no package with the locked hash" in done.stderr
    assert "python-3." in done.stderr
    assert not (tmp_path / "dist").exists()


def test_it_runs_through_a_symlink_with_no_python_on_path(krew):
    demo = plugin(krew, "demo")
    assert demo.returncode == 0, demo.stderr
    assert "PDBBlocks" in demo.stdout
    assert yaml.safe_load(plugin(krew, "version", "-o", "yaml").stdout)["version"] == __version__
    assert plugin(krew, "version", "-o", "jsonpath={.version}").stdout == __version__
    page = plugin(krew, "plan", "-o", "html", "-f", ROOT / "tests/samples/snapshot-v1.json")
    assert page.stdout.startswith("<!DOCTYPE html>"), page.stderr


def test_it_runs_through_a_chain_of_relative_symlinks(krew, tmp_path):
    (tmp_path / "link").symlink_to(os.path.relpath(krew / "bin/kubectl-consolidate", tmp_path))
    (tmp_path / "kubectl-consolidate").symlink_to("link")
    assert __version__ in plugin(krew, "version", PATH=str(tmp_path)).stdout


def test_every_module_of_the_plugin_imports_and_so_does_the_client(krew):
    program = """
import importlib, pkgutil, kubectl_consolidate as package
for module in pkgutil.walk_packages(package.__path__, "kubectl_consolidate."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
import bz2, ctypes, _decimal, lzma, pyexpat, socks, websocket
from kubernetes.client import ApiClient
from yaml import CSafeLoader
print(ApiClient().user_agent)
"""
    assert "python" in bundled_python(krew, program)


def test_kubectl_runs_it_against_a_live_cluster(krew, server):
    done = server.kubectl("consolidate", "why", "idle", "-o", "json", env={"PATH": str(krew / "bin")})
    assert done.returncode == 0, done.stderr
    assert [(item["node"], item["reason"]) for item in json.loads(done.stdout)["items"]] == [("idle", "Empty")]


def test_it_trusts_the_systems_authorities(krew, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    program = (
        "from kubectl_consolidate.sources.live.transport import trusting;"
        "print(len(trusting(b'', verify=True).get_ca_certs()))"
    )
    assert int(bundled_python(krew, program)) == len(ssl.create_default_context().get_ca_certs()) > 0


def test_it_trusts_another_authority_only_when_told(krew, server, tmp_path):
    kubeconfig = write_kubeconfig(tmp_path / "config", server.url, "", token="admin-token")
    assert "certificate" in plugin(krew, "why", "idle", KUBECONFIG=kubeconfig).stderr
    assert plugin(krew, "why", "idle", KUBECONFIG=kubeconfig, SSL_CERT_FILE=server.certificate).returncode == 0


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}, {"LANG": "C.UTF-8"}])
def test_programs_that_it_runs_get_the_users_environment(krew, server, tmp_path, locale):
    """Both the credential plugin and `kubectl kustomize` are this script."""
    credential = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": "admin-token"},
    }
    script = tmp_path / "kubectl"
    script.write_text(
        f"""#!/bin/sh\n/usr/bin/env >"$0.$1"\n[ "$1" = kustomize ] || echo '{json.dumps(credential)}'\n"""
    )
    script.chmod(0o755)
    (tmp_path / "app").mkdir()
    (tmp_path / "app/kustomization.yaml").write_text("resources: []\n")
    (tmp_path / "click.py").write_text("raise SystemExit('the module of the user')")
    sign_in = {
        "apiVersion": credential["apiVersion"],
        "command": str(script),
        "args": ["token"],
        "interactiveMode": "Never",
    }
    variables = locale | {
        "PATH": f"{krew / 'bin'}:{tmp_path}",
        "KUBECONFIG": write_kubeconfig(tmp_path / "config", server.url, server.certificate, exec=sign_in),
        **dict.fromkeys(("HOME", "PYTHONHOME", "PYTHONPATH"), str(tmp_path)),
    }
    for words in (["why", "idle"], ["diff", f"--what-if=manifest={tmp_path / 'app'}"]):
        plugin(krew, *words, **variables)

    set_by_shells = ("PWD=", "SHLVL=", "_=", "__CF_")
    for name in ("token", "kustomize"):
        lines = (tmp_path / f"kubectl.{name}").read_text().splitlines()
        seen = dict(
            line.split("=", 1) for line in lines if not line.startswith((*set_by_shells, "KUBERNETES_EXEC_INFO="))
        )
        assert seen == variables


def test_the_release_workflow_passes_actionlint():
    command = [binary("actionlint"), *(ROOT / ".github/workflows").glob("*.yml")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
