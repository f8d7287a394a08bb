import pytest
import yaml

from tests.support import objects as o
from tests.support.situations import ask


@pytest.fixture
def diff(tmp_path):
    """Runs the gate on a cluster and a manifest, each given as objects."""

    def diff(cluster, manifests, *args, command=("diff", "--exit-code", "--trials=2")):
        path = tmp_path / "manifests.yaml"
        path.write_text(yaml.safe_dump_all(o.flatten(manifests)))
        return ask(cluster, *command, f"--what-if=manifest={path}", *args)

    return diff
