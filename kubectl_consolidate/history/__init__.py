"""One record of what Karpenter did, fed by its log and by events. `KarpenterRecord` is the way in."""
