"""Instance types and offerings, as each provider hands them to Karpenter."""
