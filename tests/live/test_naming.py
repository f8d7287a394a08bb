"""Reports and commands name the server that was read."""

import json

import pytest

from kubectl_consolidate.sources.connection import ConnectionFlags
from kubectl_consolidate.sources.live.kubeconfig import choose_target

PROD, OTHER = "http://127.0.0.1:1", "http://127.0.0.1:2"


@pytest.mark.parametrize(
    ("flags", "context"),
    [({}, "prod"), ({"server": PROD}, "prod"), ({"server": OTHER}, ""), ({"cluster": "other"}, "")],
)
def test_a_context_names_only_its_own_server(flags, context, tmp_path):
    config = {
        "current-context": "prod",
        "contexts": [{"name": "prod", "context": {"cluster": "prod"}}],
        "clusters": [{"name": "prod", "cluster": {"server": PROD}}, {"name": "other", "cluster": {"server": OTHER}}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    assert choose_target(ConnectionFlags(kubeconfig=str(tmp_path / "config"), **flags)).context == context


def test_a_command_repeats_the_server_without_its_credentials():
    flags = ConnectionFlags(server="http://me:hunter2@127.0.0.1:2?token=hunter2", token="hunter2")
    assert flags.for_kubectl() == (f"--server={OTHER}",)


@pytest.mark.parametrize(("name", "flag"), [("prod", "--context=prod"), (OTHER, f"--server={OTHER}")])
def test_a_command_from_a_snapshot_goes_to_where_it_was_saved_from(name, flag):
    assert ConnectionFlags().or_those_of(name).for_kubectl() == (flag,)
    assert ConnectionFlags(context="mine").or_those_of(name).for_kubectl() == ("--context=mine",)
