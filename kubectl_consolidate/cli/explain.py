"""`explain`: what does this code mean?"""

import click

from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.cli.options import Options


def _complete_codes(_ctx: click.Context, _param: click.Parameter, _typed: str) -> list[str]:
    from kubectl_consolidate.findings.explained import EXPLAINED

    return sorted(EXPLAINED)


@with_options()
@click.command("explain")
@click.argument("codes", nargs=-1, metavar="[CODE...]", shell_complete=_complete_codes)
def command(options: Options, codes: tuple[str, ...]) -> None:
    """Say what a finding's code means, and the usual remedies. With no code, list them all."""
    from kubectl_consolidate.findings.explained import EXPLAINED
    from kubectl_consolidate.report.explain import codes_json, find_code, show_codes, show_list
    from kubectl_consolidate.report.output import emit

    chosen = [find_code(code) for code in codes] or list(EXPLAINED)
    show = show_codes if codes else show_list
    emit(options.output, document=lambda: codes_json(chosen), text=lambda screen: show(screen, chosen), names=chosen)
