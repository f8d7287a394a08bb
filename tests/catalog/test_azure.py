"""The Azure provider. Its prices here are invented, and come from a stand-in on loopback."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest

from kubectl_consolidate.catalog.azure.provider import AzureProvider
from kubectl_consolidate.catalog.azure.skus import parse_name, sku_from_name
from kubectl_consolidate.catalog.provider import Drift
from kubectl_consolidate.cluster.meta import MIB
from tests.support import objects as o
from tests.support.catalogs import offering, resolve
from tests.support.cli import run
from tests.support.objects import snapshot
from tests.support.verdicts import TYPE, ZONE, ask, cluster, of_provider, p, spread, web, why

SAMPLE = Path(__file__).parents[1] / "samples/azure-region-v1.json"
OWN = "karpenter.azure.com/"
POOL, CLAIM = of_provider("karpenter.azure.com", "AKSNodeClass")
D2, D4, D4A, GPU = "Standard_D2s_v5", "Standard_D4s_v5", "Standard_D4as_v5", "Standard_NC4as_T4_v3"
NEXT = "https://prices.azure.com:443/api/retail/prices?$filter=armRegionName eq 'eastus'&$skip=1000"


def pool(*requirements, **options):
    return o.nodepool(requirements=requirements, patch=POOL, **options)


def node_class(status=None, **spec):
    return o.resource("karpenter.azure.com/v1beta1", "AKSNodeClass", "default", spec=spec, status=status)


def node(name="a", sku=D4, zone="eastus-1", labels=(), **options):
    own = {TYPE: sku, "topology.kubernetes.io/region": "eastus", **dict(labels)}
    return o.managed_node(name, zone=zone, labels=own, **CLAIM, **options)


def types(*objects):
    return resolve(*cluster(pool(), node_class(), node(), *objects)).types


def verdict(*objects):
    return why(pool(), node_class(), node(), *objects, prices=None)


def meter(sku, price, suffix="", product="Virtual Machines Dsv5 Series", **more):
    return {"armSkuName": sku, "skuName": sku + suffix, "productName": product, "retailPrice": price, **more}


def page(*meters, link=None):
    return {"Items": meters, "NextPageLink": link}


def listed(name, cpus, gib, *, zones="123", restrictions=(), location="EastUS", **capabilities):
    capabilities = {"vCPUs": cpus, "MemoryGB": gib, **capabilities}
    return {
        "resourceType": "virtualMachines",
        "name": name,
        "locationInfo": [{"location": location, "zones": list(zones), "zoneDetails": []}],
        "restrictions": [
            {"type": kind, "values": ["eastus"], "restrictionInfo": {"zones": closed}} for kind, closed in restrictions
        ],
        "capabilities": [{"name": key, "value": str(value)} for key, value in capabilities.items()],
    }


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "kubectl-consolidate").mkdir()
    return tmp_path / "kubectl-consolidate/azure-eastus.json"


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(unquote(self.path))
        body = json.dumps(self.server.pages[min(len(self.server.asked), len(self.server.pages)) - 1]).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with HTTPServer(("127.0.0.1", 0), Pages) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def refresh(server, tmp_path):
    def serve(*pages, skus=None, words=("--region=eastus",), stdin=None):
        server.pages, server.asked = pages, []
        if skus is not None:
            text = skus if isinstance(skus, bytes) else json.dumps(skus).encode()
            (tmp_path / "skus.json").write_bytes(text)
            words = (*words, "--skus", tmp_path / "skus.json")
        mirror = f"--mirror=http://127.0.0.1:{server.server_port}"
        return run("catalog", "refresh", mirror, "-o", "json", *words, stdin=stdin)

    return serve


@pytest.fixture
def by_name(cache):
    def write(prices, cloud_services=()):
        tables = {"prices": prices, "cloudServicesPrices": dict(cloud_services)}
        rows = {key: {name: {"on-demand": price} for name, price in table.items()} for key, table in tables.items()}
        cache.write_text(json.dumps(json.loads(SAMPLE.read_text()) | rows | {"skus": {}}))

    return write


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("D2s_v5", (2, 8, "amd64")),
        ("D8pls_v6", (8, 16, "arm64")),
        ("DS3_v2", (4, 14, "amd64")),
        ("D11_v2_Promo", (2, 14, "amd64")),
        ("E64ds_v5", (64, 512, "amd64")),
        ("F8as_v6", (8, 32, "amd64")),
        *((name, None) for name in ("E64ds_v4", "E96s_v5", "D64ps_v5", "E8-4s_v5", "NC4as_T4_v3", "M8ms", "D2s_v9")),
    ],
)
def test_a_name_gives_a_size_only_where_that_is_certain(name, size):
    sku = sku_from_name(parse_name(f"Standard_{name}"))
    assert (sku and (sku.cpus, sku.memory_gib, sku.arch)) == size


def test_a_type_has_the_providers_resources_and_labels(by_name):
    by_name({D2: 0.1})
    small = types(node_class(osDiskSizeGB=64))[D2]
    assert (small.allocatable["cpu"], round(small.allocatable["memory"] / MIB, 1)) == (1900, 4984.6)
    assert (small.allocatable["pods"], small.allocatable["ephemeral-storage"]) == (250, 64 * 10**9)
    wanted = {"sku-family": "D", "sku-series": "Ds_v5", "sku-version": "5", "sku-memory": "8192"}
    assert {name: small.labels[OWN + name][0] for name in wanted} == wanted
    assert types(node_class(maxPods=50))[D2].capacity["pods"] == 50


@pytest.mark.parametrize(("release", "regional"), [("1.11.0", ()), ("1.12.0", ("0",))])
def test_every_sku_is_also_regional_from_1_12(by_name, release, regional):
    by_name({D2: 0.1})
    assert types(o.karpenter(release))[D2].labels[ZONE] == (*regional, "eastus-1", "eastus-2", "eastus-3")


@pytest.mark.slow
def test_the_empty_regional_zone_counts_in_a_spread_with_or_without_prices(by_name):
    pods = [web(name, host, spread(ZONE), cpu="100m") for name, host in zip("pqr", "abc", strict=True)]
    objects = node("b"), node("c", zone="eastus-2"), pods
    zones = o.requirement(ZONE, "In", "eastus-1", "eastus-2")
    with_regional = pool(o.requirement(ZONE, "In", "0", "eastus-1", "eastus-2"))
    assert verdict(objects)["reason"] == "PriceUnknown"
    by_name({D2: 0.1, D4: 0.2})
    assert verdict(objects, with_regional)["reason"] == "CheaperReplacement"
    assert verdict(objects, pool(zones))["reason"] == "FitsElsewhere"
    for each, warned in ((with_regional, True), (pool(zones), False)):
        warnings = ask(["catalog"], cluster(each, node_class(), node(), objects), prices=None)["warnings"]
        assert any('zone "0"' in warning for warning in warnings) == warned


def test_the_warning_on_the_regional_zone_goes_with_a_what_if_that_rules_it_out(tmp_path):
    objects = cluster(pool(), node_class(), node(), web("p", "a", spread(ZONE), cpu="100m"))
    (tmp_path / "fixed.json").write_text(json.dumps(pool(o.requirement(ZONE, "NotIn", "0"))))
    for flags, warned in (([], True), (["--what-if", f"manifest={tmp_path}/fixed.json"], False)):
        warnings = ask(["why", "--all", *flags], objects, prices=None)["warnings"]
        assert any('zone "0"' in warning for warning in warnings) == warned


def test_a_zonal_node_is_launched_before_a_regional_one(by_name):
    by_name({D2: 0.1, D4: 0.2})
    plan = ask(
        ["plan", "--trials=0"], cluster(pool(), node_class(), node(), o.deployment_with_pods("api", "a")), prices=None
    )
    assert plan["finalPrice"] == 0.1
    assert '"zone": "eastus-' in json.dumps(plan["steps"])


@pytest.mark.parametrize(
    ("running", "prices", "reason"),
    [
        (D4, {D4: 0.2, D4A: 0.18}, "PriceUnknown"),
        (D4, {D4: 0.2, D4A: 0.18, D2: 0.1}, "CheaperReplacement"),
        (D4A, {D4: 0.2, D4A: 0.18}, "PriceUnknown"),
        (D4A, {D4: 0.4, D4A: 0.18}, "NoCheaperReplacement"),
    ],
)
def test_a_verdict_that_a_cloud_services_price_would_flip_is_unknown(by_name, running, prices, reason):
    by_name(prices, {D4A: 0.36})
    item = verdict(node(sku=running), p())
    assert (item["reason"], item["price"]) == (reason, prices[running])


def test_a_cheaper_sku_of_unknown_size_leaves_a_keep_open_until_a_node_claim_shows_it(by_name):
    by_name({D4: 0.2, GPU: 0.15})
    assert verdict(p())["reason"] == "NotSimulated"
    assert verdict(p(), pool(o.requirement(OWN + "sku-family", "In", "D")))["reason"] == "NoCheaperReplacement"
    shown = types(node("b", GPU, labels={OWN + "sku-memory": "28672"}))[GPU]
    assert (shown.memory.nominal, shown.labels[OWN + "sku-gpu-name"]) == (28672 * MIB, ("T4",))


@pytest.mark.parametrize(
    "asking",
    [
        pool(o.requirement(OWN + "sku-storage-ephemeralos-maxsize", "Gt", "100")),
        node_class(security={"encryptionAtHost": True}),
    ],
)
def test_what_no_name_tells_needs_the_list_of_skus(by_name, cache, asking):
    by_name({D2: 0.1, D4: 0.2})
    item = verdict(p(), asking)
    assert (item["findings"][0]["details"]["cause"], item["price"]) == ("no-skus", 0.2)
    shutil.copy(SAMPLE, cache)
    assert verdict(p(), asking)["verdict"] == "keep"


def test_a_stored_region_of_version_1_opens_whole(cache):
    shutil.copy(SAMPLE, cache)
    found = types()
    assert offering(found[D2], "spot", "eastus-2").price == 0.02
    assert offering(found[D4A], zone="eastus-1").spread == (0.18, 0.36)
    assert found[D4A].labels[ZONE] == ("0", "eastus-1")
    assert found[D4].labels[OWN + "sku-storage-ephemeralos-maxsize"] == ("150",)
    assert list(types(node_class({"localDNSState": "Enabled"}))) == [D4A, D4]


@pytest.mark.parametrize("flags", [[], ["--redact"]])
def test_a_snapshot_carries_the_region(by_name, cache, tmp_path, flags):
    by_name({D2: 0.1, D4: 0.2, "Standard_B2s_v2": 0.05})
    series = o.requirement(OWN + "sku-series", "In", "Ds_v5")
    given = json.dumps(o.as_list(cluster(pool(series), node_class(), node(), p())))
    assert run("snapshot", tmp_path / "saved.json", "-f", "-", "--now", o.NOW, *flags, stdin=given).status == 0
    cache.unlink()
    (item,) = run("why", "--all", "-f", tmp_path / "saved.json", "-o", "json").json()["items"]
    assert (item["replacement"]["instanceTypes"], item["savings"]) == ([D2], 0.1)


def test_a_damaged_cache_is_named_and_not_used(cache):
    cache.write_text(json.dumps(json.loads(SAMPLE.read_text()) | {"skus": {D2: [2]}}))
    answer = ask(["why", "--all"], cluster(pool(), node_class(), node(), p()), prices=None)
    assert answer["priceSource"]["kind"] == "none"
    assert any(f"{cache} is damaged" in warning for warning in answer["warnings"])


@pytest.mark.parametrize(
    ("kind", "remedy"), [("AKSNodeClass", "refresh --region eastus"), ("OtherNodeClass", "--catalog")]
)
def test_without_a_catalog_a_plan_says_what_to_run_and_forecasts_nothing_from_the_lack(kind, remedy):
    patch, claim = of_provider("karpenter.azure.com", kind)
    nodes = [
        o.managed_node(name, zone="eastus-1", labels={TYPE: D4, "topology.kubernetes.io/region": "eastus"}, **claim)
        for name in "ab"
    ]
    objects = o.nodepool(patch=patch), nodes, o.deployment_with_pods("api", "ab"), o.pdb("api"), o.pod("big", cpu="30")
    plan = ask(["plan", "--trials=0"], cluster(objects), prices=None)
    assert any(remedy in warning for warning in plan["warnings"])
    assert not plan.get("pendingPods")
    assert (plan["fixSearch"]["noGain"], plan["fixSearch"]["notTested"] > 0) == (0, True)


@pytest.mark.slow
def test_a_refresh_keeps_the_linux_prices_in_force_from_every_page(refresh, server, cache):
    ignored = (
        meter(D2, 0.5, product="Virtual Machines Dsv5 Series Windows"),
        meter(D2, 0.01, " Low Priority"),
        meter(D2, 0.6, effectiveStartDate="2999-01-01T00:00:00Z"),
        meter(D2, 0.7, effectiveStartDate="2021-01-01T00:00:00Z", effectiveEndDate="2022-01-01T00:00:00Z"),
        meter(D2, 0.8, type="DevTestConsumption"),
        meter(D4, 0),
    )
    last = page(meter(D2, 0.02, " Spot"), meter(D2, 0.3, product="Dsv5 Series Cloud Services"), *ignored)
    given = json.dumps(o.as_list(cluster(pool(), node_class(), node())))
    saved = refresh(page(meter(D2, 0.1), link=NEXT), last, words=("-f", "-"), stdin=given).json()
    assert (saved["region"], saved["onDemandPrices"], saved["spotPrices"]) == ("eastus", 1, 1)
    assert "armRegionName eq 'eastus'" in server.asked[0]
    assert server.asked[1] == NEXT.replace("https:/", "").replace(":443", "")
    stored = json.loads(cache.read_text())
    assert stored["prices"] == {D2: {"on-demand": 0.1, "spot": 0.02}}
    assert stored["cloudServicesPrices"] == {D2: {"on-demand": 0.3}}


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (page(meter(D2, 0.1), link="https://prices.example/next"), "leads away"),
        (page(meter(D2, 0.1), link="http://prices.azure.com/next"), "leads away"),
        (page(meter(D2, 0.1), link="https://prices.azure.com:8443/next"), "leads away"),
        (page(meter(D2, 0.1), link=NEXT), "leads back"),
        (page(), "lists none"),
        (page(meter(D2, "0.1")), "shape"),
        (page(meter(D2, 0.1, currencyCode="EUR")), "shape"),
        (page({"sku": D2}), "shape"),
        ({"Items": [meter(D2, 0.1)]}, "shape"),
    ],
)
def test_a_bad_reply_gets_one_error_and_leaves_the_cache_whole(refresh, cache, reply, problem):
    shutil.copy(SAMPLE, cache)
    result = refresh(reply)
    assert (result.status, result.err.count("error:"), problem in result.err) == (1, 1, True)
    assert cache.read_bytes() == SAMPLE.read_bytes()


@pytest.mark.slow
def test_the_list_of_skus_decides_what_is_offered_and_outlasts_a_refresh(refresh):
    prices = page(*(meter(name, 0.1, suffix) for name in (D2, D4, D4A, GPU) for suffix in ("", " Spot")))
    skus = [
        {"resourceType": "disks"},
        listed(D2, 2, 8, restrictions=[("Location", None)]),
        listed(D4, 4, 16, restrictions=[("Zone", ["2", "3"])], LowPriorityCapable=True),
        listed(D4A, 4, 16, location="westus"),
        listed(GPU, 4, 28, GPUs=1, EphemeralOSDiskSupported=True, MaxResourceVolumeMB=10**5),
    ]
    assert refresh(prices, skus=json.dumps(skus).encode("utf-16")).status == 0  # as PowerShell saves it
    assert refresh(prices).status == 0
    found = types()
    assert list(found) == [D4, GPU]
    assert found[D4].labels[ZONE] == ("0", "eastus-1")
    assert found[GPU].labels["karpenter.sh/capacity-type"] == ("on-demand",)
    assert (found[GPU].capacity["nvidia.com/gpu"], found[GPU].labels[OWN + "sku-storage-ephemeralos-maxsize"]) == (
        1,
        ("104",),
    )


@pytest.mark.parametrize(
    "skus", [b"ResourceType  Locations", b"", [D2], [listed(D2, 2, "nan")], [listed(D2, 2, 8, location="westus")]]
)
def test_a_bad_list_of_skus_is_refused_before_anything_is_fetched(refresh, server, skus):
    result = refresh(page(meter(D2, 0.1)), skus=skus)
    assert (result.status, server.asked) == (1, [])
    assert "az vm list-skus -l eastus -o json" in result.err


@pytest.mark.parametrize(
    ("spec", "drift"),
    [
        ({"osDiskSizeGB": 64}, Drift("NodeClassDrift")),
        ({"osDiskSizeGB": 128, "tags": {"team": "a"}}, Drift()),
        ({"kubelet": {"podPidsLimit": 9}}, Drift(is_possible=True)),
    ],
)
def test_a_changed_node_class_drifts_its_nodes_unless_only_tags_or_defaults_differ(spec, drift):
    before, after = (snapshot(node_class(**each), node()) for each in ({"imageFamily": "Ubuntu"}, spec))
    classes = *before.node_classes.values(), *after.node_classes.values()
    assert AzureProvider().drift(*classes, before.claims[0]) == drift
