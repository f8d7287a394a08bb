import os

import pytest

from kubectl_consolidate.cli.loading import load
from kubectl_consolidate.sources.live import api
from tests.support import objects as o
from tests.support.options import options_of
from tests.support.standin import StandIn
from tests.support.tls import make_certificate


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No kubeconfig, pod, proxy or kubectl of the developer's, and no real pauses."""
    for name in list(os.environ):
        if name.startswith("KUBE") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))  # HOME on Windows
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(api, "RETRY_PAUSES", (0.001,) * len(api.RETRY_PAUSES))


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def stranger(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("stranger"), "/CN=stranger")


@pytest.fixture
def server(tmp_path, certificate):
    """One node, five pods, and Karpenter's Deployment without its pods."""
    pods = [o.pod(f"app-{number}", "a") for number in range(5)]
    with StandIn(tmp_path, *certificate, o.flatten(o.basics(), o.managed_node("a"), pods, o.pdb("app"))) as standin:
        yield standin


@pytest.fixture
def read(server):
    """Loads from the stand-in, with these flags."""
    return lambda **flags: load(
        options_of(**{"kubeconfig": flags.pop("kubeconfig", None) or server.kubeconfig(), **flags})
    )
