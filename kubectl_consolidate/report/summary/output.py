"""Prints `summary` in the format asked for."""

import sys
from collections import defaultdict
from collections.abc import Sequence

from kubectl_consolidate.analysis.summary import ClusterSummary
from kubectl_consolidate.report.markdown import print_markdown
from kubectl_consolidate.report.output import OutputOptions, emit
from kubectl_consolidate.report.summary.document import summary_json
from kubectl_consolidate.report.summary.gauges import summary_gauges
from kubectl_consolidate.report.summary.table import severe_warnings, show_summary, summary_markdown
from kubectl_consolidate.report.terminal import tell, warn
from kubectl_consolidate.text.phrases import listed


def print_summary(clusters: Sequence[ClusterSummary], options: OutputOptions) -> None:
    _print_warnings(clusters, in_full=bool(options.format))
    if options.format == "markdown":
        print_markdown(summary_markdown(clusters, options.discount))
    elif options.format == "prometheus":
        # The format is UTF-8 with bare line feeds, whatever the system.
        sys.stdout.buffer.write(summary_gauges(clusters, options.discount).encode())
    else:
        emit(
            options,
            document=lambda: summary_json(clusters, options.discount),
            text=lambda screen: show_summary(screen, clusters, options.discount),
            names=[each.name for each in clusters],
        )
    is_on_screen = options.format in ("", "wide") and not options.no_headers and sys.stdout.isatty()
    for cluster in clusters:
        if cluster.error and not is_on_screen:
            tell(f"error: {cluster.name}: {cluster.error}")


def _print_warnings(clusters: Sequence[ClusterSummary], *, in_full: bool) -> None:
    """Each is printed once, with the clusters that have it."""
    names = defaultdict(list)
    for cluster in clusters:
        if cluster.figures:
            for text in map(str, cluster.figures.snapshot.warnings) if in_full else severe_warnings(cluster):
                names[text].append(cluster.name)
    for text, affected in names.items():
        warn(f"{listed(affected)}: {text}")
