"""The JSON of `why`."""

from kubectl_consolidate.advice.near_misses import NearMiss
from kubectl_consolidate.advice.offers import Cause, Fix, Outcome
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWriter, InOrder
from kubectl_consolidate.analysis.why.command import Answer, WhyReport
from kubectl_consolidate.analysis.why.departures import Departure
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.report.churn.resets import forecast_json, history_json, last_reset_json
from kubectl_consolidate.report.context import Context, Json, time_json
from kubectl_consolidate.report.fix_json import fix_json
from kubectl_consolidate.report.why.fixes import CLEARED_EARLIER
from kubectl_consolidate.report.why.pending import pending_json
from kubectl_consolidate.scheduling.simulation import Simulation
from kubectl_consolidate.value import replace


def node_json(state: NodeState) -> Json:
    fields = {
        "node": state.node and state.name,
        "nodeClaim": state.claim and state.claim.name,
        "nodePool": state.pool_name,
        "instanceType": state.instance_type,
        "capacityType": state.capacity_type,
        "zone": state.zone,
    }
    return {key: value for key, value in fields.items() if value}


def replacement_json(replacement: Replacement, context: Context) -> Json:
    offering, money = replacement.launched[1], replacement.money
    return {
        "nodePool": replacement.node.template.pool.name,
        **({} if money is None else {"price": context.amount(money)}),
        "capacityType": offering.key.capacity_type,
        "zone": offering.key.zone,
        "instanceTypes": replacement.instance_types,
    }


def placements_json(simulation: Simulation | None) -> list[Json]:
    if simulation is None:
        return []
    placements = [
        {"pod": queued.pod.key, "node": host.state.name}
        for queued, host in simulation.placed
        if queued.origin == "candidate"
    ]
    placements += (
        {"pod": queued.pod.key}
        for node in simulation.new_nodes
        for queued in node.queued_pods
        if queued.origin == "candidate"
    )
    return sorted(placements, key=lambda placement: placement["pod"])


def why_json(why: WhyReport, context: Context) -> Json:
    writer = FixWriter(why.snapshot, context.kubectl_flags, why.rater)
    pending = {"pending": pending_json(why.pending, writer, context)} if why.pending else {}
    return {**context.header("NodeReportList"), "items": why.convert(ItemJson(writer, context).item), **pending}


class ItemJson:
    """Turns the answer for one node into JSON."""

    def __init__(self, fixes: FixWriter, context: Context) -> None:
        self._fixes = fixes
        self._context = context

    def item(self, report: Answer) -> Json:
        context, commands = self._context, InOrder(self._fixes)
        if isinstance(report, Departure):
            name = {"node" if report.kind == "Node" else "nodeClaim": report.name}
            return {
                **name,
                "verdict": "gone",
                "reason": report.finding.code,
                "findings": [self.finding(Cause(report.finding), commands)],
            }
        item = node_json(report.state)
        if report.price is not None:
            item["price"] = context.amount(report.price)
            if report.price.is_estimate:
                item["priceIsEstimate"] = True
        item |= {"verdict": report.verdict, "reason": report.reason}
        if report.overridden_by:
            item["overriddenBy"] = report.overridden_by
        item["findings"] = [self.finding(cause, commands) for cause in report.causes]
        if report.state.claim:
            item["consolidatable"] = self._consolidatable(report)
        if report.outcome and report.blockers:
            decision = report.outcome.decision
            item["ifUnblocked"] = {
                "verdict": decision.verdict,
                "reason": decision.reason,
                "findings": [self.finding(cause, commands) for cause in report.outcome.causes],
                **self._outcome(report.outcome),
            }
        elif report.outcome:
            item |= self._outcome(report.outcome)
        if said := report.last_event:
            event = said.event
            item["karpenterSaid"] = {
                "reason": event.reason,
                "message": event.message,
                "time": format_time(event.last_at),
                "agreement": said.agreement,
            }
        return item

    def finding(self, cause: Cause, commands: InOrder) -> Json:
        finding = cause.finding
        wording = finding.wording(self._context)
        document = {
            "code": finding.code,
            "message": wording.message,
            "objects": [str(ref) for ref in finding.objects],
            "clears": finding.clears,
            "details": self._context.data(finding),
        }
        fixes = self._fixes_of(cause, str(wording.advice), commands)
        if fixes:
            document["fix"] = fixes[0]
        if fixes[1:]:
            document["otherFixes"] = fixes[1:]
        return document

    def _fixes_of(self, cause: Cause, advice: str, commands: InOrder) -> list[Json]:
        if cause.cleared_earlier:
            return [{"summary": CLEARED_EARLIER}]
        fixes = [self._fix(fix, cause, commands) for fix in cause.fixes]
        if cause.first_edit:
            commands.paste(cause.first_edit)
        if cause.waiting_clears:
            waiting = {"summary": advice or "wait", "kind": "wait", "riskLevel": RiskLevel.NONE.word}
            return [self._context.data(waiting | {"until": time_json(cause.wait_ends_at)}), *fixes]
        if cause.advice_leads:
            return [{"summary": advice, "riskLevel": RiskLevel.NONE.word}, *fixes]
        return [{"summary": advice}] if advice and not fixes else fixes

    def _fix(self, fix: Fix, cause: Cause, commands: InOrder) -> Json:
        wording = commands.word(fix.change, fix.impact)
        if wording is None:
            wording = replace(commands.alone.word(fix.change, fix.impact), command="")
        document: Json = fix_json(wording) | self._context.data({"nodesFreed": fix.nodes_freed})
        if result := fix.result:
            until = cause.wait_ends_at if cause.waiting_clears and result.gains else None
            consequences = {
                "savingsWithLuck": result.with_luck and self._context.amount(result.with_luck),
                "extraNodes": result.extra_nodes,
                "newPodsPending": result.pods_left_pending,
                "nodesDrifted": result.nodes_drifted,
                "savesUntil": time_json(until),
            }
            document["result"] = self._context.data(result.outcome) | self._context.bill_json(result.outcome.savings)
            document["result"] |= {key: value for key, value in consequences.items() if value}
        return document

    def _consolidatable(self, report: NodeReport) -> Json:
        state, timer = report.state, report.timer
        assert state.claim
        document: Json = self._context.data(
            {
                "marked": state.marked_consolidatable,
                "markedAt": time_json(timer.marked_at),
                "consolidateAfterSeconds": timer.consolidate_after,
                "lastPodEventTime": state.claim.last_pod_event_at and format_time(state.claim.last_pod_event_at),
                "eligibleAt": time_json(timer.ends_at),
            }
        )
        if reset := timer.last_reset:
            document["lastResetBy"] = last_reset_json(reset)
        if report.forecast and (report.forecast.recurring or not state.marked_consolidatable):
            document |= history_json(timer.history) | {"forecast": forecast_json(report.forecast)}
        return document

    def _outcome(self, outcome: Outcome) -> Json:
        decision, context = outcome.decision, self._context
        document: Json = {}
        if decision.savings is not None:
            document |= {"savings": context.amount(decision.savings), **context.bill_json(decision.savings)}
            if decision.savings.is_estimate:
                document["savingsIsEstimate"] = True
        if decision.moves:
            document["placements"] = placements_json(decision.simulation)
        if decision.replacement:
            document["replacement"] = replacement_json(decision.replacement, context)
        if outcome.near_misses:
            document["nearMisses"] = [
                context.data(_near_miss(miss)) | context.bill_json(miss.savings) for miss in outcome.near_misses
            ]
        return document


def _near_miss(miss: NearMiss) -> Json:
    memory = miss.instance_type.memory if "memory" in miss.short_by else None
    return {
        "instanceType": miss.instance_type.name,
        "price": miss.price,
        "savings": miss.savings,
        "cause": miss.cause,
        "shortBy": miss.short_by or None,
        "needed": miss.needed if miss.short_by else None,
        "memory": memory
        and {
            "nominal": memory.nominal,
            "firmware": memory.firmware,
            "vmOverhead": memory.vm_overhead,
            "kubeReserved": memory.kube_reserved,
            "systemReserved": memory.system_reserved,
            "eviction": memory.eviction,
            "discovered": memory.discovered,
            "allocatable": miss.instance_type.allocatable["memory"],
        },
        "requirement": miss.key or None,
        "launchPrice": miss.launch_price,
        "keptBy": miss.kept_by,
        "pickedByCapacity": miss.picked_by_ec2 or None,
    }
