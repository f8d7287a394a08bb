"""A word planted in any string that a snapshot stores is gone after `--redact`.

The objects are built from the field tables, so a field that is added there is covered here.
"""

import ast
import json
import re
from pathlib import Path

import pytest
from msgspec import structs

import kubectl_consolidate
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.sources.metadata import SourceMetadata
from kubectl_consolidate.sources.parse import fields
from kubectl_consolidate.sources.parse.fields import NODE_CLASS
from kubectl_consolidate.sources.parse.schema import FieldError, Leaf, MapOf, paths, project
from kubectl_consolidate.sources.snapshot.redact import redact
from kubectl_consolidate.sources.snapshot.stored import STORED_LOG, STORED_TYPES, log_from_json
from kubectl_consolidate.sources.snapshot.vocabulary import Vocabulary
from tests.support import objects as o
from tests.support.cli import run
from tests.support.every_field import churn_record, every_field

SECRET = re.compile(r"(?i)acmebank|банк|\\u0431\\u0430|4915112345678|31415926")
# The word alone, and in each disguise that looks like something public.
PLANTS = [
    "acmebank",
    "AcmeBankNodeClass",
    "банк",
    "4915112345678",
    "job-31415926",
    "acmebank.node-restriction.kubernetes.io/pci",
    "karpenter.k8s.aws/instance-acmebank",
    "kubernetes.io/acmebank",
    "ledger.acmebank.com/v1",
    "acmebank://us-east-1a/acmebank",
    "al2023@acmebank",
    "hugepages-acmebank",
    "us-acmebank-1a",
    "m5.acmebank",
    "acmebank:latest",
    "TZ=acmebank 0 0 * * *",
    'instance_type == "acmebank" ? 1 : 2 // acmebank',
]
# For the fields that accept no such word.
VALID = [1, True, o.NOW, "1s", "In"]
PUBLIC_KEYS = ["topology.kubernetes.io/zone", "karpenter.k8s.aws/instance-family", "app", "pod-template-hash"]


def accepts(leaf, value):
    try:
        leaf(value)
    except FieldError:
        return False
    return True


def planted(schema, word):
    """Builds a value with every field of the schema, and the word wherever it is accepted."""
    if schema is fields.legacy_kubelet:
        return json.dumps(planted(fields.KUBELET, word))
    if isinstance(schema, dict):
        return {key: planted(each, word) for key, each in schema.items()}
    if isinstance(schema, list):
        first = planted(schema[0], word)
        return [first, *({**first, "key": key} for key in PUBLIC_KEYS if schema[0] is fields.EXPRESSION)]
    if isinstance(schema, MapOf):
        return dict.fromkeys([word, *PUBLIC_KEYS], planted(schema.each, word))
    # A number in a field for an amount is that amount.
    is_amount = isinstance(schema, Leaf) and schema.role in ("figure", "expression") and word[-1].isdigit()
    return next(value for value in (VALID if is_amount else [word, *VALID]) if accepts(schema, value))


@pytest.mark.parametrize("word", PLANTS)
def test_no_field_of_any_kind_keeps_the_word(word):
    objects = []
    for kind, schema in fields.FIELDS.items():
        raw = planted(schema, word) | {"kind": "EC2NodeClass" if kind == NODE_CLASS else kind}
        assert SECRET.search(json.dumps(raw))
        objects.append(json.dumps(project(fields.fields_of(raw["apiVersion"], raw["kind"]), raw)))
    _, lines = redact(SourceMetadata(captured_at=o.NOW_SECONDS), objects)
    assert [line[max(0, found.start() - 80) : found.end()] for line in lines if (found := SECRET.search(line))] == []


@pytest.mark.parametrize("word", PLANTS)
def test_no_part_of_the_header_keeps_the_word(word):
    samples = {str: word, int: 1, bool: True, tuple[str, ...]: (word,)}
    warnings = [kind(*(samples[field.type] for field in structs.fields(kind))) for kind in STORED_TYPES.values()]
    saved = SourceMetadata(
        captured_at=o.NOW_SECONDS,
        context=word,
        settings=Settings(gates={word: True}, aws_gates={word: True}, container=word, set_by_flag=frozenset([word])),
        unreadable={word: f"list {word}.{word} -n {word}", "Pod": word},
        warnings=tuple(warnings),
        log=log_from_json(planted(STORED_LOG, word)),
    )
    assert SECRET.findall(repr(redact(saved, [])[0])) == []


def test_neither_the_metrics_nor_a_recording_keep_it(tmp_path):
    offering = '{capacity_type="acmebank",instance_type="acmebank",zone="acmebank"} 1\n'
    (tmp_path / "metrics.txt").write_text(
        f"karpenter_cloudprovider_instance_type_offering_price_estimate{offering}"
        'karpenter_build_info{version="1.14.1-acmebank"} 1\n'
        'karpenter_voluntary_disruption_consolidation_timeouts_total{consolidation_type="acmebank"} 1\n'
    )
    record = churn_record() | {"owner": "AcmeBank/acmebank/acmebank"}
    lines = "\n".join(map(json.dumps, [*every_field(), record]))
    arguments = ("snapshot", "-", "-f", "-", "--prices", tmp_path / "metrics.txt")
    assert len(SECRET.findall(run(*arguments, stdin=lines).out)) == 8
    result = run(*arguments, "--redact", stdin=lines)
    assert (result.json()["redacted"], SECRET.findall(result.out)) == (True, [])
    assert run("snapshot", "-", "-f", "-", stdin=result.out).json()["redacted"]


def test_every_label_key_that_decides_a_verdict_is_public():
    package = Path(kubectl_consolidate.__file__).parent
    sources = [
        path
        for layer in ("cluster", "catalog", "scheduling", "disruption", "playback")
        for path in (package / layer).rglob("*.py")
    ]
    constants = {
        node.value
        for path in sources
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant)
    }
    keys = {
        text for text in constants if isinstance(text, str) and re.fullmatch(r"[a-z0-9.-]+\.[a-z]+/[\w.-]*\w", text)
    }
    annotations = " ".join(path for schema in fields.FIELDS.values() for path in paths(schema))
    vocabulary = Vocabulary()
    assert len(keys) > 20
    assert [key for key in keys if key not in vocabulary and key not in annotations and "/v1" not in key] == []


def stored(*objects):
    lines = "\n".join(map(json.dumps, o.flatten(objects)))
    return run("snapshot", "-", "--redact", "-f", "-", stdin=lines).json()["items"]


def test_what_a_verdict_or_a_score_reads_keeps_its_meaning():
    expression = 'instance_type.startsWith("m6") ? min(vcpus * 10, 110) : max_pods'
    budgets = [{"nodes": "0", "schedule": schedule, "duration": "1h"} for schedule in ("0 9 * * mon-fri", "0 0 * * 8")]
    items = stored(
        o.ec2nodeclass(kubelet={"maxPods": expression}),
        o.nodepool(budgets=budgets, requirements=[o.requirement("acme.com/rank", "Gt", "100000")]),
        o.unmanaged_node(
            "a", labels={"acme.com/rank": "250000"}, patch={"status": {"images": [{"names": ["web:latest"]}]}}
        ),
        o.pod("web", "a", do_not_disrupt="1d", spec={"containers": [{"name": "web", "image": "web"}]}),
    )
    node_class, node, pool, pod = sorted(items, key=lambda raw: raw["kind"])
    assert node_class["spec"]["kubelet"]["maxPods"] == expression
    assert [budget["schedule"] for budget in pool["spec"]["disruption"]["budgets"]] == ["0 9 * * mon-fri", "invalid"]
    rank = pool["spec"]["template"]["spec"]["requirements"][-1]
    assert (rank["values"], node["metadata"]["labels"][rank["key"]]) == (["100000"], "250000")
    assert node["status"]["images"][0]["names"] == [pod["spec"]["containers"][0]["image"] + ":latest"]
    assert pod["metadata"]["annotations"] == {"karpenter.sh/do-not-disrupt": "1d"}
