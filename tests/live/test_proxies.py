"""One choice of proxy serves lists and the port-forward alike."""

import json
from pathlib import Path

import pytest

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.live.transport import choose_proxy
from tests.support import objects as o
from tests.support.controller import LEADER_METRICS, controller_pod
from tests.support.relays import proxy_for
from tests.support.standin import status

PROXY = "http://127.0.0.1:1"


@pytest.fixture
def forwarding(server):
    """Prices can be had only through the port-forward."""
    server.objects += [controller_pod("karpenter-0"), o.lease("karpenter-0")]
    server.metrics["karpenter-0"] = LEADER_METRICS
    server.always("metrics", status(403))
    return server


def with_cluster(server, settings):
    path = Path(server.kubeconfig())
    document = json.loads(path.read_text())
    document["clusters"][0]["cluster"] |= settings
    path.write_text(json.dumps(document))
    return str(path)


@pytest.mark.parametrize(
    ("server", "no_proxy", "direct"),
    [
        ("https://api.corp.test", "", False),
        ("https://api.corp.test", "*", True),
        ("https://api.corp.test", "other.test, *.CORP.test", True),
        ("https://api.corp.test", ".corp.test", True),
        ("https://api.corp.test", "corp.test", True),
        ("https://api.corp.test", "orp.test", False),
        ("https://corp.test", ".corp.test", False),
        ("https://api.corp.test", "api.corp.test:443", True),
        ("https://api.corp.test:6443", "api.corp.test:443", False),
        ("https://192.0.2.7", "192.0.2.0/24", True),
        ("https://192.0.2.7:6443", "192.0.2.7:6443", True),
        ("https://192.0.2.7", "192.0.2.8", False),
        ("https://[2001:db8::1]", "2001:db8::/32", True),
        ("https://127.0.0.2", "", True),
        ("https://[::1]:6443", "", True),
        ("https://localhost", "", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, server, no_proxy, direct):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert choose_proxy({"server": server}) == (None if direct else PROXY)


def test_the_upper_case_variable_wins_and_needs_no_scheme(monkeypatch):
    monkeypatch.setenv("https_proxy", "127.0.0.1:2")
    assert choose_proxy({"server": "https://api.corp.test"}) == "http://127.0.0.1:2"
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    assert choose_proxy({"server": "https://api.corp.test"}) == PROXY


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_proxy_url_carries_everything_and_resolves_the_name(forwarding, read, monkeypatch, scheme):
    monkeypatch.setenv("NO_PROXY", "*")
    with proxy_for(scheme, forwarding, "sam:p@ss:wörd") as proxy:
        # Only the proxy leads from this address to the server.
        cluster = {"server": f"https://localhost:{proxy.server_address[1]}", "tls-server-name": "127.0.0.1"}
        cluster["proxy-url"] = f"{scheme}://sam:p%40ss%3Aw%C3%B6rd@{proxy.address}"
        inputs = read(kubeconfig=with_cluster(forwarding, cluster))
    assert inputs.pricing.source.kind == "controller-metrics"
    assert set(proxy.asked_for) == {"localhost"}


def test_a_proxy_that_does_not_apply_is_not_used_for_the_port_forward(forwarding, read, monkeypatch):
    with proxy_for("http", forwarding) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy.address}")
        assert read().pricing.source.kind == "controller-metrics"
    assert proxy.asked_for == []


@pytest.mark.parametrize("url", ["ftp://sam:hunter2@127.0.0.1:1", "http://sam:hunter2@127.0.0.1:port"])
def test_an_unusable_proxy_is_refused_without_showing_its_password(server, read, url):
    with pytest.raises(ConsolidateError, match="the address of the proxy") as caught:
        read(kubeconfig=with_cluster(server, {"proxy-url": url}))
    assert "hunter2" not in str(caught.value)
