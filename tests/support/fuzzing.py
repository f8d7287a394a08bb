"""Feeds damaged input to every parser of ours, under caps on time and memory.

python -m tests.support.fuzzing ROUNDS SEED [TARGET...] runs for longer than the tests do.
"""

import gzip
import json
import resource
import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from pathlib import Path
from random import Random

import yaml

from kubectl_consolidate.catalog.aws.expressions import ExpressionError, evaluate
from kubectl_consolidate.cluster.meta import parse_quantity
from kubectl_consolidate.cluster.times import firings, parse_duration, parse_time, parse_zoned_schedule
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.report.jsonpath import Template
from tests.support import logs
from tests.support import objects as o
from tests.support.cli import run
from tests.support.every_field import churn_record, every_field

SAMPLES = Path(__file__).parents[1] / "samples"
MAX_CPU_SECONDS = 10  # for one input
MAX_MEMORY = 2**30
ODD_VALUES = [
    *(None, True, 0, -1, 1.5, 2**31, 2**63, 10**400, 1e308, float("nan"), float("inf"), [], {}, [None], [[]], {"": {}}),
    *("", " ", "0", "-1", "1e99", "99999999999999999999", "100%", "\x00\x1b[2J", "\ud800", "²", "a/b/c", "x" * 5000),
    *("0001-01-01T00:00:00Z", "8999-12-31T23:59:59Z", "2000000h", "-1s", "Never"),
]
ODD_TEXT = [
    *"{}[]()\"'\\,:.*?@$-+/%=!<>&|#\n\r\t \x00é²",
    *(
        "..",
        "9" * 30,
        "9" * 5000,
        "1e999",
        "NaN",
        "null",
        "0",
        "\\u",
        "\\x",
        "\\N",
        "<<: ",
        "!!int ",
        "&a ",
        "*a",
        "---\n",
    ),
]


class TooSlow(BaseException):
    pass


def damaged_text(text, random):
    for _ in range(random.choice((1, 1, 2, 5))):
        start = random.randrange(len(text) + 1)
        end = start + random.choice((0, 0, 1, 2, 8, 40))
        repeated = text[start:end] * random.choice((2, 30, 3000))
        middle = random.choice(("", random.choice(ODD_TEXT), random.choice(ODD_TEXT), repeated))
        text = text[:start] + middle + (text[end:] if random.random() < 0.95 else "")
    return text


def places_in(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(each, dict | list):
            yield from places_in(each)


def damaged_value(document, random):
    """Still valid JSON, so that the damage gets past the decoder."""
    document = deepcopy(document)
    parent, key = random.choice(list(places_in(document)))
    choice = random.random()
    if choice < 0.15:
        del parent[key]
    elif choice < 0.4 and isinstance(parent[key], str):
        parent[key] = damaged_text(parent[key], random)
    else:
        parent[key] = random.choice(ODD_VALUES)
    return document


def as_lines(documents):
    return "".join(json.dumps(each) + "\n" for each in documents)


def of_text(parse, errors, *seeds):
    def attempt(random, path):
        text = damaged_text(random.choice(seeds), random)
        path.write_text(text)
        with suppress(errors):
            parse(text)

    return attempt


def of_file(document, write, *commands):
    """Each command is given the path last. It may refuse the file, but only with one line."""
    whole = write(document)

    def attempt(random, path):
        is_of_value = not isinstance(document, str) and random.random() < 0.75
        text = write(damaged_value(document, random)) if is_of_value else damaged_text(whole, random)
        content = text.encode(errors="surrogatepass")
        path.write_bytes(gzip.compress(content)[: random.randrange(9000)] if random.random() < 0.03 else content)
        result = run(*random.choice(commands), path)
        errors = [line for line in result.err.splitlines() if not line.startswith("warning: ")]
        assert result.status == 0 or (len(errors) == 1 and errors[0].startswith("error: ")), result.err
        assert "\x1b" not in result.out + result.err

    return attempt


def metrics():
    labels = '{capacity_type="on-demand",instance_type="m6i.xlarge",zone="us-east-1a"}'
    return (
        f"karpenter_cloudprovider_instance_type_offering_available{labels} 1\n"
        f"karpenter_cloudprovider_instance_type_offering_price_estimate{labels} 0.192\n"
        'karpenter_build_info{version="1.14.1"} 1\nkarpenter_cluster_state_synced 1\n'
        'karpenter_voluntary_disruption_consolidation_timeouts_total{consolidation_type="multi"} 2\n'
    )


def targets(folder):
    small = folder / "small.json"
    small.write_text(json.dumps(o.as_list(o.basics(), o.managed_node("a"), o.deployment_with_pods("api", ["a"]))))
    objects = json.loads(json.dumps([*every_field(), *o.managed_node("b"), *o.deployment_with_pods("web", ["b"])]))
    log = [json.loads(line) if isinstance(line, str) else line for line in logs.story().lines]
    snapshot = run("snapshot", "-", "-f", small, "-f", "-", stdin=as_lines(log)).json()
    snapshot["fields"] = {"Pod": []}
    recording = [churn_record(), *map(json.loads, (SAMPLES / "churn-recording-v1.jsonl").read_text().splitlines())]
    recording += [{"receivedAt": o.NOW, "type": "ADDED", "object": raw} for raw in (o.pod("a"), o.managed_node("a")[1])]
    catalog = json.loads(json.dumps(yaml.safe_load((SAMPLES / "catalog-v1.yaml").read_text()), default=str))
    why, saving = ("why", "--all"), ("snapshot", "-", "--redact")
    reports = [(*each, "-f") for each in (why, (*why, "-o", "json"), ("churn",), ("history",), saving)]
    variables = {"instance_type": "m6i.large", "vcpus": 2}
    return {
        "json": of_file(objects, json.dumps, *reports),
        "yaml": of_file(yaml.safe_dump(json.loads(small.read_text())), str, (*why, "-f")),
        "snapshot": of_file(snapshot, json.dumps, *reports),
        "recording": of_file(recording, as_lines, ("churn", "-f"), ("churn", "-f", small, "-f"), (*saving, "-f")),
        "log": of_file(log, as_lines, ("history", "-f"), ("history", "-o", "json", "-f", small, "-f"), (*saving, "-f")),
        "metrics": of_file(metrics(), str, (*why, "-f", small, "--prices"), (*saving, "-f", small, "--prices")),
        "catalog": of_file(catalog, json.dumps, (*why, "-f", small, "--catalog"), (*saving, "-f", small, "--catalog")),
        "jsonpath": of_text(
            lambda text: Template(text).render({"items": [{"a": 1, "b": ["x", {"c": None}]}, {"a": 2.5}]}),
            ConsolidateError,
            '{range .items[*]}{.a}{"\\n"}{end}',
            "{.items[?(@.a>=1)].b[0:2:1]}{..c}{.items[-1]['a','b']}",
        ),
        "quantity": of_text(parse_quantity, ValueError, "250m", "1.5Gi", "-1e3"),
        "duration": of_text(parse_duration, ValueError, "1h30m", "-.5s"),
        "time": of_text(parse_time, ValueError, o.NOW, "2026-01-01T00:00:00.5+01:00"),
        "cron": of_text(
            first_firings, ValueError, "*/5 9-17 1,15 jan-dec mon-fri", "TZ=Europe/Oslo 0 0 30 2 *", "@daily"
        ),
        "expression": of_text(
            lambda text: evaluate(text, variables),
            ExpressionError,
            'instance_type.matches("^m[5-7].*e$") ? min(vcpus * 10, 110) : int(2.5 / 1e1) % 3',
            "!(vcpus in [1, 2]) || size(instance_type) > -1 ? 1 : 0",
        ),
    }


def first_firings(text):
    schedule, zone = parse_zoned_schedule(text)
    return list(islice(firings(schedule, o.NOW_SECONDS, zone), 3))


def too_slow(*_):
    raise TooSlow


def fuzz(rounds, seed, names=()):
    """Prints each kind of failure once, and returns how many there were. This caps the memory of the process."""
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    signal.signal(signal.SIGVTALRM, too_slow)
    failures = set()
    with tempfile.TemporaryDirectory() as folder:
        chosen = {name: each for name, each in targets(Path(folder)).items() if name in names or not names}
        for number in range(rounds):
            for name, attempt in chosen.items():
                signal.setitimer(signal.ITIMER_VIRTUAL, MAX_CPU_SECONDS)
                try:
                    attempt(Random(f"{seed} {name} {number}"), Path(folder, "input"))
                except (Exception, TooSlow) as error:
                    place = [each for each in traceback.extract_tb(error.__traceback__) if each.name != "too_slow"][-3:]
                    if (key := (name, type(error), place[-1].lineno)) not in failures:
                        failures.add(key)
                        print(
                            f"{name}, round {number}: {error!r:.300}\n{''.join(traceback.format_list(place))}",
                            flush=True,
                        )
                finally:
                    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(f"{rounds * len(chosen)} inputs, {len(failures)} kinds of failure")
    return len(failures)


if __name__ == "__main__":
    sys.exit(bool(fuzz(int(sys.argv[1]), sys.argv[2], sys.argv[3:])))
