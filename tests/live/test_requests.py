"""One request: its deadline, its retries, redirects and odd answers."""

import pytest

from kubectl_consolidate.errors import ConsolidateError
from tests.support.standin import StandIn, hang, status, succeed


def drip(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n{")
    while not handler.server.stopping.wait(0.02):
        handler.wfile.write(b" ")


def hang_up(handler):
    handler.close_connection = True


def redirect(location):
    return lambda handler: handler.reply(b"", 307, {"Location": location})


@pytest.mark.parametrize("fault", [drip, hang])
def test_the_timeout_is_a_deadline_and_is_not_retried(server, read, fault):
    server.always("nodes", fault)
    with pytest.raises(ConsolidateError, match="in time: raise --request-timeout"):
        read(request_timeout="1s")
    assert len(server.asked_for("/nodes")) == 1


def test_ten_refusals_are_ridden_out(server, read):
    server.faults["nodes"] = [status(429)] * 10
    assert read().snapshot.nodes


def test_the_very_first_connection_may_be_closed_unanswered(server, read):
    server.faults["apis"] = [hang_up]
    assert read().snapshot.nodes


def test_a_redirect_is_followed(server, read):
    server.faults["nodes"] = [redirect("/api/v1/nodes?moved=1"), succeed]
    assert read().snapshot.nodes
    assert server.asked_for("/nodes")[1].query == {"moved": "1"}


def test_a_loop_of_redirects_ends(server, read):
    server.faults["nodes"] = [redirect(f"/api/v1/nodes?n={n}") for n in range(20)]
    with pytest.raises(ConsolidateError, match="too many redirects"):
        read()


def test_another_host_is_not_sent_the_token(server, read, tmp_path, certificate):
    with StandIn(tmp_path, *certificate) as other:
        server.always("apis", redirect(f"{other.url}/apis"))
        with pytest.raises(ConsolidateError, match=r"redirects to 127.* run 'kubectl proxy'"):
            read()
    assert [request.headers["Authorization"] for request in other.requests] == [None]


@pytest.mark.parametrize("body", [{"metadata": None, "items": []}, {"items": [None]}, {"items": None}])
def test_null_stands_for_nothing(server, read, body):
    server.faults["daemonsets"] = [lambda handler: handler.reply(body)]
    assert read().snapshot.unreadable == {}


@pytest.mark.parametrize("body", [{"items": {"a": 1}}, {"items": [7]}, {"items": [], "metadata": "x"}])
def test_a_list_of_another_shape_is_one_error(server, read, body):
    server.faults["nodes"] = [lambda handler: handler.reply(body)]
    with pytest.raises(ConsolidateError, match="is not a list"):
        read()
