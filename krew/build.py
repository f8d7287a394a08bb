"""Build the krew archives and their manifest. The same sources and lock file always give the same archives."""

import argparse
import gzip
import io
import json
import runpy
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from string import Template

from contents import INTERPRETER, Files, archive_files
from downloads import ROOT, download, sha256
from platforms import PLATFORMS, Platform, this_machine

OWN_ARCHIVE = "kubectl-consolidate.tar.gz"
MANIFEST = "consolidate.yaml"
EXECUTABLES = {"kubectl-consolidate", "completions/kubectl_complete-consolidate", INTERPRETER}
PLATFORM_ENTRY = """\
    - selector:
        matchLabels:
          os: {target.os}
          arch: {target.arch}
      uri: {uri}
      sha256: "{digest}"
      bin: kubectl-consolidate"""


class Compiler:
    """This machine's archive, unpacked. Its Python compiles for every platform, each source once."""

    def __init__(self, files: Files, scratch: Path) -> None:
        self._python, self._sources = scratch / "archive" / INTERPRETER, scratch / "sources"
        self._written: Files = {}
        write({name: content for name, content in files.items() if name.startswith("python/")}, scratch / "archive")
        self._python.chmod(0o755)

    def bytecode(self, files: Files) -> Files:
        sources = {name: content for name, content in files.items() if name.endswith(".py")}
        changed = {name: content for name, content in sources.items() if self._written.get(name) != content}
        write(changed, self._sources)
        self._written |= changed
        # Unchecked, because krew does not restore the times of files.
        command = [self._python, "-I", "-S", "-m", "compileall", "-qf", "--invalidation-mode=unchecked-hash", "-i-"]
        try:
            subprocess.run(command, input="\n".join(sorted(changed)), text=True, cwd=self._sources, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"error: the archive's Python, which needs glibc or macOS, could not compile the sources: {error}")
        compiled = (path.relative_to(self._sources) for path in self._sources.rglob("*.pyc"))
        return {
            path.as_posix(): (self._sources / path).read_bytes()
            for path in compiled
            if (path.parents[1] / path.with_suffix("").with_suffix(".py").name).as_posix() in sources
        }


def write(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def pack(files: Files) -> bytes:
    """Only regular files, which is all that krew takes, with no owner and no time."""
    packed = io.BytesIO()
    with gzip.GzipFile(None, "wb", 6, packed, mtime=0) as stream, tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            entry.mode = 0o755 if name in EXECUTABLES else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def archive_name(target: Platform) -> str:
    return f"kubectl-consolidate-{target.name}.tar.gz"


def manifest(digests: dict[Platform, str], repository: str, uri: str) -> str:
    version = "v" + runpy.run_path(str(ROOT / "kubectl_consolidate" / "__init__.py"))["__version__"]
    repository = repository.rstrip("/").removesuffix(".git")
    # krew wants a uri even when --archive takes its place.
    uri = uri or (f"{repository}/releases/download/{version}/" if repository else "")
    folder, slash, own_name = uri.rpartition("/")
    entries = []
    for target, digest in digests.items():
        name = own_name if own_name and target == this_machine() else archive_name(target)
        entries.append(PLATFORM_ENTRY.format(target=target, uri=json.dumps(folder + slash + name), digest=digest))
    template = Template((ROOT / "krew" / f"{MANIFEST}.in").read_text(encoding="utf-8"))
    return template.substitute(
        version=json.dumps(version), homepage=json.dumps(repository), platforms="\n".join(entries)
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", default="", metavar="URL", help="the GitHub repository that hosts the release")
    parser.add_argument(
        "--uri", default="", metavar="URL", help="where this machine's archive will be, with the others beside it"
    )
    parser.add_argument("--output", type=Path, default=ROOT / "dist", metavar="DIR", help="default: dist")
    parser.add_argument("--this-machine", action="store_true", help="leave out the other platforms")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--wheels", type=Path, metavar="DIR", help="take the packages from here, with no network")
    source.add_argument("--download", type=Path, metavar="DIR", help="only fill a folder for --wheels")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    own = this_machine()
    targets = [own] if args.this_machine else list(PLATFORMS.values())
    folder = args.wheels or args.download or ROOT / "build" / "krew"
    if not args.wheels:
        for target in targets:
            download(target, folder)
    if args.download:
        return
    archives = {}
    with tempfile.TemporaryDirectory() as scratch:
        own_files = archive_files(own, folder)
        compiler = Compiler(own_files, Path(scratch))
        for target in targets:
            print(f"Building {archive_name(target)}", file=sys.stderr)
            files = own_files if target == own else archive_files(target, folder)
            archives[target] = pack(files | compiler.bytecode(files))
    text = manifest({target: sha256(archive) for target, archive in archives.items()}, args.repository, args.uri)
    write({archive_name(target): archive for target, archive in archives.items()}, args.output)
    write({OWN_ARCHIVE: archives[own], MANIFEST: text.encode()}, args.output)
    print(f"kubectl krew install --manifest={args.output / MANIFEST} --archive={args.output / OWN_ARCHIVE}")


if __name__ == "__main__":
    main()
