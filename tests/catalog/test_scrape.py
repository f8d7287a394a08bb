"""Reading the controller's /metrics."""

import gzip
import json

import pytest

from kubectl_consolidate.cluster.settings import ControllerCounters
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.prices import Scrape, parse_scrape, read_scrape
from tests.support.catalogs import OFFERING, gauges

LINES = [
    "# HELP go_goroutines Number of goroutines that currently exist.",
    "go_goroutines 412",
    'karpenter_build_info{commit="abc",goarch="arm64",version="1.8.2"} 1',
    *gauges("m5.large", 0.096, zones=["us-east-1a"]),
    *gauges("m5.large", "9.6e-09", zones=["us-east-1a"], capacity_type="reserved", available=False),
    "karpenter_cluster_state_synced 1",
    'karpenter_voluntary_disruption_consolidation_timeouts_total{consolidation_type="multi"} 7',
    'karpenter_voluntary_disruption_failed_validations_total{consolidation_type="multi"} 2',
    'karpenter_voluntary_disruption_failed_validations_total{consolidation_type="single"} 3',
    'karpenter_voluntary_disruption_queue_failures_total{decision="replace",reason="underutilized"} 1',
]
TEXT = "\n".join(LINES) + "\n"
SCRAPE = Scrape(
    {"m5.large": {("us-east-1a", "on-demand"): (0.096, True), ("us-east-1a", "reserved"): (9.6e-09, False)}},
    "1.8.2",
    ControllerCounters({"multi": 7}, failed_validations=5, failed_launches=1, synced=True),
)


def test_a_scrape_gives_offerings_version_and_counters():
    assert parse_scrape(LINES) == SCRAPE


def test_a_scrape_survives_a_snapshot():
    assert Scrape.from_json(json.loads(json.dumps(SCRAPE.to_json()))) == SCRAPE


def test_prometheus_may_add_labels_and_a_timestamp():
    labels = '{zone="us-east-1a",job="karpenter",instance_type="m5.large",capacity_type="spot"}'
    scrape = parse_scrape([f"{OFFERING}_price_estimate{labels} 0.04 1789473600000"])
    assert scrape.gauges == {"m5.large": {("us-east-1a", "spot"): (0.04, True)}}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", TEXT.encode()),
        ("packed.gz", gzip.compress(TEXT.encode())),
        ("notepad.txt", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
    ],
)
def test_a_saved_scrape(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_scrape(str(tmp_path / name)) == SCRAPE


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("m.txt", TEXT.replace("0.096", "NaN").encode(), "line 5: .* no valid value"),
        ("m.txt", TEXT[: TEXT.index("} 0.096")].encode(), "line 5: .* no valid value"),
        ("m.txt", "\n".join(LINES + gauges("c5.large", 1)[:1]).encode(), "cut short"),
        ("m.txt", TEXT.replace("zone=", "az=").encode(), "no label 'zone'"),
        ("m.json", b'{"kind": "List", "items": []}', "not a scrape"),
        ("m.gz", gzip.compress(TEXT.encode())[:-20], "cut off"),
    ],
)
def test_a_bad_scrape_names_the_file_and_the_cause(tmp_path, name, content, said):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ConsolidateError, match=f"{name}: .*{said}"):
        read_scrape(str(tmp_path / name))
