"""The output of `summary`."""
