"""Failures that are the user's to fix. Each is shown as one line, without a traceback."""

# The exit status with --exit-code, when something needs someone to act.
NEEDS_ACTION = 3


class ConsolidateError(Exception):
    """No answer can be given: exit status 1."""


class UsageError(ConsolidateError):
    """The command line is wrong: exit status 2."""
