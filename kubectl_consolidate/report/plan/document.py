"""The JSON of `plan`."""

from collections.abc import Sequence
from math import ceil

from kubectl_consolidate.advice.merges import Merge
from kubectl_consolidate.advice.picks import FixAlone, PricedFix, SequenceEntry
from kubectl_consolidate.advice.wording import FixWording, FixWriter, word_in_order
from kubectl_consolidate.analysis.plan.causes import RemainingCause
from kubectl_consolidate.analysis.plan.report import PlanReport, Undoing
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.playback.launching import Launch
from kubectl_consolidate.playback.steps import Step
from kubectl_consolidate.report.context import Context, Json, time_json
from kubectl_consolidate.report.fix_json import fix_json, impact_json
from kubectl_consolidate.report.lead import rollout_json
from kubectl_consolidate.report.plan.causes import describe_cause
from kubectl_consolidate.report.plan.excess import excess_json
from kubectl_consolidate.report.plan.sequence import pdbs_that_make_safe, worded_decisions, worded_sequence
from kubectl_consolidate.report.plan.view import (
    assumptions,
    describe_merge,
    describe_uncertainty,
    describe_undoing,
    namespace_of,
)
from kubectl_consolidate.report.ranges import (
    bill_range_json,
    difference_json,
    money_range_json,
    savings_json,
    trials_json,
)
from kubectl_consolidate.report.why.document import replacement_json
from kubectl_consolidate.report.why.pending import pending_json


def plan_json(report: PlanReport, fixes: FixWriter, context: Context) -> Json:
    plan = report.plan
    before, after = report.total_before, report.total_after
    undoings = {each.number: each for each in report.undoings}
    ending: Json = {
        "finalPrice": context.amount(after.price),
        "finalNodeCount": after.nodes,
        "steps": [_step(number, step, undoings.get(number), context) for number, step in report.shown_steps],
    }
    if provisioned := [_launch(each, context) for each in plan.provisioned if report.shows(each.state)]:
        ending["provisioned"] = provisioned
    price = context.amount(before.price)
    if plan.steps and not plan.starts_now:
        # steps[0] is always a command that Karpenter would start now.
        ending = {"finalPrice": price, "finalNodeCount": before.nodes, "steps": [], "afterWaiting": ending}
    return {
        **context.header("Plan"),
        "price": price,
        "nodeCount": before.nodes,
        **ending,
        "finished": plan.finished,
        "horizonSeconds": plan.horizon,
        "scheduler": report.snapshot.scheduler,
        "assumptions": assumptions(report),
        "impact": impact_json(report.impact),
        **({"drift": rollout_json(report.drift, fixes, context)} if report.drift else {}),
        **_remarks(report, max(before.unpriced, after.unpriced), context),
        **_aftermath(report, fixes, context),
        **({"calming": excess_json(report.excess, fixes, context)} if report.excess else {}),
    }


def _remarks(report: PlanReport, unpriced: int, context: Context) -> Json:
    plan, tradeoff = report.plan, report.tradeoff
    whole_cluster = {"price": plan.price, "finalPrice": plan.final_price}
    optional = {
        "range": report.trials and trials_json(report.trials, context),
        "whatIfEffect": report.what_if_effect and difference_json(report.what_if_effect, context),
        "bill": _bill(report),
        "nodePools": list(report.pools),
        "cluster": context.data(whole_cluster) if report.pools else None,
        "unpricedNodes": unpriced,
        "stalledBy": plan.stall and {"code": plan.stall.code, "message": plan.stall.wording(context).message},
        "uncertain": plan.uncertainty
        and {
            "fromStep": plan.uncertainty.from_step,
            "codes": sorted(plan.uncertainty.codes),
            "message": describe_uncertainty(plan),
        },
        "leaving": [each.state.name for each in plan.leaving if report.shows(each.state)],
        "pendingPods": [pod.key for pod in plan.pending],
        "outage": report.outage
        and {"nodes": report.outage.nodes, "pods": report.outage.pods, "price": context.amount(report.outage.price)},
        "minPriceImprovement": tradeoff
        and {
            "evictionsAvoided": tradeoff.evictions_avoided,
            "savingsGivenUp": context.amount(tradeoff.savings_given_up),
        },
    }
    return {key: value for key, value in optional.items() if value}


def _bill(report: PlanReport) -> Json | None:
    if (rest := report.plan.bill_without(report.pools)) is None:
        return None
    elsewhere = Money.of(round(rest.in_use, 10))
    return {
        "now": report.total_before.price.plus(elsewhere).total,
        "final": bill_range_json(report.final_price, elsewhere),
        "elsewhere": elsewhere.total,
    }


def _aftermath(report: PlanReport, fixes: FixWriter, context: Context) -> Json:
    document: Json = {}
    if report.pending:
        document["pending"] = pending_json(report.pending, fixes, context)
    if report.remaining:
        document["remaining"] = [
            {
                "code": code,
                **_nodes(reports, context),
                "causes": [_cause(cause, context) for cause in report.causes if cause.code == code],
            }
            for code, reports in report.remaining_by_cause()
        ]
    if report.repack is not None:
        document["repack"] = {"price": context.amount(report.repack)}
    merges = [_merge(each, "now", context) for each in report.merges_now]
    if merges := merges + [_merge(each, "after-plan", context) for each in report.merges_after]:
        document["missedMerges"] = merges
    if search := report.search:
        document["fixes"] = _fixes_alone(search.fixes, fixes, context)
        document["maxRisk"] = search.max_risk.word
        document["sequence"] = [_entry(entry, wordings, context) for entry, wordings in worded_sequence(report, fixes)]
        document["decisions"] = [
            _decision(fix, wordings, fixes, context) for fix, wordings in worded_decisions(report, fixes)
        ]
        not_tested = search.count("not-tested")
        candidates = len(search.statuses) - search.count("excluded")
        document["fixSearch"] = {
            "chosen": search.count("chosen"),
            "noGain": search.count("no-gain"),
            "notTested": not_tested,
            "excluded": search.count("excluded"),
            "tried": candidates - not_tested,
            "candidates": candidates,
            "simulations": search.simulations,
            "withinChance": search.within_chance,
            "cutShort": not_tested > 0,
            "mergesCutShort": report.merges_cut_short,
        }
    return document


def _launch(launch: Launch, context: Context) -> Json:
    state = launch.state
    if launch.replacement:
        return {"node": state.name, **replacement_json(launch.replacement, context)}
    like_for_like = {"nodePool": state.pool_name, "price": launch.price, "instanceTypes": [state.instance_type]}
    return {"node": state.name, **context.data(like_for_like)}


def _step(number: int, step: Step, undoing: Undoing | None, context: Context) -> Json:
    launches = [_launch(launch, context) for launch in step.launches]
    document: Json = {
        "step": number,
        "method": step.method,
        "decision": step.decision,
        "nodes": [state.name for state in step.nodes],
    }
    if launches:
        document["replacement"] = launches[0]
    if launches[1:]:
        document["otherReplacements"] = launches[1:]
    if step.drain.provisioned:
        document["provisioned"] = [_launch(launch, context) for launch in step.drain.provisioned]
    if step.not_before is not None:
        document["notBefore"] = time_json(ceil(step.not_before))
    if step.held_by:
        document["heldBy"] = [pod.key for pod in step.held_by]
    if undoing:
        message = describe_undoing(undoing)
        document["likelyUndone"] = {"trials": undoing.undone, "outOf": undoing.out_of, "message": message}
    if step.savings is not None:
        document |= {"savings": context.amount(step.savings), **context.bill_json(step.savings)}
    document["podsMoved"] = len(step.moves)
    document["placements"] = [
        {"pod": pod, "node": node} if node else {"pod": pod, "pending": True}
        for pod, node in sorted(step.moves.items())
    ]
    return document


def _cause(cause: RemainingCause, context: Context) -> Json:
    objects = [str(ref) for ref in cause.objects]
    return {"message": describe_cause(cause), "objects": objects, **_nodes(cause.nodes, context)}


def _nodes(reports: Sequence[NodeReport], context: Context) -> Json:
    price = context.amount(known_sum(node.price for node in reports))
    unpriced = sum(node.price is None for node in reports)
    group: Json = {"price": price, "nodes": [node.state.name for node in reports]}
    return group | ({"unpricedNodes": unpriced} if unpriced else {})


def _merge(merge: Merge, when: str, context: Context) -> Json:
    decision = merge.decision
    document: Json = context.data(
        {
            "when": when,
            "nodes": [each.name for each in merge.nodes],
            "savings": decision.savings,
            **context.bill_json(decision.savings),
            "cause": merge.cause,
            "spoiledBy": merge.spoiler and merge.spoiler.name,
            "message": describe_merge(merge, context),
        }
    )
    return document | ({"replacement": replacement_json(decision.replacement, context)} if decision.replacement else {})


def _fixes_alone(fixes: Sequence[FixAlone], writer: FixWriter, context: Context) -> list[Json]:
    """Like `finalPrice`, each `savings` is that of the one path."""
    on_path = sorted((fix for fix in fixes if fix.on_path.total > 0), key=lambda fix: -round(fix.on_path.total, 9))
    return [
        _fix(fix, fix.on_path, word_in_order(writer, fix.changes, fix.risk.impact), context)
        | {"savingsRange": money_range_json(fix.savings, context)}
        for fix in on_path
    ]


def _entry(entry: SequenceEntry, wordings: Sequence[FixWording], context: Context) -> Json:
    return {
        **priced_json(entry, wordings, context),
        "total": context.amount(entry.total),
        "finalPrice": money_range_json(entry.final_price, context),
    }


def _decision(fix: PricedFix, wordings: Sequence[FixWording], writer: FixWriter, context: Context) -> Json:
    pdbs = [fix_json(writer.word(pdb)) for pdb in pdbs_that_make_safe(fix, writer)]
    return priced_json(fix, wordings, context) | ({"safeWith": pdbs} if pdbs else {})


def priced_json(fix: PricedFix, wordings: Sequence[FixWording], context: Context) -> Json:
    return {
        "fix": _fix(fix, fix.savings.median, wordings, context),
        **savings_json(fix.savings, context),
        "evictions": {"low": fix.evictions.low, "median": fix.evictions.median, "high": fix.evictions.high},
    }


def _fix(fix: PricedFix, savings: Money, wordings: Sequence[FixWording], context: Context) -> Json:
    commands = [wording.command for wording in wordings]
    return {
        "summary": ", and ".join(wording.summary for wording in wordings),
        **({"command": " && ".join(commands)} if all(commands) else {}),
        "savings": context.amount(savings),
        **context.bill_json(savings),
        "riskLevel": fix.risk.level.word,
        "impact": impact_json(fix.risk.impact),
        "basis": "replayed" if fix.replayed else "after-plan",
        "nodes": fix.nodes,
        "namespace": namespace_of(fix),
        "changes": [fix_json(wording) for wording in wordings],
    }
