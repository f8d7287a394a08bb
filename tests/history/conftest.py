import pytest

from tests.support.cli import run
from tests.support.situations import ask


@pytest.fixture
def history(tmp_path):
    """Runs `history` on a log, and on a cluster if there are objects."""

    def run_history(log, *args, objects=None, command="history"):
        path = tmp_path / "controller.log"
        path.write_text(log.text())
        return ask(objects, command, "-f", path, *args) if objects else run(command, "-f", path, *args)

    return run_history


@pytest.fixture
def items(history):
    """The JSON's items, by NodeClaim without its pool's name."""

    def by_name(log, *args, objects=None):
        listed = history(log, *args, "-o", "json", objects=objects).json()["items"]
        found = {(item["nodeClaim"] or item["node"]).removeprefix("default-"): item for item in listed}
        assert len(found) == len(listed)
        return found

    return by_name
