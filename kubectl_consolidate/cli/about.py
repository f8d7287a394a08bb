"""`explain` and `version`, which tell of the plugin itself and read no cluster."""

from kubectl_consolidate import API_VERSION, __version__
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.report.output import emit


def explain(options: Options, codes: tuple[str, ...]) -> None:
    from kubectl_consolidate.findings.explained import EXPLAINED
    from kubectl_consolidate.report.explain import codes_json, find_code, show_codes, show_list

    chosen = [find_code(code) for code in codes] or list(EXPLAINED)
    show = show_codes if codes else show_list
    emit(options.output, document=lambda: codes_json(chosen), text=lambda screen: show(screen, chosen), names=chosen)


def version(options: Options) -> None:
    emit(
        options.output,
        document=lambda: {"apiVersion": API_VERSION, "kind": "Version", "version": __version__},
        text=lambda screen: screen.line(f"kubectl-consolidate {__version__}"),
        names=[__version__],
    )
