"""With the same kubeconfig and flags, we reach a real API server if and only if kubectl does."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import run
from tests.support.relays import Front, proxy_for, server_tls

CA = "basicConstraints=critical,CA:true\nkeyUsage=keyCertSign\n"
SERVER = "subjectAltName=IP:127.0.0.1\n"
NO_KEY_IDS = "subjectKeyIdentifier=none\nauthorityKeyIdentifier=none\n"
DAMAGED = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
# By name: the signer, the extensions, and the subject if that is not the name.
CERTIFICATES = {
    "root": (None, CA),
    "leaf": ("root", SERVER),
    "old-root": (None, CA + NO_KEY_IDS, "kubernetes"),
    "twin-root": (None, CA + NO_KEY_IDS, "kubernetes"),
    "old-leaf": ("old-root", SERVER + NO_KEY_IDS),
    "lax-root": (None, "basicConstraints=CA:true\n"),
    "lax-leaf": ("lax-root", SERVER),
    "middle": ("root", CA),
    "middle-leaf": ("middle", SERVER),
    "named": ("root", "subjectAltName=DNS:api.corp.test\n"),
    "common-name": ("root", "keyUsage=digitalSignature\n", "127.0.0.1"),
    "for-clients": ("root", SERVER + "extendedKeyUsage=clientAuth\n"),
    "not-a-ca": ("root", "basicConstraints=CA:false\n"),
    "forged": ("not-a-ca", SERVER),
    "expired": ("root", SERVER),
}


def issue(folder, name, signer, extensions, subject=None, days=2):
    key, certificate, config = (folder / f"{name}.{suffix}" for suffix in ("key", "crt", "cnf"))
    config.write_text(extensions)
    request = ["openssl", "req", "-new", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    request += ["-keyout", key, "-subj", f"/CN={subject or name}"]
    signing = ["-CA", f"{signer}.crt", "-CAkey", f"{signer}.key", "-set_serial", "7"] if signer else ["-signkey", key]
    sign = ["openssl", "x509", "-req", "-days", str(days), "-extfile", config, "-out", certificate, *signing]
    pending = subprocess.run(request, check=True, capture_output=True).stdout
    subprocess.run(sign, input=pending, cwd=folder, check=True, capture_output=True)
    return certificate, key


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    return {
        name: issue(folder, name, *recipe, days=0 if name == "expired" else 2) for name, recipe in CERTIFICATES.items()
    }


@pytest.fixture
def compare(bare, tmp_path):
    """Returns whether kubectl connected, and our error if we did not."""

    def both(*flags, cluster=(), user=None, rewrite=str):
        document = json.loads(Path(bare.kubeconfig()).read_text())
        settings = document["clusters"][0]["cluster"] | dict(cluster)
        document["clusters"][0]["cluster"] = {key: value for key, value in settings.items() if value}
        if user is not None:
            document["users"][0]["user"] = user
        (tmp_path / "config").write_text(rewrite(json.dumps(document)))
        flags = [f"--kubeconfig={tmp_path / 'config'}", "--request-timeout=20s", *map(str, flags)]
        theirs = bare.kubectl("get", "namespaces", f"--cache-dir={tmp_path}", *flags, stdin="")
        error = run("why", "--all", *flags).err
        # This cluster has no Karpenter, and only a client that got in can know that.
        return theirs.returncode == 0, "" if "Karpenter is not installed" in error else error

    return both


def encoded(*parts):
    return base64.b64encode(b"".join(part if isinstance(part, bytes) else part.read_bytes() for part in parts)).decode()


def behind(front, issued, trusted):
    authorities = encoded(*(issued[each][0] if each in issued else each for each in trusted))
    server = f"https://{front.address}"
    return {"server": server, "certificate-authority": None, "certificate-authority-data": authorities}


def plugin(script, **settings):
    version = "client.authentication.k8s.io/v1beta1"
    script = f"import json, os, sys; give = lambda **status: print(json.dumps({{'apiVersion': {version!r}, 'kind': 'ExecCredential', 'status': status}}))\n{script}"  # noqa: E501
    return {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-Sc", script], **settings}}


@pytest.mark.parametrize(
    ("shown", "trusted", "accepted"),
    [
        ("leaf", ["root"], True),
        ("old-leaf", ["old-root"], True),
        ("lax-leaf", ["lax-root"], True),
        ("middle-leaf", ["middle"], True),
        ("leaf", ["leaf"], True),
        ("leaf", [DAMAGED, "root"], True),
        ("leaf", ["\ufeff# Zürich\n".encode(), "root"], True),
        ("old-leaf", ["old-root", "twin-root"], True),
        ("leaf", [DAMAGED], False),
        ("leaf", ["lax-root"], False),
        ("old-leaf", ["twin-root"], False),
        ("middle-leaf", ["root"], False),
        ("named", ["root"], False),
        ("common-name", ["root"], False),
        ("for-clients", ["root"], False),
        ("forged", ["root", "not-a-ca"], False),
        ("expired", ["root"], False),
    ],
)
def test_certificates(bare, compare, issued, shown, trusted, accepted):
    with Front(bare.url, server_tls(*issued[shown])) as front:
        connected, error = compare(cluster=behind(front, issued, trusted))
    assert (connected, not error) == (accepted, accepted), error
    assert accepted or "cannot trust" in error or "holds no certificate" in error


def test_twin_authorities_with_the_signer_second_have_a_way_out(bare, compare, issued, tmp_path):
    with Front(bare.url, server_tls(*issued["old-leaf"])) as front:
        connected, error = compare(cluster=behind(front, issued, ["twin-root", "old-root"]))
        assert connected
        assert "cannot trust" in error
        assert "run 'kubectl proxy' and pass -s http://127.0.0.1:8001" in error
        command = ["kubectl", "proxy", "--port=0", f"--kubeconfig={tmp_path / 'config'}"]
        with subprocess.Popen(command, env=bare.environment(), stdout=subprocess.PIPE, text=True) as proxy:
            try:
                address = proxy.stdout.readline().split()[-1]
                error = run("why", "--all", f"--kubeconfig={tmp_path / 'config'}", "-s", f"http://{address}").err
                assert "Karpenter is not installed" in error
                assert compare("-s", address, cluster={"certificate-authority": None}) == (True, "")
                assert "start its address with http://" in compare("-s", address)[1]
            finally:
                proxy.kill()


def test_the_flag_for_the_servers_name(bare, compare, issued):
    with Front(bare.url, server_tls(*issued["named"])) as front:
        assert compare("--tls-server-name=api.corp.test", cluster=behind(front, issued, ["root"])) == (True, "")


def test_the_flags_for_a_client_certificate(bare, compare, tmp_path):
    signer = str(bare.certificate.with_suffix(""))
    certificate, key = issue(tmp_path, "sam", signer, "extendedKeyUsage=clientAuth\n", "sam/O=system:masters")
    assert compare("--client-certificate", certificate, "--client-key", key, user={}) == (True, "")


def test_the_flags_for_a_uid_and_compression(compare):
    assert compare("--as=sam", "--as-group=system:masters", "--as-uid=7", "--disable-compression") == (True, "")


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize(("password", "accepted"), [("p%40ss%3A%C3%A9", True), ("hunter2", False)])
def test_a_proxy_with_a_password(bare, compare, scheme, password, accepted):
    with proxy_for(scheme, bare, "sam:p@ss:é") as proxy:
        connected, error = compare(cluster={"proxy-url": f"{scheme}://sam:{password}@{proxy.address}"})
    assert (connected, not error) == (accepted, accepted), error
    assert "hunter2" not in error


def test_a_token_file_beats_a_stale_token(compare, tmp_path):
    (tmp_path / "token").write_text("admin-token\n")
    assert compare(user={"token": "stale", "tokenFile": "token"}) == (True, "")


def test_a_plugin_whose_first_token_is_stale(compare, tmp_path):
    script = (
        f"mark = {str(tmp_path)!r} + f'/{{os.getppid()}}'\n"
        "give(token='admin-token' if os.path.exists(mark) else 'stale'); open(mark, 'w')"
    )
    assert compare(user=plugin(script)) == (True, "")


def test_a_plugin_is_given_the_authority_as_data(bare, compare):
    script = (
        "cluster = json.loads(os.environ['KUBERNETES_EXEC_INFO'])['spec']['cluster']\n"
        f"assert cluster['certificate-authority-data'] == {encoded(bare.certificate)!r}; give(token='admin-token')"
    )
    assert compare(user=plugin(script, provideClusterInfo=True)) == (True, "")


def test_a_plugin_is_looked_for_on_the_users_own_path(compare):
    user = plugin("give(token='admin-token')", env=[{"name": "PATH", "value": "/nonexistent"}])
    user["exec"] |= {"command": "env", "args": [sys.executable, *user["exec"]["args"]]}
    assert compare(user=user) == (True, "")


def test_yaml_that_only_go_reads(compare):
    user = plugin("assert sys.argv[1] == '='; give(token='admin-token')", provideClusterInfo=True)
    user["exec"]["args"].append("=")
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"since": "2026-01-01"}}]

    def as_typed(text):
        return "---\n" + text.replace('"="', "=").replace('"2026-01-01"', "2026-01-01") + "\n---\n"

    assert compare(cluster={"extensions": extensions}, user=user, rewrite=as_typed) == (True, "")
