"""The options of `tune`, in the words that its screen, JSON and manifests share."""

from kubectl_consolidate.advice.picks import PricedFix
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.tuner import Newcomers, PricedOption
from kubectl_consolidate.advice.wording import FixWriter, describe_impact
from kubectl_consolidate.analysis.tune import TuneReport
from kubectl_consolidate.edits.pools import RetirePool
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.plan.sequence import puts_at_risk, saving_of
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural

FRAGILITIES = {"one-replica": "one replica", "volume": "a volume", "running-job": "a running job"}


def figures(fix: PricedFix, context: Context) -> str:
    about = "about " if fix.replayed and fix.savings.low != fix.savings.high else ""
    return f"{about}{saving_of(fix, context)}/month, {plural(fix.evictions.median, 'eviction')}"


def describe_risk(fix: PricedFix) -> str:
    return ". ".join([f"risk: {fix.risk.level.word}", *describe_impact(fix.risk.impact)]) + "."


def check_first(priced: PricedOption, writer: FixWriter) -> str:
    """Return in a few words what to check before making an option that saves. It is empty if there is nothing."""
    fix = priced.fix
    if fix is None:
        return ""
    if fix.risk.level <= RiskLevel.RESTARTS and fix.can_be_pasted:
        return "" if fix.replayed else "its impact, with `diff`"
    harms = [each for each in fix.risk.impact if each.is_harm]
    clauses = describe_impact(harms, most=1, name=lambda ref: ref.path)[:1]
    if priced.newcomers:
        clauses.insert(0, _about_newcomers(priced.option.name, priced.newcomers))
    elif any(isinstance(change, RetirePool) for change in fix.changes):
        clauses.insert(0, "that no later pod selects that pool")
    elif priced.option.name == "requests" and any(change.stake(writer.snapshot) for change in fix.changes):
        clauses.insert(0, "their peak usage")
    return "; ".join(clauses) or puts_at_risk(fix, writer)


def _about_newcomers(option: str, newcomers: Newcomers) -> str:
    workloads = plural(len(newcomers.workloads), "workload")
    if option == "arm64":
        whose = plural(len(newcomers.images), "image") if newcomers.images else f"the images of {workloads}"
        return f"arm64 builds of {whose}"
    if not newcomers.fragile:
        return f"that {workloads} can bear interruption"
    kinds = " or ".join(FRAGILITIES[each] for each in sorted(set(newcomers.fragile.values())))
    return f"{len(newcomers.fragile):,} of {workloads} with {kinds}"


def describe_overuse(report: TuneReport, most: int) -> str:
    names = list(dict.fromkeys(each.workload.path for each in report.overuses))
    return f"Using more than they request, so at risk on fuller nodes: {listed(names, most)}." if names else ""
