"""`-f` takes a cluster however it was saved, and refuses anything else in one line."""

import gzip
import io
import json
import re

import pytest
import yaml

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.warnings import FilesSkipped
from kubectl_consolidate.sources.files import json_stream as files_json
from kubectl_consolidate.sources.files import reader as files
from kubectl_consolidate.sources.files import text as files_text
from kubectl_consolidate.sources.files.reader import read_files
from kubectl_consolidate.sources.manifests.reader import read_manifests
from kubectl_consolidate.sources.parse import Collector, decode_objects
from kubectl_consolidate.sources.snapshot.file import SlimCollector
from kubectl_consolidate.value import replace
from tests.support import logs
from tests.support import objects as o
from tests.support.every_field import churn_record, every_field

OBJECTS = json.loads(json.dumps(every_field()))
DUMP = json.dumps(o.as_list(OBJECTS), indent=4, sort_keys=True)
YAML = yaml.safe_dump(o.as_list(OBJECTS))


def read(*paths):
    collector = Collector()
    return read_files(map(str, paths), collector).snapshot(collector)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="dump"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def typed_lists(**options):
    lists = []
    for raw in OBJECTS:
        item = {key: value for key, value in raw.items() if key not in ("kind", "apiVersion")}
        lists.append({"kind": f"{raw['kind']}List", "apiVersion": raw["apiVersion"], "items": [item]})
    return "".join(json.dumps(each, **options) for each in lists)


FORMS = {
    "json": DUMP,
    "concatenated json": "".join(json.dumps(raw, indent=2) for raw in OBJECTS),
    "json lines": "\n".join(map(json.dumps, OBJECTS)),
    "array from jq": json.dumps(OBJECTS),
    "typed lists": typed_lists(),
    "typed lists that name their kind last": typed_lists(sort_keys=True),
    "list in a list": json.dumps({"kind": "List", "items": [o.as_list(OBJECTS)]}),
    "everything twice, backwards": json.dumps(o.as_list(OBJECTS[::-1], OBJECTS)),
    "yaml": YAML,
    "yaml documents": "# saved by hand\n---\n" + yaml.safe_dump_all(OBJECTS) + "---\n",
    "yaml with bare times": re.sub(r"'(2026-[^']*)'", r"\1", YAML),
    "yaml with aliases": yaml.safe_dump([*OBJECTS, *OBJECTS]),
    "gzip": gzip.compress(DUMP.encode()),
    "gzip files joined": b"".join(gzip.compress(json.dumps(raw).encode()) for raw in OBJECTS),
    "utf-8 with a mark": DUMP.encode("utf-8-sig"),
    "powershell json": DUMP.replace("\n", "\r\n").encode("utf-16"),
    "powershell yaml": YAML.replace("\n", "\r\n").encode("utf-16"),
    "big-endian utf-16": ("\ufeff" + DUMP).encode("utf-16-be"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cluster(saved, form):
    assert read(saved(FORMS[form])) == o.snapshot(OBJECTS)


@pytest.mark.parametrize("chunk", [4, 7, 64])
def test_it_does_not_matter_where_a_read_ends(saved, monkeypatch, chunk):
    monkeypatch.setattr(files_json, "_CHUNK", chunk)
    monkeypatch.setattr(files_json, "_LOOKAHEAD", 4)
    odd = [{**raw, "unknown": [True, None, -1.5e-10, "é😀\\"]} for raw in OBJECTS]
    for padding in range(2**16 - 40, 2**16):
        assert read(saved("[" + " " * padding + json.dumps(odd[-2:])[1:])).csi_nodes == o.snapshot(odd).csi_nodes


LOOK_ALIKE = '{"apiVersion": "v1", "kind": "Pod", "metadata": {}}'


@pytest.mark.parametrize(
    "odd", ["Infinity", "1e999", "9" * 30, r'"\ud800"', '"é😀"', '{"a": 1, "a": 2}', f"[{LOOK_ALIKE}, {LOOK_ALIKE}]"]
)
def test_a_long_list_gives_the_items_that_json_does(odd):
    items = (f'{LOOK_ALIKE[:-1]}, "spec": {odd if n % 400 < 50 else n}}}' for n in range(2000))
    text = f"[{', '.join(items)}]"
    (document,) = files_json.json_documents(text)
    assert repr(document["items"]) == repr(json.loads(text))


def decoded(raw):
    return decode_objects(json.dumps([raw]))[0]


def with_container(raw, **fields):
    raw["spec"].get("template", raw)["spec"]["containers"][0].update(fields)
    return raw


@pytest.mark.parametrize("make", [lambda: o.pod("a"), lambda: o.deployment("a"), o.karpenter])
@pytest.mark.parametrize(
    "odd",
    [{"args": ["\ud83d"]}, {"args": [None]}, {"\ud83d": 1}, {"ports": [{"containerPort": 8080.0}]}],
    ids=["lone surrogate", "null", "lone surrogate as key", "whole number with a point"],
)
def test_what_kubernetes_takes_in_a_field_that_decides_nothing_changes_nothing(make, odd):
    raw = with_container(make(), **odd)
    assert o.snapshot(raw) == o.snapshot(make())
    collector = SlimCollector()
    collector.add(raw, "dump.json")
    assert o.snapshot(*map(json.loads, collector.lines(None))).pods == o.snapshot(make()).pods


def test_a_whole_number_may_have_a_point():
    (workload,) = o.snapshot(o.deployment("a", replicas=3.0)).workloads.values()
    assert repr(workload.replicas) == "3"


def test_objects_lose_only_the_fields_that_nothing_reads():
    objects = json.loads(json.dumps(OBJECTS))
    stating = {"env": [{"name": "GOMEMLIMIT", "value": "1GiB"}]}, {"command": ["-Xmx2g"]}, {"args": ["-Xms3g"]}
    pods = [raw for raw in objects if raw["kind"] == "Pod"]
    for pod in pods:
        pod.pop("heaps", None)
        pod["metadata"]["managedFields"] = [{"manager": "kubelet"}]
        pod["spec"]["containers"] += [{"name": min(each), **each} for each in stating]
    assert not hasattr(decoded(pods[0]).metadata, "managedFields")
    collector = Collector()
    for raw in objects:
        collector.add(decoded(raw), "objects")
    assert collector.snapshot(now=o.NOW_SECONDS) == o.snapshot(objects)
    assert {size // 2**30 for _, size in collector.snapshot().pods[0].heaps} >= {1, 2, 3}


@pytest.mark.parametrize(
    "other",
    [
        {"kind": "Node", "x": 1},
        {"apiVersion": "v1", "kind": "ConfigMap"},
        {"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "x": 1},
        {"apiVersion": "karpenter.sh/v1beta1", "kind": "NodeClaim"},
        {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": "x"}},
        {"apiVersion": "v1", "kind": "Pod", "spec": None},
        7,
    ],
)
def test_anything_but_a_well_formed_object_of_a_known_kind_stays_whole(other):
    assert decoded(other) == other


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (o.pod("a", cpu="2 cores"), "Pod/default/a: spec.containers[0].resources.requests.cpu: '2 cores' is not a"),
        (o.karpenter(env={"RESERVED_ENIS": 1}), "containers[0].env[1].value: expected text, found a number"),
        (with_container(o.deployment("a"), env={"A": "b"}), "containers[0].env: expected a list, found an object"),
    ],
)
def test_a_bad_value_is_named_although_its_object_was_cut_down(raw, cause):
    with pytest.raises(ConsolidateError, match=re.escape(cause)):
        Collector().add(decoded(raw), "dump.json")


def test_a_fault_deep_in_a_long_list_is_named_by_its_line():
    text = "[" + ",\n".join(LOOK_ALIKE.replace("{}", "{,}" if n == 1500 else "{}") for n in range(1, 3000)) + "]"
    with pytest.raises(ValueError, match="not valid JSON at line 1500"):
        list(files_json.json_documents(text))


@pytest.mark.parametrize(("line_end", "encoding"), [("\r", "utf-8"), ("\r\n", "utf-16"), ("\r\n", "utf-8-sig")])
def test_a_log_is_the_same_however_it_was_saved(saved, line_end, encoding):
    text = logs.story().text()
    expected = read(saved(text)).log
    assert len(expected.commands) == 2
    assert read(saved(text.replace("\n", line_end).encode(encoding))).log == expected


def test_standard_input_can_be_compressed_too(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    assert read("-", "-") == o.snapshot(OBJECTS)


def test_what_is_passed_over_in_a_folder_is_named(saved, tmp_path):
    saved(gzip.compress(json.dumps(OBJECTS[:5]).encode()), "a.json.gz")
    saved(yaml.safe_dump_all(OBJECTS[5:]), "b.YML")
    passed_over = saved("notes", "README.md"), saved(YAML, "b.txt"), saved({"expected": 1}, "c.json"), tmp_path / "old"
    passed_over[-1].mkdir()
    saved(b"\x00\x05", "._a.json")
    assert read(tmp_path) == replace(o.snapshot(OBJECTS), warnings=(FilesSkipped(tuple(map(str, passed_over))),))


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
BAD = {
    "it is empty": [b"", " \n", "---\n# nothing\n", gzip.compress(b"")],
    "the JSON is cut off at line": [DUMP[:1], DUMP[:-1], DUMP[: DUMP.index("true") + 2], DUMP[: DUMP.index("acme")]],
    "cut off": [FORMS["gzip"][:-4], FORMS["gzip"][:500], gzip.compress(YAML.encode())[:900]],
    "the gzip data is damaged": [FORMS["gzip"][:30] + bytes(50) + FORMS["gzip"][80:], FORMS["gzip"][:-8] + bytes(8)],
    "not valid JSON at line 2": ['{"items": [\n{"kind": oops}]}', '{"items": []\n"kind": "List"}'],
    "not valid YAML at line 2": ["kind: Pod\n\tname: x", "kind: Pod\nx: !!python/object/apply:os.getpid []"],
    "remove the ``` lines": [f"```yaml\n{YAML}```\n"],
    "apiVersion is given twice; put a --- line between documents": [YAML + YAML],
    "if it is JSON, remove the text before line 2": [f"Warning: v1 is deprecated\n{DUMP}", f"// prod\n{DUMP}"],
    "not JSON or YAML": [b"kind: \x01\x02\x03"],
    "line 1 is not valid UTF-8": [b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"],
    "line 70001 is not valid UTF-8": [
        b"[" + b"\n" * 70_000 + DUMP.replace("disrupt", "disrüpt").encode("cp1252").replace(b"\n", b"")
    ],
    "the YAML is cut off": [YAML[: YAML.index("\n- ", len(YAML) // 2) + 1], YAML[: YAML.rindex("kind: List")]],
    "not a Kubernetes object or list": [{"name": "x"}, "NAME   READY\napi-0  1/1\n", "42"],
    "an item of the list is not a Kubernetes object": [[1], {"kind": "List", "items": [None]}],
    "needs both a kind and an apiVersion": [{"items": [{"metadata": {"name": "a"}}]}, {"kind": 7}],
    "'Reset' is not watched, reset or mark": [churn_record() | {"type": "Reset"}],
    "items is not a list": [{"kind": "List", "items": "none"}],
    "no nodes, pods or other objects of use": [o.as_list(), {"apiVersion": "v1", "kind": "Config"}],
    "Pod/default/a: spec.priority: expected a whole number": [o.as_list(o.pod("a", spec={"priority": "high"}))],
    "nest": ["[" * 100_000, "a: " + "[" * 100_000, "- " * 100_000],
    "a number is too long": ['{"a": ' + "1" * 10_000 + "}"],
    "its aliases expand to more than the limit": [BOMB, "a: &a [*a]"],
    "it unpacks to more than the limit": [gzip.compress(b"[" + b" " * 2**25)],
}


@pytest.mark.parametrize(
    ("content", "cause"),
    [pytest.param(each, cause, id=f"{cause}-{n}") for cause, cases in BAD.items() for n, each in enumerate(cases)],
)
def test_bad_input_gets_one_line_naming_the_file_and_the_cause(saved, content, cause):
    path = saved(content)
    with pytest.raises(ConsolidateError, match=f"^{re.escape(str(path))}: .*{re.escape(cause)}.*$"):
        read(path)


def test_a_missing_file_and_an_empty_folder_are_named(tmp_path):
    with pytest.raises(ConsolidateError, match="absent: No such file"):
        read(tmp_path / "absent")
    with pytest.raises(ConsolidateError, match="the folder has no "):
        read(tmp_path)


@pytest.mark.parametrize(
    ("module", "limit", "content", "cause"),
    [
        (files_text, "MAX_GIB", DUMP, "larger than the limit of 0 GiB"),
        (files, "MAX_YAML_MIB", YAML, "for YAML; save it with -o json"),
        (files_json, "MAX_OBJECT_MIB", json.dumps(["x" * 2**21]), "one object is larger than the limit"),
    ],
    ids=["file", "yaml", "object"],
)
def test_input_past_a_size_limit_is_refused(saved, monkeypatch, module, limit, content, cause):
    monkeypatch.setattr(module, limit, 0)
    with pytest.raises(ConsolidateError, match=cause):
        read(saved(content))


SMALL = o.flatten(o.basics(), o.managed_node("a"), o.pod("api", "a"), o.pdb("api"))


def test_a_kind_that_the_cluster_has_no_use_for_is_not_missed(saved):
    assert read(saved(SMALL)).warnings == ()


def test_the_kinds_that_are_missed_share_one_warning(saved):
    objects = [raw for raw in SMALL if raw["kind"] not in ("EC2NodeClass", "PodDisruptionBudget")]
    (warning,) = map(str, read(saved([*objects, o.pod("agent", "a", owner="DaemonSet/agent")])).warnings)
    assert "no EC2NodeClass, PodDisruptionBudget or DaemonSet objects" in warning


def test_an_empty_typed_list_shows_that_there_are_none(saved):
    none = saved({"apiVersion": "policy/v1", "kind": "PodDisruptionBudgetList", "items": []}, "pdbs")
    assert read(saved(SMALL[:-1]), none).warnings == ()


def test_the_pages_of_a_list_need_their_last(saved):
    first = saved({"apiVersion": "v1", "kind": "PodList", "metadata": {"continue": "x"}, "items": [o.pod("a")]}, "1")
    last = saved({"apiVersion": "v1", "kind": "PodList", "metadata": {"continue": ""}, "items": [o.pod("b")]}, "2")
    assert len(read(last, first).pods) == 2
    with pytest.raises(ConsolidateError, match="only part of a PodList"):
        read(first)


def test_a_recording_cut_off_in_a_line_keeps_its_whole_lines(saved):
    def line(second):
        claim = o.managed_node("a", last_pod_event=f"2026-09-15T11:00:{second}Z")[1]
        return json.dumps({"receivedAt": f"2026-09-15T11:00:{second}Z", "type": "MODIFIED", "object": claim}) + "\n"

    whole = line(10) + line(30)
    expected = read(saved(whole)).recording
    assert expected is not None
    assert read(saved(whole + line(50)[:70])).recording == expected
    assert read(saved(gzip.compress(whole.encode())[:-6])).recording == expected
    with pytest.raises(ConsolidateError, match="cut off"):
        read(saved(whole + DUMP[:-100]))


def test_a_dump_saved_without_all_namespaces_is_noticed(saved):
    machines = [o.nodepool(), o.managed_node("a"), o.managed_node("b"), o.pod("web", "a")]
    assert any("saved without -A" in warning.text for warning in read(saved(o.as_list(machines))).warnings)
    whole = o.as_list(machines, o.pod("db", "b", namespace="shop"))
    assert not any("-A" in warning.text for warning in read(saved(whole)).warnings)


def test_a_dump_without_pods_says_what_that_does_to_the_verdicts(saved):
    assert (
        "Without pods every node looks empty"
        in read(saved(o.as_list(o.basics(), o.managed_node("a")))).warnings[0].text
    )


@pytest.mark.parametrize("kind", ["NODEPOOL", "Nodepool", "NodePool.", "\uff2eodePool"])
def test_a_misspelled_kind_is_not_ignored_as_an_unknown_one(saved, kind):
    with pytest.raises(ConsolidateError, match=r"/default: its kind must be spelled NodePool$"):
        read(saved(o.as_list(o.managed_node("a"), o.nodepool() | {"kind": kind})))


@pytest.mark.parametrize(
    ("spec", "cause"), [(7, "a field has the wrong type"), ({"template": 7}, "spec.template: expected an object")]
)
def test_a_malformed_rollout_is_refused(tmp_path, spec, cause):
    path = tmp_path / "rollout.json"
    rollout = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": {"name": "api"}, "spec": spec}
    path.write_text(json.dumps(rollout))
    with pytest.raises(ConsolidateError, match=cause):
        read_manifests([str(path)], [], None)
