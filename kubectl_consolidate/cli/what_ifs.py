"""Loads the cluster, and applies --what-if and --min-price-improvement to it."""

from collections.abc import Mapping, Sequence

from kubectl_consolidate.analysis.scenario import Scenario
from kubectl_consolidate.analysis.selection import one_or_every_pool
from kubectl_consolidate.churn.recorded_nodes import is_recording_alone
from kubectl_consolidate.cli.flags import parse_percent
from kubectl_consolidate.cli.loading import LogRequest, load
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.what_if_keys import WhatIfScheduler, parse_what_if
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.reconcile import reconcile_change
from kubectl_consolidate.edits.what_ifs import with_min_price_improvement, with_warning
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.warnings.what_ifs import (
    BalancedPolicyUnsupported,
    MinImprovementIsHypothetical,
)


def load_scenario(options: Options, *, recording_suffices: bool = False, log: LogRequest | None = None) -> Scenario:
    # Mistakes in the flags should not wait for a long read.
    minimums = _parse_minimums(options.evaluation.min_price_improvements)
    what_ifs = [parse_what_if(text) for text in options.evaluation.what_ifs]
    inputs = load(options, log)
    snapshot, pricing = inputs.snapshot, inputs.pricing
    if is_recording_alone(snapshot) and not recording_suffices:
        raise ConsolidateError("a churn recording holds no cluster: add a snapshot with a second -f, or run 'churn'")
    if snapshot.log and not (snapshot.nodes or snapshot.pools or snapshot.recording or log):
        raise ConsolidateError("a log holds no cluster: add a snapshot with a second -f, or run 'history'")
    if options.evaluation.scheduler:
        snapshot = WhatIfScheduler(options.evaluation.scheduler).apply(snapshot)
    if any(claim.min_price_improvement for claim in snapshot.claims):
        snapshot = with_warning(snapshot, MinImprovementIsHypothetical())
    baseline = _with_minimums(snapshot, minimums)
    if not what_ifs:
        return Scenario(baseline, pricing, None)
    changed = snapshot
    for what_if in what_ifs:
        changed = what_if.apply(changed)
    changed = _with_minimums(reconcile_change(snapshot, changed, pricing).snapshot, minimums)
    if not rules_of(changed).balanced_policy and any(pool.policy == "Balanced" for pool in changed.pools.values()):
        changed = with_warning(changed, BalancedPolicyUnsupported())
    return Scenario(changed, pricing, baseline)


def _parse_minimums(texts: Sequence[str]) -> dict[str, float]:
    """Returns the percentage for each pool. The empty name stands for every pool."""
    minimums = {}
    for text in texts:
        pool, _, number = text.rpartition("=")
        minimums[pool] = parse_percent(number, "--min-price-improvement")
    return minimums


def _with_minimums(snapshot: Snapshot, minimums: Mapping[str, float]) -> Snapshot:
    # The empty name sorts first, so a pool's own minimum beats the one for every pool.
    for pool, percent in sorted(minimums.items()):
        snapshot = with_min_price_improvement(snapshot, one_or_every_pool(snapshot, pool), percent)
        snapshot = with_warning(snapshot, MinImprovementIsHypothetical())
    return snapshot
