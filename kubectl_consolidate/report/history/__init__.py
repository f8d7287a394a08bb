"""The output of `history`."""
