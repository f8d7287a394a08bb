"""Loads the cluster, and applies --what-if and --min-price-improvement to it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from kubectl_consolidate.analysis.scenario import Change, Scenario
from kubectl_consolidate.analysis.selection import one_or_every_pool
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cli.flags import parse_percent
from kubectl_consolidate.cli.loading import LogRequest, load
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.usage import UsageRequest
from kubectl_consolidate.cli.what_if_keys import parse_what_if
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.reconcile import reconcile_change
from kubectl_consolidate.edits.what_ifs import with_min_price_improvement, with_warning
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.findings.warnings.manifests import (
    BalancedPolicyUnsupported,
    MinImprovementIsHypothetical,
)
from kubectl_consolidate.history.resets.recorded_nodes import is_recording_alone
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.value import replace

if TYPE_CHECKING:
    from kubectl_consolidate.edits.manifest_ledger import ChangeLedger
    from kubectl_consolidate.edits.manifests import ApplyManifests
    from kubectl_consolidate.sources.live.api import Api


def load_scenario(
    options: Options,
    *,
    recording_suffices: bool = False,
    log: LogRequest | None = None,
    namespace: str | None = None,
    collector: Collector | None = None,
    usage: UsageRequest | None = None,
    api: "Api | None" = None,
) -> Scenario:
    """`namespace` is that of the manifests that name none."""
    # Mistakes in the flags should not wait for a long read.
    minimums = _parse_minimums(options.evaluation.min_price_improvements)
    what_ifs = [parse_what_if(text) for text in options.evaluation.what_ifs]
    manifests = _read_manifests(options, namespace)
    inputs = load(options, log, collector, usage, api)
    snapshot, pricing = inputs.snapshot, inputs.pricing
    if is_recording_alone(snapshot) and not recording_suffices:
        raise ConsolidateError("a churn recording holds no cluster: add a snapshot with a second -f, or run 'churn'")
    if snapshot.log and not (snapshot.nodes or snapshot.pools or snapshot.recording or log):
        raise ConsolidateError("a log holds no cluster: add a snapshot with a second -f, or run 'history'")
    if options.evaluation.scheduler:
        snapshot = replace(snapshot, scheduler=options.evaluation.scheduler)
    if any(claim.min_price_improvement for claim in snapshot.claims):
        snapshot = with_warning(snapshot, MinImprovementIsHypothetical())
    baseline = _with_minimums(snapshot, minimums)
    if not what_ifs:
        return Scenario(baseline, pricing, None)
    changed, ledger = snapshot, None
    if manifests:
        changed, pricing, ledger = _with_manifests(manifests, snapshot, pricing)
    for what_if in filter(None, what_ifs):
        changed = what_if(changed)
    reconciled = reconcile_change(snapshot, changed, pricing)
    change = Change(_with_minimums(changed, minimums), reconciled, ledger)
    changed = _with_minimums(reconciled.snapshot, minimums)
    if not rules_of(changed).balanced_policy and any(pool.policy == "Balanced" for pool in changed.pools.values()):
        changed = with_warning(changed, BalancedPolicyUnsupported())
    return Scenario(changed, pricing, baseline, reconciled.stoppages, change)


def _read_manifests(options: Options, namespace: str | None) -> "ApplyManifests | None":
    given = [text.split("=", 1) for text in options.evaluation.what_ifs]
    paths = [value for key, value in given if key == "manifest"]
    deletions = [value for key, value in given if key == "delete"]
    if not (paths or deletions):
        return None
    if [*paths, *deletions, *options.input.files].count("-") > 1:
        raise UsageError("standard input can be read only once: give the other input as a file")
    from kubectl_consolidate.sources.manifests.reader import read_manifests

    if not (namespace or options.input.files):
        from kubectl_consolidate.sources.live.kubeconfig import context_namespace

        namespace = context_namespace(options.connection)
    return read_manifests(paths, deletions, namespace)


def _with_manifests(
    manifests: "ApplyManifests", before: Snapshot, pricing: PricingData
) -> tuple[Snapshot, PricingData, "ChangeLedger"]:
    from kubectl_consolidate.edits.manifest_ledger import account_for

    after = manifests.apply(before)
    sets_prices = any(overlay.price or overlay.price_adjustment for overlay in before.overlays)
    ledger = account_for(
        manifests, before, after, prices_have_overlays=pricing.metrics_include_overlays and sets_prices
    )
    if after.overlays != before.overlays and not sets_prices:
        # No overlay has touched the controller's prices yet, so the new ones go on top of them.
        pricing = replace(pricing, metrics_include_overlays=False)
    return replace(after, warnings=(*ledger.warnings, *after.warnings)), pricing, ledger


def _parse_minimums(texts: Sequence[str]) -> dict[str, float]:
    """Return the percentage for each pool. The empty name stands for every pool."""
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
