"""What `catalog refresh` fetched, kept for later runs: one file for each region of a cloud."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.writing import write_atomically


def cache_path(cloud: str, region: str) -> Path:
    """Return the file of a region, whose name the caller has checked."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "kubectl-consolidate", f"{cloud}-{region}.json")


def read_cache(path: Path) -> Any:
    """Return the file's JSON, or None if there is no file. Raise ValueError if it cannot be read."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} cannot be read ({error})") from error


def write_cache(path: Path, document: Mapping[str, Any]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConsolidateError(f"cannot write {path}: {error.strerror}") from None
    write_atomically(str(path), [json.dumps(document, separators=(",", ":"))])
