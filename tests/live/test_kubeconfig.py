"""We pick the cluster and user that kubectl would."""

import os

import pytest

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.connection import ConnectionFlags
from kubectl_consolidate.sources.live import kubeconfig
from kubectl_consolidate.sources.live.kubeconfig import choose_target
from tests.support.tls import write_kubeconfig


def config(folder, name, port=1, context=None, **user):
    return write_kubeconfig(folder / name, f"https://127.0.0.1:{port}", "ca.crt", context or name, **user)


def choose(**flags):
    return choose_target(ConnectionFlags(**flags))


@pytest.fixture
def files(monkeypatch):
    return lambda *paths: monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))


def test_the_first_file_sets_the_current_context(tmp_path, files):
    files(config(tmp_path, "prod", 1), config(tmp_path, "staging", 2))
    assert choose().context == "prod"
    assert choose(context="staging").cluster["server"] == "https://127.0.0.1:2"


def test_the_first_file_to_define_a_name_wins(tmp_path, files):
    files(config(tmp_path, "a", 1, "prod", token="first"), config(tmp_path, "b", 2, "prod", token="second"))
    assert (choose().cluster["server"], choose().user) == ("https://127.0.0.1:1", {"token": "first"})


def test_empty_and_missing_files_are_passed_over(tmp_path, files):
    (tmp_path / "empty").touch()
    (tmp_path / "blank").write_text('current-context: ""\nclusters: null\n')
    files(tmp_path / "empty", "", tmp_path / "missing", tmp_path / "blank", config(tmp_path, "prod"))
    assert choose().context == "prod"


def test_the_flag_beats_the_variable_which_beats_the_home_folder(tmp_path, files):
    (tmp_path / ".kube").mkdir()
    config(tmp_path / ".kube", "config", context="home")
    assert choose().context == "home"
    files(config(tmp_path, "variable"))
    assert choose().context == "variable"
    assert choose(kubeconfig=config(tmp_path, "flag")).context == "flag"


def test_paths_are_relative_to_the_file_that_holds_them(tmp_path):
    target = choose(kubeconfig=config(tmp_path, "prod", tokenFile="token", exec={"command": "bin/login"}))
    assert target.cluster["certificate-authority"] == str(tmp_path / "ca.crt")
    assert target.user == {"tokenFile": str(tmp_path / "token"), "exec": {"command": str(tmp_path / "bin/login")}}


def test_cluster_and_user_can_come_from_other_contexts(tmp_path, files):
    files(config(tmp_path, "prod", 1, token="p"), config(tmp_path, "staging", 2, token="s"))
    assert choose(cluster="staging").cluster["server"] == "https://127.0.0.1:2"
    assert choose(user="staging").user == {"token": "s"}


def test_flags_alone_are_enough():
    target = choose(server="127.0.0.1:1", token="t", insecure_skip_tls_verify=True)
    assert target.cluster == {"server": "https://127.0.0.1:1", "insecure-skip-tls-verify": True}
    assert target.user == {"token": "t"}


def test_a_password_in_the_address_is_dropped():
    assert choose(server="https://sam:hunter2@127.0.0.1:1/k8s/a@b").cluster == {"server": "https://127.0.0.1:1/k8s/a@b"}


def test_a_pod_without_a_kubeconfig_uses_its_service_account(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("t")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    assert (choose().cluster["server"], choose().user) == ("https://[::1]:443", {"tokenFile": str(tmp_path / "token")})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"context": "prd"}, 'the kubeconfig has no context "prd"; it has prod'),
        ({"cluster": "x"}, 'no cluster "x"'),
        ({"user": "x"}, 'no user "x"'),
        ({"as_groups": ("ops",)}, "needs a user as well"),
        ({"kubeconfig": "absent"}, "--kubeconfig absent: no such file"),
    ],
)
def test_a_wrong_flag_is_named(tmp_path, files, flags, message):
    files(config(tmp_path, "prod"))
    with pytest.raises(ConsolidateError, match=message):
        choose(**flags)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("users:\n- token: [hunter2\n  x: {", "is not valid YAML at line 3"),
        ("hunter2", "is not a kubeconfig"),
        ("users: [hunter2]", "is not a kubeconfig"),
        ("contexts: [{name: a, context: {cluster: b}}]", "no current context"),
        ("current-context: a\ncontexts: [{name: a, context: {}}]", 'gives no server for context "a"'),
        ("current-context: a\ncontexts: [{name: a, context: {cluster: [b]}}]", "has no cluster"),
        ("", "no kubeconfig with a cluster at"),
    ],
)
def test_a_broken_file_is_explained_without_quoting_it(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    with pytest.raises(ConsolidateError, match=message) as caught:
        choose(kubeconfig=str(tmp_path / "config"))
    assert "hunter2" not in str(caught.value)
