"""The screen for one node: the answer first, then each cause with its fix and what the simulation saw."""

import re
from collections.abc import Sequence
from functools import partial

from kubectl_consolidate.advice.near_misses import NearMiss
from kubectl_consolidate.advice.offers import Cause, Outcome
from kubectl_consolidate.advice.wording import FixWriter, InOrder
from kubectl_consolidate.analysis.why.command import WhyReport
from kubectl_consolidate.analysis.why.explanations import hosts_of
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.catalog.model import MemoryAccount
from kubectl_consolidate.cluster.meta import MIB
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.findings.base import Finding, JustWait
from kubectl_consolidate.findings.budget_gaps import FreezeIncomplete
from kubectl_consolidate.findings.decisions import (
    Deciding,
    Empty,
    NoCheaperReplacement,
    OutcomeSummary,
    SpotToSpotDisabled,
)
from kubectl_consolidate.findings.informing import LikelyNominated, MarkFlaps, MoveHarmsWorkload
from kubectl_consolidate.findings.lifecycle import Gone
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.findings.simulation import SimulationSummary, describe_pools, describe_shortfall
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.report.churn.timeline import describe_reset, show_churn
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import HEIGHT, Piece, Screen, Section, Span, fit
from kubectl_consolidate.report.why.fixes import (
    CLEARED_EARLIER,
    INDENT,
    VERDICT_STYLES,
    CauseWriter,
    show_advice_line,
    summary_of,
)
from kubectl_consolidate.report.why.table import describe_place, describe_verdict
from kubectl_consolidate.text.phrases import listed, verb
from kubectl_consolidate.text.units import percent, plural, quantity
from kubectl_consolidate.value import Value

_AGREEMENTS = {"agrees": " We agree.", "outdated": " That no longer applies.", "not-comparable": ""}
# Karpenter's own details at the end of a message: `(PodDisruptionBudget=[shop/api])`.
_TRAILING_FIELDS = re.compile(r" \(\w+=[^()]*\)$")
# A type that lacks more than this share of what is needed gets a line, not a table.
_CLOSE = 0.25
# Within this share, memory that Karpenter measured on an earlier node of the type could tip the verdict.
_UNCERTAIN = 0.05
# Unless the output is wide.
_DESTINATIONS_SHOWN = 3


class Layout(Value):
    """What the screen gives up to fit a terminal."""

    terse: bool = False  # without asides and the commands of second fixes
    tight: bool = False  # without blank lines
    one_command: bool = False  # only the first cause has its command
    bare: bool = False  # after the leading cause, each has only its title and its first fix


# From the most compact to the roomiest.
_LAYOUTS = (
    Layout(terse=True, tight=True, one_command=True, bare=True),
    Layout(terse=True, tight=True, one_command=True),
    Layout(terse=True, tight=True),
    Layout(terse=True),
    Layout(tight=True),
    Layout(),
)


def show_nodes(screen: Screen, why: WhyReport, baseline: WhyReport | None, context: Context) -> None:
    commands = InOrder(FixWriter(why.snapshot, context.kubectl_flags))
    context.show_what_ifs(screen)
    is_alone = len(why.chosen) == 1

    def draw(on: Screen, report: NodeReport, layout: Layout) -> None:
        # A command that was only measured has not been shown.
        writer = CauseWriter(on, commands if on is screen else commands.copy(), context, layout.terse)
        before = baseline.by_name.get(report.state.name) if baseline else None
        _NodeScreen(on, report, layout, writer, context).show(before)
        if on.wide and (place := why.places.get(report.state.name)):
            on.blank()
            on.text(describe_place(place, context))
        if is_alone:
            context.show_provenance(on, gap=not layout.tight)

    for position, answer in enumerate(map(why.answer, screen.sorted(why.chosen))):
        if position:
            screen.blank()
            screen.line("─" * screen.width, style="dim")
        if isinstance(answer, Gone):
            screen.line(answer.node.name, style="bold")
            screen.text(Span("GONE. ", "bold"), answer.wording(context).message)
        else:
            fit(screen, [Section.growing(partial(draw, report=answer, layout=each) for each in _LAYOUTS)], HEIGHT + 1)
    if not (is_alone and why.nodes):
        context.show_provenance(screen)


class _NodeScreen(Value):
    """Draws one node's answer in one layout."""

    screen: Screen
    report: NodeReport
    layout: Layout
    writer: CauseWriter
    context: Context

    def show(self, before: NodeReport | None) -> None:
        screen, report, context = self.screen, self.report, self.context
        self._show_identity()
        if unhealthy := report.unhealthy:
            aside = " That aside:" if unhealthy.overrides else ""
            screen.text(Span(unhealthy.state(context), "bad"), f": {unhealthy.lead}.{aside}")
        if (overriding := report.overriding) and overriding is not unhealthy:
            screen.text(Span(overriding.label, "warn"), f": {overriding.lead}. That aside:")
        label = "KEPT" if report.verdict == "keep" else report.verdict.upper()
        screen.text(Span(label, VERDICT_STYLES.get(report.verdict, "bold")), _headline(report, context))
        if before:
            screen.text(f"Without the what-if: {describe_verdict(before, context)}.", style="dim")
        # The mark puzzles people only on a node that may stay. A missing one is among the causes.
        may_stay = report.overriding is not None or report.verdict not in ("delete", "replace")
        if report.state.marked_consolidatable and (screen.wide or may_stay):
            screen.text(f"Consolidatable: {_describe_mark(report, context)}")
        self._show_causes()
        self._show_once_unblocked()
        may_merge = isinstance(report.deciding, Deciding) and report.deciding.may_still_merge
        if may_merge and not self.layout.terse and len(context.snapshot.claims) > 1:
            self._gap()
            screen.text("That is for this node alone. `plan` shows whether it can merge with others.", style="dim")
        self._show_last_event()
        if self.layout.one_command and (report.blockers or report.causes[1:]):
            screen.text("-o wide explains each cause, and has every command.", style="dim")

    def _gap(self) -> None:
        if not self.layout.tight:
            self.screen.blank()

    def _show_identity(self) -> None:
        screen, state, price = self.screen, self.report.state, self.report.price
        usage = " ".join(f"{name[:3]} {percent(share)}" for name, share in self.report.usage.items())
        cost = self.context.monthly(price) if price else ""
        details = "  ".join(filter(None, (f"{state.instance_type} {state.capacity_type}".strip(), cost, usage)))
        if len(state.name) + 2 + len(details) <= screen.width:
            screen.line(Span(state.name, "bold"), f"  {details}")
        else:
            screen.line(state.name, style="bold")
            screen.text(details)
        if screen.wide and state.claim:
            screen.text(f"NodeClaim {state.claim.name}, NodePool {state.pool_name}, {state.zone}", style="dim")

    def _show_causes(self) -> None:
        report, folded = self.report, self._like_blockers()
        leading = report.leading_cause or report.causes[0]
        for cause in sorted(report.causes, key=lambda cause: cause is not leading):
            with_commands = cause is leading or not self.layout.one_command
            if like := folded.get(type(cause.finding)):
                if cause is like[0]:
                    self._show_like_blockers(like, with_commands=with_commands)
            elif _is_aside(cause.finding, report) and not self.screen.wide:
                continue
            elif self.layout.bare and cause is not leading and not isinstance(cause.finding, MoveHarmsWorkload):
                self._show_barely(cause)
            else:
                brief = self.layout.terse and report.influence is not None and cause is report.causes[0]
                self._show_cause(cause, brief=brief, with_commands=with_commands and not brief)

    def _like_blockers(self) -> dict[type[Finding], list[Cause]]:
        """Return the blockers that are shown as one entry, by their class. Those that last come first."""
        blockers = [] if self.screen.wide else sorted(self.report.blockers, key=self.report.lasts, reverse=True)
        by_class = grouped(blockers, lambda cause: type(cause.finding))
        fewest = 2 if self.layout.terse else 3
        return {cls: like for cls, like in by_class.items() if cls.when_many and len(like) >= fewest}

    def _show_like_blockers(self, like: Sequence[Cause], *, with_commands: bool) -> None:
        finding = like[0].finding
        wording = finding.wording(self.context)
        self._gap()
        self.writer.title(finding, f"{len(like):,} {finding.when_many}")
        self.writer.body(wording.message)
        self.writer.fixes(like[0], wording.advice, known=self._known, with_commands=with_commands)
        others = [cause.finding.subject.path for cause in like[1:] if cause.finding.subject]
        self.writer.body(f"Also {listed(others)}. -o wide has the fix for each.")

    def _show_once_unblocked(self) -> None:
        outcome, wide = self.report.outcome, self.screen.wide
        # The headline has already given a move.
        if not self.report.blockers or outcome is None or (outcome.decision.moves and not wide):
            return
        self._gap()
        self.screen.line("Once unblocked:", style="bold")
        for cause in outcome.causes if wide else outcome.causes[:1]:
            if self.layout.bare:
                self._show_barely(cause)
            else:
                self._show_cause(cause, brief=not wide, with_commands=not self.layout.terse)

    def _show_last_event(self) -> None:
        last = self.report.last_event
        # A disagreement is one of the causes.
        if last is None or last.agreement == "disagrees":
            return
        message = last.event.message.rstrip(". ")
        if not self.screen.wide:
            message = _TRAILING_FIELDS.sub("", message)
        age = self.context.since(last.event.last_at)
        self._gap()
        self.screen.text(f"Karpenter last said ({age} ago): {message}.{_AGREEMENTS[last.agreement]}", hang=2)

    def _show_barely(self, cause: Cause) -> None:
        wording = cause.finding.wording(self.context)
        self.writer.title(cause.finding, wording.title)
        if cause.cleared_earlier:
            show_advice_line(self.screen, CLEARED_EARLIER)
        elif cause.first_edit:
            first = self.writer.commands.alone.word(cause.first_edit, cause.fixes[0].impact)
            show_advice_line(self.screen, f"{first.summary} (risk: {first.risk_level.word})")
        elif not isinstance(wording.advice, JustWait):
            show_advice_line(self.screen, wording.advice)

    def _show_cause(self, cause: Cause, *, brief: bool, with_commands: bool) -> None:
        report, finding = self.report, cause.finding
        wording = finding.wording(self.context)
        if not brief:
            self._gap()
        # The headline has already given an unhealthy node's state.
        self.writer.title(finding, "Why it is still here" if finding is report.unhealthy else wording.title)
        running = isinstance(finding, MarkFlaps) or (isinstance(finding, ConsolidateAfter) and not finding.mark_overdue)
        # Where room is shortest, the resets of a timer that will simply run out give way to the fixes.
        has_room = not (self.layout.terse and self.layout.tight)
        if report.forecast and running and (has_room or report.forecast.recurring):
            show_churn(self.screen, report.timer.history, report.forecast, self.context.now, terse=self.layout.terse)
        else:
            self.writer.body(*wording.sentences)
        if report.outcome and cause is report.outcome.causes[0] and not brief:
            _show_simulation(self.screen, report.outcome, self.context)
        is_beside_the_point = brief and not report.blockers  # since an outside influence keeps the node
        advice = "" if is_beside_the_point else wording.advice
        self.writer.fixes(cause, advice, known=self._known, with_commands=with_commands)

    @property
    def _known(self) -> OutcomeSummary | None:
        """The result that fixes need not repeat. With several blockers, each would repeat the headline."""
        blockers, outcome = self.report.blockers, self.report.outcome
        saves_room = blockers and (self.layout != Layout() or len(blockers) > 1)
        return outcome.decision.summary if outcome and saves_room else None


def _is_aside(finding: Finding, report: NodeReport) -> bool:
    """Return whether a finding changes nothing for this node, and so is left to -o wide."""
    if isinstance(finding, LikelyNominated):
        return report.verdict not in ("delete", "replace")
    return isinstance(finding, FreezeIncomplete) and not finding.lets_pods_move and report.reason != Empty.code


def _headline(report: NodeReport, context: Context) -> str:
    """Return what follows the verdict."""
    if report.verdict == "unmanaged":
        return ": Karpenter will not remove it."
    if report.outcome is None:
        return f": {summary_of([report], report.reason)}."
    decision, misses = report.outcome.decision, report.outcome.near_misses
    if count := len(report.blockers):
        then = decision.summary.describe(context)
        return f" by {plural(count, 'thing')}. Without {verb(count, 'it', 'them')}: {then}."
    if decision.replacement:
        return f" with {decision.replacement.launched[0].name}{context.saving(decision.savings)}."
    if decision.moves:
        pending = decision.summary.pods_left_pending
        how = f"{plural(pending, 'pod')} would be left pending" if pending else report.deciding.summary
        return f": {how}{context.saving(decision.savings)}."
    if report.influence:
        return f": {report.influence.finding.summary}."
    summary = report.deciding.summary
    if isinstance(report.deciding, NoCheaperReplacement):
        is_ruled_out = report.deciding.cheaper_type_fits
        summary = "the cheaper types that fit are ruled out" if is_ruled_out else "nothing cheaper fits"
    miss = misses[0] if misses else None
    if miss and miss.short_by and miss.gap <= _CLOSE and miss.savings and miss.savings.total > 0:
        return f": {summary}. Closest: {miss.instance_type.name}, which would save {context.monthly(miss.savings)}."
    return f": {summary}."


def _describe_mark(report: NodeReport, context: Context) -> str:
    timer, why = report.timer, "this mark reflects only the timer"
    if report.forecast and report.forecast.recurring:
        why = "pod churn sets and removes this mark"
    elif timer.last_reset and timer.last_reset.cause != "unknown":
        why = f"last pod change: {describe_reset(timer.last_reset)}"
    age = "" if timer.marked_at is None else f", for {context.since(timer.marked_at)}"
    return f"yes{age} ({why})"


def _show_simulation(screen: Screen, outcome: Outcome, context: Context) -> None:
    deciding = outcome.causes[0].finding
    if isinstance(deciding, Deciding) and deciding.simulation:
        _show_refusals(screen, deciding.simulation)
    _show_near_misses(screen, outcome.near_misses, context)
    if outcome.why_no_cut:
        screen.text(outcome.why_no_cut, indent=INDENT)
    if outcome.decision.moves:
        _show_move(screen, outcome.decision, context)


def _show_refusals(screen: Screen, simulation: SimulationSummary) -> None:
    # A preference that keeps a pod off other nodes is the most useful thing to know.
    refused = sorted(simulation.refused, key=lambda pod: not pod.held_by_preference)
    if not screen.wide:
        if refused and refused[0].nodes:
            screen.text(refused[0].describe(most=3), indent=INDENT)
        return
    for pod in refused:
        screen.text(pod.describe(), indent=INDENT)
    for failure in simulation.unschedulable[1:]:
        screen.text(f"{failure.who.pod}: {describe_pools(failure.node_pools)}.", indent=INDENT, hang=2)
    for node in simulation.new_nodes:
        if node.pools_passed:
            screen.text(f"Tried first for {node.opened_by.pod}: {describe_pools(node.pools_passed)}.", indent=INDENT)


def _show_near_misses(screen: Screen, misses: Sequence[NearMiss], context: Context) -> None:
    if misses and misses[0].short_by and (misses[0].gap <= _CLOSE or screen.wide):
        _show_sizes(screen, misses[0], context)
        misses = misses[1:] if screen.wide else [miss for miss in misses if not miss.short_by][:1]
    causes = set()
    for miss in misses:
        if screen.wide or miss.cause not in causes:
            price = f" ({context.monthly(miss.price)})" if miss.price else ""
            screen.text(f"{miss.instance_type.name}{price}: {_describe_miss(miss, context)}", indent=INDENT, hang=2)
        causes.add(miss.cause)


def _describe_miss(miss: NearMiss, context: Context) -> str:
    if miss.cause == "resources":
        return f"short by {describe_shortfall(miss.short_by)}"
    if miss.cause == "requirement":
        why = f"{'the NodePool' if miss.set_by_pool else 'a pod'} rules out its {miss.key.rpartition('/')[2]}"
    elif miss.cause == "limit":
        why = "not within the NodePool's limits"
    elif miss.kept_by:
        why = miss.kept_by.summary if miss.kept_by is SpotToSpotDisabled else f"there are {miss.kept_by.summary}"
    else:
        why = f"costs {context.column(miss.launch_price)} in its most expensive zone, which is what counts"
    if miss.picked_by_ec2:
        why += ". At launch, EC2 picks a spot type by spare capacity as well as by that day's price."
    return f"fits{context.saving(miss.savings)}, but {why}"


def _show_sizes(screen: Screen, miss: NearMiss, context: Context) -> None:
    allocatable, memory = miss.instance_type.allocatable, miss.instance_type.memory
    rows: list[list[Piece]] = [[miss.instance_type.name, "needed", "allocatable", ""]]
    for name in dict.fromkeys(("cpu", "memory", *miss.short_by)):
        short = Span(f"short by {quantity(name, miss.short_by[name])}", "bad") if name in miss.short_by else ""
        rows.append([name, quantity(name, miss.needed.get(name, 0)), quantity(name, allocatable.get(name, 0)), short])
    screen.table([], rows, right=(1, 2), indent=INDENT, gap=3)
    if memory is None or "memory" not in miss.short_by:
        return
    note = f"{_memory_sum(memory, context)}."
    if daemons := miss.daemons.get("memory"):
        note += f" DaemonSets take {quantity('memory', daemons)} of what is needed."
    if not memory.discovered and memory.vm_overhead >= miss.short_by["memory"] and miss.gap <= _UNCERTAIN:
        note += " Karpenter may hold a measured size for this type, which we cannot see."
    screen.text(note, indent=INDENT, style="dim")


def _memory_sum(memory: MemoryAccount, context: Context) -> str:
    overhead = "measured" if memory.discovered else percent(context.snapshot.settings.vm_memory_overhead, 2)
    parts = {
        "Graviton": memory.firmware,
        f"{overhead} VM overhead": memory.vm_overhead,
        "kube-reserved": memory.kube_reserved,
        "system-reserved": memory.system_reserved,
        "eviction": memory.eviction,
    }
    taken = "".join(f" − {round(amount / MIB):,} ({name})" for name, amount in parts.items() if amount)
    return f"{quantity('memory', memory.nominal)} nominal{taken}"


def _show_move(screen: Screen, move: Decision, context: Context) -> None:
    new_node = ""
    if replacement := move.replacement:
        instance_type, offering = replacement.launched
        new_node = f"the new {instance_type.name}"
        price = f" at {context.monthly(replacement.money)}" if replacement.money else ""
        others = replacement.instance_types[1:]
        choice = f" Karpenter would also accept {listed(others, 30 if screen.wide else 2)}." if others else ""
        screen.text(f"Cheapest: {instance_type.name} {offering.key.capacity_type}{price}.{choice}", indent=INDENT)
    hosts = hosts_of(move)
    by_host = grouped(hosts, lambda pod: hosts[pod] or new_node)
    with screen.at_most(_DESTINATIONS_SHOWN, list(by_host.items()), "every pod", INDENT) as shown:
        for host, pods in shown:
            screen.text(f"→ {host}: {listed(sorted(pods), len(pods) if screen.wide else 1)}", indent=INDENT, hang=2)
