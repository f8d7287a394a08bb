"""Clusters in each state that `summary` tells apart, and ways to run it on them."""

import json

from tests.analysis.test_rollouts_and_dead_nodes import busy
from tests.support import objects as o
from tests.support import situations as s
from tests.support.cli import run

HOSTILE = 'a"b\\c\n|@here <b>\x1b[2J é'


def drift_loop():
    conditions = [o.condition(name, since=o.ago("9m")) for name in ("Drifted", "Initialized")]
    new = o.managed_node("new", conditions=conditions, claim_patch={"metadata": {"creationTimestamp": o.ago("10m")}})
    return [o.basics(instance_types=s.M6I), busy("a"), new, o.deployment_with_pods("api", ["new"], cpu="3")]


CLUSTERS = {
    "healthy": s.oversized,
    "annotated": s.annotated_template,
    "strict PDB": lambda: [s.oversized(), o.pdb("api", max_unavailable=0)],
    "closed budget": lambda: s.oversized(budgets=[{"nodes": "0"}]),
    "paused rollout": lambda: [o.basics(instance_types=s.M6I, budgets=[{"nodes": "0"}]), busy("a")],
    "stalled": s.claim_that_cannot_launch,
    "stuck drain": s.stuck_drain,
    "held rollout": lambda: [o.basics(instance_types=s.M6I), busy("a"), o.pdb("on-a", max_unavailable=0)],
    "drift loop": drift_loop,
    "crash loop": s.crash_looping_pod,
    "dead node": s.not_ready_node,
}


def save(folder, name, objects, *flags, context=None):
    """Write a snapshot whose instances are its own, and return its path."""
    path = folder / f"{name}.json"
    own = json.loads(json.dumps(o.flatten(objects)).replace("/i-", f"/i-{name}"))
    result = s.ask(own, "snapshot", "-", *flags)
    assert result.status == 0, result.err
    path.write_text(result.out.replace('"context":""', f'"context":{json.dumps(context or name)}', 1))
    return path


def summary(*words):
    return run("summary", "--trials", "2", *words)


def gauges(text):
    samples = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}
