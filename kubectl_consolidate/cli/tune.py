"""`tune`: what would other instance types, settings and requests save?"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

from kubectl_consolidate.cli.command_flags import (
    exclude_option,
    horizon_option,
    max_risk_option,
    namespace_option,
    nodepool_option,
    trials_option,
)
from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.errors import NEEDS_ACTION, UsageError

if TYPE_CHECKING:
    from kubectl_consolidate.analysis.scenario import Scenario
    from kubectl_consolidate.analysis.tune import TuneReport, TuneRequest
    from kubectl_consolidate.cli.options import Options
    from kubectl_consolidate.edits.commands import Patch

_EXAMPLES = """\b
Examples:
  kubectl consolidate tune
  kubectl consolidate tune --nodepool general -o wide
  kubectl consolidate tune --max-risk availability -o manifest > pools.yaml
  kubectl consolidate tune -n shop -o patches
"""


@with_options(extra_formats=("manifest", "patches"), sort_fields=(".object", ".option", ".status", ".savings.median"))
@click.command("tune", epilog=_EXAMPLES)
@nodepool_option("Tune only this NodePool; all are simulated")
@namespace_option("Lower only this namespace's requests; without --nodepool, try nothing else")
@max_risk_option
@exclude_option
@horizon_option
@trials_option
def command(
    options: "Options",
    pools: tuple[str, ...],
    namespace: str | None,
    max_risk: str,
    excluded: tuple[str, ...],
    horizon: float,
    trials: int | None,
) -> None:
    """Price spot, arm64, other types, calmer settings and lower requests, and say what to check first."""
    from kubectl_consolidate.advice.picks import SearchRequest
    from kubectl_consolidate.advice.risk import RiskLevel
    from kubectl_consolidate.analysis.selection import select_excluded
    from kubectl_consolidate.analysis.tune import TuneRequest
    from kubectl_consolidate.cli.usage import UsageRequest
    from kubectl_consolidate.cli.what_ifs import load_scenario
    from kubectl_consolidate.sources.parse.written_pools import PoolCollector

    is_manifest = options.output.format == "manifest"
    if is_manifest and options.evaluation.what_ifs:
        raise UsageError("-o manifest edits the NodePools as they are, so it cannot go with --what-if")
    collector = PoolCollector() if is_manifest else None
    scenario = load_scenario(options, namespace=namespace, collector=collector, usage=UsageRequest())
    search = SearchRequest(RiskLevel[max_risk.upper()], select_excluded(scenario.snapshot, excluded))
    request = TuneRequest(pools, namespace, horizon, trials, search=search)
    report = answer(options, scenario, request, collector.written() if collector else None)
    if options.output.exit_code and report.tuned.together:
        raise SystemExit(NEEDS_ACTION)


def answer(
    options: "Options", scenario: "Scenario", request: "TuneRequest", written: "Mapping[str, Patch] | None" = None
) -> "TuneReport":
    from kubectl_consolidate.analysis.tune import analyze_tune
    from kubectl_consolidate.cli.progress import progress_line
    from kubectl_consolidate.cli.reporting import start_report
    from kubectl_consolidate.cli.workers import map_for
    from kubectl_consolidate.report.tune.output import print_tuning
    from kubectl_consolidate.value import replace

    context = start_report(options, scenario.snapshot, scenario.pricing)
    with progress_line() as progress:
        report = analyze_tune(scenario, replace(request, trial_map=map_for(scenario.snapshot, progress)), progress)
    print_tuning(report, written or {}, context, options.output)
    return report
