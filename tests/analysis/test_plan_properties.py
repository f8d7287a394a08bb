"""What holds for the plan of any cluster."""

import pytest

from kubectl_consolidate.catalog.money import known_sum
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.playback.plan import Planner
from kubectl_consolidate.scheduling.resources import requested_on
from tests.support import objects as o
from tests.support.catalogs import pricing_of
from tests.support.random_clusters import random_cluster
from tests.support.situations import few_prices

MORE_STEPS_THAN_ANY_NEEDS = 60


@pytest.fixture(scope="module")
def plans():
    clusters = {seed: o.snapshot(random_cluster(seed)) for seed in range(100)}
    return {
        seed: (
            each,
            Planner(Engine(each, pricing_of(each, few_prices())), ()).play(max_steps=MORE_STEPS_THAN_ANY_NEEDS),
        )
        for seed, each in clusters.items()
    }


def test_the_clusters_call_for_every_method_and_leave_some_pods_pending(plans):
    methods = {step.method for _, plan in plans.values() for step in plan.steps}
    assert methods == {"empty", "drift", "multi-node", "single-node"}
    assert any(plan.pending for _, plan in plans.values())


def test_every_plan_ends(plans):
    assert [seed for seed, (_, plan) in plans.items() if not plan.finished] == []


def test_karpenter_expects_every_consolidation_to_save(plans):
    for seed, (_, plan) in plans.items():
        assert all(step.expected_savings.total > 0 for step in plan.steps if step.consolidates), seed


def test_no_saving_is_counted_twice(plans):
    for seed, (_, plan) in plans.items():
        added, saved = known_sum(each.price for each in plan.provisioned), known_sum(s.savings for s in plan.steps)
        assert plan.price.total + added.total - saved.total == pytest.approx(plan.final_price.total), seed


def test_every_pod_ends_up_on_one_node_or_is_reported_as_pending(plans):
    for seed, (cluster, plan) in plans.items():
        accounted = [pod.key for each in plan.after for pod in each.state.pods] + [pod.key for pod in plan.pending]
        assert sorted(accounted) == sorted(pod.key for pod in cluster.pods), seed


def test_no_node_ends_up_overfull(plans):
    for seed, (_, plan) in plans.items():
        for state in (each.state for each in plan.after):
            assert requested_on(state.pods, plan.end.rules).get("cpu", 0) <= state.allocatable["cpu"], seed
