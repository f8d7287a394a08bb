"""Fill a folder with the locked packages, and read them back by their hashes."""

import hashlib
import importlib
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path
from types import ModuleType

from platforms import Platform

ROOT = Path(__file__).resolve().parent.parent
LOCK = ROOT / "krew" / "lock.json"
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet"]
CHANNEL = os.environ.get("CONDA_CHANNEL_ALIAS", "https://conda.anaconda.org").rstrip("/") + "/conda-forge"
# It unpacks conda packages. Python has its own only from 3.14.
ZSTANDARD = "zstandard==0.25.0"


def download(target: Platform, folder: Path) -> None:
    """Fetch what the folder lacks."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, digest in _missing(target, "conda", folder).items():
        url = f"{CHANNEL}/{target.conda}/{name}"
        try:
            with urllib.request.urlopen(url, timeout=180) as response:
                (folder / digest).write_bytes(response.read())
        except (OSError, HTTPException) as error:
            sys.exit(f"error: cannot download {url}: {error}")
    if wheels := _missing(target, "wheels", folder):
        with tempfile.TemporaryDirectory() as scratch:
            pins = Path(scratch, "requirements.txt")
            pins.write_text("".join(f"{pin} --hash=sha256:{digest}\n" for pin, digest in wheels.items()))
            _pip("download", "--no-deps", "--require-hashes", *target.pip_flags, "-r", str(pins), "-d", scratch)
            for content in map(Path.read_bytes, Path(scratch).glob("*.whl")):
                (folder / sha256(content)).write_bytes(content)
    if not _tools(folder).exists():
        _pip("install", "--only-binary=:all:", f"--target={_tools(folder)}", ZSTANDARD)


def read(target: Platform, kind: str, folder: Path) -> dict[str, bytes]:
    """Return the content of each locked package of a kind, `conda` or `wheels`."""
    if missing := _missing(target, kind, folder):
        sys.exit(f"error: {folder} has no package with the locked hash for {target.name}: {', '.join(missing)}")
    return {name: (folder / digest).read_bytes() for name, digest in _locked(target, kind).items()}


def zstandard(folder: Path) -> ModuleType:
    if not _tools(folder).exists():
        sys.exit(f"error: {folder} was filled by another Python. Run --download with this one")
    sys.path.insert(0, str(_tools(folder)))
    return importlib.import_module("zstandard")


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _locked(target: Platform, kind: str) -> dict[str, str]:
    return json.loads(LOCK.read_text(encoding="utf-8"))[target.name][kind]


def _missing(target: Platform, kind: str, folder: Path) -> dict[str, str]:
    return {
        name: digest
        for name, digest in _locked(target, kind).items()
        if not (folder / digest).exists() or sha256((folder / digest).read_bytes()) != digest
    }


def _tools(folder: Path) -> Path:
    return folder / f"tools-{sys.implementation.cache_tag}"


def _pip(*words: str) -> None:
    if subprocess.run([*PIP, *words], check=False).returncode:
        sys.exit(f"error: pip could not {words[0]} what the archive needs")
