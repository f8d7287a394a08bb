"""A class for each key of --what-if. The flag's completion and parsing come from these classes.

Completion loads this module, so each method imports what it needs.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.value import Value

if TYPE_CHECKING:
    from kubectl_consolidate.cluster.meta import Ref
    from kubectl_consolidate.cluster.snapshot import Snapshot


class WhatIf(Value):
    """One --what-if KEY=VALUE. Defining a subclass in this module adds its key."""

    key: ClassVar[str]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads the value, before any cluster is read. A ValueError becomes a usage error."""
        raise NotImplementedError

    @classmethod
    def completions(cls, typed: str) -> list[str]:
        """Returns values for the shell to offer."""
        return []

    def apply(self, snapshot: "Snapshot") -> "Snapshot":
        raise NotImplementedError


class WhatIfConsolidateAfter(WhatIf):
    key = "consolidate-after"

    pool: str  # empty for every pool
    seconds: float | None

    @classmethod
    def parse(cls, text: str) -> Self:
        from kubectl_consolidate.cluster.times import parse_duration

        pool, _, value = text.rpartition("=")
        seconds = None if value.lower() == "never" else parse_duration(value)
        if seconds is not None and seconds < 0:
            raise ValueError("a duration cannot be negative")
        return cls(pool, seconds)

    def apply(self, snapshot: "Snapshot") -> "Snapshot":
        from kubectl_consolidate.analysis.selection import one_or_every_pool
        from kubectl_consolidate.edits.pools import SetConsolidateAfter

        for pool in one_or_every_pool(snapshot, self.pool):
            snapshot = SetConsolidateAfter(pool, self.seconds).apply(snapshot)
        return snapshot


class WhatIfPolicy(WhatIf):
    key = "policy"

    pool: str  # empty for every pool
    policy: str

    @classmethod
    def parse(cls, text: str) -> Self:
        from kubectl_consolidate.cluster.nodes import POLICIES

        pool, _, value = text.rpartition("=")
        for policy in POLICIES:
            if policy.lower() == value.lower():
                return cls(pool, policy)
        raise ValueError(f"use one of {', '.join(POLICIES)}, not {value!r}")

    @classmethod
    def completions(cls, typed: str) -> list[str]:
        from kubectl_consolidate.cluster.nodes import POLICIES

        return list(POLICIES)

    def apply(self, snapshot: "Snapshot") -> "Snapshot":
        from kubectl_consolidate.analysis.selection import one_or_every_pool
        from kubectl_consolidate.edits.pools import SetPolicy

        for pool in one_or_every_pool(snapshot, self.pool):
            snapshot = SetPolicy(pool, self.policy).apply(snapshot)
        return snapshot


class WhatIfFeatureGates(WhatIf):
    key = "feature-gates"

    gates: str

    @classmethod
    def parse(cls, text: str) -> Self:
        from kubectl_consolidate.cluster.settings import Settings
        from kubectl_consolidate.sources.controller import with_overrides

        with_overrides(Settings(), gates=text)  # raises if the text is wrong
        return cls(text)

    @classmethod
    def completions(cls, typed: str) -> list[str]:
        return ["SpotToSpotConsolidation=true", "SpotToSpotConsolidation=false"]

    def apply(self, snapshot: "Snapshot") -> "Snapshot":
        from kubectl_consolidate.sources.controller import corrected

        return corrected(snapshot, gates=self.gates)


class WhatIfKarpenterVersion(WhatIf):
    key = "karpenter-version"

    version: str

    @classmethod
    def parse(cls, text: str) -> Self:
        from kubectl_consolidate.cluster.settings import Settings
        from kubectl_consolidate.sources.controller import with_overrides

        with_overrides(Settings(), version=text)  # raises if the text is wrong
        return cls(text)

    def apply(self, snapshot: "Snapshot") -> "Snapshot":
        from kubectl_consolidate.sources.controller import corrected

        return corrected(snapshot, version=self.version)


class WhatIfScheduler(WhatIf):
    key = "scheduler"
    choices: ClassVar[tuple[str, ...]] = ("least-allocated", "most-allocated")

    scoring: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.lower() not in cls.choices:
            raise ValueError(f"use {' or '.join(cls.choices)}, not {text!r}")
        return cls(text.lower())

    @classmethod
    def completions(cls, typed: str) -> list[str]:
        return list(cls.choices)

    def apply(self, snapshot: "Snapshot") -> "Snapshot":
        return replace(snapshot, scheduler=self.scoring)


class WhatIfIgnore(WhatIf):
    key = "ignore"
    choices: ClassVar[tuple[str, ...]] = ("budgets", "pdbs", "preferences")

    ignored: frozenset[str]

    @classmethod
    def parse(cls, text: str) -> Self:
        ignored = frozenset(name.strip().lower() for name in text.split(","))
        if not ignored.issubset(cls.choices):
            raise ValueError(f"use {', '.join(cls.choices)} or several with commas, not {text!r}")
        return cls(ignored)

    @classmethod
    def completions(cls, typed: str) -> list[str]:
        return list(cls.choices)

    def apply(self, snapshot: "Snapshot") -> "Snapshot":
        from kubectl_consolidate.edits.what_ifs import without_budgets, without_pdbs, without_pod_preferences

        if "budgets" in self.ignored:
            snapshot = without_budgets(snapshot)
        if "pdbs" in self.ignored:
            snapshot = without_pdbs(snapshot)
        if "preferences" in self.ignored:
            snapshot = without_pod_preferences(snapshot)
        return snapshot


class WhatIfManifest(WhatIf):
    """Manifests and deletions bear on each other, so `load_scenario` makes one edit of them, before any other."""

    key = "manifest"

    text: str

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(text)

    @classmethod
    def completions(cls, typed: str) -> list[str]:
        from glob import escape, glob

        return sorted(glob(f"{escape(typed)}*"))

    def apply(self, snapshot: "Snapshot") -> "Snapshot":
        return snapshot


class WhatIfDelete(WhatIf):
    """It is applied together with the manifests."""

    key = "delete"

    text: str

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(text)

    @classmethod
    def completions(cls, typed: str) -> list[str]:
        return WhatIfManifest.completions(typed)

    def apply(self, snapshot: "Snapshot") -> "Snapshot":
        return snapshot


class WhatIfChurnIgnored(WhatIf):
    key = "churn-ignored"

    workloads: "Ref"  # one workload, or a kind alone

    @classmethod
    def parse(cls, text: str) -> Self:
        from kubectl_consolidate.history.resets.ignoring import parse_selection

        return cls(parse_selection(text))

    @classmethod
    def completions(cls, typed: str) -> list[str]:
        return ["CronJob", "Deployment", "Job", "StatefulSet"]

    def apply(self, snapshot: "Snapshot") -> "Snapshot":
        from kubectl_consolidate.edits.what_ifs import with_warning
        from kubectl_consolidate.edits.workloads import RunElsewhere
        from kubectl_consolidate.findings.warnings.manifests import IgnoredChurnIsHypothetical

        return with_warning(RunElsewhere(self.workloads).apply(snapshot), IgnoredChurnIsHypothetical())


WHAT_IFS = {each.key: each for each in WhatIf.__subclasses__()}


def parse_what_if(text: str) -> WhatIf:
    key, _, value = text.partition("=")
    if key not in WHAT_IFS or not value:
        raise UsageError(f"--what-if takes KEY=VALUE with one of the keys {', '.join(WHAT_IFS)}, not {text!r}")
    try:
        return WHAT_IFS[key].parse(value)
    except ValueError as error:
        raise UsageError(f"--what-if {key}: {error}") from None
