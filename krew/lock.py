"""Rewrite krew/lock.json with the newest Python, and the newest wheels that setup.cfg allows. Needs micromamba."""

import argparse
import configparser
import json
import os
import subprocess
import tempfile

from downloads import LOCK, PIP, ROOT
from platforms import PLATFORMS, PYTHON, Platform

# Python, and the libraries that the shipped part of its standard library links to.
CONDA_PACKAGES = {"python", "bzip2", "libexpat", "libffi", "liblzma", "libmpdec", "libzlib", "openssl"}
OLDEST_SYSTEMS = {"CONDA_OVERRIDE_GLIBC": "2.17", "CONDA_OVERRIDE_OSX": "11.0"}


def conda_packages(target: Platform, scratch: str) -> dict[str, str]:
    build = "cp" + PYTHON.replace(".", "")  # not the free-threaded one
    command = ["micromamba", "create", "--dry-run", "--json", "--yes", f"--prefix={scratch}/python"]
    command += ["--override-channels", "--channel=conda-forge", f"--platform={target.conda}"]
    report = json.loads(
        subprocess.check_output([*command, f"python={PYTHON}.*=*_{build}"], env=os.environ | OLDEST_SYSTEMS)
    )
    return {each["fn"]: each["sha256"] for each in report["actions"]["LINK"] if each["name"] in CONDA_PACKAGES}


def wheels(target: Platform, scratch: str) -> dict[str, str]:
    settings = configparser.ConfigParser()
    settings.read(ROOT / "setup.cfg", encoding="utf-8")
    requirements = settings["options"]["install_requires"].strip().splitlines()
    command = [*PIP, "install", "--dry-run", "--report=-", f"--target={scratch}", *target.pip_flags, *requirements]
    pins = {}
    for wheel in json.loads(subprocess.check_output(command))["install"]:
        name = wheel["metadata"]["name"].lower().replace("_", "-")
        pins[f"{name}=={wheel['metadata']['version']}"] = wheel["download_info"]["archive_info"]["hashes"]["sha256"]
    return pins


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        lock = {
            name: {"conda": conda_packages(target, scratch), "wheels": wheels(target, scratch)}
            for name, target in PLATFORMS.items()
        }
    LOCK.write_text(json.dumps(lock, indent=1, sort_keys=True) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
