"""`catalog refresh` against a stand-in for AWS's public feeds on loopback. The prices are invented."""

import gzip
import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from kubectl_consolidate.sources.catalog import feeds
from kubectl_consolidate.sources.catalog.loading import load_pricing, pricing_to_json
from kubectl_consolidate.sources.catalog.regions import cache_path
from tests.support import objects as o
from tests.support.catalogs import offering, pricing_of, resolve
from tests.support.cli import run

SAMPLE = Path(__file__).parent.parent / "samples" / "aws-public-prices-v1.json"
PLACE = "US East (N. Virginia)"
LOCATIONS = "/b0.p.awsstatic.com/locations/1.0/aws/current/locations.json"
ON_DEMAND = (
    "/b0.p.awsstatic.com/pricing/2.0/meteredUnitMaps/ec2/USD/current/ec2-ondemand-without-sec-sel"
    "/US%20East%20(N.%20Virginia)/Linux/index.json"
)
SPOT = "/website.spot.ec2.aws.a2z.com/spot.json"


def on_demand(prices):
    rows = {name: {"Instance Type": name, "price": price} for name, price in prices.items()}
    return json.dumps({"regions": {PLACE: rows}}).encode()


def spot(prices, region="us-east-1"):
    windows = {"name": "mswin", "prices": {"USD": "9"}}
    sizes = [
        {"size": name, "valueColumns": [{"name": "linux", "prices": {"USD": price}}, windows]}
        for name, price in prices.items()
    ]
    return json.dumps({"config": {"regions": [{"region": region, "instanceTypes": [{"sizes": sizes}]}]}}).encode()


REPLIES = {
    LOCATIONS: json.dumps({PLACE: {"code": "us-east-1", "type": "AWS Region"}}).encode(),
    ON_DEMAND: on_demand({"m6i.large": "0.1100000000", "m6i.xlarge": "0.22"}),
    SPOT: spot({"m6i.large": "0.04", "m6i.xlarge": "N/A*"}),
}


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self):
        reply = self.server.replies.get(self.path)
        body = gzip.compress(reply or b"")
        self.send_response(404 if reply is None else 200)
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:-20] if self.path == self.server.cuts else body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with HTTPServer(("127.0.0.1", 0), StandIn) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(autouse=True)
def cached(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "boto3", None)
    path = cache_path("aws", "us-east-1")
    path.parent.mkdir()
    return Path(shutil.copy(SAMPLE, path))


def refresh(server, changed=None, *, cuts="", region="us-east-1"):
    server.replies, server.cuts = REPLIES | (changed or {}), cuts
    return run("catalog", "refresh", f"--region={region}", f"--mirror=http://127.0.0.1:{server.server_port}/")


def test_later_runs_use_the_feeds_prices(server):
    assert refresh(server).status == 0
    types = resolve(o.basics()).types
    assert (offering(types["m6i.large"]).price, offering(types["m6i.large"]).spread) == (0.11, None)
    lowest = offering(types["m6i.large"], "spot")
    assert (lowest.price, lowest.spread) == (0.04, (0.04, 0.08))
    assert offering(types["m6i.xlarge"], "spot").price == pytest.approx(0.22 * 0.35)
    assert offering(types["m1.small"]).is_estimate


def test_a_region_that_the_spot_feed_lacks_keeps_estimates(server):
    assert refresh(server, {SPOT: spot({"m6i.large": "0.04"}, "eu-west-1")}).status == 0
    assert offering(resolve(o.basics()).types["m6i.large"], "spot").price == pytest.approx(0.11 * 0.35)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"cuts": SPOT}, "cut short"),
        ({"changed": {SPOT: REPLIES[SPOT][:-9]}}, "cut short"),
        ({"changed": {SPOT: b""}}, "is empty"),
        ({"changed": {SPOT: None}}, "status 404"),
        ({"changed": {SPOT: b" " * 2**21}}, "larger than 1 MiB"),
        ({"changed": {SPOT: b"[]"}}, "shape"),
        ({"changed": {SPOT: b'{"config": {"regions": []}}'}}, "lists none"),
        ({"changed": {SPOT: spot({})}}, "lists none"),
        ({"changed": {ON_DEMAND: on_demand({})}}, "lists none"),
        ({"changed": {ON_DEMAND: on_demand({"m6i.large": "NaN"})}}, "shape"),
        ({"changed": {LOCATIONS: b"<html>Sign in</html>"}}, "not JSON"),
        ({"region": "cn-north-1"}, "--source aws-api"),
    ],
)
def test_a_bad_reply_is_one_error_and_keeps_the_old_cache(server, cached, monkeypatch, options, said):
    monkeypatch.setattr(feeds, "MAX_MIB", 1)
    result = refresh(server, **options)
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert said in result.err
    assert cached.read_bytes() == SAMPLE.read_bytes()


def test_the_proxy_variables_are_followed(server, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{server.server_port}")
    server.replies, server.cuts = {f"http://mirror.invalid{path}": body for path, body in REPLIES.items()}, ""
    assert run("catalog", "refresh", "--region=us-east-1", "--mirror=http://mirror.invalid").status == 0


@pytest.mark.parametrize(
    "words", [["--mirror=http://me:secret@127.0.0.1"], ["--mirror=http://127.0.0.1", "--source=aws-api"]]
)
def test_a_bad_mirror(words):
    result = run("catalog", "refresh", "--region=us-east-1", *words)
    assert (result.status, "secret" in result.err) == (2, False)


def test_a_snapshot_carries_the_stored_prices(cached):
    cluster = o.snapshot(o.basics())
    saved = pricing_to_json(pricing_of(cluster))
    assert saved["aws"] == json.loads(SAMPLE.read_text())
    cached.unlink()
    assert load_pricing(cluster, None, None, saved).source.kind == "aws-public"
