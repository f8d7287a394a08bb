"""Rewrite krew/requirements.lock with the newest releases that setup.cfg allows."""

import configparser
import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LOCK = ROOT / "krew" / "requirements.lock"
# Later releases need aiohttp or pydantic, which are native code.
CONSTRAINTS = ["kubernetes<36"]
# One fixed target, so that every machine picks the same wheels. The build drops their optional native speed-ups.
WHEEL_TARGET = [
    "--only-binary=:all:",
    "--python-version=3.11",
    "--implementation=cp",
    "--platform=manylinux2014_x86_64",
]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet"]


def project_settings() -> configparser.ConfigParser:
    settings = configparser.ConfigParser()
    settings.read(ROOT / "setup.cfg", encoding="utf-8")
    return settings


def dependencies() -> list[str]:
    return project_settings()["options"]["install_requires"].strip().splitlines()


def main() -> None:
    with tempfile.TemporaryDirectory() as target:
        resolve = [*PIP, "install", "--dry-run", "--report=-", f"--target={target}", *WHEEL_TARGET]
        report = json.loads(subprocess.check_output([*resolve, *dependencies(), *CONSTRAINTS]))
    pins = sorted(
        f"{wheel['metadata']['name'].lower().replace('_', '-')}=={wheel['metadata']['version']}"
        f" --hash=sha256:{wheel['download_info']['archive_info']['hashes']['sha256']}\n"
        for wheel in report["install"]
    )
    LOCK.write_text("".join(["# The wheels in the krew archive. Written by krew/lock.py.\n", *pins]), encoding="utf-8")


if __name__ == "__main__":
    main()
