"""`version`."""

import click

from kubectl_consolidate import __version__
from kubectl_consolidate.cli.options import Options, with_options


@click.command("version")
@with_options
def command(options: Options) -> None:
    """Print the plugin's version. Karpenter's own is at the top of every report."""
    if not options.output:
        click.echo(f"kubectl-consolidate {__version__}")
        return
    from kubectl_consolidate import API_VERSION
    from kubectl_consolidate.report.output import emit

    emit(
        options,
        document=lambda: {"apiVersion": API_VERSION, "kind": "Version", "version": __version__},
        text=lambda screen: screen.line(f"kubectl-consolidate {__version__}"),
        names=[__version__],
    )
