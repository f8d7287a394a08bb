"""`version`."""

import click

from kubectl_consolidate import __version__
from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.cli.options import Options


@with_options()
@click.command("version")
def command(options: Options) -> None:
    """Print the plugin's version. Karpenter's own is in the last line of why, plan, churn and diff."""
    if not options.output.format:
        click.echo(f"kubectl-consolidate {__version__}")
        return
    from kubectl_consolidate import API_VERSION
    from kubectl_consolidate.report.output import emit

    emit(
        options.output,
        document=lambda: {"apiVersion": API_VERSION, "kind": "Version", "version": __version__},
        text=lambda screen: screen.line(f"kubectl-consolidate {__version__}"),
        names=[__version__],
    )
