"""Reads the value of each key of --what-if into the change that it stands for, before any cluster is read."""

from collections.abc import Callable
from functools import partial

from kubectl_consolidate.analysis.selection import one_or_every_pool
from kubectl_consolidate.cli.completers import IGNORABLE, SCHEDULERS, WHAT_IF_VALUES
from kubectl_consolidate.cluster.nodes import POLICIES
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import parse_duration
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.pools import SetConsolidateAfter, SetPolicy
from kubectl_consolidate.edits.what_ifs import with_churn_ignored, with_ignored
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.history.resets.ignoring import parse_selection
from kubectl_consolidate.sources.controller import corrected, with_overrides
from kubectl_consolidate.value import replace

WhatIf = Callable[[Snapshot], Snapshot]


def parse_what_if(text: str) -> WhatIf | None:
    """Return None for `manifest` and `delete`. Those bear on each other, so `load_scenario` makes one edit of them."""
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
