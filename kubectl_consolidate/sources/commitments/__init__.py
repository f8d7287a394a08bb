"""The files that `--commitments` names."""
