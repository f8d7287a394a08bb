"""The JSON of `plan`."""

from collections.abc import Sequence
from math import ceil

from kubectl_consolidate.advice.merges import Merge
from kubectl_consolidate.advice.picks import FixSearch, PricedFix
from kubectl_consolidate.advice.wording import FixWording, FixWriter
from kubectl_consolidate.analysis.plan.report import PlanReport, Undoing
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.playback.launching import Launch
from kubectl_consolidate.playback.steps import Step
from kubectl_consolidate.report.calming import calming_fields
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.lead import rollout_json
from kubectl_consolidate.report.plan.causes import describe_cause, describe_merge
from kubectl_consolidate.report.plan.changes import (
    joint_summary,
    namespace_of,
    pdbs_that_make_safe,
    worded_alone,
    worded_decisions,
    worded_sequence,
)
from kubectl_consolidate.report.plan.forecast import assumptions, describe_uncertainty, describe_undoing
from kubectl_consolidate.report.ranges import bill_range_json, difference_json, trials_json
from kubectl_consolidate.report.serialiser import Billed, Json, if_set, replacement_fields, time_json
from kubectl_consolidate.report.why.pending import pending_json


def plan_json(report: PlanReport, writer: FixWriter, context: Context) -> Json:
    plan, before, after = report.plan, report.total_before, report.total_after
    undoings = {each.number: each for each in report.undoings}
    ending: Json = {
        "finalPrice": after.price,
        "finalNodeCount": after.nodes,
        "steps": [_step(number, step, undoings.get(number)) for number, step in report.shown_steps],
        "provisioned": [*map(_launch, report.provisioned)] or None,
    }
    if plan.steps and not plan.starts_now:
        # steps[0] is always a command that Karpenter would start now.
        ending = {"finalPrice": before.price, "finalNodeCount": before.nodes, "steps": [], "afterWaiting": ending}
    entries = {
        "price": before.price,
        "nodeCount": before.nodes,
        **ending,
        "finished": plan.finished,
        "horizonSeconds": plan.horizon,
        "scheduler": report.snapshot.scheduler,
        "assumptions": assumptions(report),
        "impact": report.impact,
        **if_set(_remarks(report, writer, context)),
        **(_search(report, report.search, writer) if report.search else {}),
    }
    return context.document("Plan", entries)


def _remarks(report: PlanReport, writer: FixWriter, context: Context) -> Json:
    """Return the entries that are left out unless they have something to say."""
    plan, doubt = report.plan, report.plan.uncertainty
    merges = {"now": report.merges_now, "after-plan": report.merges_after}
    offers = report.excess.offers if report.excess else ()
    return {
        "drift": report.drift and rollout_json(report.drift, writer, context),
        "pending": pending_json(report.pending, writer, context),
        "calming": [calming_fields(offer, writer) | {"weighedOn": "plan"} for offer in offers],
        "range": report.has_trials and trials_json(report.trials),
        "whatIfEffect": report.has_trials and report.what_if_effect and difference_json(report.what_if_effect),
        "bill": _bill(report),
        "nodePools": report.pools,
        "cluster": report.pools and {"price": plan.price, "finalPrice": plan.final_price},
        "unpricedNodes": report.unpriced,
        "stalledBy": plan.stall and {"code": plan.stall.code, "message": plan.stall.wording(context).message},
        "uncertain": doubt
        and {"fromStep": doubt.from_step, "codes": sorted(doubt.codes), "message": describe_uncertainty(doubt, plan)},
        "leaving": [each.state.name for each in report.leaving],
        "pendingPods": [pod.key for pod in plan.pending],
        "outage": report.outage,
        "minPriceImprovement": report.tradeoff,
        "remaining": _remaining(report),
        "repack": report.repack and {"price": report.repack},
        "missedMerges": [_merge(merge, when, context) for when, found in merges.items() for merge in found],
    }


def _bill(report: PlanReport) -> Json | None:
    if (rest := report.plan.bill_without(report.pools)) is None:
        return None
    elsewhere = Money.of(round(rest.in_use, 10))
    return {
        "now": report.total_before.price.plus(elsewhere).total,
        "final": bill_range_json(report.final_price, elsewhere),
        "elsewhere": elsewhere.total,
    }


def _launch(launch: Launch) -> Json:
    state = launch.state
    if launch.replacement:
        return {"node": state.name, **replacement_fields(launch.replacement)}
    return {
        "node": state.name,
        "nodePool": state.pool_name,
        "price": launch.price,
        "instanceTypes": [state.instance_type],
    }


def _step(number: int, step: Step, undoing: Undoing | None) -> Json:
    launches = [*map(_launch, step.launches)]
    optional = {
        "replacement": launches and launches[0],
        "otherReplacements": launches[1:],
        "provisioned": [*map(_launch, step.drain.provisioned)],
        "notBefore": step.not_before and time_json(ceil(step.not_before)),
        "heldBy": [pod.key for pod in step.held_by],
        "likelyUndone": undoing
        and {"trials": undoing.undone, "outOf": undoing.out_of, "message": describe_undoing(undoing)},
    }
    return {
        "step": number,
        "method": step.method,
        "decision": step.decision,
        "nodes": [state.name for state in step.nodes],
        **if_set(optional),
        "savings": Billed(step.savings),
        "podsMoved": len(step.moves),
        "placements": [
            {"pod": pod, "node": node} if node else {"pod": pod, "pending": True}
            for pod, node in sorted(step.moves.items())
        ],
    }


def _remaining(report: PlanReport) -> list[Json]:
    """Return the nodes by the one code that keeps each, with the causes under it. The costliest come first."""
    groups = []
    for code, own in sorted(grouped(report.causes, lambda cause: cause.code).items()):
        traced = [{"message": describe_cause(each), "objects": each.objects, **_nodes(each.nodes)} for each in own]
        names = {node.state.name for each in own for node in each.nodes}
        nodes = [node for node in report.remaining if node.state.name in names]
        groups.append({"code": code, **_nodes(nodes), "causes": traced})
    return sorted(groups, key=lambda group: -group["price"].total)


def _nodes(nodes: Sequence[NodeReport]) -> Json:
    return {
        "price": known_sum(node.price for node in nodes),
        "nodes": [node.state.name for node in nodes],
        "unpricedNodes": sum(node.price is None for node in nodes) or None,
    }


def _merge(merge: Merge, when: str, context: Context) -> Json:
    return {
        "when": when,
        "nodes": [each.name for each in merge.nodes],
        "savings": Billed(merge.decision.savings),
        "cause": merge.cause,
        "spoiledBy": merge.spoiler and merge.spoiler.name,
        "message": describe_merge(merge, context, {}),
        "replacement": merge.decision.replacement and replacement_fields(merge.decision.replacement),
    }


def _search(report: PlanReport, search: FixSearch, writer: FixWriter) -> Json:
    # Like `finalPrice`, each `savings` of `fixes` is that of the one path.
    alone = sorted((fix for fix in search.fixes if fix.on_path.total > 0), key=lambda fix: -fix.on_path.total)
    not_tested = search.count("not-tested")
    candidates = len(search.statuses) - search.count("excluded")
    return {
        "fixes": [_fix(fix, fix.on_path, worded_alone(fix, writer)) | {"savingsRange": fix.savings} for fix in alone],
        "maxRisk": search.max_risk,
        "sequence": [
            priced_json(entry, wordings) | {"total": entry.total, "finalPrice": entry.final_price}
            for entry, wordings in worded_sequence(report, writer)
        ],
        "decisions": [
            priced_json(fix, wordings) | {"safeWith": [*map(writer.word, pdbs_that_make_safe(fix, writer))] or None}
            for fix, wordings in worded_decisions(report, writer)
        ],
        "fixSearch": {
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
        },
    }


def priced_json(fix: PricedFix, wordings: Sequence[FixWording]) -> Json:
    return {"fix": _fix(fix, fix.savings.median, wordings), "savings": Billed(fix.savings), "evictions": fix.evictions}


def _fix(fix: PricedFix, savings: Money, wordings: Sequence[FixWording]) -> Json:
    commands = [wording.command for wording in wordings]
    return {
        "summary": joint_summary(wordings),
        "command": " && ".join(commands) if all(commands) else None,
        "savings": Billed(savings),
        "riskLevel": fix.risk.level,
        "impact": fix.risk.impact,
        "basis": "replayed" if fix.replayed else "after-plan",
        "nodes": fix.nodes,
        "namespace": namespace_of(fix),
        "changes": wordings,
    }
