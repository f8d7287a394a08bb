"""The queries, against a real Prometheus."""

import json

import pytest
import urllib3

from kubectl_consolidate.cli.loading import UsageRequest, load
from kubectl_consolidate.findings.warnings import PrometheusNotRead, UsageCaveat, UsageHistoryShort
from tests.support import objects as o
from tests.support.cli import run
from tests.support.options import options_of
from tests.support.prometheus import DAY, container, real_prometheus, scrapes, state

pytestmark = pytest.mark.slow

MIB, GIB = 2**20, 2**30
OURS = {"cluster": 'eu "1" \\ a|.*', "node": "a"}


def busy_a_tenth_of_the_time(at):
    return 0.4 if at % DAY < DAY / 10 else 0.1


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    cluster = {"cluster": OURS["cluster"]}
    killed = "kube_pod_container_status_last_terminated_reason"
    series = [
        # Today's pod is a day old, and only kube-state-metrics knows whose the earlier one was.
        *container("api-5d9f-0", scrapes(1), **OURS),
        *container("api-5d9f-0", scrapes(1), **OURS, job="scraped twice"),
        *container("api-5d9f-0", scrapes(1), **OURS, container="", memory=9 * GIB),
        *container("gone", scrapes(10, 1), **OURS, cores=busy_a_tenth_of_the_time, spike=700 * MIB),
        *state("kube_pod_owner", "gone", scrapes(2, 1), **cluster, owner_kind="ReplicaSet", owner_name="api-77aa"),
        *container("api-6c7d8f9b5-2old2", scrapes(16, 15), **OURS, memory=9 * GIB),
        # Traced by name, with five days between them in which nothing was measured.
        *container("web-5d9f-0", scrapes(2), **OURS),
        *container("web-6c7d8f9b5-x2k4q", scrapes(8, 7), **OURS, memory=300 * MIB),
        *container("web-6c7d8f9b5-b7m2z", scrapes(8, 7), **OURS, cores=0.2),
        *container("web-admin-6c7d8f9b5-x2k4q", scrapes(5, 4), **OURS, memory=9 * GIB),
        *state(killed, "web-6c7d8f9b5-x2k4q", scrapes(7.1, 7), **cluster, container="app", reason="OOMKilled"),
        *container("db-0", scrapes(2), **OURS),
        *container("db-0", scrapes(9), cluster="us", node="far", memory=9 * GIB),
    ]
    with real_prometheus(tmp_path_factory.mktemp("prometheus"), series) as address:
        yield address


def database(node):
    owner = o.statefulset("db")
    return [owner, o.pod("db-0", node, owner=owner)]


def api():
    return o.deployment_with_pods("api", ["a"], cpu="6", memory="8Gi")


@pytest.fixture
def dump(tmp_path):
    def write(*objects, node="a"):
        path = tmp_path / "dump.json"
        basics = o.basics(instance_types=["m6i.large", "m6i.2xlarge"])
        path.write_text(json.dumps(o.as_list(o.flatten(basics, o.managed_node(node, "m6i.2xlarge"), *objects))))
        return str(path)

    return write


def read_usage(**flags):
    snapshot = load(options_of(now=o.NOW, **flags), usage=UsageRequest()).snapshot
    figures = {
        each.workload.name: (each.used["cpu"], each.used["memory"] // MIB, round(each.days, 1), each.oom_killed)
        for each in snapshot.usage.histories.values()
    }
    return figures, [each for each in snapshot.warnings if isinstance(each, UsageCaveat)]


def test_past_pods_count_and_another_clusters_do_not(url, dump):
    path = dump(api(), o.deployment_with_pods("web", ["a"]), database("a"))
    expected = {"api": (400, 700, 10, False), "web": (200, 300, 3, True), "db": (100, 256, 2, False)}
    assert read_usage(files=(path,), prometheus=url) == (expected, [])


def test_a_namesake_on_another_node_is_no_evidence(url, dump):
    refusal = PrometheusNotRead("", "it has no series of this cluster's pods")
    assert read_usage(files=(dump(database("b"), node="b"),), prometheus=url) == ({}, [refusal])


def test_a_short_history_is_said(url, dump):
    assert read_usage(files=(dump(database("a")),), prometheus=url)[1] == [UsageHistoryShort(2 * DAY)]


def test_it_is_found_and_read_through_the_api_server(url, server):
    service = o.resource("v1", "Service", "prometheus-operated", "monitoring", spec={"ports": [{"port": 9090}]})
    server.objects += [service, *api()]
    server.always(
        "query", lambda asked: asked.reply(urllib3.request("GET", f"{url}/api/v1/query", fields=asked.query).data)
    )
    assert read_usage(kubeconfig=server.kubeconfig()) == ({"api": (400, 700, 10, False)}, [])


def test_why_and_plan_cut_to_the_history_and_a_snapshot_replays_it(url, dump, tmp_path):
    source = ("-f", dump(api()), "--now", o.NOW, "--prometheus", url)
    saved = tmp_path / "saved.json"
    assert run("snapshot", saved, *source).status == 0
    for command in (("why", "a"), ("plan", "--trials", "2")):
        asked = run(*command, *source, "-o", "json")
        assert "700Mi" in asked.out
        assert run(*command, "-f", saved, "-o", "json").json() == asked.json()
        assert "--requests" not in run(*command, "-f", saved, "--prometheus", "off", "-o", "json").out
    assert "--requests=cpu=460m,memory=808Mi" in run("why", "a", *source, "-o", "json").out
