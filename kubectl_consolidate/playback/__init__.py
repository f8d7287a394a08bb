"""What happens next: the clock, seeds, launches and evictions, and their impact on workloads."""
