"""What Karpenter will do, and what it leaves."""
