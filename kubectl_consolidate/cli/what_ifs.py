"""From --what-if and --min-price-improvement to edits of the Snapshot."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from kubectl_consolidate.analysis.scenario import Scenario
from kubectl_consolidate.churn.ignoring import ignoring_churn, parse_selection
from kubectl_consolidate.churn.recorded_nodes import is_recording_alone
from kubectl_consolidate.cli.flags import parse_percent
from kubectl_consolidate.cli.loading import load
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import parse_duration
from kubectl_consolidate.edits import what_ifs
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.findings.warnings.what_ifs import (
    BalancedPolicyUnsupported,
    IgnoredChurnIsHypothetical,
    ManifestPartlyApplied,
    MinImprovementIsHypothetical,
    NodeClassDriftNotSimulated,
)
from kubectl_consolidate.sources.controller import corrected, with_overrides
from kubectl_consolidate.sources.files.reader import read_files
from kubectl_consolidate.sources.parse import Collector

Edit = Callable[[Snapshot], Snapshot]

_POLICIES = ("WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced")
_IGNORABLE = {
    "budgets": what_ifs.without_budgets,
    "pdbs": what_ifs.without_pdbs,
    "preferences": what_ifs.without_pod_preferences,
}


def load_scenario(options: Options, *, recording_suffices: bool = False) -> Scenario:
    # Mistakes in the flags should not wait for a long read.
    minimums = [
        _minimum(text) for text in sorted(options.evaluation.min_price_improvements, key=lambda text: "=" in text)
    ]
    edits = [_what_if(text) for text in options.evaluation.what_ifs]
    inputs = load(options)
    snapshot, market = inputs.snapshot, inputs.market
    if is_recording_alone(snapshot) and not recording_suffices:
        raise ConsolidateError("a churn recording holds no cluster: add a snapshot with a second -f, or run 'churn'")
    if any(claim.min_price_improvement for claim in snapshot.claims):
        snapshot = _noted(snapshot, MinImprovementIsHypothetical())
    baseline = _edited(snapshot, minimums)
    if not edits:
        return Scenario(baseline, market, None)
    changed = _edited(_edited(snapshot, edits), minimums)
    if not rules_of(changed).balanced_policy and any(pool.policy == "Balanced" for pool in changed.pools.values()):
        changed = _noted(changed, BalancedPolicyUnsupported())
    return Scenario(changed, market, baseline)


def _edited(snapshot: Snapshot, edits: Iterable[Edit]) -> Snapshot:
    for edit in edits:
        snapshot = edit(snapshot)
    return snapshot


def _noted(snapshot: Snapshot, note: Caveat) -> Snapshot:
    return snapshot if note in snapshot.warnings else replace(snapshot, warnings=(*snapshot.warnings, note))


def _on_pools(pool: str, **fields: Any) -> Edit:
    def edit(snapshot: Snapshot) -> Snapshot:
        if pool and pool not in snapshot.pools:
            raise ConsolidateError(f"no NodePool is called {pool!r}. There are: {', '.join(snapshot.pools) or 'none'}")
        return what_ifs.with_pool_fields(snapshot, [pool] if pool else snapshot.pools, **fields)

    return edit


def _minimum(text: str) -> Edit:
    pool, _, number = text.rpartition("=")
    edit = _on_pools(pool, min_price_improvement=parse_percent(number, "--min-price-improvement"))
    return lambda snapshot: _noted(edit(snapshot), MinImprovementIsHypothetical())


def _what_if(text: str) -> Edit:
    key, _, value = text.partition("=")
    if key not in _KEYS or not value:
        raise UsageError(f"--what-if takes KEY=VALUE with one of the keys {', '.join(_KEYS)}, not {text!r}")
    try:
        return _KEYS[key](value)
    except ValueError as error:
        raise UsageError(f"--what-if {key}: {error}") from None


def _timer(text: str) -> Edit:
    pool, _, value = text.rpartition("=")
    seconds = None if value.lower() == "never" else parse_duration(value)
    if seconds is not None and seconds < 0:
        raise ValueError("a duration cannot be negative")
    return _on_pools(pool, consolidate_after=seconds)


def _policy(text: str) -> Edit:
    pool, _, value = text.rpartition("=")
    policy = next((each for each in _POLICIES if each.lower() == value.lower()), None)
    if policy is None:
        raise ValueError(f"use one of {', '.join(_POLICIES)}, not {value!r}")
    return _on_pools(pool, policy=policy)


def _settings(**overrides: Any) -> Edit:
    with_overrides(Settings(), **overrides)
    return lambda snapshot: corrected(snapshot, **overrides)


def _ignore(text: str) -> Edit:
    names = [name.strip().lower() for name in text.split(",")]
    if not _IGNORABLE.keys() >= set(names):
        raise ValueError(f"use {', '.join(_IGNORABLE)} or several with commas, not {text!r}")
    return lambda snapshot: _edited(snapshot, (_IGNORABLE[name] for name in names))


def _manifest(path: str) -> Edit:
    collector = Collector()
    read_files([path], collector)
    manifest = collector.snapshot(now=0)
    if not (manifest.pools or manifest.node_classes or manifest.pdbs):
        raise ConsolidateError(f"{path}: holds no NodePool, node class or PodDisruptionBudget")

    def edit(snapshot: Snapshot) -> Snapshot:
        snapshot = what_ifs.with_manifest(snapshot, manifest)
        if manifest.workloads or manifest.pods or manifest.overlays:
            snapshot = _noted(snapshot, ManifestPartlyApplied(path))
        return _noted(snapshot, NodeClassDriftNotSimulated()) if manifest.node_classes else snapshot

    return edit


def _churn_ignored(text: str) -> Edit:
    selection = parse_selection(text)
    return lambda snapshot: _noted(ignoring_churn(snapshot, selection), IgnoredChurnIsHypothetical())


_KEYS: dict[str, Callable[[str], Edit]] = {
    "consolidate-after": _timer,
    "policy": _policy,
    "feature-gates": lambda text: _settings(gates=text),
    "karpenter-version": lambda text: _settings(version=text),
    "ignore": _ignore,
    "manifest": _manifest,
    "churn-ignored": _churn_ignored,
}
