"""The files of one platform's archive: Python in python/, packages in lib/, and the launcher beside them."""

import io
import re
import struct
import sys
import tarfile
import zipfile
from pathlib import Path

import downloads
from downloads import ROOT
from platforms import PYTHON, Platform

INTERPRETER = "python/bin/python3"
STANDARD_LIBRARY = f"lib/python{PYTHON}/"
# What a command-line program has no use for. It would bring Tk, SQLite, ncurses, libuuid and the GPL's readline.
LEFT_OUT = re.compile(
    r"(config-|curses/|dbm/|ensurepip/|idlelib/|pydoc_data/|site-packages/|sqlite3/|test/|tkinter/|turtle|venv/)"
    r"|lib-dynload/(_ctypes_test|_curses|_dbm|_sqlite3|_test|_tkinter|_uuid|_?xx|readline)"
    r"|.*\.(pyc|orig)$"
)
# A second copy of the whole client, for asyncio.
UNUSED_IN_WHEELS = "kubernetes/aio/"
SHARED_LIBRARY = re.compile(r"lib/lib[^/]+\.(so[.\d]*|dylib)")
LICENCE = re.compile(r"\.dist-info/(.*/)?(licen[cs]e|copying|notice)[^/]*$", re.IGNORECASE)

Files = dict[str, bytes]


def archive_files(target: Platform, folder: Path) -> Files:
    files = _project_files() | _python_files(target, folder)
    for pin, wheel in downloads.read(target, "wheels", folder).items():
        files |= _wheel_files(pin, wheel)
    return files


def _python_files(target: Platform, folder: Path) -> Files:
    installed, licences = {}, {}
    for name, package in downloads.read(target, "conda", folder).items():
        files = _conda_files(package, folder)
        found = {
            f"licenses/{name.rsplit('-', 1)[0]}/{path.removeprefix('info/licenses/')}": content
            for path, content in files.items()
            if path.startswith("info/licenses/")
        }
        _require_licence(name, bool(found))
        licences |= found
        installed |= files
    kept = {
        path: content
        for path, content in installed.items()
        if path.startswith(STANDARD_LIBRARY) and not LEFT_OUT.match(path.removeprefix(STANDARD_LIBRARY))
    }
    # A library has several names, and krew takes no links. It goes in under the one that a module asks for.
    modules = b"".join(content for path, content in kept.items() if path.endswith(".so"))
    for path in filter(SHARED_LIBRARY.fullmatch, installed):
        if path.removeprefix("lib/").encode() + b"\0" in modules:
            kept[path] = installed[path]
    python = {f"python/{path}": content for path, content in kept.items()}
    python[INTERPRETER] = installed[f"bin/python{PYTHON}"]
    return licences | {path: _stripped(content) for path, content in python.items()}


def _stripped(content: bytes) -> bytes:
    """Return a Linux binary without what follows its last segment: debug data, which is most of it.

    `strip` knows only the building machine's architecture. On macOS, any change would break a signature.
    """
    if not content.startswith(b"\x7fELF"):
        return content
    table, entry_size, entries = struct.unpack_from("<32xQ14xHH", content)
    segments = (struct.unpack_from("<8xQ16xQ", content, table + entry_size * index) for index in range(entries))
    kept = bytearray(content[: max(offset + size for offset, size in segments)])
    kept[40:48], kept[60:64] = bytes(8), bytes(4)  # the header's references to the table of sections
    return bytes(kept)


def _conda_files(package: bytes, folder: Path) -> Files:
    with zipfile.ZipFile(io.BytesIO(package)) as container:
        parts = [container.read(name) for name in container.namelist() if name.endswith(".tar.zst")]
    files = {}
    for part in parts:
        unpacked = downloads.zstandard(folder).ZstdDecompressor().stream_reader(part).read()
        with tarfile.open(fileobj=io.BytesIO(unpacked)) as tar:
            entries = [each for each in tar.getmembers() if each.isreg() or SHARED_LIBRARY.fullmatch(each.name)]
            files |= {entry.name: tar.extractfile(entry).read() for entry in entries}
    return files


def _wheel_files(pin: str, wheel: bytes) -> Files:
    with zipfile.ZipFile(io.BytesIO(wheel)) as contents:
        names = [name for name in contents.namelist() if not name.endswith("/")]
        _require_licence(pin, any(map(LICENCE.search, names)))
        return {f"lib/{name}": contents.read(name) for name in names if not name.startswith(UNUSED_IN_WHEELS)}


def _require_licence(package: str, has_one: bool) -> None:
    if not has_one:
        sys.exit(f"error: {package} holds no licence, so it cannot be passed on")


def _project_files() -> Files:
    def read(pattern: str, folder: str = "") -> Files:
        paths = (path.relative_to(ROOT) for path in ROOT.glob(pattern) if path.is_file())
        return {
            folder + path.as_posix(): (ROOT / path).read_bytes()
            for path in paths
            if not any(part.startswith((".", "__pycache__")) for part in path.parts)
        }

    launcher = {
        "kubectl-consolidate": (ROOT / "krew" / "launcher.sh").read_bytes(),
        "launcher.py": (ROOT / "krew" / "launcher.py").read_bytes(),
    }
    return (
        launcher | read("LICENSE") | read("NOTICE") | read("completions/*") | read("kubectl_consolidate/**/*", "lib/")
    )
