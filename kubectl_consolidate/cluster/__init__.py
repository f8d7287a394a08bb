"""Immutable typed cluster objects, the Snapshot, and the rules of each Karpenter release."""
