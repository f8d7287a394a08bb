"""No damaged input gives a traceback, a hang or more than one line of error."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("resource")


@pytest.mark.slow
def test_a_short_seeded_run_finds_nothing():
    # In a process of its own, because it caps the memory.
    command = [sys.executable, "-m", "tests.support.fuzzing", "25", "1"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert (result.stdout, result.stderr) == ("325 inputs, 0 kinds of failure\n", "")
