"""The fixed times of Karpenter's disruption loop, in seconds."""

# The pause after a pass that starts no command.
POLL_SECONDS = 10
# How long a consolidation command is held before it is checked again and started.
VALIDATION_SECONDS = 15
# While the cluster does not change, consolidation is computed again only after this long.
LONGEST_SLEEP = 300
