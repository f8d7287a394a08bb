"""Where kube-scheduler binds a pod. Karpenter only predicts that, and by other rules."""
