"""The shortcuts that make a plan fast change none of its answers."""

import random
from collections import Counter
from copy import copy

import pytest

from kubectl_consolidate.disruption import methods
from kubectl_consolidate.disruption.attempts import STOP_EARLY
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.playback import loop, plan
from kubectl_consolidate.playback.start import snapshot_of
from tests.scheduling.test_invariants import generate
from tests.support import objects as o
from tests.support.catalogs import pricing_of
from tests.support.random_clusters import random_cluster
from tests.support.situations import few_prices
from tests.support.verdicts import cluster

SEEDS = range(25)


def constrained_cluster(seed):
    """Spreads, affinities, taints and ports; a third of them with a node that never initialized."""
    stuck = [o.managed_node("stuck", "m6i.4xlarge", initialized=False)] * (seed % 3 == 0)
    # A small budget makes for many steps.
    return cluster(generate(seed, scale=3)[2], o.nodepool(budgets=[{"nodes": "3"}]), stuck)


@pytest.fixture(scope="module")
def clusters():
    built = {(build.__name__, seed): build(seed) for build in (random_cluster, constrained_cluster) for seed in SEEDS}
    snapshots = {name: o.snapshot(objects) for name, objects in built.items()}
    return {name: (snapshot, pricing_of(snapshot, few_prices())) for name, snapshot in snapshots.items()}


def essence(command):
    if command is None:
        return None
    placed = command.simulation.placed if command.simulation else ()
    return (
        command.method,
        [candidate.name for candidate in command.candidates],
        [(each.instance_types, [queued.pod.key for queued in each.node.queued_pods]) for each in command.replacements],
        [(queued.pod.key, host.state.name) for queued, host in placed],
    )


def test_each_step_is_what_an_engine_built_afresh_would_do(clusters, monkeypatch):
    seen, asked = Counter(), []

    def compared(engine, attempts):
        command = methods.next_command(engine, attempts)
        fresh = Engine(snapshot_of(engine), engine.pricing, observed=engine.observed)
        assert essence(command) == essence(methods.next_command(fresh, copy(attempts)))
        seen[command and command.method] += engine in asked  # so a step has changed its index
        asked[:] = [engine]
        return command

    monkeypatch.setattr(loop, "next_command", compared)
    for snapshot, pricing in clusters.values():
        plan.Planner(Engine(snapshot, pricing), ()).play()
    assert min(seen[method] for method in (None, "multi-node", "single-node")) > 5


def test_giving_up_early_never_changes_whether_candidates_move(clusters):
    seen = Counter()
    for name, (snapshot, pricing) in clusters.items():
        engine, rng = Engine(snapshot, pricing), random.Random(name[1])
        busy = [each for each in methods.consolidation_candidates(engine) if not each.empty]
        for batch in (rng.sample(busy, rng.randint(1, len(busy))) for _ in range(6) if busy):
            quick, full = engine.evaluate_batch(batch, STOP_EARLY), engine.evaluate_batch(batch)
            assert (quick.moves, quick.savings) == (full.moves, full.savings), name
            assert quick.finding.ends_search == full.finding.ends_search, name
            seen[full.moves, len(quick.simulation.placed) < len(full.simulation.placed)] += 1
    assert min(seen[True, False], seen[False, True]) > 20
