"""Warnings about what a what-if can and cannot show."""

from kubectl_consolidate.cluster.caveats import Caveat


class MinImprovementIsHypothetical(Caveat):
    @property
    def text(self) -> str:
        return "No Karpenter release has a minimum price improvement: this shows what one would do."


class IgnoredChurnIsHypothetical(Caveat):
    @property
    def text(self) -> str:
        return "Karpenter has no setting to ignore a workload's churn: this shows what running it elsewhere would do."


class BalancedPolicyUnsupported(Caveat):
    @property
    def text(self) -> str:
        return "This release has no Balanced policy, so it is taken as WhenEmptyOrUnderutilized."
