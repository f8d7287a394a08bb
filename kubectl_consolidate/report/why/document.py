"""The JSON of `why`."""

from collections.abc import Sequence

from kubectl_consolidate.advice.near_misses import NearMiss
from kubectl_consolidate.advice.offers import Cause, Fix, Outcome
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWriter, InOrder
from kubectl_consolidate.analysis.why.command import Answer, WhyReport
from kubectl_consolidate.analysis.why.explanations import hosts_of
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.lifecycle import Gone
from kubectl_consolidate.report.churn.timeline import forecast_json, history_json, last_reset_json
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.serialiser import (
    Billed,
    Json,
    fields_of,
    finding_fields,
    fix_fields,
    if_set,
    replacement_fields,
    time_json,
)
from kubectl_consolidate.report.why.fixes import CLEARED_EARLIER
from kubectl_consolidate.report.why.pending import pending_json
from kubectl_consolidate.value import Value, replace


def why_json(why: WhyReport, context: Context) -> Json:
    writer = FixWriter(why.snapshot, context.kubectl_flags, why.analyzer.offers.rater)
    # Each item is converted where it is worked out, which may be in another process.
    items = why.convert(lambda answer: context.data(_Item(InOrder(writer), context).of(answer)))
    pending = if_set({"pending": pending_json(why.pending, writer, context)})
    return {**context.header("NodeReportList"), "items": items, **context.data(pending)}


def node_json(state: NodeState) -> Json:
    fields = {
        "node": state.node and state.name,
        "nodeClaim": state.claim and state.claim.name,
        "nodePool": state.pool_name,
        "instanceType": state.instance_type,
        "capacityType": state.capacity_type,
        "zone": state.zone,
    }
    return if_set(fields)


class _Item(Value):
    """Words the answer for one node, with commands that can be pasted in order."""

    commands: InOrder
    context: Context

    def of(self, answer: Answer) -> Json:
        if isinstance(answer, Gone):
            name = {"node" if answer.node.kind == "Node" else "nodeClaim": answer.node.name}
            return {**name, **self._verdict("gone", [Cause(answer)])}
        item = {
            **node_json(answer.state),
            **if_set({"price": answer.price, "priceIsEstimate": answer.price and answer.price.is_estimate}),
            **self._verdict(answer.verdict, answer.causes, answer.overriding),
            "consolidatable": _consolidatable(answer),
        }
        if (outcome := answer.outcome) and answer.blockers:
            item["ifUnblocked"] = self._verdict(outcome.decision.verdict, outcome.causes) | self._outcome(outcome)
        elif outcome:
            item |= self._outcome(outcome)
        if said := answer.last_event:
            item["karpenterSaid"] = {
                "reason": said.event.reason,
                "message": said.event.message,
                "time": time_json(said.event.last_at),
                "agreement": said.agreement,
            }
        return item

    def _verdict(self, verdict: str, causes: Sequence[Cause], overriding: Finding | None = None) -> Json:
        return {
            "verdict": verdict,
            "reason": causes[0].finding.code,
            "overriddenBy": overriding and overriding.code,
            "findings": [self._finding(cause) for cause in causes],
        }

    def _finding(self, cause: Cause) -> Json:
        wording = cause.finding.wording(self.context)
        return finding_fields(cause.finding, wording.message, self._fixes(cause, str(wording.advice)))

    def _fixes(self, cause: Cause, advice: str) -> list[Json]:
        if cause.cleared_earlier:
            return [{"summary": CLEARED_EARLIER}]
        fixes = [self._fix(fix, cause) for fix in cause.fixes]
        if cause.first_edit:
            self.commands.paste(cause.first_edit)
        if cause.waiting_clears:
            until = time_json(cause.wait_ends_at)
            return [{"summary": advice or "wait", "kind": "wait", "riskLevel": RiskLevel.NONE, "until": until}, *fixes]
        if cause.advice_leads:
            return [{"summary": advice, "riskLevel": RiskLevel.NONE}, *fixes]
        return [{"summary": advice}] if advice and not fixes else fixes

    def _fix(self, fix: Fix, cause: Cause) -> Json:
        wording = self.commands.word(fix.change, fix.impact)
        if wording is None:
            wording = replace(self.commands.alone.word(fix.change, fix.impact), command="")
        entries = fix_fields(wording) | {"nodesFreed": fix.nodes_freed}
        if result := fix.result:
            consequences = {
                "savings": Billed(result.outcome.savings),
                "savingsWithLuck": result.with_luck,
                "extraNodes": result.extra_nodes,
                "newPodsPending": result.pods_left_pending,
                "nodesDrifted": result.nodes_drifted,
                "savesUntil": cause.waiting_clears and result.gains and time_json(cause.wait_ends_at),
            }
            entries["result"] = fields_of(result.outcome) | if_set(consequences)
        return entries

    def _outcome(self, outcome: Outcome) -> Json:
        decision = outcome.decision
        hosts = sorted(hosts_of(decision).items()) if decision.moves else None
        return {
            "savings": Billed(decision.savings),
            **if_set({"savingsIsEstimate": decision.savings and decision.savings.is_estimate}),
            "placements": hosts and [{"pod": pod, "node": node} for pod, node in hosts],
            "replacement": decision.replacement and replacement_fields(decision.replacement),
            "nearMisses": [_near_miss(miss) for miss in outcome.near_misses] or None,
        }


def _consolidatable(report: NodeReport) -> Json | None:
    state, timer, forecast = report.state, report.timer, report.forecast
    if state.claim is None:
        return None
    entries: Json = {
        "marked": state.marked_consolidatable,
        "markedAt": time_json(timer.marked_at),
        "consolidateAfterSeconds": timer.consolidate_after,
        "lastPodEventTime": time_json(state.claim.last_pod_event_at),
        "eligibleAt": time_json(timer.ends_at),
        "lastResetBy": timer.last_reset and last_reset_json(timer.last_reset),
    }
    if forecast and (forecast.recurring or not state.marked_consolidatable):
        entries |= history_json(timer.history) | {"forecast": forecast_json(forecast)}
    return entries


def _near_miss(miss: NearMiss) -> Json:
    memory = miss.instance_type.memory if "memory" in miss.short_by else None
    return {
        "instanceType": miss.instance_type.name,
        "price": miss.price,
        "savings": Billed(miss.savings),
        "cause": miss.cause,
        "shortBy": miss.short_by or None,
        "needed": miss.needed if miss.short_by else None,
        "memory": memory and fields_of(memory) | {"allocatable": miss.instance_type.allocatable["memory"]},
        "requirement": miss.key or None,
        "launchPrice": miss.launch_price,
        "keptBy": miss.kept_by,
        "pickedByCapacity": miss.picked_by_ec2 or None,
    }
