"""The part of a plan that --nodepool selects, in the terms that its JSON, screen and page share."""

from collections import Counter
from collections.abc import Iterator, Mapping

from kubectl_consolidate.advice.merges import Merge
from kubectl_consolidate.advice.picks import PricedFix
from kubectl_consolidate.advice.wording import FixWording, FixWriter
from kubectl_consolidate.analysis.plan.causes import stall_fix
from kubectl_consolidate.analysis.plan.report import PlanReport, Undoing
from kubectl_consolidate.catalog.money import known_sum
from kubectl_consolidate.findings.budget_gaps import FreezeIncomplete
from kubectl_consolidate.findings.outranking import LaunchRefused
from kubectl_consolidate.playback.launching import Launch
from kubectl_consolidate.playback.plan import LARGE_CLUSTER, Plan
from kubectl_consolidate.report.calming import is_a_saving
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.text.phrases import counted, listed, named, verb
from kubectl_consolidate.text.units import duration, plural

_FINE_PRINT = (
    "The first step uses the cluster exactly as it is.",
    "Every launch and drain succeeds.",
    "Recurring churn, PDBs, budgets and other blockers stay as they are now.",
    "Only the nodes that exist today expire.",
    "The steps are one of the paths that chance allows.",
)
_SCHEDULERS = {"least-allocated": "the emptiest", "most-allocated": "the fullest"}
CLUSTER_WIDE = "(cluster)"


def shortcuts(report: PlanReport) -> list[str]:
    if not report.plan.attempts.remembers:
        return []
    return [
        f"Above {LARGE_CLUSTER} nodes, each command ends before the next is decided, and a move that fails "
        "is not tried again until nothing else moves, so Karpenter's later steps can differ."
    ]


def assumptions(report: PlanReport, *, in_full: bool = True) -> list[str]:
    plan = report.plan
    played = (
        f"Assumes that workloads stay as they are for {duration(plan.horizon)}, "
        f"and that kube-scheduler favours {_SCHEDULERS[report.snapshot.scheduler]} nodes."
    )
    ranges = []
    if report.trials and report.varies:
        ranges.append(f"Ranges come from {plural(len(report.trials.outcomes), 'trial')}, to hold 9 outcomes in 10.")
    return [played, *ranges, *shortcuts(report), *_FINE_PRINT] if in_full else [played, *ranges]


def namespace_of(fix: PricedFix) -> str:
    """Whose fix it is. NodePools, nodes and the controller belong to whoever runs the cluster."""
    return "+".join(sorted({change.target.namespace or CLUSTER_WIDE for change in fix.changes}))


def describe_merges(report: PlanReport, context: Context, short_names: Mapping[str, str] | None = None) -> list[str]:
    """Return those that would add to the plan's saving."""
    now = [("Now, ", merge) for merge in report.merges_now if not report.removed_by_plan(merge)]
    later = [("After the plan, " if report.plan.steps else "", merge) for merge in report.merges_after]
    return [
        when + describe_merge(merge, context, short_names)
        for when, merge in (*now, *later)
        if merge.decision.savings is None or is_a_saving(merge.decision.savings, context)
    ]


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


def describe_uncertainty(plan: Plan) -> str:
    assert plan.uncertainty
    first, codes = plan.uncertainty.from_step, ", ".join(sorted(plan.uncertainty.codes))
    if first > len(plan.steps):
        return f"Karpenter may do more: we cannot decide every move that it tries ({codes})."
    steps = f"Step {first}" if first == len(plan.steps) else f"Steps from {first} on"
    return f"{steps} may not be Karpenter's: we cannot decide or order every move that it tries first ({codes})."


def describe_undoing(undoing: Undoing) -> str:
    step = undoing.step
    pods, bought = step.drain.unschedulable, step.drain.provisioned
    if step.method == "empty":
        why = "Karpenter counts the node as empty and looks for no room"
    else:
        why = "kube-scheduler does not put the pods where Karpenter planned"
    needs = f"{pods[0].key} needs a new {bought[0].state.instance_type}" if bought else "one needs a new node"
    if undoing.undone > 1:
        how_often = f"is often undone ({undoing.undone:,} of {undoing.out_of:,} trials)"
    else:
        how_often = "can be undone"
    return f"Step {undoing.number:,} {how_often}: {why}, so {needs}."


def _about_undoings(report: PlanReport) -> Iterator[str]:
    if undoings := report.undoings:
        others = f" {counted(len(undoings) - 1, 'other step', 'is', 'are')} at risk too." if undoings[1:] else ""
        yield describe_undoing(max(undoings, key=lambda each: each.undone > 1)) + others
    if report.plan.given_up:
        yield "Karpenter may go on deleting and relaunching that way for ever; the plan stops following it."


def _about_expiry(report: PlanReport, context: Context) -> Iterator[str]:
    if stuck := [step for _, step in report.shown_steps if step.held_by]:
        yield (
            f"{counted(len(stuck), 'node', 'expires', 'expire')} but cannot finish draining: "
            f"held by {listed([pod.key for step in stuck for pod in step.held_by], 1)}."
        )


def _about_remaining(report: PlanReport, context: Context) -> Iterator[str]:
    unknown = Counter(node.reason for node in report.remaining if node.verdict == "unknown")
    plan = report.plan
    doubt = plan.uncertainty
    if unknown:
        steps = ""
        if doubt and doubt.from_step <= len(plan.steps):
            steps = f", and steps from {doubt.from_step} on may not be its own"
        yield (
            f"We cannot decide {plural(unknown.total(), 'node')} ({', '.join(unknown)}), "
            f"so Karpenter may do more{steps}. `why` says what is missing."
        )
    elif doubt:
        yield describe_uncertainty(plan)
    causes = (cause.finding for node in report.remaining for cause in node.causes)
    if refusals := [finding for finding in causes if isinstance(finding, LaunchRefused)]:
        yield (
            f"The plan stops early: {named(refusals[0].over.node_pool)} is over its limit, "
            "so Karpenter cannot launch the replacement that it wants next."
        )
    if times := report.budget_openings:
        yield (
            f"{counted(len(times), 'node', 'waits', 'wait')} for a budget's schedule, which next opens at "
            f"{context.clock(min(times))}, past the horizon. A longer --horizon shows what follows."
        )


def describe_stall(report: PlanReport, context: Context) -> Iterator[str]:
    for stall in report.engine.sync.lasting[:1]:
        wording = stall.wording(context)
        if not stall.certain:
            yield f"{wording.message} The plan assumes that it is not stalled."
        yield f"To clear the stall, {wording.advice}."


def stall_command(report: PlanReport, writer: FixWriter) -> FixWording | None:
    """It is left out beside a sequence, whose commands and figures stand on their own."""
    change = None if report.sequence else stall_fix(report.remaining)
    return writer.word(change) if change else None


def nodes_for_waiting_pods(report: PlanReport) -> list[Launch]:
    """Return those bought outside any step, for pods that are pending or on a draining node."""
    return [each for each in report.plan.provisioned if report.shows(each.state)]


def waiting_pods_outweigh_steps(report: PlanReport) -> bool:
    """Return whether nodes are bought for such pods, and the plan as a whole saves nothing."""
    if not nodes_for_waiting_pods(report):
        return False
    if report.savings and report.varies:
        return report.savings.median.total <= 0
    outage = report.outage.price if report.outage else None
    return known_sum([report.total_after.price, outage]).total >= report.total_before.price.total


def notes(report: PlanReport, context: Context, *, in_full: bool = True) -> list[str]:
    """Return what else moves the totals. Unless `in_full`, those that the range already allows for are left out."""
    plan = report.plan
    explains_headline = waiting_pods_outweigh_steps(report)
    unpriced = max(report.total_before.unpriced, report.total_after.unpriced)
    notes = list(_about_undoings(report)) if in_full or report.saving_is_in_doubt else []
    notes += [*_about_commitments(report, context), *_about_expiry(report, context), *_about_remaining(report, context)]
    gaps = [
        gap for gap in report.budget_gaps if gap.lets_pods_move and (in_full or not isinstance(gap, FreezeIncomplete))
    ]
    notes += [f"{gap.wording(context).title}." for gap in gaps[:2]]
    if tradeoff := report.tradeoff:
        notes.append(
            f"The minimum price improvement avoids {plural(tradeoff.evictions_avoided, 'eviction')} "
            f"and gives up {context.monthly(tradeoff.savings_given_up)}."
        )
    if report.pools and plan.steps:
        notes.append(
            f"The whole cluster goes from {context.column(plan.price)} to {context.monthly(plan.final_price)}."
        )
    if unpriced and context.source.kind != "none":
        notes.append(f"{counted(unpriced, 'node', 'has', 'have')} no known price, so totals and order are uncertain.")
    if not (in_full or explains_headline):
        return notes
    if leaving := [each for each in plan.leaving if report.shows(each.state)]:
        prices = [each.price for each in leaving]
        cost = "" if None in prices else f" ({context.monthly(known_sum(prices))})"
        way_out = f"already on {verb(len(leaving), 'its', 'their')} way out"
        notes.append(f"Not counted: {plural(len(leaving), 'node')} {way_out}{cost}.")
    if launched := nodes_for_waiting_pods(report):
        prices = [each.price for each in launched]
        price = "an unknown price" if None in prices else context.monthly(known_sum(prices))
        notes.append(f"Pending and draining pods add {plural(len(launched), 'node')} at {price}.")
    return notes


def _about_commitments(report: PlanReport, context: Context) -> Iterator[str]:
    saved = report.total_before.price.minus(report.final_price.median)
    if idle := context.idle(saved):
        counts = f"it counts {context.monthly(saved.at_list_price)} as saved, but " if context.amount(saved) > 0 else ""
        yield f"Karpenter does not see commitments: {counts}{idle}."
    stranding = [str(number) for number, step in report.shown_steps if step.savings and step.savings.strands_commitment]
    if stranding:
        steps = f"{verb(len(stranding), 'Step', 'Steps')} {listed(stranding)} {verb(len(stranding), 'raises', 'raise')}"
        yield f"{steps} the bill, by paying for new nodes in place of covered ones."
