"""Finding and reaching Prometheus, doing without it, and keeping its password."""

import json
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from kubectl_consolidate.cli.loading import UsageRequest, load
from kubectl_consolidate.findings.warnings import (
    PrometheusNotFound,
    PrometheusNotRead,
    UsageCaveat,
    UsagePartlyRead,
)
from kubectl_consolidate.sources.prometheus import reader
from tests.support import objects as o
from tests.support.cli import run
from tests.support.options import options_of
from tests.support.standin import hang, status

pytestmark = pytest.mark.slow

SECRET = "hunter2"
PROMETHEUS = {"app": "kube-prometheus-stack-prometheus"}


def service(name, labels, **ports):
    spec = {"ports": [{"name": port, "port": number} for port, number in ports.items()]}
    return o.resource("v1", "Service", name, "monitoring", metadata={"labels": labels}, spec=spec)


def result_of(query, pod="app-0"):
    """One pod on node `a`, seen at a thousand steps."""
    value = "1000" if "count_over_time" in query else "0.5"
    labels = {"pod": pod, "container": "app", "node": "a"}
    return {"data": {"result": [] if "kube_pod" in query else [{"metric": labels, "value": [0, value]}]}}


def answer(handler):
    handler.reply(result_of(handler.query["query"]))


def read_usage(server, request=None):
    snapshot = load(options_of(kubeconfig=server.kubeconfig()), usage=request or UsageRequest()).snapshot
    return snapshot.usage.histories, [each for each in snapshot.warnings if isinstance(each, UsageCaveat)]


@pytest.fixture
def monitored(server):
    server.objects.append(service("main", PROMETHEUS, web=9090))
    server.always("query", answer)
    return server


@pytest.mark.parametrize(
    ("labels", "route"),
    [
        (PROMETHEUS, "x:9090/proxy"),
        ({"app.kubernetes.io/name": "prometheus", "app.kubernetes.io/component": "server"}, "x:9090/proxy"),
        ({"app.kubernetes.io/name": "thanos", "app.kubernetes.io/component": "query"}, "x:9090/proxy"),
        ({"app": "vmselect"}, "x:9090/proxy/select/0/prometheus"),
        ({"app": "prometheus", "component": "node-exporter"}, None),
    ],
)
def test_a_service_is_known_by_its_labels(server, labels, route):
    server.objects.append(service("x", labels, grpc=10901, reloader=8080, http=9090))
    server.always("query", answer)
    histories, warnings = read_usage(server)
    paths = {request.path for request in server.asked_for("/query")}
    assert paths == ({f"/api/v1/namespaces/monitoring/services/{route}/api/v1/query"} if route else set())
    assert (len(histories), warnings) == ((1, []) if route else (0, [PrometheusNotFound()]))


def test_where_usage_is_an_extra_only_a_prometheus_that_fails_is_news(server):
    assert read_usage(server, UsageRequest(is_extra=True)) == ({}, [])
    server.objects.append(service("main", PROMETHEUS, web=9090))
    server.always("query", status(500))
    assert read_usage(server, UsageRequest(is_extra=True)) == ({}, [PrometheusNotRead("monitoring/main", "status 500")])


def test_a_store_of_other_clusters_is_passed_over(monitored):
    monitored.objects.append(service("thanos-query", {}, http=9090))
    monitored.always(
        "query", lambda asked: asked.reply(result_of("", "x")) if "thanos" in asked.route else answer(asked)
    )
    histories, warnings = read_usage(monitored)
    assert (len(histories), warnings) == (1, [])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (status(403), "you may not get services/proxy there"),
        (status(503, "no endpoints"), "no endpoints"),
        (lambda asked: asked.reply(b"<html>"), "its answer is not a query result"),
        (lambda asked: asked.reply({**result_of(""), "warnings": ["store down"]}), "it gave only part of its data"),
        (hang, "it did not answer in time"),
    ],
)
def test_a_failure_is_one_warning(monitored, monkeypatch, fault, cause):
    monkeypatch.setattr(reader, "DEADLINE_SECONDS", 2)
    monitored.always("query", fault)
    assert read_usage(monitored) == ({}, [PrometheusNotRead("monitoring/main", cause)])


def test_a_namespace_is_read_whole_or_not_at_all(monitored):
    def fail_on_kills(asked):
        query = asked.query["query"]
        (status(422) if "OOMKilled" in query and '"shop"' in query else answer)(asked)

    monitored.objects.append(o.pod("app-0", "a", namespace="shop"))
    monitored.always("query", fail_on_kills)
    histories, warnings = read_usage(monitored)
    assert [workload.namespace for workload, _ in histories] == ["default"]
    assert warnings == [UsagePartlyRead(1, 2, "status 422")]


def test_for_one_node_only_its_namespaces_are_read(monitored):
    monitored.objects += o.flatten(o.managed_node("b"), o.pod("app-0", "b", namespace="shop"))
    histories, _ = read_usage(monitored, UsageRequest(("b",)))
    assert [workload.namespace for workload, _ in histories] == ["shop"]


@pytest.mark.parametrize("command", ["history", "churn", "why --all --prometheus off"])
def test_a_command_without_a_use_for_it_does_not_ask(monitored, command):
    assert run(*command.split(), "--kubeconfig", monitored.kubeconfig()).status == 0
    assert monitored.asked_for("/query") == []


class Gateway(BaseHTTPRequestHandler):
    """Echoes the headers when it refuses, and redirects to itself under another name."""

    def do_GET(self):
        self.server.seen.append(self.headers)
        self.send_response(self.server.status)
        self.send_header("Location", f"http://localhost:{self.server.server_port}/{SECRET}")
        self.end_headers()
        body = result_of(self.path) if self.server.status == 200 else {"error": str(self.headers)}
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def gateway():
    with HTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.seen, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("fault", "cause"), [(hang, "the list took over 1s"), (status(403), "you may not list services")]
)
def test_a_failed_list_of_services_is_not_asked_for_again(monitored, monkeypatch, fault, cause):
    monkeypatch.setattr("kubectl_consolidate.sources.live.reader.OPTIONAL_LIST_SECONDS", 1)
    monitored.always("services", fault)
    assert read_usage(monitored) == ({}, [PrometheusNotRead("", cause)])
    assert len([each for each in monitored.requests if each.path.endswith("/services")]) == 1


def test_services_are_listed_once(monitored):
    assert read_usage(monitored)[0]
    assert len([each for each in monitored.requests if each.path.endswith("/services")]) == 1


def test_a_service_cannot_redirect_the_request(monitored, gateway):
    monitored.always("query", status(302, Location=f"http://127.0.0.1:{gateway.server_port}/"))
    assert read_usage(monitored) == ({}, [PrometheusNotRead("monitoring/main", "status 302")])
    assert gateway.seen == []


def snapshot_through(gateway, *flags):
    dump = json.dumps(o.as_list(o.flatten(o.basics(), o.managed_node("a"), o.pod("app-0", "a", namespace="payroll"))))
    url = f"http://me:{SECRET}%2F@127.0.0.1:{gateway.server_port}/{SECRET}/?key={SECRET}"
    header = f"X-Api-Key: {SECRET}"
    return run("snapshot", "-", "-f", "-", "--prometheus", url, "--prometheus-header", header, *flags, stdin=dump)


@pytest.mark.parametrize("code", [200, 302, 401, 500])
def test_secrets_reach_that_url_and_nothing_else(gateway, code):
    gateway.status = code
    result = snapshot_through(gateway)
    assert SECRET not in result.out + result.err
    assert ("usage" in result.json()) == (code == 200)
    sent = {(each["Host"], each["X-Api-Key"], each["Authorization"]) for each in gateway.seen}
    assert sent == {(f"127.0.0.1:{gateway.server_port}", SECRET, f"Basic {b64encode(b'me:hunter2/').decode()}")}


def test_a_redacted_snapshot_keeps_the_figures_under_the_aliases(gateway, tmp_path):
    path = tmp_path / "saved.json"
    path.write_text(snapshot_through(gateway, "--redact").out)
    snapshot = load(options_of(files=(str(path),))).snapshot
    (pod,) = snapshot.pods
    assert snapshot.usage.measured(pod.ref, pod.shape.containers[0].name, "cpu") == 500
    assert "payroll" not in path.read_text()


@pytest.mark.parametrize(
    "flags",
    [
        ("--prometheus", f"me:{SECRET}@127.0.0.1"),
        ("--prometheus", f"http://me:{SECRET}/@127.0.0.1"),
        ("--prometheus-header", f"Authorization: {SECRET}"),
        ("--prometheus-header", "Authorization:", "Bearer", SECRET),
        ("--prometheus-header", f"Authorization: {SECRET}\nX: y"),
    ],
)
def test_a_mistyped_flag_is_refused_without_being_repeated(flags):
    result = run("plan", "-f", "-", *flags)
    assert (result.status, "--prometheus" in result.err, SECRET in result.err) == (2, True, False)
