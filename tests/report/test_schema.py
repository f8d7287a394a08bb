"""docs/report.schema.json describes all that the command line prints as JSON."""

import json
import runpy
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from kubectl_consolidate.catalog.pricing_data import Refreshed
from kubectl_consolidate.report.catalog import RefreshReport
from tests.support import situations as s
from tests.support.cli import run
from tests.support.objects import as_list, nodepool, pdb
from tests.support.random_clusters import random_cluster
from tests.support.situations import SITUATIONS, ask, case, managed_names

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs/report.schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA)
CLUSTERS = SITUATIONS | {f"seed {seed}": lambda seed=seed: random_cluster(seed) for seed in range(6)}
CLUSTERS |= {name: lambda name=name: case(name) for name in ("gates-000", "draining-006")}


def parts(schema):
    """The schema, and all that it takes in by reference."""
    yield schema
    if "$ref" in schema:
        yield from parts(SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]])
    for each in schema.get("allOf", ()):
        yield from parts(each)


def undescribed(value, schema, path):
    """The schema lets readers meet new fields. We hold ourselves to more: whatever we print is in it."""
    if schema is True:
        return
    every = list(parts(schema))
    if isinstance(value, list):
        (items,) = (each["items"] for each in every if "items" in each)
        for item in value:
            yield from undescribed(item, items, f"{path}[]")
    elif isinstance(value, dict):
        fields = {name: field for each in every for name, field in each.get("properties", {}).items()}
        any_key = next((each["additionalProperties"] for each in every if "additionalProperties" in each), None)
        for name, item in value.items():
            field = SCHEMA["$defs"][f"details.{value['code']}"] if name == "details" else fields.get(name, any_key)
            yield from undescribed(item, field, f"{path}.{name}") if field else [f"{path}.{name}"]


def check(document):
    VALIDATOR.validate(document)
    assert set(undescribed(document, SCHEMA["$defs"][document["kind"]], document["kind"])) == set()


def test_it_is_a_valid_schema_with_every_field_described():
    Draft202012Validator.check_schema(SCHEMA)

    def fields(schema):
        for name, field in schema.get("properties", {}).items():
            yield name, field
            yield from fields(field.get("items", field))

    by_hand = [definition for name, definition in SCHEMA["$defs"].items() if not name.startswith("details.")]
    every = [each for definition in by_hand for each in fields(definition)]
    assert every
    assert [name for name, field in every if not any("description" in each for each in parts(field))] == []


@pytest.mark.parametrize("build", CLUSTERS.values(), ids=CLUSTERS)
@pytest.mark.slow_but_one_in(7)
def test_reports_on_a_cluster(build):
    objects = build()
    for command in (["why", *(managed_names(objects)[:3] or ["a"])], ["why", "--all"], ["plan"], ["churn"]):
        check(ask(objects, *command, "-o", "json").json())


@pytest.mark.parametrize("command", [["why", "a"], ["plan", "--nodepool", "default"], ["churn", "--since", "1h"]])
def test_reports_with_flags_that_add_fields(command):
    flags = ("--what-if", "consolidate-after=1m", "--discount", "10", "--min-price-improvement", "95")
    check(ask(s.cron_job_churn(), *command, *flags, "-o", "json").json())


def test_the_other_kinds():
    check(ask(s.replaced_node(), "why", "a", "-o", "json").json())
    check(ask(s.idle_spot_node(), "catalog", "-o", "json").json())
    check(run("churn", "-f", ROOT / "tests/samples/churn-recording-v1.jsonl", "-o", "json").json())
    check(run("explain", "-o", "json").json())
    check(run("version", "-o", "json").json())
    check(RefreshReport(Refreshed("us-east-1", "2026-09-15T12:00:00Z", "us-east-1.json", 3, 2, 1)).document())


def test_it_admits_new_codes_and_fields_but_not_a_broken_report():
    report = ask(s.lone_replica(), "why", "a", "-o", "json").json()
    (item,) = report["items"]
    item |= {"reason": "NewCode", "newField": 1}
    assert VALIDATOR.is_valid(report)
    assert list(undescribed(report, SCHEMA["$defs"]["NodeReportList"], "")) == [".items[].newField"]
    item["ifUnblocked"]["savings"] = "0.672"
    assert not VALIDATOR.is_valid(report)


def test_the_schema_of_details_is_current():
    tool = runpy.run_path(str(ROOT / "tools/build_details_schema.py"))
    assert tool["SCHEMA"].read_text("utf-8") == tool["schema_text"](), "run: python tools/build_details_schema.py"


def keys_of(schema, path=""):
    """Every key that the schema describes, at any depth, as a dotted path."""
    for each in parts(schema):
        if "items" in each:
            yield from keys_of(each["items"], path)
        for name, field in each.get("properties", {}).items():
            yield path + name
            yield from keys_of(field, f"{path}{name}.")


def test_every_released_key_of_details_is_still_there():
    released = json.loads((ROOT / "tests/report/released_details.json").read_text())
    assert len(released) >= 47
    for code, keys in released.items():
        assert set(keys.split()) - set(keys_of(SCHEMA["$defs"][f"details.{code}"])) == set(), code


def test_details_are_checked_against_their_own_code():
    report = ask(s.lone_replica(), "why", "a", "-o", "json").json()
    details = report["items"][0]["findings"][0]["details"]
    details["healthy"] = details.pop("healthyPods")
    assert not VALIDATOR.is_valid(report)
    assert list(undescribed(report, SCHEMA["$defs"]["NodeReportList"], "")) == [".items[].findings[].details.healthy"]


def test_diff(tmp_path):
    old, manifest = tmp_path / "old.json", tmp_path / "manifest.json"
    old.write_text(json.dumps(as_list(s.lone_replica())))
    manifest.write_text(json.dumps(as_list(nodepool(labels={"a": "b"}), pdb("new", max_unavailable=0))))
    what_if = ask(s.lone_replica(), "diff", f"--what-if=manifest={manifest}", "-o", "json").json()
    over_time = ask(s.oversized(), "diff", old, "--trials=2", "-o", "json").json()
    assert what_if["harms"][0]["heldBy"] and over_time["gains"] and over_time["oldFixes"]
    check(what_if)
    check(over_time)
