"""A second cloud is one class and one line of registration."""

import json

import pytest

from kubectl_consolidate.catalog.fixed_types import fixed_catalog, fixed_type
from kubectl_consolidate.catalog.model import Offering, OfferingKey
from kubectl_consolidate.catalog.pricing_data import PriceSource
from kubectl_consolidate.catalog.provider import FieldType, Provider
from kubectl_consolidate.catalog.providers import PROVIDERS
from tests.support.catalogs import provided_by
from tests.support.cli import run
from tests.support.objects import as_list, managed_node, nodepool, pod, resource, snapshot

GIB = 2**30
REF = {"spec": {"nodeClassRef": {"group": "toy.example", "kind": "ToyNodeClass"}}}


class ToyProvider(Provider):
    node_class = ("toy.example", "ToyNodeClass")
    spec_fields = {"maxPods": FieldType.INTEGER, "disks": [{"account": FieldType.NAME}]}  # noqa: RUF012
    built_in_prices = PriceSource("embedded", estimate=True)

    def catalog(self, pool, snapshot, pricing, rules):
        pods = snapshot.node_classes[pool.node_class].spec["maxPods"]
        return fixed_catalog(
            fixed_type(
                name,
                {"kubernetes.io/arch": ("amd64",), "kubernetes.io/os": ("linux",)},
                {"cpu": cpus * 1000, "memory": cpus * 4 * GIB, "pods": pods},
                {},
                (Offering(OfferingKey("us-east-1a", "on-demand"), cpus * 0.125),),
            )
            for name, cpus in (("toy-1", 1), ("m6i.xlarge", 4))
        )


@pytest.fixture(autouse=True)
def registered():
    PROVIDERS.append(ToyProvider())
    yield
    PROVIDERS.pop()


def cluster(max_pods=7):
    spec = {"maxPods": max_pods, "disks": [{"account": "acme-payroll"}], "amiFamily": "AL2", "userData": "secret"}
    claim, node = sorted(managed_node("a", "m6i.xlarge"), key=lambda each: each["kind"] == "Node")
    claim["spec"]["nodeClassRef"] |= REF["spec"]["nodeClassRef"]
    toy = resource("toy.example/v1", "ToyNodeClass", "default", spec=spec)
    return [nodepool(patch=provided_by(*ToyProvider.node_class)), toy, claim, node, pod("web", "a")]


def ask(objects, *args):
    return run(*args, "-f", "-", stdin=json.dumps(as_list(*objects)))


def test_parsing_keeps_the_declared_fields_and_no_others():
    (node_class,) = snapshot(*cluster()).node_classes.values()

    assert node_class.spec == {"maxPods": 7, "disks": [{"account": "acme-payroll"}]}


def test_a_declared_field_is_checked():
    assert "spec.maxPods: expected a whole number, found text" in ask(cluster("many"), "catalog").err


def test_its_types_replace_a_node():
    (item,) = ask(cluster(), "why", "a", "-o", "json").json()["items"]

    assert (item["verdict"], item["savings"]) == ("replace", 0.375)


def test_the_catalog_screen_does_not_suggest_asking_aws():
    shown = ask(cluster(), "catalog").out

    assert "toy-1" in shown
    assert "refresh" not in shown


def test_a_redacted_snapshot_keeps_its_fields_but_not_their_private_text(tmp_path):
    path = tmp_path / "toy.json"
    assert ask(cluster(), "snapshot", path, "--redact").status == 0

    items = run("catalog", "-f", path, "-o", "json").json()["items"]
    assert [each["allocatable"]["pods"] for each in items] == [7, 7]
    assert "account" in path.read_text()
    assert "acme-payroll" not in path.read_text()
