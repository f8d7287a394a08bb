"""What Karpenter does if it is left alone, in the words that a plan's screen, page and JSON share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil

from kubectl_consolidate.advice.prevention import prevention_of
from kubectl_consolidate.advice.wording import FixWriter, describe_impact
from kubectl_consolidate.analysis.plan.excess import LowValueMoves
from kubectl_consolidate.analysis.plan.report import Outage, PlanReport, Total, Undoing
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.usage import KINDS_THAT_CHECK_A_CUT
from kubectl_consolidate.findings.budget_gaps import FreezeIncomplete
from kubectl_consolidate.findings.outranking import LaunchRefused
from kubectl_consolidate.playback.launching import Launch
from kubectl_consolidate.playback.loop import Uncertainty
from kubectl_consolidate.playback.plan import LARGE_CLUSTER, Plan, Priced
from kubectl_consolidate.playback.ranges import Range
from kubectl_consolidate.playback.steps import Step
from kubectl_consolidate.report.calming import is_a_saving
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.ranges import about, count_span, money_span
from kubectl_consolidate.text.phrases import counted, listed, named, verb
from kubectl_consolidate.text.units import duration, percent, plural
from kubectl_consolidate.value import Value

_DAY = 86400
_SCHEDULERS = {"least-allocated": "the emptiest", "most-allocated": "the fullest"}
_FINE_PRINT = (
    "The first step uses the cluster exactly as it is.",
    "Every launch and drain succeeds.",
    "Recurring churn, PDBs, budgets and other blockers stay as they are now.",
    "Only the nodes that exist today expire.",
    "The steps are one of the paths that chance allows.",
)


def headline(report: PlanReport, context: Context) -> str:
    before = report.total_before
    scope = f" in NodePool {listed(list(report.pools))}" if report.pools else ""
    if context.source.kind == "none" and before.nodes:
        text = f"Savings and replacements{scope} are unknown, for lack of instance types and prices."
    elif report.shown_steps or report.varies:
        saving = _describe_saving(report, context)
        text = f"{_describe_start(report, context)}, Karpenter {saving}{scope}{_describe_timing(report, context)}."
    else:
        text = f"{_describe_standstill(report)}{scope}: {plural(before.nodes, 'node')}, {cost_of(before, context)}."
    return f"{text} {_describe_outage(report.outage, context)}" if report.outage else text


def _describe_start(report: PlanReport, context: Context) -> str:
    if report.plan.starts_now or report.provisioned or not report.shown_steps:
        return "Left alone"
    _, first = report.shown_steps[0]
    wait = f"From {context.clock(first.not_before)}" if first.not_before else "Once timers and drains end"
    return f"Nothing moves now. {wait}"


def _describe_saving(report: PlanReport, context: Context) -> str:
    savings, steps = report.savings, [step for _, step in report.shown_steps]
    saved = context.paid(savings.median)
    partly = " by the prices that we know" if report.unpriced else ""
    if saved < 0:
        rise = f"adds {about(savings, context)}/month{partly}"
        if not known_sum(each.price for each in report.provisioned).total:
            return rise
        steps_add = known_sum(step.savings for step in steps if not step.stranded).total < 0
        return f"{rise}{', partly' if steps_add else ''} for pending and draining pods"
    if saved > 0 and not report.saving_is_in_doubt:
        share = partly or f" ({percent(saved / context.paid(report.total_before.price))})"
        return f"saves {about(savings, context)}/month{share}"
    if context.paid(savings.high) > 0:
        return f"may save up to {context.monthly(savings.high)}{partly}"
    if any(step.savings is None for step in steps):
        return "changes the cost by an unknown amount"
    return f"saves nothing{partly}"


def _describe_timing(report: PlanReport, context: Context) -> str:
    if not report.plan.finished:
        return f", in its first {plural(len(report.shown_steps), 'step')}"
    if report.mostly_saved_at is None or report.saving_is_in_doubt or report.savings.median.total <= 0:
        return ""
    days = ceil((report.mostly_saved_at - context.now) / _DAY)
    return f", over the next {days:,} days" if days > 1 else ", nearly all today"


def _describe_standstill(report: PlanReport) -> str:
    snapshot = report.snapshot
    if report.is_undecided or snapshot.partial_kinds or snapshot.unreadable.keys() - KINDS_THAT_CHECK_A_CUT:
        return "We find no step"
    only_for_now = report.budget_openings or not report.plan.finished
    if report.provisioned:
        return "Karpenter removes no node now" if only_for_now else "Karpenter will remove no node"
    return "Karpenter starts nothing now" if only_for_now else "Karpenter will do nothing"


def _describe_outage(outage: Outage, context: Context) -> str:
    verbs = ("expires", "expire") if outage.by_expiry else ("is removed", "are removed")
    text = f"But {counted(outage.nodes, 'node', *verbs)} with nowhere for {plural(outage.pods, 'pod')} to go"
    if pools := outage.unready_pools:
        text += f": NodePools {listed(pools)} are not Ready" if pools[1:] else f": NodePool {pools[0]} is not Ready"
    if not outage.price.total:
        return f"{text}."
    return f"{text}. That outage takes {context.monthly(outage.price)} off the bill, which is not counted as saved."


def cost_of(total: Total, context: Context, price: Range[Money] | None = None) -> str:
    """Return what the nodes cost a month. `price` is the range of that, where chance moves it."""
    if total.is_unknown:
        return "unknown cost"
    return f"{money_span(price, context)}/month" if price else context.monthly(total.price)


def describe_totals(report: PlanReport, context: Context) -> str:
    """Return the nodes and the cost before and after, and the evictions. It is empty if nothing moves."""
    before, after = report.total_before, report.total_after
    if context.source.kind == "none" or not (report.shown_steps or report.varies):
        return ""
    nodes = "" if report.varies else f"{before.nodes:,} → {plural(after.nodes, 'node')}, "
    costs = f"{context.column(before.price)} → {cost_of(after, context, report.final_price)}, "
    return f"{nodes}{'' if before.is_unknown else costs}{count_span(report.trials.evictions, 'pod eviction')}."


def describe_baseline(report: PlanReport, baseline: PlanReport, context: Context) -> str:
    """Return where the cluster ends without the what-ifs, and so what they save."""
    effect = report.what_if_effect
    assert effect
    nodes = "" if baseline.varies else f"{plural(baseline.total_after.nodes, 'node')} and "
    ending = f"Without the what-if it ends at {nodes}{cost_of(baseline.total_after, context, baseline.final_price)}"
    saved = context.paid(effect.savings.median)
    if baseline.total_after.is_unknown or report.total_after.is_unknown:
        return f"{ending}."
    if (report.varies or baseline.varies) and not effect.beyond_chance:
        return f"{ending}; chance could explain the difference."
    if saved < 0 and not effect.fewer_unpriced:
        return f"{ending}, so the what-if costs {about(effect.savings, context)}/month more."
    if not effect.like_for_like:
        return f"{ending}; the what-if leaves more pods pending or nodes unpriced, so the costs do not compare."
    return f"{ending}, so the what-if saves {f'{about(effect.savings, context)}/month' if saved else 'nothing'}."


def describe_launches(step: Step) -> str:
    types = Counter(launch.state.instance_type for launch in step.all_launches)
    return ", ".join(name if count == 1 else f"{count} × {name}" for name, count in types.items()) or "-"


def describe_uncertainty(uncertainty: Uncertainty, plan: Plan) -> str:
    first, codes = uncertainty.from_step, ", ".join(sorted(uncertainty.codes))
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


def describe_stall(report: PlanReport, context: Context) -> Iterator[str]:
    for stall in report.engine.sync.lasting[:1]:
        wording = stall.wording(context)
        if not stall.certain:
            yield f"{wording.message} The plan assumes that it is not stalled."
        yield f"To clear the stall, {wording.advice}."


def notes(report: PlanReport, context: Context, *, in_full: bool = True, hints: bool = True) -> Iterator[str]:
    """Yield what else moves the totals.

    Unless `in_full`, what the range already allows for is left out. `hints` say what to type next.
    """
    plan = report.plan
    if in_full or report.saving_is_in_doubt:
        yield from _about_undoings(report)
    yield from _about_commitments(report, context)
    yield from _about_what_stops_it(report, context, hints)
    gaps = [gap for gap in report.budget_gaps if in_full or not isinstance(gap, FreezeIncomplete)]
    yield from (f"{gap.wording(context).title}." for gap in gaps[:2])
    if tradeoff := report.tradeoff:
        yield (
            f"The minimum price improvement avoids {plural(tradeoff.evictions_avoided, 'eviction')} "
            f"and gives up {context.monthly(tradeoff.savings_given_up)}."
        )
    if report.pools and plan.steps:
        yield f"The whole cluster goes from {context.column(plan.price)} to {context.monthly(plan.final_price)}."
    if report.unpriced and context.source.kind != "none":
        yield f"{counted(report.unpriced, 'node', 'has', 'have')} no known price, so totals and order are uncertain."
    if in_full and report.leaving:
        nodes = f"{plural(len(report.leaving), 'node')} already on {verb(len(report.leaving), 'its', 'their')} way out"
        yield f"Not counted: {nodes}, at {_price_of(report.leaving, context)}."
    # Where the plan saves nothing, these nodes explain the headline.
    if report.provisioned and (in_full or report.savings.median.total <= 0):
        nodes = plural(len(report.provisioned), "node")
        yield f"Pending and draining pods add {nodes} at {_price_of(report.provisioned, context)}."


def _price_of(nodes: Sequence[Priced | Launch], context: Context) -> str:
    prices = [each.price for each in nodes]
    return "an unknown price" if None in prices else context.monthly(known_sum(prices))


def _about_undoings(report: PlanReport) -> Iterator[str]:
    if undoings := report.undoings:
        others = f" {counted(len(undoings) - 1, 'other step', 'is', 'are')} at risk too." if undoings[1:] else ""
        yield describe_undoing(max(undoings, key=lambda each: each.undone > 1)) + others
    if report.plan.given_up:
        yield "Karpenter may go on deleting and relaunching that way for ever; the plan stops following it."


def _about_commitments(report: PlanReport, context: Context) -> Iterator[str]:
    saved = report.total_before.price.minus(report.final_price.median)
    if idle := context.idle(saved):
        counts = f"it counts {context.monthly(saved.at_list_price)} as saved, but " if context.amount(saved) > 0 else ""
        yield f"Karpenter does not see commitments: {counts}{idle}."
    stranding = [str(number) for number, step in report.shown_steps if step.savings and step.savings.strands_commitment]
    if stranding:
        steps = f"{verb(len(stranding), 'Step', 'Steps')} {listed(stranding)} {verb(len(stranding), 'raises', 'raise')}"
        yield f"{steps} the bill, by paying for new nodes in place of covered ones."


def _about_what_stops_it(report: PlanReport, context: Context, hints: bool) -> Iterator[str]:
    plan, doubt = report.plan, report.plan.uncertainty
    if stuck := [step for _, step in report.shown_steps if step.held_by]:
        yield (
            f"{counted(len(stuck), 'node', 'expires', 'expire')} but cannot finish draining: "
            f"held by {listed([pod.key for step in stuck for pod in step.held_by], 1)}."
        )
    if unknown := Counter(node.reason for node in report.remaining if node.verdict == "unknown"):
        steps = ""
        if doubt and doubt.from_step <= len(plan.steps):
            steps = f", or go another way from its step {doubt.from_step} on"
        yield (
            f"We cannot decide {plural(unknown.total(), 'remaining node')} ({', '.join(unknown)}), "
            f"so Karpenter may do more{steps}.{' `why` says what is missing.' if hints else ''}"
        )
    elif doubt:
        yield describe_uncertainty(doubt, plan)
    causes = (cause.finding for node in report.remaining for cause in node.causes)
    if refusals := [finding for finding in causes if isinstance(finding, LaunchRefused)]:
        yield (
            f"The plan stops early: {named(refusals[0].over.node_pool)} is over its limit, "
            "so Karpenter cannot launch the replacement that it wants next."
        )
    if times := report.budget_openings:
        longer = " A longer --horizon shows what follows." if hints else ""
        yield (
            f"{counted(len(times), 'node', 'waits', 'wait')} for a budget's schedule, which next opens at "
            f"{context.clock(min(times))}, past the horizon.{longer}"
        )


def describe_excess(excess: LowValueMoves, context: Context) -> str:
    gain = f"only {context.monthly(excess.savings)}" if is_a_saving(excess.savings, context) else "nothing"
    moves = counted(excess.moves, "move", "evicts", "evict")
    return f"In this plan, {moves} {plural(excess.evictions, 'pod')} to save {gain}."


class ComingHarm(Value):
    """A workload that Karpenter's own moves hurt, in words, with the command that prevents it if there is one."""

    workload: Ref
    text: str
    command: str


def coming_harms(report: PlanReport, writer: FixWriter) -> Iterator[ComingHarm]:
    for harm in report.harms:
        (clause,) = describe_impact([harm], certain=report.harms_are_certain)
        text, command = f"{clause}, by {harm.cause}.", ""
        if prevention := prevention_of(harm, report.snapshot, is_named=True):
            advice = prevention.advice
            if prevention.edit:
                wording = writer.word(prevention.edit)
                advice, command = wording.summary, wording.command
            text += f" To prevent it, {advice}."
        yield ComingHarm(harm.workload, text, command)


def assumptions(report: PlanReport, *, fine_print: bool = True) -> Iterator[str]:
    yield (
        f"Assumes that workloads stay as they are for {duration(report.plan.horizon)}, "
        f"and that kube-scheduler favours {_SCHEDULERS[report.snapshot.scheduler]} nodes."
    )
    if report.varies:
        yield f"Ranges come from {plural(len(report.results), 'trial')}, to hold 9 outcomes in 10."
    if fine_print and report.plan.attempts.remembers:
        yield (
            f"Above {LARGE_CLUSTER} nodes, each command ends before the next is decided, and a move that fails "
            "is not tried again until nothing else moves, so Karpenter's later steps can differ."
        )
    if fine_print:
        yield from _FINE_PRINT
