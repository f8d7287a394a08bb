"""The screen for one node: the answer first, then each cause with its fix."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from kubectl_consolidate.analysis.why.departures import Departure
from kubectl_consolidate.analysis.why.explanations import outcome_data
from kubectl_consolidate.analysis.why.reports import Cause, Fix, NodeAnalyzer, NodeReport, Outcome
from kubectl_consolidate.cluster.meta import true_since
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.findings.phrases import listed, verb
from kubectl_consolidate.findings.units import percent, plural
from kubectl_consolidate.report.churn.timeline import describe_reset, show_churn, show_recurring_churn_briefly
from kubectl_consolidate.report.codes import CODES
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.fixes import FixWriter
from kubectl_consolidate.report.terminal import Screen, Span
from kubectl_consolidate.report.why.near_misses import CLOSE, show_near_misses
from kubectl_consolidate.report.why.phrases import (
    VERDICT_STYLES,
    describe_verdict,
    show_fix_steps,
    summary_of,
    usage_of,
)
from kubectl_consolidate.report.wording import word
from kubectl_consolidate.report.wording.base import outcome_phrase
from kubectl_consolidate.report.wording.refusals import describe_pools, describe_refused

_BULLETS = {"delete": "✓", "replace": "✓", "keep": "✗", "blocked": "✗", "unknown": "?", "outranks": "!"}
_AGREEMENTS = {"agrees": " We agree.", "outdated": " That no longer applies.", "not-comparable": ""}
_LEADS = {
    "Drifted": ("GOES ANYWAY", "it has drifted"),
    "Expiring": ("GOES ANYWAY", "it is about to expire"),
    "ClusterNotSynced": ("STALLED", "Karpenter disrupts no node in this cluster"),
    "LaunchRefused": ("STALLED", "Karpenter cannot launch a replacement"),
    "NotActedOn": ("NOT ACTED ON", "it could go, and has long been Consolidatable"),
}
_MAY_STILL_MERGE = ("NoCheaperReplacement", "SpotToSpotTooFewOptions")
# Fixes that cannot be undone, or that reach beyond the node.
_RISKY = ("claim-delete", "pdb-delete", "gate", "vm-overhead", "preference-policy")
# Karpenter's own details at the end of a message: `(PodDisruptionBudget=[shop/api])`.
_TRAILING_FIELDS = re.compile(r" \(\w+=[^()]*\)$")
# Of a terminal's 24 rows, the rest are for the statement of how we know.
_ROOM = 22
_INDENT = 4
# Unless the output is wide.
_ROWS = 3
_FIXES = 2


class NodeScreen:
    def __init__(self, screen: Screen, analyzer: NodeAnalyzer, context: Context) -> None:
        self._screen = screen
        self._analyst = analyzer
        self._context = context
        self._fixes = FixWriter(analyzer.engine, context.kubectl_flags)
        # How the last node was made to fit: without asides, and then without blank lines.
        self._terse = self.tight = False

    def show(self, report: NodeReport | Departure, before: NodeReport | None = None) -> None:
        screen = self._screen
        if isinstance(report, Departure):
            screen.line(Span(report.name, "bold"))
            screen.text(Span("GONE. ", "bold"), word(report.finding, self._context).message)
            return
        for layout in ((False, False), (True, False), (True, True)):
            self._screen, (self._terse, self.tight) = screen.trial(), layout
            self._show_node(report, before)
            if screen.wide or self._screen.height <= _ROOM:
                break
        self._screen = screen
        self._show_node(report, before)

    def _gap(self) -> None:
        if not self.tight:
            self._screen.blank()

    def _show_node(self, report: NodeReport, before: NodeReport | None) -> None:
        screen = self._screen
        self._show_identity(report)
        leading = next((each for each in report.causes if each.finding.code == report.overridden_by), report.influence)
        if report.overridden_by:
            label, phrase = _LEADS[report.overridden_by]
            if leading and (provider := leading.finding.details.get("provider")):
                phrase = f"Karpenter disrupts no node of {provider}"
            screen.text(Span(label, "warn"), f": {phrase}. That aside:")
        screen.text(*self._headline(report))
        if before:
            screen.text(f"Without the what-if: {describe_verdict(before, self._context)}.", style="dim")
        if report.state.claim:
            screen.text(f"Consolidatable: {self._mark(report)}")
        for cause in sorted(report.causes, key=lambda cause: cause is not leading):
            # A nomination adds nothing to a node that stays anyway.
            if screen.wide or cause.finding.code != "LikelyNominated" or report.verdict in ("delete", "replace"):
                upstaged = report.influence is not None and cause is report.causes[0] and self._terse
                self._show_cause(cause, report, brief=upstaged)
        if report.blockers and report.outcome and (screen.wide or not report.outcome.decision.moves):
            self._gap()
            screen.line("Once unblocked:", style="bold")
            for cause in report.outcome.causes if screen.wide else report.outcome.causes[:1]:
                self._show_cause(cause, report, brief=not screen.wide)
        if report.reason in _MAY_STILL_MERGE and not self._terse and len(self._context.snapshot.claims) > 1:
            self._gap()
            screen.text("That is for this node alone. `plan` shows whether it can merge with others.", style="dim")
        if (said := report.said) and said.agreement != "disagrees":
            self._gap()
            message = said.event.message.rstrip(". ")
            message = message if screen.wide else _TRAILING_FIELDS.sub("", message)
            age = self._context.since(said.event.last_at)
            screen.text(f"Karpenter last said ({age} ago): {message}.{_AGREEMENTS[said.agreement]}", hang=2)

    def _show_identity(self, report: NodeReport) -> None:
        state = report.state
        facts = [f"{state.instance_type} {state.capacity_type}".strip()]
        facts += [self._context.monthly(report.price)] if report.price else []
        usage = usage_of(state, self._analyst.engine.rules)
        facts += [" ".join(f"{name[:3]} {percent(share)}" for name, share in usage.items())]
        details = "  ".join(filter(None, facts))
        if len(state.name) + 2 + len(details) <= self._screen.width:
            self._screen.line(Span(state.name, "bold"), f"  {details}")
        else:
            self._screen.line(state.name, style="bold")
            self._screen.text(details)
        if self._screen.wide and state.claim:
            self._screen.text(f"NodeClaim {state.claim.name}, NodePool {state.pool_name}, {state.zone}", style="dim")

    def _headline(self, report: NodeReport) -> tuple[Span, str]:
        context, outcome = self._context, report.outcome
        style = VERDICT_STYLES.get(report.verdict, "bold")
        if report.verdict == "unmanaged":
            return Span("UNMANAGED", style), ": Karpenter will not remove it."
        if report.blockers:
            count = len(report.blockers)
            if outcome is None:
                return Span("BLOCKED", style), f": {summary_of([report], report.reason)}."
            then = outcome_phrase(outcome_data(outcome.decision), context)
            return Span("BLOCKED", style), f" by {plural(count, 'thing')}. Without {verb(count, 'it', 'them')}: {then}."
        assert outcome
        decision = outcome.decision
        if decision.replacement:
            return Span(
                "REPLACE", style
            ), f" with {decision.replacement.launched[0].name}{context.saving(decision.savings)}."
        if decision.moves:
            pending = decision.finding.details.get("podsLeftPending")
            how = f"{plural(pending, 'pod')} would be left pending" if pending else CODES[report.reason].summary
            return Span("DELETE", style), f": {how}{context.saving(decision.savings)}."
        if report.influence:
            return Span("KEPT", style), f": {CODES[report.influence.finding.code].summary}."
        closest = next(
            (miss for miss in outcome.near_misses[:1] if miss.short_by and miss.gap <= CLOSE and miss.savings), None
        )
        hint = (
            f" Closest: {closest.instance_type.name}, which would save {context.monthly(closest.savings)}."
            if closest and closest.savings
            else ""
        )
        return Span(
            "KEPT" if report.verdict == "keep" else "UNKNOWN", style
        ), f": {CODES[report.reason].summary}.{hint}"

    def _mark(self, report: NodeReport) -> str:
        state, context = report.state, self._context
        assert state.claim
        pool = context.snapshot.pools.get(state.pool_name)
        if state.marked_consolidatable:
            since = true_since(state.claim.conditions, "Consolidatable")
            reset = self._analyst.histories.last_reset(state)
            known = reset is not None and reset.cause != "unknown"
            why = f"last pod change: {describe_reset(reset)}" if known else "this mark reflects only the timer"
            if report.forecast and report.forecast.recurring:
                why = "pod churn sets and removes this mark"
            return f"yes{'' if since is None else f', for {context.since(since)}'} ({why})"
        if state.quiet_since is None:
            return "no (the timer starts once the node is initialized)"
        ends_at = timer_ends_at(state, pool.consolidate_after if pool else None)
        if pool and ends_at is None:
            return "no (consolidateAfter is Never)"
        return "no (this mark reflects only the consolidateAfter timer)"

    def _show_cause(self, cause: Cause, report: NodeReport, *, brief: bool = False) -> None:
        screen, finding = self._screen, cause.finding
        wording, group = word(finding, self._context), CODES[finding.code].group
        if not brief:
            self._gap()
        bullet = Span(_BULLETS.get(group, "•"), VERDICT_STYLES.get(group, "warn" if group == "outranks" else "dim"))
        screen.heading(bullet, " ", Span(wording.title, "bold"), code=finding.code)
        running = finding.code in ("ConsolidateAfter", "MarkFlaps") and not finding.details.get("markOverdue")
        if report.forecast and running:
            show = show_recurring_churn_briefly if self._terse and report.forecast.recurring else show_churn
            show(screen, self._analyst.histories.of(report.state), report.forecast, self._context.now)
        elif body := " ".join(filter(None, wording.sentences)):
            screen.text(body, indent=_INDENT)
        if report.outcome and cause is report.outcome.causes[0] and not brief:
            self._show_simulation(report.outcome, cause)
        if cause.fixes:
            self._show_fixes(cause.fixes, commands=not (brief and self._terse))
        elif wording.advice == "wait":
            screen.text("Waiting clears this.", indent=_INDENT)
        elif wording.advice and not brief:
            screen.text(f"fix: {wording.advice}", indent=_INDENT, hang=2)

    def _show_fixes(self, fixes: Sequence[Fix], *, commands: bool) -> None:
        screen = self._screen
        shown = fixes if screen.wide else fixes[:_FIXES]
        previous = ""
        for position, fix in enumerate(shown):
            wording = self._fixes.word(fix.change)
            result = outcome_phrase(outcome_data(fix.result), self._context) if fix.result else ""
            then = f". Simulated: {'the same' if result == previous else result}." if result else ""
            freed = f" It frees {fix.nodes_freed:,} nodes, each taken alone." if (fix.nodes_freed or 0) > 1 else ""
            more = len(fixes) - len(shown) if fix is shown[-1] else 0
            label = "or:" if position else "fix:"
            screen.text(
                f"{label} {wording.summary}{then}{freed}",
                Span(f" ({more} more with -o wide)" * bool(more), "dim"),
                indent=_INDENT,
                hang=2,
            )
            if not commands or (position and self._terse):
                wording = replace(wording, command="", field="")
            show_fix_steps(screen, wording, _INDENT + 2, with_risk=screen.wide or fix.change.kind in _RISKY)
            previous = result

    def _show_simulation(self, outcome: Outcome, cause: Cause) -> None:
        screen, details = self._screen, cause.finding.details
        refused = details.get("refused", [])
        # A preference that keeps a pod off other nodes is the most useful thing to know.
        refused = sorted(refused, key=lambda entry: not any(each.get("preferred") for each in entry["nodes"]))
        for entry in refused if screen.wide else [each for each in refused[:1] if each["nodes"]]:
            screen.text(describe_refused(entry, most=None if screen.wide else 3), indent=_INDENT)
        if screen.wide:
            for failure in details.get("unschedulable", [])[1:]:
                screen.text(f"{failure['pod']}: {describe_pools(failure['nodePools'])}.", indent=_INDENT, hang=2)
            for node in details.get("newNodes", ()):
                if node["poolsPassed"]:
                    screen.text(
                        f"Tried first for {node['openedBy']['pod']}: {describe_pools(node['poolsPassed'])}.",
                        indent=_INDENT,
                    )
        show_near_misses(screen, outcome.near_misses, self._context, _INDENT, self._gap)
        if outcome.decision.moves:
            self._show_move(outcome.decision)

    def _show_move(self, decision: Decision) -> None:
        screen, context, simulation = self._screen, self._context, decision.simulation
        by_node: defaultdict[str, list[str]] = defaultdict(list)
        if replacement := decision.replacement:
            instance_type, offering = replacement.launched
            price = f" at {context.monthly(replacement.money)}" if replacement.money else ""
            others = replacement.instance_types[1:]
            choice = f" Karpenter would also accept {listed(others, 30 if screen.wide else 2)}." if others else ""
            screen.text(
                f"Cheapest: {instance_type.name} {offering.place.capacity_type}{price}.{choice}", indent=_INDENT
            )
            by_node[f"the new {instance_type.name}"] = [
                each.pod.key for each in replacement.node.movers if each.origin == "candidate"
            ]
        for mover, host in simulation.placed if simulation else ():
            if mover.origin == "candidate":
                by_node[host.state.name].append(mover.pod.key)
        rows = [(node, pods) for node, pods in by_node.items() if pods]
        for node, pods in rows if screen.wide else rows[:_ROWS]:
            screen.text(f"→ {node}: {listed(sorted(pods), len(pods) if screen.wide else 1)}", indent=_INDENT, hang=2)
        if not screen.wide and rows[_ROWS:]:
            screen.text(f"→ {plural(len(rows) - _ROWS, 'more node')}; -o wide lists every pod", indent=_INDENT)
