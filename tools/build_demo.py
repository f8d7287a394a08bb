"""Write the snapshot that `demo` shows: `python -m tools.build_demo`.

The cluster is made up. Its prices are the embedded catalog's for a few families, given as a scrape.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kubectl_consolidate.cli.main import run
from kubectl_consolidate.cluster.times import format_time
from tests.support import logs
from tests.support import objects as o
from tests.support.catalogs import gauges, offering, resolve

TARGET = Path(__file__).parents[1] / "kubectl_consolidate" / "cli" / "data" / "demo.json"
TIMER_MINUTES = 20
# Where Deployment search/index ran before. Its pods left each node so many seconds into the last hour.
EARLIER_NODES = {"ip-10-0-3-5.ec2.internal": 812, "ip-10-0-3-88.ec2.internal": 2338}


class Team(NamedTuple):
    """Each has a NodePool with one node, and a taint that keeps the others out."""

    name: str
    node: str
    instance_type: str
    families: tuple[str, ...]
    quiet_minutes: int
    app: str
    replicas: int
    cpu: str
    memory: str

    @property
    def placement(self) -> dict[str, Any]:
        tolerations = [{"key": "team", "operator": "Exists"}]
        return {"namespace": self.name, "node_selector": {"team": self.name}, "tolerations": tolerations}


SHOP = Team("shop", "ip-10-0-1-7.ec2.internal", "m6i.4xlarge", ("m6i", "c6i"), 42, "api", 1, "500m", "4Gi")
METRICS = Team("metrics", "ip-10-0-2-14.ec2.internal", "r6g.8xlarge", ("r6g",), 140, "store", 1, "14", "117Gi")
SEARCH = Team("search", "ip-10-0-3-21.ec2.internal", "c6i.4xlarge", ("m6i", "c6i"), 21, "index", 3, "1", "2Gi")
REPORTS = Team("reports", "ip-10-0-4-9.ec2.internal", "m6i.2xlarge", ("m6i", "c6i"), 2, "portal", 1, "250m", "1Gi")
TEAMS = (SHOP, METRICS, SEARCH, REPORTS)


def minutes_ago(minutes: float) -> str:
    return format_time(o.NOW_SECONDS - 60 * minutes)


def objects_of(team: Team) -> Iterator[object]:
    own = {"labels": {"team": team.name}, "taints": [o.taint("team", team.name)]}
    families = o.requirement("karpenter.k8s.aws/instance-family", "In", *team.families)
    yield o.nodepool(team.name, requirements=[families], consolidate_after=f"{TIMER_MINUTES}m", budgets=None, **own)
    marked_for = team.quiet_minutes - TIMER_MINUTES
    mark = [o.condition("Consolidatable", since=minutes_ago(marked_for))] if marked_for > 0 else []
    timer = {"last_pod_event": minutes_ago(team.quiet_minutes), "consolidatable": False, "conditions": mark}
    launched = {"metadata": {"creationTimestamp": minutes_ago(team.quiet_minutes + 0.5)}} if team is SEARCH else None
    yield o.managed_node(
        team.node, team.instance_type, pool=team.name, patch=launched, claim_patch=launched, **timer, **own
    )
    nodes = [team.node] * team.replicas
    workload = o.deployment_with_pods(team.app, nodes, cpu=team.cpu, memory=team.memory, **team.placement)
    for condition in workload[-1]["status"]["conditions"] if mark else ():
        condition["lastTransitionTime"] = minutes_ago(team.quiet_minutes)
    yield workload


def cron_runs(team: Team) -> Iterator[object]:
    cron_job = o.cronjob("export", "13,28,43,58 * * * *", **team.placement)
    yield cron_job
    for started in range(team.quiet_minutes, 60, 15):
        times = {"created": minutes_ago(started), "finished": minutes_ago(started - 0.1)}
        job = o.job(f"export-{int(o.NOW_SECONDS) // 60 - started}", owner=cron_job, **times, **team.placement)
        pod = o.pod(f"{job['metadata']['name']}-x7k2p", team.node, owner=job, **times, **team.placement)
        message = f"Successfully assigned {team.name}/{pod['metadata']['name']} to {team.node}"
        yield [job, pod, o.event(pod, "Scheduled", message, at=times["created"], component="default-scheduler")]


def controller_log() -> str:
    """A node drifts, and its replacement is consolidated into the node that runs today."""
    (first, drifted_at), (second, consolidated_at) = EARLIER_NODES.items()
    log = logs.Log().launch(-5 * 3600, first, "m6i.4xlarge")
    log.replace(drifted_at - 32, [first], second, "m6i.4xlarge", reason="Drifted", pods=SEARCH.replicas)
    log.replace(consolidated_at - 32, [second], SEARCH.node, SEARCH.instance_type, pods=SEARCH.replicas)
    return log.text().replace(f"default-{SEARCH.node}", f"{SEARCH.node}-claim").replace("default", SEARCH.name)


def evictions() -> Iterator[object]:
    suffixes = iter(["b7x2k", "m4qzt", "w9c6d", "f5n8r", "h2v7s", "t6j4p"])
    for node, at in EARLIER_NODES.items():
        for _ in range(SEARCH.replicas):
            yield logs.evicted(f"{SEARCH.name}/{SEARCH.app}-5d9f-{next(suffixes)}", node, at)


def cluster() -> dict[str, Any]:
    agent = {"namespace": "kube-system", "cpu": "100m", "memory": "200Mi", "tolerations": [{"operator": "Exists"}]}
    daemon_set = o.daemonset("logs", **agent)
    blocked = "Pdb prevents pod evictions (PodDisruptionBudget=[shop/api])"
    return o.as_list(
        [o.karpenter(), o.ec2nodeclass(), daemon_set, o.pdb("api", namespace="shop")],
        [o.pod(f"logs-{number}", team.node, owner=daemon_set, **agent) for number, team in enumerate(TEAMS)],
        [list(objects_of(team)) for team in TEAMS],
        list(cron_runs(REPORTS)),
        list(evictions()),
        o.event(f"Node/{SHOP.node}", "DisruptionBlocked", blocked, at=minutes_ago(1)),
        o.event(f"Node/{METRICS.node}", "Unconsolidatable", "Can't replace with a cheaper node", at=minutes_ago(6)),
    )


def scrape() -> str:
    families = {family for team in TEAMS for family in team.families} | {"m6g", "c6g"}
    types = [each for name, each in resolve(o.basics()).types.items() if name.partition(".")[0] in families]
    prices = [(each.name, kind, offering(each, kind).price) for each in types for kind in ("on-demand", "spot")]
    lines = (line for name, kind, price in prices for line in gauges(name, round(price, 4), capacity_type=kind))
    return "".join(f"{line}\n" for line in lines)


def build(target: Path) -> int:
    with tempfile.TemporaryDirectory() as folder:
        dump, prices, log = (Path(folder, name) for name in ("cluster.json", "metrics.txt", "karpenter.log"))
        log.write_text(controller_log(), encoding="utf-8")
        dump.write_text(json.dumps(cluster()), encoding="utf-8")
        prices.write_text(scrape(), encoding="utf-8")
        status = run(
            ["snapshot", str(target), "-f", str(dump), "-f", str(log), "--prices", str(prices), "--now", o.NOW]
        )
    # Printed commands carry the context, so one that is pasted from the demo reaches no real cluster.
    saved = target.read_text(encoding="utf-8")
    target.write_text(saved.replace('"context":""', '"context":"made-up"', 1), encoding="utf-8")
    target.chmod(0o644)
    return status


if __name__ == "__main__":
    sys.exit(build(TARGET))
