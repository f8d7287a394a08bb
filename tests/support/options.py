from kubectl_consolidate.cli.options import Options


def options_of(**flags):
    """The Options that these flags give, whichever groups they are in."""
    options = Options.take_from(flags)
    assert not flags, f"no such flags: {flags}"
    return options
