"""The part of a plan that --nodepool selects, in the terms that its JSON, screen and page share."""

from collections import Counter
from collections.abc import Iterator, Mapping

from kubectl_consolidate.analysis.fixes.search import FixSearch, RankedFix
from kubectl_consolidate.analysis.plan.merges import Merge
from kubectl_consolidate.analysis.plan.report import PlanReport, Total
from kubectl_consolidate.catalog.money import known_sum
from kubectl_consolidate.disruption.plan import LARGE_CLUSTER, Plan
from kubectl_consolidate.findings.outranking import Expiring, LaunchRefused
from kubectl_consolidate.findings.phrases import counted, listed, named, verb
from kubectl_consolidate.findings.units import percent, plural
from kubectl_consolidate.report.context import Context

_ALWAYS_ASSUMED = (
    "The first step uses the cluster exactly as it is.",
    "Later steps assume that each command finishes and that timers which clear by waiting run out.",
    "Recurring churn, PDBs, budgets and other blockers stay as they are now.",
)
_FINE_PRINT = (
    "Nodes do not expire.",
    "Where Karpenter picks at random, the plan takes one of the choices.",
)
CLUSTER_WIDE = "(cluster)"


def describe_cost(total: Total, context: Context) -> str:
    return "unknown cost" if total.unpriced and total.unpriced == total.nodes else context.monthly(total.price)


def assumptions(report: PlanReport, *, in_full: bool = True) -> list[str]:
    plan, fixes = report.plan, report.search.fixes if report.search else ()
    shortcuts = []
    if plan.attempts.remembers:
        shortcuts.append(
            f"Above {LARGE_CLUSTER} nodes, a move that fails after the first step is not tried again "
            "until nothing else moves, so Karpenter's later steps can differ."
        )
    if later := sum(not fix.replayed for fix in fixes):
        which = "Fixes are" if later == len(fixes) else f"{later:,} of the fixes {verb(later, 'is', 'are')}"
        only = ", and only on the nodes that each is meant for" if plan.attempts.remembers else ""
        shortcuts.append(f"{which} simulated from where the plan ends{only}.")
    if in_full:
        return [*_ALWAYS_ASSUMED, *shortcuts, *_FINE_PRINT]
    return [*_ALWAYS_ASSUMED, *shortcuts]


def namespace_of(fix: RankedFix) -> str:
    """Whose fix it is. NodePools, nodes and the controller belong to whoever runs the cluster."""
    return "+".join(sorted({change.target.namespace or CLUSTER_WIDE for change in fix.changes}))


def describe_merge(merge: Merge, context: Context, short_names: Mapping[str, str] | None = None) -> str:
    names = short_names or {}
    decision = merge.decision
    into = f"merge into one {decision.replacement.launched[0].name}" if decision.replacement else "go together"
    group = listed([names.get(each.name, each.name) for each in merge.nodes])
    could = f"{group} could {into}{context.saving(decision.savings)}."
    if merge.spoiler:
        return (
            f"{could} Karpenter tries only the first nodes of one list, and "
            f"{names.get(merge.spoiler.name, merge.spoiler.name)} ({merge.spoiler.state.instance_type}), "
            f"at place {merge.spoiler_place}, spoils every batch."
        )
    if merge.cause == "budget":
        return f"{could} The budget does not allow {plural(len(merge.nodes), 'node')} at once."
    return f"{could} Karpenter's binary search never tries a batch of that size."


def headline(report: PlanReport, context: Context) -> str:
    plan = report.plan
    before, after = report.total_before, report.total_after
    scope = f" in NodePool {listed(list(report.pools))}" if report.pools else ""
    steps = report.shown_steps
    if not steps:
        unsure = (
            plan.uncertainty
            or context.snapshot.unreadable
            or any(each.verdict == "unknown" for each in report.remaining)
        )
        nothing = (
            "Karpenter starts nothing now"
            if report.budget_openings or not plan.finished
            else "Karpenter will do nothing"
        )
        size = f"{plural(before.nodes, 'node')}, {describe_cost(before, context)}"
        return f"{'We find no step' if unsure else nothing}{scope}: {size}."
    change = _describe_change(before, after, context, priced=all(step.savings is not None for _, step in steps))
    when = "Karpenter" if plan.starts_now else "Nothing moves now. Once timers and drains end, Karpenter"
    first = "" if plan.finished else "its first "
    return f"{when} {change}{scope}, in {first}{plural(len(steps), 'step')}."


def _describe_change(before: Total, after: Total, context: Context, *, priced: bool) -> str:
    saved, partly = before.price.minus(after.price), "" if priced else " by the prices that we know"
    if abs(saved.total) < 1e-9:
        return "leaves the cost as it is" if priced else "changes the cost by an unknown amount"
    if saved.total < 0:
        return f"adds {context.monthly(after.price.minus(before.price))}{partly}"
    whole = 0 if before.unpriced else context.amount(before.price)
    share = f" ({percent(context.amount(saved) / whole)})" if whole else ""
    return f"saves {context.monthly(saved)}{share}{partly}"


def describe_uncertainty(plan: Plan) -> str:
    assert plan.uncertainty
    first, codes = plan.uncertainty.from_step, ", ".join(sorted(plan.uncertainty.codes))
    if first > len(plan.steps):
        return f"Karpenter may do more: we cannot decide every move that it tries ({codes})."
    steps = f"Step {first}" if first == len(plan.steps) else f"Steps from {first} on"
    return f"{steps} may not be Karpenter's: we cannot decide or order every move that it tries first ({codes})."


def _about_remaining(report: PlanReport, context: Context) -> Iterator[str]:
    unknown = Counter(node.reason for node in report.remaining if node.verdict == "unknown")
    plan = report.plan
    if plan.uncertainty and (plan.uncertainty.from_step <= len(plan.steps) or not unknown):
        yield describe_uncertainty(plan)
    if unknown:
        yield (
            f"We cannot decide {plural(unknown.total(), 'node')} ({', '.join(unknown)}), "
            "so Karpenter may do more. `why` says what is missing."
        )
    causes = (cause.finding for node in report.remaining for cause in node.causes)
    if refusals := [finding for finding in causes if isinstance(finding, LaunchRefused)]:
        yield (
            f"The plan stops early: {named(refusals[0].over.node_pool)} is over its limit, "
            "so Karpenter cannot launch the replacement that it wants next."
        )
    if expiring := sum(isinstance(node.overriding, Expiring) for node in report.remaining):
        expire = verb(expiring, "expires", "expire")
        yield f"Of the nodes that remain, {expiring:,} {expire} soon. The plan leaves expiry out."
    if times := report.budget_openings:
        yield (
            f"{counted(len(times), 'node', 'waits', 'wait')} for a budget's schedule, which next opens at "
            f"{context.clock(min(times))}. --what-if ignore=budgets shows what could follow."
        )


def notes(report: PlanReport, context: Context) -> list[str]:
    """What else moves the totals."""
    plan = report.plan
    unpriced = max(report.total_before.unpriced, report.total_after.unpriced)
    notes = list(_about_remaining(report, context))
    if tradeoff := report.tradeoff:
        notes.append(
            f"The minimum price improvement avoids {plural(tradeoff.evictions_avoided, 'eviction')} "
            f"and gives up {context.monthly(tradeoff.savings_given_up)}."
        )
    if report.pools and plan.steps:
        notes.append(
            f"The whole cluster goes from {context.column(plan.price)} to {context.monthly(plan.final_price)}."
        )
    if unpriced:
        notes.append(f"{counted(unpriced, 'node', 'has', 'have')} no known price, so totals and order are uncertain.")
    if leaving := [each for each in plan.leaving if report.shows(each.state)]:
        notes.append(
            f"Not counted: {plural(len(leaving), 'node')} already on {verb(len(leaving), 'its', 'their')} way out."
        )
    if launched := [each for each in plan.provisioned if report.shows(each.state)]:
        price = context.monthly(known_sum(each.price for each in launched))
        notes.append(f"Pending and draining pods add {plural(len(launched), 'node')} at {price}.")
    if plan.pending:
        notes.append(f"Left pending, with no room found: {listed([pod.key for pod in plan.pending], 2)}.")
    return notes


def describe_baseline(report: PlanReport, baseline: PlanReport, context: Context) -> str:
    changed, unchanged = report.total_after, baseline.total_after
    ending = f"Without the what-if it ends at {plural(unchanged.nodes, 'node')} and {describe_cost(unchanged, context)}"
    saved = unchanged.price.minus(changed.price)
    if changed.unpriced != unchanged.unpriced:
        return f"{ending}."
    if not context.amount(saved):
        return f"{ending}: the same cost."
    if context.amount(saved) > 0:
        return f"{ending}, so the what-if saves {context.monthly(saved)}."
    return f"{ending}, so the what-if costs {context.monthly(changed.price.minus(unchanged.price))} more."


def search_caveat(search: FixSearch) -> str:
    sentences = []
    if search.fixes:
        sentences.append("Each figure is simulated alone, on top of the plan, so they do not add up.")
    if search.cut_short:
        sentences.append(
            f"The search was cut short after the {search.tried:,} most promising of {search.candidates:,} changes."
        )
    return " ".join(sentences)
