"""Warnings about what-ifs, until the command line words them itself."""

from kubectl_consolidate.cluster.caveats import Caveat, Notice


def OfOldSnapshot(warning: Caveat) -> Notice:
    return Notice(f"In the old snapshot: {warning}")


def MinImprovementIsHypothetical() -> Notice:
    return Notice("No Karpenter release has a minimum price improvement: this shows what one would do.")


def BalancedPolicyUnsupported() -> Notice:
    return Notice("This release has no Balanced policy, so it is taken as WhenEmptyOrUnderutilized.")
