"""Launches that failed for lack of capacity, and the replacements that they put in doubt."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from kubectl_consolidate.cluster.events import CapacityLacking, ReplacementLaunching
from kubectl_consolidate.cluster.labels import INSTANCE_TYPE
from kubectl_consolidate.cluster.meta import is_true
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.findings.capacity import LaunchFailing

_RECENT_SECONDS = 3600


class _CapacityError(NamedTuple):
    claim: str
    at: float
    instance_types: frozenset[str]  # those that the error names, and that have not launched since
    codes: Sequence[str]
    was_replacement: bool


class CapacityErrors:
    """The launches that failed for lack of capacity in the last hour."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    @cached_property
    def _errors(self) -> list[_CapacityError]:
        snapshot = self._snapshot
        events = [each for each in snapshot.events if each.about.kind == "NodeClaim"]
        replacements = {each.about.name for each in events if isinstance(each.fact, ReplacementLaunching)}
        launched_at = {
            claim.labels.get(INSTANCE_TYPE): claim.created_at
            for claim in sorted(snapshot.claims, key=lambda claim: claim.created_at)
            if is_true(claim.conditions, "Launched")
        }
        errors = []
        for event in events:
            if isinstance(event.fact, CapacityLacking) and 0 <= snapshot.now - event.last_at <= _RECENT_SECONDS:
                named = event.fact.instance_types
                failing = frozenset(name for name in named if launched_at.get(name, 0) < event.last_at)
                if failing or not named:
                    claim, codes = event.about.name, event.fact.codes
                    errors.append(_CapacityError(claim, event.last_at, failing, codes, claim in replacements))
        return errors

    def hitting(self, replacement: Replacement) -> LaunchFailing | None:
        """Reports the failures of the type that would launch, or else those of the pool's replacements."""
        if not self._errors:
            return None
        pool, options = replacement.node.template.pool, replacement.instance_types
        errors = [each for each in self._errors if replacement.launched[0].name in each.instance_types]
        fallback = None
        if errors:
            fallback = self._first_not_failing(options)
        else:
            errors = self._untyped_errors_in(pool.name)
            # One failure that names no type says little about this node.
            if len(errors) < 2:
                return None
        return LaunchFailing(
            node_pool=pool.ref,
            instance_types=[name for name in options if any(name in each.instance_types for each in errors)],
            failures=len(errors),
            last_failed_at=max(each.at for each in errors),
            errors=sorted({code for each in errors for code in each.codes}),
            fallback=fallback,
        )

    def _first_not_failing(self, instance_types: Sequence[str]) -> str | None:
        failing = {name for each in self._errors for name in each.instance_types}
        return next((name for name in instance_types if name not in failing), None)

    def _untyped_errors_in(self, pool: str) -> list[_CapacityError]:
        """Return the pool's failed replacements that name no type. A NodeClaim is named after its NodePool."""
        return [
            each
            for each in self._errors
            if each.was_replacement and not each.instance_types and each.claim.rpartition("-")[0] == pool
        ]
