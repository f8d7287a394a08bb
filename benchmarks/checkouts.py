"""Run the plugin from any checkout or git revision, with this Python and its packages."""

import compileall
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = "kubectl_consolidate"
# -P keeps the current folder off the import path, so that PYTHONPATH alone chooses the source.
START = [sys.executable, "-P", "-c", f"from {PACKAGE}.cli.main import main; main()"]


def find(name: str, folder: Path) -> Path:
    """The checkout at that path, or else a copy of that revision, which is kept in the folder."""
    if Path(name, PACKAGE).is_dir():
        return Path(name).resolve()
    git = ["git", "-C", str(ROOT)]
    found = subprocess.run([*git, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}"], stdout=subprocess.PIPE)
    if found.returncode:
        sys.exit(f"error: {name} is neither a checkout of this project nor a git revision")
    commit = found.stdout.decode().strip()
    checkout = folder.resolve() / commit
    if not checkout.exists():
        partial = checkout.with_suffix(".part")
        partial.mkdir(exist_ok=True)
        subprocess.run(["tar", "-xC", partial], input=subprocess.check_output([*git, "archive", commit]), check=True)
        partial.rename(checkout)
    # Otherwise the installed plugin would be measured in its place.
    if not (checkout / PACKAGE).is_dir():
        sys.exit(f"error: revision {name} has no {PACKAGE}")
    return checkout


def prepare(checkout: Path) -> dict[str, str]:
    """Compile the source, as pip would, and return the environment in which START runs it."""
    compileall.compile_dir(checkout / PACKAGE, quiet=1)
    return {**os.environ, "PYTHONPATH": str(checkout)}
