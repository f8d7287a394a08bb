"""A log gives the same history in every release's shape, and however it was saved."""

import csv
import gzip
import io
import json
from random import Random

import pytest

from tests.support import logs
from tests.support import objects as o
from tests.support.cli import run

LINES = logs.story().lines
TIME = "2026-09-15T11:00:00.123456789Z"


def each(wrap):
    return lambda lines: "".join(f"{wrap(line)}\n" for line in lines)


def as_csv(lines, delimiter=","):
    text = io.StringIO()
    rows = [("labels", "Time", "Line"), *(('{"app":"karpenter"}', TIME, line) for line in lines)]
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def time_in_front(line):
    fields = json.loads(line)
    time, _, _ = map(fields.pop, ("time", "level", "logger"))
    return f"{time}\t{json.dumps(fields)}"


def message_on_top(line):
    fields = json.loads(line)
    return json.dumps({"status": "info", "message": fields.pop("message"), "attributes": fields})


def fluent_bit(line):
    return json.dumps({"time": TIME, "stream": "stdout", "log": line, "kubernetes": {"pod_name": "karpenter-0"}})


def cloudwatch(lines, indent=4):
    events = [{"logStreamName": "s", "timestamp": 1, "message": line} for line in lines]
    return json.dumps({"events": events, "searchedLogStreams": []}, indent=indent)


def insights(lines):
    rows = [[{"field": "@timestamp", "value": TIME}, {"field": "@message", "value": line}] for line in lines]
    return json.dumps({"results": rows, "status": "Complete"}, indent=4)


def loki(lines):
    streams = [{"stream": {"app": "karpenter"}, "values": [["1789470000000000000", line] for line in lines[::-1]]}]
    return json.dumps({"status": "success", "data": {"resultType": "streams", "result": streams}})


FORMS = {
    "prefix": each(lambda line: f"[pod/karpenter-0/controller] {line}"),
    "prefix and timestamps": each(lambda line: f"[pod/karpenter-0/controller] {TIME} {line}"),
    "pasted from a viewer": each(lambda line: f"Sep 15, 2026 @ 11:00\t{line}\r\n"),
    "on the node, in parts": each(lambda line: f"{TIME} stdout P {line[:150]}\n{TIME} stdout F {line[150:]}"),
    "fluent bit": each(fluent_bit),
    "fluent bit, parsed": each(lambda line: json.dumps({"stream": "stdout", "log_processed": json.loads(line)})),
    "cloudwatch": cloudwatch,
    "cloudwatch on one line": lambda lines: cloudwatch(lines, None),
    "cloudwatch of fluent bit": lambda lines: cloudwatch(map(fluent_bit, lines)),
    "insights": insights,
    "insights from the console": lambda lines: json.dumps([{"@message": json.loads(x)} for x in lines], indent=2),
    "csv": as_csv,
    "csv with semicolons": lambda lines: as_csv(lines, ";"),
    "csv with tabs": lambda lines: as_csv(lines, "\t"),
    "csv of indented lines": lambda lines: as_csv([json.dumps(json.loads(line), indent=2) for line in lines]),
    "time in front": each(time_in_front),
    "message on top": each(message_on_top),
    "under any key": lambda lines: json.dumps(
        {"hits": {"hits": [{"_source": {"x": line}} for line in lines]}}, indent=1
    ),
    "in a record with the same keys": each(lambda line: json.dumps({"level": "INFO", "time": TIME, "message": line})),
    "as text and parsed": each(lambda line: json.dumps({"log": line, "log_processed": json.loads(line)})),
    "logfmt": each(lambda line: f"ts={TIME} line={json.dumps(line)}"),
    "copied from a page": each(lambda line: line.replace(" ", "\N{NO-BREAK SPACE}")),
    "no line breaks": "".join,
    "joined batches": lambda lines: cloudwatch(map(fluent_bit, lines[:9]), None) + cloudwatch(lines[9:], None),
    "loki": loki,
    "logcli": each(lambda line: json.dumps({"labels": {"app": "karpenter"}, "line": line, "timestamp": TIME})),
    "logcli with labels": each(lambda line: f'{TIME} {{app="karpenter", pod="karpenter-0"}} {line}'),
    "jq": each(lambda line: json.dumps(json.loads(line), indent=2)),
    "shuffled": lambda lines: "\n".join(Random(1).sample(lines, len(lines))),
    "overlapping": lambda lines: "\n".join(lines[:30] + lines[10:]),
    "gzip": lambda lines: gzip.compress("\n".join(lines).encode()),
    "utf-16": lambda lines: "\r\n".join(lines).encode("utf-16"),
}


def history_of(text):
    return run("history", "-f", "-", "-o", "json", stdin=text).json()


@pytest.mark.parametrize("minor", logs.SHAPES, ids=logs.SHAPES.values())
def test_each_shape_of_line(items, minor):
    found = items(logs.story(minor))
    assert {name: (item["reason"], item["confidence"]) for name, item in found.items()} == {
        "a": ("Underutilized", "certain"),
        "b": ("Underutilized", "certain"),
        "d": ("Empty", "certain"),
        "e": ("Interrupted", "certain"),
        "f": ("Unknown", "likely"),
    }
    a = found["a"]
    assert (a["together"], a["replacedBy"], a["lifetime"]) == (["default-b"], ["default-c"], 642)
    assert (a["node"], a["nodePool"], a["instanceType"]) == ("a", "default", "m6i.xlarge")
    assert a["savings"] == pytest.approx((2 * 0.192 - 0.096) / 2, abs=0.001)
    assert (found["e"]["detail"], found["e"]["savings"]) == ("spot_interrupted", None)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_export(form):
    saved, plain = history_of(FORMS[form](LINES)), history_of("\n".join(LINES))
    assert (saved["items"], saved["from"], saved["to"]) == (plain["items"], plain["from"], plain["to"])
    assert len(saved["items"]) == 5
    assert saved["evidence"]["log"]["skippedLines"] == (1 if form.startswith("csv") else 0)


def test_lines_that_are_cut_or_foreign_are_counted():
    bad_time = LINES[0].replace("2026-09", "yesterday")
    bad_name = LINES[0].replace('"default-a"', "[1]")
    text = "\n".join([LINES[0][90:], "panic: oops", '{"other":1}', bad_time, bad_name, "", *LINES, LINES[3][:99]])
    report = history_of(text)
    assert (len(report["items"]), report["evidence"]["log"]["skippedLines"]) == (5, 6)
    assert "(6 lines skipped)" in " ".join(run("history", "-f", "-", stdin=text).out.split())


@pytest.mark.parametrize("form", ["cloudwatch", "loki", "gzip"])
def test_an_export_that_is_cut_keeps_its_whole_lines(form):
    saved = FORMS[form](LINES)
    log = history_of(saved[: len(saved) * 3 // 4])["evidence"]["log"]
    assert log["lines"] > len(LINES) / 3
    assert log["skippedLines"] == 1


@pytest.mark.parametrize("count", [1, 1000])
def test_a_log_of_another_program_is_refused(count):
    result = run("history", "-f", "-", stdin=each(fluent_bit)(["GET /healthz"] * count))
    assert result.status == 1
    assert "Karpenter's log" in result.err


def test_a_record_that_is_too_damaged_to_search_still_counts_its_lines():
    log = history_of("\n".join([LINES[0], '{"cut"!' * 64 + "".join(LINES)]))["evidence"]["log"]
    assert (log["lines"], log["skippedLines"]) == (1, 64 + len(LINES))


def test_an_export_without_the_column_of_lines_is_refused_as_a_log(tmp_path):
    (tmp_path / "export.csv").write_text(f"@timestamp\n{TIME}\n")
    assert "no whole line of Karpenter's log" in run("history", "-f", tmp_path / "export.csv").err


@pytest.mark.parametrize("form", ["fluent bit", "cloudwatch", "insights", "loki"])
def test_other_pods_lines_are_counted_even_if_they_come_first(form):
    log = history_of(FORMS[form](["GET /healthz"] * 900 + LINES))["evidence"]["log"]
    assert (log["lines"], log["skippedLines"]) == (len(LINES), 900)


@pytest.mark.parametrize("form", ["prefix", "no line breaks", "loki", "csv"])
def test_a_bad_byte_costs_only_its_line(form):
    saved = FORMS[form](LINES).encode().replace(b"default-a", b"default-\xe9", 1)
    log = history_of(saved)["evidence"]["log"]
    assert (log["lines"], log["skippedLines"]) == (len(LINES) - 1, 1 + (form == "csv"))


def test_a_dump_that_quotes_a_line_is_still_a_dump():
    dump = json.dumps(o.as_list(o.event("Node/a", "Note", LINES[0]), o.basics(), o.managed_node("a")))
    assert run("why", "a", "-f", "-", "-o", "json", stdin=dump).json()["items"][0]["node"] == "a"


def test_a_folder_may_hold_logs_beside_a_dump(tmp_path):
    (tmp_path / "dump.json").write_text(json.dumps(o.as_list(o.basics(), o.managed_node("z"))))
    (tmp_path / "0.log.20260915-110000").write_text("\n".join(LINES[:25]))
    (tmp_path / "two.log.gz").write_bytes(FORMS["gzip"](LINES[20:]))
    (tmp_path / "other.log").write_text("started: ok: yes")
    report = run("history", "-f", tmp_path, "-o", "json").json()
    assert (len(report["items"]), report["evidence"]["log"]["skippedLines"]) == (5, 0)


def test_plan_needs_more_than_a_log(history):
    assert "a log holds no cluster" in history(logs.story(), command="plan").err
