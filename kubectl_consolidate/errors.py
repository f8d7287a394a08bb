"""Failures that are the user's to fix. Each is shown as one line, without a traceback."""


class ConsolidateError(Exception):
    """No answer can be given: exit status 1."""


class UsageError(ConsolidateError):
    """The command line is wrong: exit status 2."""
