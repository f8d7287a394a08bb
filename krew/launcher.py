#!/usr/bin/env python3
"""Start the plugin from the krew archive. Any Python must be able to read this file, to say that it is too old."""

import os
import sys

OLDEST_PYTHON = (3, 11)

if sys.version_info < OLDEST_PYTHON:
    found = ".".join(map(str, sys.version_info[:3]))
    sys.exit(
        "error: kubectl consolidate needs Python 3.11 or later, but " + sys.executable + " is " + found + ". "
        "Put a newer python3 first on PATH."
    )

# krew runs a symlink to this file. The bundled packages go first, so that installed ones cannot replace them.
sys.path.insert(0, os.path.join(os.path.dirname(os.path.realpath(__file__)), "lib"))
# pip compiles what it installs, whatever PYTHONDONTWRITEBYTECODE says. krew cannot, so the first run does.
sys.dont_write_bytecode = False

from kubectl_consolidate.cli.main import main  # noqa: E402

main()
