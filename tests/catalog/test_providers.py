"""EKS Auto Mode, KWOK, and catalogs from a file."""

import json
from pathlib import Path

import pytest

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.catalog.loading import load_pricing, pricing_to_json
from kubectl_consolidate.sources.prices import Scrape
from kubectl_consolidate.value import astuple
from tests.support.catalogs import catalogs_of, offering, pricing_of, provided_by, resolve, warnings_of
from tests.support.objects import basics, managed_node, nodepool, requirement, resource, snapshot

SAMPLE = Path(__file__).parent.parent / "samples" / "catalog-v1.yaml"
MIB, GIB = 2**20, 2**30
AZURE = provided_by("karpenter.azure.com", "AKSNodeClass")
KWOK = nodepool(patch=provided_by("karpenter.kwok.sh", "KWOKNodeClass"))


def auto_mode():
    ref = {"spec": {"nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass"}}}
    claim = {**ref, "status": {"allocatable": {"cpu": "1780m"}}}
    return [
        nodepool(patch=provided_by("eks.amazonaws.com", "NodeClass")),
        resource("eks.amazonaws.com/v1", "NodeClass", "default", spec={"role": "node"}),
        managed_node("a", "m6i.large", claim_patch=claim),
    ]


def test_auto_mode_has_its_own_labels_and_limits():
    catalog = resolve(auto_mode())
    big = catalog.types["m6i.4xlarge"]
    assert big.labels["eks.amazonaws.com/instance-category"] == ("m",)
    assert "eks.amazonaws.com/instance-category" in catalog.well_known
    assert (big.capacity["pods"], big.capacity["ephemeral-storage"]) == (110, 80 * GIB)
    assert astuple(offering(big))[1:3] == (0.768, True)
    assert not {"t3.small", "m6g.medium"} & set(catalog.types)


def test_auto_mode_prefers_a_node_claims_figures_and_says_that_it_estimates():
    assert resolve(auto_mode()).types["m6i.large"].allocatable["cpu"] == 1780
    assert "Auto Mode" in warnings_of(auto_mode())[0]


def test_kwok_has_its_built_in_types():
    catalog = resolve(KWOK)
    small = catalog.types["c-1x-amd64-linux"]
    assert len(catalog.types) == 144
    assert offering(small, zone="test-zone-d").price == pytest.approx(0.027147483648)
    assert offering(small, "spot", "test-zone-a").price == pytest.approx(0.7 * 0.027147483648)
    assert small.allocatable == {"cpu": 900, "memory": 2038 * MIB, "pods": 16, "ephemeral-storage": 20 * GIB}
    labels = catalog.types["m-128x-arm64-windows"].labels
    facts = [labels[f"karpenter.kwok.sh/instance-{fact}"] for fact in ("family", "size", "cpu", "memory")]
    assert facts == [("m",), ("128",), ("128",), ("1Ti",)]
    assert astuple(pricing_of(snapshot(KWOK)).source)[:2] == ("kwok", False)


def test_kwoks_own_file_of_types_is_a_catalog(tmp_path):
    place = [
        requirement("karpenter.sh/capacity-type", "In", "spot"),
        requirement("topology.kubernetes.io/zone", "In", "z"),
    ]
    entry = {
        "name": "m5.large",
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {"cpu": "2", "memory": "8Gi"},
        "offerings": [{"Price": 0.5, "Available": False, "Requirements": place}],
    }
    (tmp_path / "types.json").write_text(json.dumps([entry]))
    (large,) = resolve(KWOK, catalog=tmp_path / "types.json").types.values()
    assert large.allocatable == {"cpu": 1900, "memory": 8182 * MIB, "pods": 110}
    assert astuple(offering(large, "spot", "z"))[1:3] == (0.5, True)
    assert large.labels["karpenter.kwok.sh/instance-size"] == ("large",)


def test_another_provider_without_a_catalog_is_a_blind_spot():
    assert resolve(nodepool(patch=AZURE)).unknown_reason == "no-catalog"
    assert pricing_of(snapshot(nodepool(patch=AZURE))).source.kind == "none"


def test_the_sample_catalog():
    catalog = resolve(nodepool(patch=AZURE), catalog=SAMPLE)
    small, big = catalog.types.values()
    assert small.allocatable == {"cpu": 1900, "memory": 4984 * MIB, "pods": 250, "ephemeral-storage": 128 * 10**9}
    assert [(each.price, each.available) for each in small.offerings] == [
        (0.1, True),
        (0.1, True),
        (0.02, True),
        (None, True),
    ]
    assert not offering(big, zone="eastus-2").available
    assert big.labels["karpenter.azure.com/sku-cpu"] == ("8",)
    premium = "karpenter.azure.com/sku-storage-premium-capable"
    assert (small.labels[premium], big.labels[premium]) == ((), ("true",))
    assert premium in catalog.well_known


@pytest.mark.parametrize("written", ['".02"', '" 0.02"', "2e-2", "0.02, available: null"])
def test_a_price_may_be_written_in_any_usual_way(tmp_path, written):
    (tmp_path / "own.yaml").write_text(SAMPLE.read_text().replace("price: 0.02", f"price: {written}"))
    own, sample = (resolve(nodepool(patch=AZURE), catalog=path) for path in (tmp_path / "own.yaml", SAMPLE))
    assert own.types == sample.types


def test_a_catalog_survives_a_snapshot():
    cluster = snapshot(nodepool(patch=AZURE))
    pricing = pricing_of(cluster, catalog=SAMPLE)
    replayed = load_pricing(cluster, None, None, json.loads(json.dumps(pricing_to_json(pricing))))
    assert astuple(replayed.source) == astuple(pricing.source) == ("catalog-file", True, "USD", "", "2026-09-01")
    assert catalogs_of(cluster, replayed)["default"].types == catalogs_of(cluster, pricing)["default"].types


def test_a_catalog_that_misses_the_pools_or_their_labels_is_a_warning():
    assert "applies to no NodePool" in warnings_of(basics(), catalog=SAMPLE)[0]
    pool = nodepool(requirements=[requirement("karpenter.azure.com/sku-version", "In", "5")], patch=AZURE)
    assert "requires karpenter.azure.com/sku-version" in warnings_of(pool, catalog=SAMPLE)[0]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("kind: Catalog", "kind: List", "kind: expected Catalog, found 'List'"),
        ("consolidate/v1", "consolidate/v2", "apiVersion: expected kubectl-consolidate/v1"),
        ("2026-09-01", "01/09/2026", "asOf: expected a date .* found '01/09/2026'"),
        ("2026-09-01", "2026-13-01", "'2026-13-01' is not a date"),
        ("price: 0.1", "price: $0.1", r"\[Standard_D2s_v5\].offerings\[0\].price: .* found '\$0.1'"),
        ("price: 0.1", "price: -1", "expected an amount per hour .* found -1"),
        ("price: 0.1", "cost: 0.1", "has no price .* or null"),
        ("price: 0.02", "price: 0,02", "line 17: .* no comma"),
        ("price: 0.02", '"price": 0,02', "line 17: .* no comma"),
        ("price: 0.02", "price : 0,02", "line 17: .* no comma"),
        ("7577Mi", "7.4GB", "Standard_D2s_v5: capacity.memory: '7.4GB' is not a quantity"),
        ("name: Standard_D2s_v5", 'name: ""', r"instanceTypes\[0\].name: expected a name"),
        ("4984Mi", "9Gi", "more memory than capacity"),
        ("on-demand", "ondemand", "capacityType: expected on-demand .* found 'ondemand'"),
        ("[eastus-1], price: 0.02", "eastus-1, price: 0.02", "zones: expected a list"),
        ("[eastus-2], price: null", "[eastus-1], price: null", "spot in eastus-1 is listed twice"),
        ("Standard_E8s_v5", "Standard_D2s_v5", "listed twice"),
        ("sku-cpu: 2", "sku-cpu: 2.10", "put its value in quotes"),
        ("kubernetes.io/arch: amd64", "arch: amd64", "labels has no kubernetes.io/arch"),
        ("instanceTypes:", "instanceTypes: [", "not valid YAML"),
    ],
)
def test_a_bad_catalog_names_the_file_the_type_and_the_cause(tmp_path, old, new, said):
    path = tmp_path / "bad.yaml"
    path.write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(ConsolidateError, match=f"bad.yaml: .*{said}"):
        resolve(nodepool(patch=AZURE), catalog=path)


@pytest.mark.parametrize(
    ("name", "zone", "noticed"),
    [("Standard_D2s_v5", "eastus-1", False), ("Standard_D2s_v5", "westus-1", True), ("Standard_M8", "eastus-1", True)],
)
def test_a_catalog_that_lacks_a_running_nodes_offering_is_noticed(name, zone, noticed):
    on_azure = {"spec": AZURE["spec"]["template"]["spec"]}
    node = managed_node("a", "m6i.large", zone=zone, claim_patch=on_azure)
    for each in node:
        each["metadata"]["labels"]["node.kubernetes.io/instance-type"] = name
    said = " ".join(map(str, load_pricing(snapshot(nodepool(patch=AZURE), node), None, str(SAMPLE)).warnings))
    assert (f"lacks what some nodes run as ({name} on-demand in {zone})" in said) == noticed


def test_prices_that_cannot_be_used_off_aws_are_not_dropped_in_silence():
    scrape = Scrape({"Standard_D2s_v5": {("eastus-1", "on-demand"): (0.1, True)}})
    said, _ = map(str, load_pricing(snapshot(nodepool(patch=AZURE)), scrape).warnings)
    assert said.endswith("used only on AWS.")
