"""The JSON of `diff`."""

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.diff.command import DiffReport, Harm, SideTotals
from kubectl_consolidate.analysis.diff.cost_split import CostSplit
from kubectl_consolidate.findings.base import Wording
from kubectl_consolidate.findings.effects import DriftedNodes, Effect
from kubectl_consolidate.report.context import Context, Json, time_json
from kubectl_consolidate.report.fix_json import fix_json
from kubectl_consolidate.report.ranges import difference_json, trials_json


def diff_document(report: DiffReport, fixes: FixWriter, context: Context) -> Json:
    document = {
        **context.header("Diff"),
        "before": _side(report.before, context),
        "after": _side(report.after, context),
        "difference": difference_json(report.difference, context),
        "harms": [_harm(harm, fixes, context) for harm in report.harms],
        "gains": [_effect(gain, gain.as_gain(context), context) for gain in report.gains],
        "unchanged": report.unchanged,
    }
    if report.split:
        old = fixes.on(report.before.snapshot)
        document["costChange"] = _split(report.split, context)
        document["oldFixes"] = [
            {
                "status": fix.status,
                "inSequence": fix.in_sequence,
                "savings": context.amount(fix.savings),
                "changes": [fix_json(old.word(change)) for change in fix.changes],
            }
            for fix in report.old_fixes
        ]
    return document


def _side(side: SideTotals, context: Context) -> Json:
    return {
        "evaluatedAt": time_json(side.snapshot.now),
        "nodes": side.nodes,
        "price": context.amount(side.price),
        "range": trials_json(side.trials, context),
    }


def _effect(effect: Effect, wording: Wording, context: Context) -> Json:
    return {
        "code": effect.code,
        "message": wording.message,
        "objects": [str(ref) for ref in effect.objects],
        "nodes": list(effect.nodes),
        "price": context.amount(effect.price),
        "pods": effect.pods,
    }


def _harm(harm: Harm, fixes: FixWriter, context: Context) -> Json:
    effect = harm.effect
    wording = effect.as_harm(context)
    fields = {**_effect(effect, wording, context), "allowed": harm.allowed}
    if isinstance(effect, DriftedNodes):
        fields["heldNodes"] = effect.held_nodes
        fields["strandedNodes"] = list(effect.stranded)
        fields["heldBy"] = [{"node": each.node, "code": each.code, "object": str(each.by)} for each in effect.held]
    if harm.fix:
        fields["fix"] = fix_json(fixes.word(harm.fix))
    elif wording.advice:
        fields["fix"] = {"summary": str(wording.advice)}
    return fields


def _split(split: CostSplit, context: Context) -> Json:
    return {
        "workloads": context.amount(split.workloads),
        "prices": context.amount(split.prices),
        "packing": context.amount(split.packing),
        "byWorkload": [{"workload": str(ref), "change": context.amount(amount)} for ref, amount in split.by_workload],
    }
