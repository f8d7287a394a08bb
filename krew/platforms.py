"""The platforms that get an archive, and what conda-forge and pip call each."""

import platform
import sys
from typing import NamedTuple

PYTHON = "3.13"


class Platform(NamedTuple):
    os: str
    arch: str
    conda: str
    wheel: str

    @property
    def name(self) -> str:
        return f"{self.os}-{self.arch}"

    @property
    def pip_flags(self) -> list[str]:
        return ["--only-binary=:all:", f"--python-version={PYTHON}", "--implementation=cp", f"--platform={self.wheel}"]


PLATFORMS = {
    each.name: each
    for each in (
        Platform("darwin", "amd64", "osx-64", "macosx_11_0_x86_64"),
        Platform("darwin", "arm64", "osx-arm64", "macosx_11_0_arm64"),
        Platform("linux", "amd64", "linux-64", "manylinux2014_x86_64"),
        Platform("linux", "arm64", "linux-aarch64", "manylinux2014_aarch64"),
    )
}


def this_machine() -> Platform:
    arch = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    name = f"{sys.platform}-{arch}"
    if name not in PLATFORMS:
        sys.exit(f"error: there is no archive for {name}. Install with pipx, or build on {', '.join(PLATFORMS)}")
    return PLATFORMS[name]
