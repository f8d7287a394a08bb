"""Signing in, with the traps of the `kubernetes` package closed."""

import base64
import json
import signal
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest
from kubernetes.client import Configuration

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.connection import ConnectionFlags
from kubectl_consolidate.sources.live.api import connect
from kubectl_consolidate.sources.live.credentials import sign_in
from kubectl_consolidate.sources.live.kubeconfig import Target
from tests.support.apiserver import wait_until
from tests.support.standin import StandIn, hang


def plugin(script, **settings):
    return {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", script],
        **settings,
    }


def counting_plugin(folder):
    """Its nth run gives token "t<n>", already expired by its own account."""
    return plugin(
        f"import json; log = open({str(folder / 'runs')!r}, 'a'); log.write('x'); log.flush(); "
        "print(json.dumps({'status': {'token': f't{log.tell()}', 'expirationTimestamp': '2020-01-01T00:00:00Z'}}))"
    )


def test_a_failed_plugin_stops_the_run_with_its_own_words(server, read, capfd):
    failing = plugin("import sys; sys.exit('The SSO session\\nhas expired')")
    with pytest.raises(ConsolidateError, match=r"credential plugin .* failed with exit status 1$"):
        read(kubeconfig=server.kubeconfig(exec=failing))
    assert "The SSO session\nhas expired" in capfd.readouterr().err
    assert server.requests == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"command": "aws", "installHint": "Install\nthe AWS CLI"}, "cannot run .* aws: .* Install the AWS CLI"),
        (plugin("print('hunter2')"), "printed no token or certificate$"),
        (plugin("print('{\"status\": {}}')"), "printed no token or certificate$"),
        ({"args": []}, 'of context "test" is malformed'),
    ],
)
def test_an_unusable_plugin_sends_no_request(server, read, settings, message):
    with pytest.raises(ConsolidateError, match=message):
        read(kubeconfig=server.kubeconfig(exec=settings))
    assert server.requests == []


def test_the_plugin_runs_once_even_if_its_token_is_near_expiry(server, read, tmp_path):
    server.tokens = {"t1"}
    read(kubeconfig=server.kubeconfig(exec=counting_plugin(tmp_path)))
    assert len(server.requests) > 10
    assert (tmp_path / "runs").read_text() == "x"


def test_the_plugin_runs_again_only_when_a_token_stops_working(server, tmp_path):
    api = connect(ConnectionFlags(kubeconfig=server.kubeconfig(exec=counting_plugin(tmp_path))))
    for token in ("t1", "t2"):
        server.tokens = {token}
        assert api.get("/apis")["groups"]
    server.tokens = {"none"}
    with pytest.raises(ConsolidateError, match="refused your credentials"):
        api.get("/apis")
    assert (tmp_path / "runs").read_text() == "xxx"


def test_the_plugin_gets_its_environment_and_the_cluster(server):
    script = (
        "import json, os; cluster = json.loads(os.environ['KUBERNETES_EXEC_INFO'])['spec']['cluster']; "
        "print(json.dumps({'status': {'token': os.environ['PROFILE'] + cluster['server']}}))"
    )
    settings = plugin(script, env=[{"name": "PROFILE", "value": "prod@"}], provideClusterInfo=True)
    api = connect(ConnectionFlags(kubeconfig=server.kubeconfig(exec=settings)))
    assert api.login.latest.headers == (("Authorization", f"Bearer prod@{server.url}"),)


def test_a_token_flag_keeps_the_plugin_from_running(server, read):
    assert read(kubeconfig=server.kubeconfig(exec={"command": "absent"}), token="secret").snapshot.nodes


@pytest.mark.parametrize("source", ["file", "data", "plugin"])
def test_client_certificates(server, read, certificate, source):
    server.tokens = set()
    server.tls.verify_mode = ssl.CERT_REQUIRED
    server.tls.load_verify_locations(certificate[0])
    paths = dict(zip(("client-certificate", "client-key"), certificate, strict=True))
    output = {"clientCertificateData": certificate[0].read_text(), "clientKeyData": certificate[1].read_text()}
    users = {
        "file": {field: str(path) for field, path in paths.items()},
        "data": {f"{field}-data": base64.b64encode(path.read_bytes()).decode() for field, path in paths.items()},
        "plugin": {"exec": plugin(f"print({json.dumps({'status': output})!r})")},
    }
    assert read(kubeconfig=server.kubeconfig(**users[source])).snapshot.nodes


def test_a_token_file_may_end_in_a_line_break(server, read, tmp_path):
    (tmp_path / "token").write_text("secret\n")
    assert read(kubeconfig=server.kubeconfig(tokenFile="token")).snapshot.nodes


def test_a_token_file_wins_over_a_token_unless_it_is_missing(server, read, tmp_path):
    assert read(kubeconfig=server.kubeconfig(tokenFile="token", token="secret")).snapshot.nodes
    with pytest.raises(ConsolidateError, match=r"cannot use the kubeconfig: .*No such file"):
        read(kubeconfig=server.kubeconfig(tokenFile="token"))
    (tmp_path / "token").write_text("secret")
    assert read(kubeconfig=server.kubeconfig(tokenFile="token", token="stale")).snapshot.nodes


def test_clusters_in_one_process_keep_their_own_servers_and_tokens(server, certificate, tmp_path, monkeypatch):
    monkeypatch.setattr(Configuration, "_default", None)
    with StandIn(tmp_path, *certificate) as other:
        other.tokens = {"another"}
        apis = [
            connect(ConnectionFlags(server.kubeconfig())),
            connect(ConnectionFlags(other.kubeconfig(token="another"))),
        ]
        for api in apis:
            api.get("/apis")
    sent = [[request.headers["Authorization"] for request in each.requests] for each in (server, other)]
    assert (sent, Configuration._default) == ([["Bearer secret"], ["Bearer another"]], None)


def test_a_token_that_cannot_be_sent_is_not_printed(read):
    with pytest.raises(ConsolidateError, match="line break") as caught:
        read(token="hunter2\nhunter2")
    assert "hunter2" not in str(caught.value)


def test_impersonation_in_the_kubeconfig_reaches_every_request(server, read):
    user = {"token": "secret", "as": "sam", "as-groups": ["ops", "dev"], "as-user-extra": {"a/b": ["c"]}}
    read(kubeconfig=server.kubeconfig(**user))
    assert server.requests
    for request in server.requests:
        assert request.headers["Impersonate-User"] == "sam"
        assert request.headers.get_all("Impersonate-Group") == ["ops", "dev"]
        assert request.headers["Impersonate-Extra-a%2Fb"] == "c"


def test_impersonation_flags_beat_the_kubeconfig(server, read):
    read(kubeconfig=server.kubeconfig(**{"token": "secret", "as": "sam"}), as_user="kim", as_groups=("ops",))
    headers = server.requests[0].headers
    assert (headers["Impersonate-User"], headers["Impersonate-Group"]) == ("kim", "ops")


def test_a_name_beyond_ascii_is_sent_as_utf8(server, read):
    read(as_user="名前")
    assert server.requests[0].headers["Impersonate-User"].encode("latin-1").decode() == "名前"


def test_the_kubeconfig_is_never_written_and_an_oidc_token_never_refreshed(server, read):
    token = f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': 1}).encode()).decode().rstrip('=')}.c2ln"
    server.tokens = {token}
    provider = {"name": "oidc", "config": {"id-token": token, "refresh-token": "r", "idp-issuer-url": server.url}}
    path = Path(server.kubeconfig(**{"auth-provider": provider}))
    before = path.read_bytes(), path.stat().st_mtime_ns
    read(kubeconfig=str(path))
    assert (path.read_bytes(), path.stat().st_mtime_ns) == before
    assert not server.asked_for("openid-configuration")


def test_no_credential_is_sent_without_tls():
    assert sign_in(Target("", {"server": "http://127.0.0.1:1"}, {"token": "secret"})).headers == ()


def test_an_unknown_authority_is_refused_unless_the_flag_says_otherwise(server, read, tmp_path, recwarn):
    (tmp_path / "empty").touch()
    flags = {"kubeconfig": str(tmp_path / "empty"), "server": server.url, "token": "secret"}
    with pytest.raises(ConsolidateError, match=r"cannot trust the API server at .*: self.signed certificate"):
        read(**flags)
    assert read(**flags, certificate_authority=str(server.certificate)).snapshot.nodes
    assert read(**flags, insecure_skip_tls_verify=True).snapshot.nodes
    assert not [warning for warning in recwarn if "Unverified" in str(warning.message)]


def test_a_credential_is_renewed_when_it_expires_without_being_refused(server, tmp_path, monkeypatch):
    server.tokens = {"t1", "t2"}
    api = connect(ConnectionFlags(kubeconfig=server.kubeconfig(exec=counting_plugin(tmp_path))))
    api.get("/apis")
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    api.get("/apis")
    assert [request.headers["Authorization"] for request in server.requests] == ["Bearer t1", "Bearer t2"]


@pytest.mark.posix
def test_a_certificate_that_the_handshake_refuses_is_renewed(server, certificate, stranger, tmp_path):
    def give(certificate, key):
        status = {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
        (tmp_path / "output").write_text(json.dumps({"status": status}))

    server.tokens = set()
    server.tls.verify_mode = ssl.CERT_REQUIRED
    server.tls.load_verify_locations(certificate[0])
    give(*stranger)
    api = connect(ConnectionFlags(server.kubeconfig(exec={"command": "/bin/cat", "args": [str(tmp_path / "output")]})))
    give(*certificate)
    assert api.get("/apis")["groups"]


def test_basic_authentication_by_flags(server, read):
    server.tokens = {f"Basic {base64.b64encode(b'sam:secret').decode()}"}
    assert read(kubeconfig=server.kubeconfig(**{"as": ""}), username="sam", password="secret").snapshot.nodes


def test_a_key_that_is_not_one_is_named(read, certificate):
    with pytest.raises(ConsolidateError, match="not a matching, unencrypted PEM pair"):
        read(client_certificate=str(certificate[0]), client_key=str(certificate[0]))


def start(kubeconfig, **settings):
    script = "from kubectl_consolidate.cli.main import main; main()"
    return subprocess.Popen([sys.executable, "-c", script, "why", "--all", "--kubeconfig", kubeconfig], **settings)


def test_a_sign_in_code_shows_while_the_plugin_waits(server, tmp_path):
    answered = tmp_path / "answered"
    waiting = plugin(
        "import os, sys, time; print('Enter ABCD', file=sys.stderr); parent = os.getppid()\n"
        f"while os.getppid() == parent and not os.path.exists({str(answered)!r}): time.sleep(0.02)\n"
        """print('{"status": {"token": "secret"}}')"""
    )
    with start(server.kubeconfig(exec=waiting), stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        shown = b"Enter ABCD\n" in process.stderr
        answered.touch()
        process.communicate()
    assert (shown, process.returncode) == (True, 0)


@pytest.mark.posix
def test_a_key_is_never_on_disk(server, certificate, tmp_path, monkeypatch):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    server.tokens = set()
    server.always("apis", hang)
    data = (base64.b64encode(path.read_bytes()).decode() for path in certificate)
    with start(server.kubeconfig(**{"client-certificate-data": next(data), "client-key-data": next(data)})) as process:
        wait_until(lambda: server.requests, "the first request")
        process.send_signal(signal.SIGKILL)
    assert list(temporary.iterdir()) == []
