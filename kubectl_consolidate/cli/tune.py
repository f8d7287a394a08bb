"""`tune`: what would other instance types, settings and requests save?"""

from kubectl_consolidate.advice.picks import SearchRequest
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.analysis.plan.command import PlanRequest
from kubectl_consolidate.analysis.selection import select_excluded
from kubectl_consolidate.analysis.tune import analyze_tune
from kubectl_consolidate.cli.loading import UsageRequest
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.reporting import progress_line, start_report
from kubectl_consolidate.cli.what_ifs import load_scenario
from kubectl_consolidate.cli.workers import map_for
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.report.tune import print_tuning
from kubectl_consolidate.sources.parse import Collector


def run(options: Options) -> bool:
    is_manifest = options.output.format == "manifest"
    if is_manifest and options.what_ifs:
        raise UsageError("-o manifest edits the NodePools as they are, so it cannot go with --what-if")
    collector = Collector()
    scenario = load_scenario(options, collector=collector, usage=UsageRequest())
    search = SearchRequest(RiskLevel[options.max_risk.upper()], select_excluded(scenario.snapshot, options.excluded))
    context = start_report(options, scenario.snapshot, scenario.pricing)
    with progress_line() as progress, map_for(scenario.snapshot, progress) as trial_map:
        request = PlanRequest(
            options.pools, horizon=options.horizon, trials=options.trials, trial_map=trial_map, search=search
        )
        report = analyze_tune(scenario, request, options.namespace, progress)
    print_tuning(report, collector.written_pools() if is_manifest else {}, context, options.output)
    return bool(report.tuned.together)
