"""`diff`: what harm would a change do, or what has changed since an earlier snapshot?"""

from collections.abc import Sequence

from kubectl_consolidate.analysis.diff.command import diff_over_time, diff_what_if
from kubectl_consolidate.analysis.diff.side import DiffRequest
from kubectl_consolidate.analysis.selection import suggestion
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.reporting import progress_line, start_report
from kubectl_consolidate.cli.what_ifs import load_scenario
from kubectl_consolidate.cli.workers import map_for
from kubectl_consolidate.cluster.caveats import Notice
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.findings.explained import GATE_CODES
from kubectl_consolidate.report.diff import print_diff
from kubectl_consolidate.value import replace


def run(options: Options, old: str | None, new: str | None, allowed: Sequence[str], max_cost: float) -> bool:
    output, allowed_codes = options.output, _gate_codes(allowed)
    if old is None and not options.what_ifs:
        raise UsageError("give a change with --what-if manifest=PATH, or an earlier snapshot to compare with")
    if new is not None and options.files:
        raise UsageError("give the newer cluster as NEW or with -f, not both")
    if old == "-" and "-" in (new, *options.files):
        raise UsageError("standard input can be read only once: give the other input as a file")
    earlier = None if old is None else load_scenario(replace(options, files=(old,), what_ifs=()))
    options = options if new is None else replace(options, files=(new,))
    scenario = load_scenario(options)

    warnings = [*scenario.snapshot.warnings]
    with progress_line() as progress, map_for(scenario.snapshot, progress) as trial_map:
        request = DiffRequest(allowed_codes, max_cost, output.discount, options.horizon, options.trials, trial_map)
        if earlier:
            # Both are billed alike, so that a commitment which began or ended is not blamed on the cluster.
            earlier = replace(earlier, pricing=replace(earlier.pricing, commitments=scenario.pricing.commitments))
            report = diff_over_time(earlier, scenario, request, progress)
            warnings += [
                Notice(f"In the old snapshot: {each}") for each in earlier.snapshot.warnings if each not in warnings
            ]
        else:
            report = diff_what_if(scenario, request, progress)
    # The screen and the comment list these themselves.
    listed = report.not_checked if output.format in ("", "wide", "markdown") else ()
    shown = (*report.warnings, *(each for each in warnings if each not in listed))
    print_diff(report, start_report(options, replace(scenario.snapshot, warnings=shown), scenario.pricing), output)

    if output.exit_code and report.unchecked and not report.failing:
        codes = ",".join(dict.fromkeys(each.code for each in report.unchecked))
        raise ConsolidateError(f"not all was checked; to pass even so, add --allow {codes}")
    return bool(report.failing)


def _gate_codes(lists: Sequence[str]) -> frozenset[str]:
    """Return the codes that --allow names, as they are spelt in a report."""
    codes = {code.lower(): code for code in GATE_CODES}
    given = [each.strip() for text in lists for each in text.split(",")]
    for text in given:
        if text.lower() not in codes:
            raise UsageError(f"--allow takes a code that diff reports, not {text!r}{suggestion(text, GATE_CODES)}")
    return frozenset(codes[text.lower()] for text in given)
