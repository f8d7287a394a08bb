"""`history`: why did that node go, and was it worth it?"""

from kubectl_consolidate.analysis.history.command import HistoryRequest, analyze_history
from kubectl_consolidate.cli.loading import LogRequest, load, parse_now
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.reporting import start_report
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.report.history.output import print_history


def run(options: Options, target: str | None, since: float | None) -> None:
    if options.is_hypothetical:
        raise UsageError("history tells what did happen; give --what-if and --min-price-improvement to plan")
    inputs = load(options, LogRequest())
    request = HistoryRequest(target, options.namespace or None, options.pools, since, until=parse_now(options.now))
    report = analyze_history(inputs.snapshot, inputs.pricing, request)
    print_history(report, start_report(options, report.snapshot, inputs.pricing, follows_bill=False), options.output)
