"""The JSON of `diff`."""

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.diff.command import DiffReport, Harm, SideTotals
from kubectl_consolidate.analysis.diff.cost_split import CostSplit
from kubectl_consolidate.findings.base import Wording
from kubectl_consolidate.findings.effects import DriftedNodes, Effect
from kubectl_consolidate.report.context import Context, Json, time_json
from kubectl_consolidate.report.fix_json import fix_json, impact_json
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
        "notChecked": [
            {
                "code": each.reason.code,
                "message": each.reason.text,
                "objects": [str(ref) for ref in each.reason.objects],
                "allowed": each.allowed,
            }
            for each in report.not_checked
        ],
        "ruleChanges": [
            {"rule": each.rule, "before": _rule(each.before), "after": _rule(each.after), "nodes": list(each.nodes)}
            for each in report.rule_changes
        ],
    }
    if evictions := report.evictions:
        document["evictions"] = {"low": evictions.low, "median": evictions.median, "high": evictions.high}
        document["restarts"] = report.restarts
        document["impact"] = impact_json(report.impact)
        document["objects"] = [{"object": str(ref), "status": entry} for ref, entry in report.objects.items()]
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


def _rule(value: object) -> object:
    return sorted(value) if isinstance(value, frozenset) else value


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
