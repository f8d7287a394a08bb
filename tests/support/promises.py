"""Carries out each fix that `why` prints with a saving, and measures what it saves."""

import functools
import json
from typing import NamedTuple

from kubectl_consolidate.analysis.why.reports import NodeAnalyzer
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.findings.codes import CODES
from kubectl_consolidate.sources.catalog.loading import load_pricing
from kubectl_consolidate.sources.prices import read_scrape
from tests.support import objects as o
from tests.support.cli import run
from tests.support.kubectl import paste
from tests.support.model_cluster import Cluster
from tests.support.situations import CONFORMANCE

CENT_A_MONTH = 0.01 / 730


class Promise(NamedTuple):
    node: str
    kind: str
    commands: str
    promised: float  # per hour
    saved: float

    @property
    def holds(self):
        return self.saved >= self.promised - CENT_A_MONTH


@functools.cache
def all_prices():
    return read_scrape(str(CONFORMANCE / "metrics.txt"))


def ask_with_all_prices(objects, *words):
    inputs = ("-f", "-", "--now", o.NOW, "--prices", CONFORMANCE / "metrics.txt")
    return run(*words, *inputs, stdin=json.dumps(o.as_list(objects)))


def with_pdbs_recounted(objects):
    """Generated clusters give some PDBs a status that their pods do not bear out."""
    cluster = Cluster(objects)
    for pdb in cluster.all("PodDisruptionBudget"):
        cluster.recount(pdb)
    return cluster.objects


def promises_in(objects, ask, scrape, seed=0):
    """`ask` takes objects and arguments, and returns the command line's result with the prices of `scrape`."""
    objects = with_pdbs_recounted(objects)
    nodes = [each["metadata"] for each in objects if each["kind"] == "Node"]
    names = [node["name"] for node in nodes if "karpenter.sh/nodepool" in node["labels"]]
    catalogs = {}

    def catalog(current):
        key = json.dumps([each["spec"]["template"] for each in current if _is_configuration(each)])
        if key not in catalogs:
            catalogs[key] = ask(current, "catalog", "-o", "json").json()["items"]
        return catalogs[key]

    pricing = load_pricing(o.snapshot(objects), scrape)

    @functools.cache
    def pasted(commands):
        cluster = paste(Cluster(objects, catalog, seed=seed), commands)
        return NodeAnalyzer(Engine(o.snapshot(cluster.objects), pricing), hypothetical=True), cluster.extra_price

    for item in ask(objects, "why", *names, "-o", "json").json()["items"] if names else ():
        for fix, commands, passed_over in _priced_fixes(item):
            analyzer, extra_price = pasted(commands)
            saved = _savings(analyzer.report(analyzer.engine.states[item["node"]]), passed_over) - extra_price
            yield Promise(item["node"], fix["kind"], commands, fix["result"]["savings"], saved)


def _is_configuration(raw):
    return raw["kind"] == "NodePool" or (raw["kind"], raw["metadata"]["name"]) == ("Deployment", "karpenter")


def _priced_fixes(item):
    """Yields each fix that promises a saving, the commands to paste for it, and the codes that no command is for."""
    blockers = item["findings"][: _count_blockers(item)]
    for finding in item["findings"] + item.get("ifUnblocked", {}).get("findings", []):
        for fix in [finding.get("fix", {}), *finding.get("otherFixes", ())]:
            if "command" in fix and fix.get("result", {}).get("savings", 0) >= CENT_A_MONTH:
                chosen = [fix if each is finding else each.get("fix", {}) for each in blockers]
                chosen += [] if fix in chosen else [fix]
                commands = " && ".join(each["command"] for each in chosen if "command" in each)
                passed_over = {
                    each["code"] for each, first in zip(blockers, chosen, strict=False) if "command" not in first
                }
                yield fix, commands, passed_over


def _count_blockers(item):
    return sum(CODES[finding["code"]].group == "blocked" for finding in item["findings"])


def _savings(report, passed_over):
    """A blocker that only takes time, or that no command was for, is waited out."""
    if any(cause.finding.clears == "never" and cause.finding.code not in passed_over for cause in report.blockers):
        return 0.0
    return report.savings.total if report.savings else 0.0
