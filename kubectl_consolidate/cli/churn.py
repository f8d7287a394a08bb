"""`churn`: which workloads reset consolidateAfter, and will the timer ever run out?"""

from kubectl_consolidate.analysis.churn import ChurnRequest, analyze_churn
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.reporting import start_report
from kubectl_consolidate.cli.what_ifs import load_scenario
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.report.churn.output import print_churn


def run(options: Options, nodes: tuple[str, ...], since: float | None, watch: bool, record: str | None) -> bool:
    if record is not None and not watch:
        raise UsageError("--record needs --watch")
    if since and watch:
        raise UsageError("--watch shows resets from now on, so it cannot be used with --since")
    if watch:
        from kubectl_consolidate.cli.watch import watch_churn

        watch_churn(options, nodes, record)
        return False
    scenario, output = load_scenario(options, recording_suffices=True), options.output
    request = ChurnRequest(
        nodes, options.pools, since, output.discount, now_given=bool(options.now), check_action=output.exit_code
    )
    compared = analyze_churn(scenario, request)
    print_churn(compared, start_report(options, compared.report.snapshot, scenario.pricing, follows_bill=False), output)
    return compared.report.needs_action
