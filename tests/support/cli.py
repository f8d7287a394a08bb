"""Run the command line in this process."""

import io
import json
import os
import sys
from typing import NamedTuple
from unittest import mock

from kubectl_consolidate.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status in (0, 3), self.err
        return json.loads(self.out)


def run(*args, stdin=None, env=None, encoding="utf-8"):
    """`stdin` is text or bytes. `env` adds to the environment, and None in it removes a variable."""
    given = stdin.encode() if isinstance(stdin, str) else stdin or b""
    streams = {
        name: io.TextIOWrapper(io.BytesIO(content), encoding=encoding, write_through=True)
        for name, content in {"stdin": given, "stdout": b"", "stderr": b""}.items()
    }
    merged = {**os.environ, "LC_ALL": None, **(env or {})}
    environment = {name: str(value) for name, value in merged.items() if value is not None}
    with mock.patch.multiple(sys, **streams), mock.patch.dict(os.environ, environment, clear=True):
        status = main.run([str(arg) for arg in args])
    return Result(status, *(streams[name].buffer.getvalue().decode(encoding) for name in ("stdout", "stderr")))
