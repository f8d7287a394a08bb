"""Each command's analysis returns a value, with no flags and no printing."""

import pytest

from kubectl_consolidate.analysis.churn import ChurnRequest, analyze_churn
from kubectl_consolidate.analysis.plan.command import PlanRequest, analyze_plan
from kubectl_consolidate.analysis.why.command import WhyRequest, analyze_why
from kubectl_consolidate.cli.demo import SNAPSHOT
from kubectl_consolidate.cli.what_ifs import load_scenario
from tests.support.options import options_of

HELD_BY_PDB, HELD_BY_CHURN = "ip-10-0-1-7", "ip-10-0-4-9"


def demo(*what_ifs):
    return load_scenario(options_of(files=(SNAPSHOT,), what_ifs=what_ifs))


@pytest.mark.parametrize(
    ("analyze", "question"),
    [(analyze_why, WhyRequest()), (analyze_plan, PlanRequest(max_steps=1)), (analyze_churn, ChurnRequest())],
)
def test_only_a_what_if_has_a_baseline_and_nothing_is_printed(analyze, question, capsys):
    changed = demo("ignore=pdbs")

    assert analyze(demo(), question).baseline is None
    assert analyze(changed, question).baseline.snapshot is changed.baseline
    assert capsys.readouterr() == ("", "")


def test_why_pairs_each_changed_answer_with_what_it_was():
    compared = analyze_why(demo("ignore=pdbs"), WhyRequest([HELD_BY_PDB, HELD_BY_CHURN]))

    ((was, now),) = compared.report.changed_from(compared.baseline)
    assert (was.reason, now.verdict) == ("PDBBlocks", "replace")


def test_a_plan_cut_short_still_knows_that_a_node_needs_action():
    report = analyze_plan(demo(), PlanRequest(max_steps=1)).report

    assert (report.plan.finished, report.remaining, report.needs_action) == (False, (), True)


def test_churn_puts_the_node_that_it_holds_first():
    report = analyze_churn(demo(), ChurnRequest(check_action=True)).report

    assert report.held == report.nodes[:1]
    assert report.held[0].node.name.startswith(HELD_BY_CHURN)
    assert report.needs_action
