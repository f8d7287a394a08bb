"""Build the krew archive and its manifest. The same sources and lock file always give the same archive."""

import argparse
import gzip
import hashlib
import io
import json
import re
import runpy
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from string import Template

from lock import LOCK, PIP, ROOT, WHEEL_TARGET

ARCHIVE = "kubectl-consolidate.tar.gz"
MANIFEST = "consolidate.yaml"
EXECUTABLES = {"kubectl-consolidate", "completions/kubectl_complete-consolidate"}
NATIVE_CODE = re.compile(r"\.(so|pyd|dylib|dll)(\.|$)")
LICENCE = re.compile(r"\.dist-info/(.*/)?(licen[cs]e|copying|notice)[^/]*$", re.IGNORECASE)

Files = dict[str, bytes]


def download(wheels: Path) -> None:
    command = [*PIP, "download", "--no-deps", "--require-hashes", *WHEEL_TARGET, "-r", str(LOCK), "-d", str(wheels)]
    if subprocess.run(command, check=False).returncode:
        sys.exit(f"error: pip could not download the wheels of {LOCK}")


def locked_wheels(folder: Path) -> dict[str, bytes]:
    """The wheel of each pin, found by its hash."""
    contents = (path.read_bytes() for path in folder.glob("*.whl"))
    by_hash = {hashlib.sha256(content).hexdigest(): content for content in contents}
    pins = dict(re.findall(r"^(\S+) --hash=sha256:(\w+)$", LOCK.read_text(encoding="utf-8"), re.MULTILINE))
    if missing := [pin for pin, digest in pins.items() if digest not in by_hash]:
        sys.exit(f"error: {folder} has no wheel with the locked hash for {', '.join(missing)}")
    return {pin: by_hash[digest] for pin, digest in pins.items()}


def dependency_files(pin: str, wheel: bytes) -> Files:
    with zipfile.ZipFile(io.BytesIO(wheel)) as contents:
        names = [name for name in contents.namelist() if not name.endswith("/") and not NATIVE_CODE.search(name)]
        if not any(map(LICENCE.search, names)):
            sys.exit(f"error: the wheel of {pin} holds no licence, so it cannot be passed on")
        return {f"lib/{name}": contents.read(name) for name in names}


def project_files() -> Files:
    def read(pattern: str, folder: str = "") -> Files:
        paths = (path.relative_to(ROOT) for path in ROOT.glob(pattern) if path.is_file())
        return {
            folder + path.as_posix(): (ROOT / path).read_bytes()
            for path in paths
            if not any(part.startswith((".", "__pycache__")) for part in path.parts)
        }

    launcher = {"kubectl-consolidate": (ROOT / "krew" / "launcher.py").read_bytes()}
    return (
        launcher | read("LICENSE") | read("NOTICE") | read("completions/*") | read("kubectl_consolidate/**/*", "lib/")
    )


def pack(files: Files) -> bytes:
    """Only regular files, which is all that krew takes, with no owner and no time."""
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as stream, tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            entry.mode = 0o755 if name in EXECUTABLES else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def manifest(archive: bytes, repository: str, uri: str) -> str:
    version = "v" + runpy.run_path(str(ROOT / "kubectl_consolidate" / "__init__.py"))["__version__"]
    repository = repository.rstrip("/").removesuffix(".git")
    fields = {
        "version": version,
        "homepage": repository,
        # krew wants a uri even when --archive takes its place.
        "uri": uri or (f"{repository}/releases/download/{version}/{ARCHIVE}" if repository else ARCHIVE),
        "sha256": hashlib.sha256(archive).hexdigest(),
    }
    template = Template((ROOT / "krew" / f"{MANIFEST}.in").read_text(encoding="utf-8"))
    return template.substitute({name: json.dumps(value) for name, value in fields.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", default="", metavar="URL", help="the GitHub repository that hosts the release")
    parser.add_argument("--uri", default="", metavar="URL", help="where the archive will be, if not in that release")
    parser.add_argument("--output", type=Path, default=ROOT / "dist", metavar="DIR", help="default: dist")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--wheels", type=Path, metavar="DIR", help="take the wheels from here, with no network")
    source.add_argument("--download", type=Path, metavar="DIR", help="only fill a folder for --wheels")
    args = parser.parse_args()
    if args.download:
        download(args.download)
        return
    with tempfile.TemporaryDirectory() as scratch:
        if not args.wheels:
            download(Path(scratch))
        wheels = locked_wheels(args.wheels or Path(scratch))
    files = project_files()
    for pin, wheel in wheels.items():
        files |= dependency_files(pin, wheel)
    archive = pack(files)
    args.output.mkdir(parents=True, exist_ok=True)
    (args.output / ARCHIVE).write_bytes(archive)
    (args.output / MANIFEST).write_text(manifest(archive, args.repository, args.uri), encoding="utf-8")
    print(f"kubectl krew install --manifest={args.output / MANIFEST} --archive={args.output / ARCHIVE}")


if __name__ == "__main__":
    main()
