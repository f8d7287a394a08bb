"""Warnings about what a what-if can and cannot show."""

from kubectl_consolidate.cluster.caveats import Caveat


class MinImprovementIsHypothetical(Caveat):
    template = "No Karpenter release has a minimum price improvement: this shows what one would do."


class IgnoredChurnIsHypothetical(Caveat):
    template = "Karpenter has no setting to ignore a workload's churn: this shows what running it elsewhere would do."


class BalancedPolicyUnsupported(Caveat):
    template = "This release has no Balanced policy, so it is taken as WhenEmptyOrUnderutilized."
