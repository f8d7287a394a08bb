"""Usage is read where it is served, and a report never waits for it or fails without it."""

import pytest

from kubectl_consolidate.cluster.meta import Ref
from tests.support import standin, usage
from tests.support.standin import status, succeed

METRICS = "/apis/metrics.k8s.io/v1beta1/pods"


@pytest.fixture
def serve_metrics(server):
    """Answers the list of pod metrics with a fault, and every other list of pods as usual."""
    server.objects.append(usage.pod_metrics("app-0"))

    def serve(fault):
        server.always("pods", lambda handler: (fault if handler.route == METRICS else succeed)(handler))

    return serve


def test_pod_metrics_are_read(serve_metrics, read):
    items = [{"metadata": {"name": "app-0", "namespace": "default"}, "containers": usage.pod_metrics("")["containers"]}]
    serve_metrics(lambda handler: handler.reply({"kind": "PodMetricsList", "items": items}))
    assert read().snapshot.usage.samples == {
        (Ref("Pod", "default", "app-0"), "app"): {"cpu": 13, "memory": 200 * 2**20}
    }


@pytest.mark.parametrize("fault", [status(503), status(403), standin.cut, lambda handler: handler.reply(b"<html>")])
def test_pod_metrics_are_asked_for_once(fault, server, serve_metrics, read):
    serve_metrics(fault)
    snapshot = read().snapshot
    assert (snapshot.usage.samples, snapshot.unreadable, len(snapshot.pods)) == ({}, {}, 5)
    assert len(server.asked_for(METRICS)) == 1


def test_a_role_without_the_optional_kinds_gets_no_warning(server, read):
    server.objects += [usage.vpa("app", cpu="1"), usage.limit_range(min={"cpu": "1"})]
    allowed = read().snapshot
    server.always("verticalpodautoscalers", status(403))
    server.always("limitranges", status(403))
    denied = read().snapshot
    assert (allowed.usage.is_known, denied.usage.is_known) == (True, False)
    assert denied.warnings == allowed.warnings
    assert set(denied.unreadable) == {"LimitRange", "VerticalPodAutoscaler"}
