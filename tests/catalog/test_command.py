"""`catalog`, and `catalog refresh` against a stand-in for AWS on loopback."""

import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.catalog.aws_refresh import pricing_region
from kubectl_consolidate.sources.catalog.loading import load_pricing, pricing_to_json
from kubectl_consolidate.sources.catalog.regions import cache_path
from kubectl_consolidate.value import astuple
from tests.support.catalogs import gauges, offering, pricing_of, provided_by, resolve, warnings_of
from tests.support.cli import run
from tests.support.objects import (
    NOW,
    as_list,
    basics,
    ec2nodeclass,
    karpenter,
    node_overlay,
    nodepool,
    requirement,
    snapshot,
)

CACHE_SAMPLE = Path(__file__).parent.parent / "samples" / "aws-region-v1.json"


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def files(tmp_path):
    objects = as_list(
        basics(capacity_types=("on-demand", "spot")),
        nodepool("small", instance_types=["m5.large"], capacity_types=("on-demand", "spot")),
        nodepool("azure", patch=provided_by("karpenter.azure.com", "AKSNodeClass")),
    )
    metrics = gauges("m5.xlarge", 0.192) + gauges("m5.large", 0.096) + gauges("m5.large", 0.04, capacity_type="spot")
    (tmp_path / "cluster.json").write_text(json.dumps(objects))
    (tmp_path / "metrics.txt").write_text("\n".join(metrics) + "\n")
    return "-f", tmp_path / "cluster.json", "--prices", tmp_path / "metrics.txt"


def test_it_lists_what_the_pools_can_launch_and_names_the_source(files):
    result = run("catalog", *files)
    assert result.out.splitlines()[:6] == [
        "TYPE         CPU    MEMORY  PODS  ON-DEMAND     SPOT  NODEPOOLS",
        "m5.large   1930m   6,903Mi    29   $0.096/h  $0.04/h  default,small",
        "m5.xlarge  3920m  14,162Mi    58   $0.192/h        -  default",
        "",
        "2 instance types that the NodePools can launch. Sizes are allocatable.",
        "Prices: Karpenter's own, from its metrics.",
    ]
    assert "NodePool/azure is left out: there is no catalog" in result.err


@pytest.mark.parametrize(("price", "rows"), [(None, 1), ("0.01", 2)])
def test_pools_that_pay_the_same_for_a_type_share_its_row(price, rows):
    spot = nodepool("spot", instance_types=["m5.large"], capacity_types=("spot",))
    overlays = [node_overlay("o", requirement("karpenter.sh/nodepool", "In", "spot"), price=price)] if price else []
    both = nodepool(instance_types=["m5.large"], capacity_types=("on-demand", "spot"))
    given = json.dumps(as_list(karpenter(gates="NodeOverlay=true"), ec2nodeclass(), both, spot, overlays))
    assert len(run("catalog", "-f", "-", "--no-headers", stdin=given).out.splitlines()) == rows
    assert len(run("catalog", "-f", "-", "-o", "json", stdin=given).json()["items"]) == 2


def test_the_discount_lowers_only_on_demand_prices(files):
    (item,) = run("catalog", *files, "--nodepool=small", "--discount", "25", "-o", "json").json()["items"]
    assert (item["instanceType"], item["nodePools"]) == ("m5.large", ["small"])
    assert (item["onDemandPrice"], item["spotPrice"]) == (0.072, 0.04)
    assert item["allocatable"]["memory"] == 6903 * 2**20
    assert {"zone": "us-east-1b", "capacityType": "on-demand", "price": 0.072} in item["offerings"]


def test_the_other_formats(files):
    assert run("catalog", *files, "-o", "name").out == "m5.large\nm5.xlarge\n"
    assert run("catalog", *files, "-o", "jsonpath={.priceSource.kind}").out == "controller-metrics"
    assert len(run("catalog", *files, "--no-headers").out.splitlines()) == 2
    assert "amd64  17,408Mi  us-east-1a,us-east-1b,us-east-1c" in run("catalog", *files, "-o", "wide").out


def test_a_region_needs_no_cluster():
    out = run("catalog", "--region=us-east-1", "--now", NOW).out
    assert ["r6g.4xlarge", "15890m", "118,253Mi", "234", "$0.8064/h", "~$0.2822/h"] in map(str.split, out.splitlines())
    assert "estimated by the embedded catalog for us-east-1, as of 2026-02-27" in out


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["--region=europe"], 2, "such as eu-west-1"),
        (["--region=eu-west-1", "--nodepool=a"], 2, "reads no cluster"),
        (["--region=xx-east-9"], 1, "catalog refresh --region xx-east-9"),
    ],
)
def test_a_bad_region(words, status, said):
    result = run("catalog", *words)
    assert (result.status, result.out) == (status, "")
    assert said in result.err


def test_an_unknown_pool(files):
    result = run("catalog", *files, "--nodepool=smal")
    assert (result.status, result.err) == (1, "error: no NodePool is called 'smal'. Did you mean small?\n")


@pytest.fixture
def cached():
    path = cache_path("aws", "us-east-1")
    path.parent.mkdir(parents=True)
    return Path(shutil.copy(CACHE_SAMPLE, path))


def test_refreshed_prices_come_before_the_embedded_ones_and_after_the_gauges(cached):
    large = resolve(basics()).types["m6i.large"]
    assert (offering(large).price, offering(large, "spot").price) == (0.09, 0.03)
    assert not offering(large, "spot", "us-east-1b").available
    types = resolve(basics(), metrics=gauges("m99.large", 0.2) + gauges("c5.large", 0.1)).types
    assert {name: offering(each).price for name, each in types.items()} == {"c5.large": 0.1, "m99.large": 0.2}


@pytest.mark.parametrize(("version", "available"), [("1.13.0", False), ("1.14.0", True)])
def test_an_overlay_can_price_a_type_that_aws_does_not(cached, version, available):
    overlay = node_overlay("o", requirement("node.kubernetes.io/instance-type", "In", "m99.large"), price="0.3")
    catalog = resolve(karpenter(version, gates="NodeOverlay=true"), nodepool(), ec2nodeclass(), overlay)
    assert offering(catalog.types["m99.large"]).available == available


def test_a_snapshot_replays_with_its_own_prices_whatever_is_cached(cached):
    cluster = snapshot(basics())
    saved = json.loads(json.dumps(pricing_to_json(pricing_of(cluster))))
    assert load_pricing(cluster, None, None, {}).source.kind == "embedded"
    cached.unlink()
    assert astuple(load_pricing(cluster, None, None, saved).source) == (
        "aws-api",
        True,
        "USD",
        "us-east-1",
        "2026-09-14T12:00:00Z",
    )


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("2026-09-14", "2026-08-01", "were fetched on 2026-08-01"),
        ('"version": 1', '"version": 2', "not in a format that this release reads"),
        ("0.09", '"cheap"', "is damaged"),
        ("[3], 0", "[3], 1", "is damaged"),
        ('"spot": {', '"spot": ', "cannot be read"),
    ],
)
def test_a_stale_or_unusable_cache_is_a_warning(cached, old, new, said):
    cached.write_text(cached.read_text().replace(old, new))
    assert said in warnings_of(basics())[0]


def items(*contents):
    return "".join(f"<item>{content}</item>" for content in contents)


def xml(**fields):
    return "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())


def type_record(name, architecture="x86_64"):
    return xml(
        instanceType=name,
        supportedUsageClasses=items("on-demand", "spot"),
        supportedVirtualizationTypes=items("hvm"),
        processorInfo=xml(supportedArchitectures=items(architecture)),
        vCpuInfo=xml(defaultVCpus=2),
        memoryInfo=xml(sizeInMiB=8192),
        networkInfo=xml(
            defaultNetworkCardIndex=0,
            ipv4AddressesPerInterface=10,
            networkCards=items(xml(maximumNetworkInterfaces=3)),
        ),
    )


def spot_record(price, day):
    return xml(
        instanceType="m9.large", availabilityZone="eu-west-1a", spotPrice=price, timestamp=f"2026-09-{day}T00:00:00Z"
    )


def product(name, price):
    terms = {"OnDemand": {"term": {"priceDimensions": {"rate": {"pricePerUnit": {"USD": price}}}}}}
    return json.dumps({"product": {"attributes": {"instanceType": name}}, "terms": terms})


EC2_PAGES = {
    ("DescribeInstanceTypes", None): xml(instanceTypeSet=items(type_record("m9.large")), nextToken="more"),
    ("DescribeInstanceTypes", "more"): xml(
        instanceTypeSet=items(type_record("m9.metal"), type_record("mac1.metal", "x86_64_mac"))
    ),
    ("DescribeInstanceTypeOfferings", None): xml(
        instanceTypeOfferingSet=items(
            *(xml(instanceType=name, location="euw1-az2") for name in ("m9.large", "m9.metal"))
        )
    ),
    ("DescribeAvailabilityZones", None): xml(availabilityZoneInfo=items(xml(zoneName="eu-west-1a", zoneId="euw1-az2"))),
    ("DescribeSpotPriceHistory", None): xml(
        spotPriceHistorySet=items(spot_record("0.05", 14), spot_record("0.07", 13))
    ),
}
PRICE_LISTS = {
    "Shared": [product("m9.large", "0.11"), product("m9.large", "0.00"), product("m9.metal", "5.0")],
    "Dedicated": [product("m9.metal", "5.5")],
}


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if "X-Amz-Target" not in self.headers:
            query = dict(parse_qsl(body))
            self.answer(200, xml(Response=EC2_PAGES[query["Action"], query.get("NextToken")]))
        elif self.server.denies_pricing:
            self.answer(400, json.dumps({"__type": "AccessDeniedException", "Message": "needs pricing:GetProducts"}))
        else:
            filters = {each["Field"]: each["Value"] for each in json.loads(body)["Filters"]}
            wanted = (filters["regionCode"], filters["operatingSystem"]) == ("eu-west-1", "Linux")
            self.answer(200, json.dumps({"PriceList": PRICE_LISTS[filters["tenancy"]] if wanted else []}))

    def answer(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def session():
    import boto3

    return boto3.Session()


@pytest.fixture
def aws(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.denies_pricing = False
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        settings = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(tmp_path / "none"),
            "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
            "no_proxy": "127.0.0.1",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_refresh_saves_what_later_runs_use(aws):
    result = run("catalog", "refresh", "--region=eu-west-1")
    assert result.out.startswith("eu-west-1: 2 instance types, 2 on-demand prices and 1 spot price.\n"), result.err
    report = run("catalog", "--region=eu-west-1", "-o", "json").json()
    assert report["priceSource"]["kind"] == "aws-api"
    prices = {item["instanceType"]: (item["onDemandPrice"], item.get("spotPrice")) for item in report["items"]}
    assert prices == {"m9.large": (0.11, 0.05), "m9.metal": (5.5, None)}


def test_a_failed_refresh_is_one_line_and_keeps_the_old_cache(aws, cached, files):
    empty = run("catalog", "refresh", *files)
    assert (empty.status, empty.err) == (1, "error: AWS lists no on-demand prices for us-east-1; nothing was saved\n")
    aws.denies_pricing = True
    denied = run("catalog", "refresh", *files)
    assert (denied.status, denied.err.count("\n")) == (1, 1)
    assert "needs pricing:GetProducts" in denied.err
    assert cached.read_bytes() == CACHE_SAMPLE.read_bytes()


@pytest.mark.parametrize(
    ("region", "asked"),
    [
        ("eu-west-1", "eu-central-1"),
        ("sa-east-1", "us-east-1"),
        ("cn-north-1", "cn-northwest-1"),
        ("eusc-de-east-1", "eusc-de-east-1"),
        ("us-iso-west-1", "us-iso-east-1"),
    ],
)
def test_the_pricing_api_is_asked_in_the_regions_own_partition(session, region, asked):
    assert pricing_region(session, region) == asked


def test_a_partition_without_a_pricing_api_is_refused(session):
    with pytest.raises(ConsolidateError, match="--source public"):
        pricing_region(session, "us-gov-west-1")


def test_refresh_says_when_boto3_is_missing(aws, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert "needs boto3" in run("catalog", "refresh", "--region=eu-west-1", "--source=aws-api").err


def test_without_any_prices_one_warning_speaks_for_every_pool():
    pools = [nodepool(name, patch=provided_by("karpenter.azure.com", "AKSNodeClass")) for name in "ab"]
    listing = run("catalog", "-f", "-", "-o", "json", stdin=json.dumps(as_list(pools))).json()
    assert (listing["items"], sum("catalog" in each for each in listing["warnings"])) == ([], 1)


def test_a_pool_without_a_catalog_is_not_said_to_launch_nothing(files):
    assert run("catalog", *files, "--nodepool=azure").out.startswith("No instance type is known that")
