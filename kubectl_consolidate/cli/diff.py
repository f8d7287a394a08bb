"""`diff`: what harm would a change do, or what has changed since an earlier snapshot?"""

from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem

from kubectl_consolidate.cli.command_flags import (
    horizon_option,
    namespace_option,
    trials_option,
)
from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.errors import NEEDS_ACTION, ConsolidateError, UsageError
from kubectl_consolidate.value import replace

if TYPE_CHECKING:
    from kubectl_consolidate.analysis.diff.command import DiffReport, DiffRequest
    from kubectl_consolidate.analysis.scenario import Scenario

_EXAMPLES = """\b
Examples:
  helm template shop . | kubectl consolidate diff -n shop --what-if manifest=-
  kubectl consolidate diff --what-if delete=pdb/shop/api
  kubectl consolidate diff last-week.json.gz
"""


def _harm_codes(_ctx: click.Context, _: click.Parameter, texts: tuple[str, ...]) -> frozenset[str]:
    from kubectl_consolidate.analysis.selection import suggestion
    from kubectl_consolidate.findings.explained import GATE_CODES

    codes = {code.lower(): code for code in GATE_CODES}
    given = [each.strip() for text in texts for each in text.split(",")]
    for text in given:
        if text.lower() not in codes:
            raise UsageError(f"--allow takes a code that diff reports, not {text!r}{suggestion(text, GATE_CODES)}")
    return frozenset(codes[text.lower()] for text in given)


def _complete_code(_ctx: click.Context, _: click.Parameter, _typed: str) -> list[CompletionItem]:
    from kubectl_consolidate.findings.explained import GATE_CODES

    return [CompletionItem(code) for code in GATE_CODES]


def _dollars(_ctx: click.Context, _: click.Parameter, text: str) -> float:
    try:
        amount = float(text.removeprefix("$"))
    except ValueError:
        amount = -1
    if not amount >= 0:
        raise UsageError(f"--max-cost takes an amount a month, such as 500, not {text!r}")
    return amount


@with_options(extra_formats=("markdown",), sort_fields=(".code", ".price", ".pods"))
@click.command("diff", epilog=_EXAMPLES)
@click.argument("old", required=False, metavar="[OLD", type=click.Path())
@click.argument("new", required=False, metavar="[NEW]]", type=click.Path())
@namespace_option()
@click.option(
    "--allow",
    "allowed",
    metavar="CODE",
    multiple=True,
    callback=_harm_codes,
    help="Show what has this code, but do not fail on it",
    shell_complete=_complete_code,
)
@click.option(
    "--max-cost",
    metavar="DOLLARS",
    default="inf",
    callback=_dollars,
    help="A larger rise in the monthly cost is a harm",
)
@horizon_option
@trials_option
def command(
    options: Options,
    old: str | None,
    new: str | None,
    namespace: str | None,
    allowed: frozenset[str],
    max_cost: float,
    horizon: float,
    trials: int | None,
) -> None:
    """Show the harms and gains of a --what-if, or what changed between two snapshots.

    NEW defaults to the cluster. --exit-code gives 3 for a new harm, and 1 if something was not checked.
    """
    if old is None and not options.evaluation.what_ifs:
        raise UsageError("give a change with --what-if manifest=PATH, or an earlier snapshot to compare with")
    if new is not None and options.input.files:
        raise UsageError("give the newer cluster as NEW or with -f, not both")
    if old == "-" and "-" in (new, *options.input.files):
        raise UsageError("standard input can be read only once: give the other input as a file")
    from kubectl_consolidate.analysis.diff.command import DiffRequest
    from kubectl_consolidate.cli.what_ifs import load_scenario

    request = DiffRequest(allowed, max_cost, options.output.discount, horizon, trials)
    earlier = None if old is None else _load_earlier(options, old)
    options = options if new is None else _reading(options, new)
    report = answer(options, load_scenario(options, namespace=namespace), request, earlier)
    if options.output.exit_code and report.failing:
        raise SystemExit(NEEDS_ACTION)
    if options.output.exit_code and report.unchecked:
        codes = ",".join(dict.fromkeys(each.code for each in report.unchecked))
        raise ConsolidateError(f"not all was checked; to pass even so, add --allow {codes}")


def answer(
    options: Options, scenario: "Scenario", request: "DiffRequest", earlier: "Scenario | None" = None
) -> "DiffReport":
    from kubectl_consolidate.analysis.diff.command import diff_over_time, diff_what_if
    from kubectl_consolidate.cli.progress import progress_line
    from kubectl_consolidate.cli.reporting import start_report
    from kubectl_consolidate.cli.workers import map_for
    from kubectl_consolidate.findings.warnings.manifests import OfOldSnapshot
    from kubectl_consolidate.report.diff.output import print_diff

    warnings = [*scenario.snapshot.warnings]
    with progress_line() as progress:
        request = replace(request, trial_map=map_for(scenario.snapshot, progress))
        if earlier:
            # Both are billed alike, so that a commitment which began or ended is not blamed on the cluster.
            earlier = replace(earlier, pricing=replace(earlier.pricing, commitments=scenario.pricing.commitments))
            report = diff_over_time(earlier, scenario, request, progress)
            warnings += [OfOldSnapshot(each) for each in earlier.snapshot.warnings if each not in warnings]
        else:
            report = diff_what_if(scenario, request, progress)
    # The screen and the comment list these themselves.
    listed = [each.reason for each in report.not_checked if options.output.format in ("", "wide", "markdown")]
    snapshot = replace(
        scenario.snapshot, warnings=(*report.warnings, *(each for each in warnings if each not in listed))
    )
    print_diff(report, start_report(options, snapshot, scenario.pricing), options.output)
    return report


def _reading(options: Options, path: str) -> Options:
    return replace(options, input=replace(options.input, files=(path,)))


def _load_earlier(options: Options, path: str) -> "Scenario":
    from kubectl_consolidate.cli.what_ifs import load_scenario

    return load_scenario(replace(_reading(options, path), evaluation=replace(options.evaluation, what_ifs=())))
