"""From --what-if and --min-price-improvement to a changed cluster."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from kubectl_consolidate.analysis.scenario import Change, Scenario
from kubectl_consolidate.analysis.selection import one_or_every_pool
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cli.flags import IGNORABLE, SCHEDULERS, WHAT_IF_VALUES, parse_percent
from kubectl_consolidate.cli.loading import LogRequest, UsageRequest, load
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cluster.caveats import Notice
from kubectl_consolidate.cluster.nodes import POLICIES
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import parse_duration
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.pools import SetConsolidateAfter, SetPolicy
from kubectl_consolidate.edits.reconcile import reconcile
from kubectl_consolidate.edits.what_ifs import (
    with_churn_ignored,
    with_ignored,
    with_min_price_improvement,
    with_warning,
)
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.history.resets.history import parse_selection
from kubectl_consolidate.sources.catalog.checks import with_zone_checked_again
from kubectl_consolidate.sources.controller import corrected, with_overrides
from kubectl_consolidate.sources.parse import Collector
from kubectl_consolidate.value import replace

if TYPE_CHECKING:
    from kubectl_consolidate.edits.manifest_ledger import ChangeLedger
    from kubectl_consolidate.edits.manifests import ApplyManifests
    from kubectl_consolidate.sources.live.api import Api

WhatIf = Callable[[Snapshot], Snapshot]

_NO_MINIMUM = Notice("No Karpenter release has a minimum price improvement: this shows what one would do.")
_NO_BALANCED_POLICY = Notice("This release has no Balanced policy, so it is taken as WhenEmptyOrUnderutilized.")


def load_scenario(
    options: Options,
    *,
    recording_suffices: bool = False,
    log: LogRequest | None = None,
    collector: Collector | None = None,
    usage: UsageRequest | None = None,
    api: "Api | None" = None,
) -> Scenario:
    """Return the cluster with the what-ifs, and without them."""
    # Mistakes in the flags should not wait for a long read.
    minimums = _parse_minimums(options.min_price_improvements)
    what_ifs = [_parse_what_if(text) for text in options.what_ifs]
    manifests = _read_manifests(options)
    inputs = load(options, log, collector, usage, api)
    snapshot, pricing = inputs.snapshot, inputs.pricing
    if snapshot.is_recording_alone and not recording_suffices:
        raise ConsolidateError("a churn recording holds no cluster: add a snapshot with a second -f, or run 'churn'")
    if snapshot.log and not (snapshot.nodes or snapshot.pools or snapshot.recording or log):
        raise ConsolidateError("a log holds no cluster: add a snapshot with a second -f, or run 'history'")
    if options.scheduler:
        snapshot = replace(snapshot, scheduler=options.scheduler)
    if any(claim.min_price_improvement for claim in snapshot.claims):
        snapshot = with_warning(snapshot, _NO_MINIMUM)
    baseline = _with_minimums(snapshot, minimums)
    if not what_ifs:
        return Scenario(baseline, pricing, None)
    changed, ledger = snapshot, None
    if manifests:
        changed, pricing, ledger = _with_manifests(manifests, snapshot, pricing)
    for what_if in filter(None, what_ifs):
        changed = what_if(changed)
    reconciled = reconcile(snapshot, changed, pricing)
    change = Change(_with_minimums(changed, minimums), reconciled, ledger)
    changed = _with_minimums(with_zone_checked_again(snapshot, reconciled.snapshot), minimums)
    if not rules_of(changed).balanced_policy and any(pool.policy == "Balanced" for pool in changed.pools.values()):
        changed = with_warning(changed, _NO_BALANCED_POLICY)
    return Scenario(changed, pricing, baseline, reconciled.stoppages, change)


def _read_manifests(options: Options) -> "ApplyManifests | None":
    given = [text.split("=", 1) for text in options.what_ifs]
    paths = [value for key, value in given if key == "manifest"]
    deletions = [value for key, value in given if key == "delete"]
    if not (paths or deletions):
        return None
    if [*paths, *deletions, *options.files].count("-") > 1:
        raise UsageError("standard input can be read only once: give the other input as a file")
    from kubectl_consolidate.sources.manifests.reader import read_manifests

    namespace = options.namespace
    if not (namespace or options.files):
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
        snapshot = with_warning(snapshot, _NO_MINIMUM)
    return snapshot


def _parse_what_if(text: str) -> WhatIf | None:
    """Return the change, or None for `manifest` and `delete`, which bear on each other and so make one edit."""
    key, _, value = text.partition("=")
    if key not in WHAT_IF_VALUES or not value:
        raise UsageError(f"--what-if takes KEY=VALUE with one of the keys {', '.join(WHAT_IF_VALUES)}, not {text!r}")
    try:
        return READERS[key](value) if key in READERS else None
    except ValueError as error:
        raise UsageError(f"--what-if {key}: {error}") from None


def _on_pools(name: str, edit_of: Callable[[str], Edit]) -> WhatIf:
    """Return the change that edits the named pool, or every pool if the name is empty."""

    def apply(snapshot: Snapshot) -> Snapshot:
        for pool in one_or_every_pool(snapshot, name):
            snapshot = edit_of(pool).apply(snapshot)
        return snapshot

    return apply


def _consolidate_after(text: str) -> WhatIf:
    name, _, value = text.rpartition("=")
    seconds = None if value.lower() == "never" else parse_duration(value)
    if seconds is not None and seconds < 0:
        raise ValueError("a duration cannot be negative")
    return _on_pools(name, lambda pool: SetConsolidateAfter(pool, seconds))


def _policy(text: str) -> WhatIf:
    name, _, value = text.rpartition("=")
    policy = next((each for each in POLICIES if each.lower() == value.lower()), None)
    if policy is None:
        raise ValueError(f"use one of {', '.join(POLICIES)}, not {value!r}")
    return _on_pools(name, lambda pool: SetPolicy(pool, policy))


def _feature_gates(text: str) -> WhatIf:
    with_overrides(Settings(), gates=text)  # raises if the text is wrong
    return partial(corrected, gates=text)


def _karpenter_version(text: str) -> WhatIf:
    with_overrides(Settings(), version=text)  # raises if the text is wrong
    return partial(corrected, version=text)


def _scheduler(text: str) -> WhatIf:
    if text.lower() not in SCHEDULERS:
        raise ValueError(f"use {' or '.join(SCHEDULERS)}, not {text!r}")
    return lambda snapshot: replace(snapshot, scheduler=text.lower())


def _ignore(text: str) -> WhatIf:
    ignored = {name.strip().lower() for name in text.split(",")}
    if not ignored.issubset(IGNORABLE):
        raise ValueError(f"use {', '.join(IGNORABLE)} or several with commas, not {text!r}")
    return partial(with_ignored, ignored=ignored)


def _churn_ignored(text: str) -> WhatIf:
    return partial(with_churn_ignored, workloads=parse_selection(text))


READERS: dict[str, Callable[[str], WhatIf]] = {
    "consolidate-after": _consolidate_after,
    "policy": _policy,
    "feature-gates": _feature_gates,
    "karpenter-version": _karpenter_version,
    "scheduler": _scheduler,
    "ignore": _ignore,
    "churn-ignored": _churn_ignored,
}
