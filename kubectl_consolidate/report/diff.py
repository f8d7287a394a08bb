"""The output of `diff`: its screen, the same as one comment for a pull request, and its JSON."""

from collections.abc import Iterator, Sequence
from functools import partial

from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWording, FixWriter
from kubectl_consolidate.analysis.diff.command import DiffReport
from kubectl_consolidate.analysis.diff.over_time import CostSplit, OldFix, Status
from kubectl_consolidate.analysis.diff.rule_changes import RuleChange
from kubectl_consolidate.analysis.diff.side import Side
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.findings.base import Wording
from kubectl_consolidate.findings.effects import DriftedNodes, Effect, ExpiresTooSoon
from kubectl_consolidate.findings.unchecked import ImagesNotChecked, MayDrift, MayPreempt
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.markup import escaped, markdown_table, print_markdown
from kubectl_consolidate.report.output import OutputOptions, emit
from kubectl_consolidate.report.plan.changes import joint_summary
from kubectl_consolidate.report.ranges import count_span, difference_json, money_span, rounded, trials_json
from kubectl_consolidate.report.serialiser import Json, OrNull, fields_of, time_json
from kubectl_consolidate.report.terminal import HEIGHT, Screen, Section, Span, fit
from kubectl_consolidate.text.phrases import counted, listed, named, verb
from kubectl_consolidate.text.units import duration, plural
from kubectl_consolidate.value import Value

# A pipeline finds its earlier comment by this first line.
MARKER = "<!-- kubectl-consolidate diff -->"
_MOST_ENTRIES = 8
_HARM, _ALLOWED, _UNCHECKED, _GAIN = Span("✗ ", "bad"), Span("• ", "warn"), Span("? ", "warn"), Span("✓ ", "good")
# In the order in which they are listed.
_STATUS_WORDS: dict[Status, str] = {"made": "made", "otherwise": "another way", "gone": "object gone", "open": "open"}
_RULE_HEADERS = ("Rule", "Change", "Nodes")
_FIX_HEADERS = ("Status", "To save/mo", "Change")

_Rows = list[tuple[str, str, str]]


def print_diff(report: DiffReport, context: Context, options: OutputOptions) -> None:
    view = DiffView(report, FixWriter(report.after.snapshot, context.kubectl_flags), context)
    if options.format == "markdown":
        print_markdown(view.markdown())
        return
    names = ([f"node/{name}" for name in harm.nodes] for harm in report.harms)
    emit(options, document=view.document, text=view.show, names=names, key="harms")


class _DiffEntry(Value):
    """A harm, a gain or a thing that was not checked, in words."""

    mark: Span
    title: str
    code: str
    lines: Sequence[str] = ()
    details: Sequence[str] = ()  # only for -o wide
    command: str = ""


class DiffView(Value):
    """The harms and gains of a change, in each format."""

    report: DiffReport
    writer: FixWriter
    context: Context

    def show(self, screen: Screen) -> None:
        """Show them on a terminal. Without -o wide, each list is cut to as many entries as let the whole fit."""
        lengths = [None] if screen.wide else range(1, _MOST_ENTRIES + 1)
        fit(screen, [Section.growing(partial(self._show, most=most) for most in lengths)], HEIGHT - 1)

    def _show(self, screen: Screen, most: int | None) -> None:
        report, context = self.report, self.context
        context.show_what_ifs(screen)
        if report.split:
            screen.text(_cost_over_time(report, context), style="bold")
            screen.table((), _split_rows(report.split, context), right=(0,), indent=2)
            screen.blank()
        screen.text(_verdict(report), style="bad" if report.failing else "bold")
        screen.text(_figures(report, context))
        screen.blank()
        lists = self._lists(screen.sorted(report.harms))
        for entry in (entry for entries in lists for entry in entries[:most]):
            screen.heading(entry.mark, entry.title, code=entry.code)
            for line in (*entry.lines, *(entry.details if screen.wide else ())):
                screen.text(line, indent=2)
            if screen.wide and entry.command:
                screen.command(entry.command, indent=2)
        if most and (left_out := sum(len(entries[most:]) for entries in lists)):
            screen.text(f"{left_out:,} more: -o wide lists them.")
        for title, headers, rows in self._tables(in_full=screen.wide):
            screen.blank()
            is_cut = headers == _RULE_HEADERS and not screen.wide
            screen.text(f"{title} -o wide lists all." if is_cut else title)
            if rows:
                money = (1,) if headers == _FIX_HEADERS else ()
                screen.table([each.upper() for each in headers], rows[:most], right=money, elastic=2)
        if screen.wide and report.objects:
            screen.blank()
            screen.table(("OBJECT", "IN THE CHANGE"), [(named(ref), entry) for ref, entry in report.objects.items()])
        screen.blank()
        if report.unchanged:
            screen.text(_already_so(report), style="dim")
        context.show_provenance(screen, gap=False)

    def markdown(self) -> str:
        report, context = self.report, self.context
        # A tick is for a change that was all checked.
        marks = {_HARM: "❌", _ALLOWED: "⚠️", _UNCHECKED: "⚠️", _GAIN: "Gain:" if report.not_checked else "✅"}
        outcome = "❌" if report.failing else "⚠️" if report.not_checked else "✅"
        blocks = [f"{MARKER}\n### {outcome} Karpenter consolidation: {escaped(_verdict(report))}"]
        if report.split:
            blocks.append(escaped(_cost_over_time(report, context)))
            blocks.append(markdown_table(("Per month", "Cause", ""), _split_rows(report.split, context)))
        blocks.append(escaped(_figures(report, context)))

        def bullet(entry: _DiffEntry) -> str:
            heading = f"{marks[entry.mark]} **{escaped(entry.title)}** `{entry.code}`"
            return "<br>".join([heading, *map(escaped, entry.lines)])

        blocks += (_bullets([*map(bullet, entries)]) for entries in self._lists(report.harms))
        for title, headers, rows in self._tables(in_full=False):
            blocks += [escaped(title), markdown_table(headers, rows[:_MOST_ENTRIES]) if rows else ""]
        warnings = sorted(context.snapshot.warnings, key=lambda warning: not warning.is_severe)
        blocks.append(_bullets([f"⚠️ {escaped(warning.text)}" for warning in warnings]))
        small_print = _already_so(report), escaped(context.estimate_note), escaped(context.provenance)
        blocks.append(f"<sub>{' '.join(filter(None, small_print))}</sub>")
        return "\n\n".join(filter(None, blocks)) + "\n"

    def _lists(self, harms: Sequence[Effect]) -> list[list[_DiffEntry]]:
        """Return the harms, what was not checked, and the gains."""
        report = self.report
        not_checked = [
            _DiffEntry(
                _UNCHECKED, "Not checked (allowed)" if report.allows(each) else "Not checked", each.code, [each.text]
            )
            for each in report.not_checked
        ]
        gains = [
            _DiffEntry(_GAIN, each.as_gain(self.context).title, each.code, details=_details(each))
            for each in report.gains
        ]
        return [[*map(self._harm_entry, harms)], not_checked, gains]

    def _harm_entry(self, harm: Effect) -> _DiffEntry:
        wording, fix = harm.as_harm(self.context), self._fix_for(harm)
        lines = [" ".join(filter(None, wording.sentences))]
        if self.report.allows(harm):
            return _DiffEntry(_ALLOWED, f"{wording.title} (allowed)", harm.code, lines, _details(harm))
        if fix:
            risk = f" Risk: {fix.risk_level.word}. {fix.risk}" if fix.risk_level > RiskLevel.NONE else ""
            lines.append(f"Fix: {fix.summary}.{risk}")
        elif wording.advice:
            lines.append(f"Fix: {wording.advice}.")
        # A what-if is not in the cluster yet, so its fix belongs in the manifest and not in a command.
        command = fix.command if fix and self.report.split else ""
        return _DiffEntry(_HARM, wording.title, harm.code, lines, _details(harm), command)

    def _fix_for(self, harm: Effect) -> FixWording | None:
        edit = self.report.fixes.get((harm.code, harm.subject))
        return self.writer.word(edit) if edit else None

    def _old_wordings(self, fix: OldFix) -> list[FixWording]:
        return [*map(self.writer.on(self.report.before.snapshot).word, fix.changes)]

    def _tables(self, *, in_full: bool) -> Iterator[tuple[str, tuple[str, str, str], _Rows]]:
        """Yield the title, headers and rows of the rules that differ, and of the old plan's fixes."""
        if rules := self.report.rule_changes:
            deciding = [each for each in rules if each.nodes]
            title = (
                f"{counted(len(rules), 'rule', 'differs', 'differ')} in Karpenter, and {len(deciding) or 'none'} "
                f"{verb(len(deciding) or 1, 'changes', 'change')} a node's verdict today."
            )
            rows = [_rule_row(each, in_full) for each in (rules if in_full else deciding)]
            yield title, _RULE_HEADERS, rows
        if fixes := self.report.old_fixes:
            made = sum(fix.status in ("made", "otherwise") for fix in fixes)
            title = (
                f"Of the old plan's {plural(len(fixes), 'fix', 'fixes')}, {made:,} {verb(made, 'was', 'were')} made."
            )
            rows = [
                (word, self.context.column(fix.savings), joint_summary(self._old_wordings(fix)))
                for status, word in _STATUS_WORDS.items()
                for fix in fixes
                if fix.status == status
            ]
            yield title, _FIX_HEADERS, rows

    def document(self) -> Json:
        report, context = self.report, self.context
        entries: Json = {
            "before": _side_json(report.before),
            "after": _side_json(report.after),
            "difference": difference_json(report.difference),
            "harms": map(self._harm_json, report.harms),
            "gains": [_effect_json(gain, gain.as_gain(context)) for gain in report.gains],
            "unchanged": report.unchanged,
            "notChecked": [
                {"code": each.code, "message": each.text, "objects": each.objects, "allowed": report.allows(each)}
                for each in report.not_checked
            ],
            "ruleChanges": [
                {
                    "rule": each.rule,
                    "before": _rule_json(each.before),
                    "after": _rule_json(each.after),
                    "nodes": each.nodes,
                }
                for each in report.rule_changes
            ],
        }
        if report.evictions:
            objects = [{"object": ref, "status": entry} for ref, entry in report.objects.items()]
            entries.update(evictions=report.evictions, restarts=report.restarts, impact=report.impact, objects=objects)
        if report.split:
            old_fixes = [fields_of(fix) | {"changes": self._old_wordings(fix)} for fix in report.old_fixes]
            entries.update(costChange=report.split, oldFixes=old_fixes)
        return context.document("Diff", entries)

    def _harm_json(self, harm: Effect) -> Json:
        wording = harm.as_harm(self.context)
        entries = _effect_json(harm, wording) | {"allowed": self.report.allows(harm)}
        if isinstance(harm, DriftedNodes):
            held_by = [{"node": each.node, "code": each.code, "object": each.by} for each in harm.held]
            entries.update(heldNodes=harm.held_nodes, strandedNodes=harm.stranded, heldBy=held_by)
        by_hand = {"summary": str(wording.advice)} if wording.advice else None
        return entries | {"fix": self._fix_for(harm) or by_hand}


def _side_json(side: Side) -> Json:
    return {
        "evaluatedAt": time_json(side.snapshot.now),
        "nodes": len(side.plan.before),
        "price": side.plan.price,
        "range": trials_json(side.trials),
    }


def _effect_json(effect: Effect, wording: Wording) -> Json:
    return {
        "code": effect.code,
        "message": wording.message,
        "objects": effect.objects,
        "nodes": effect.nodes,
        "price": effect.price,
        "pods": effect.pods,
    }


def _rule_json(value: object) -> OrNull:
    return OrNull(sorted(value) if isinstance(value, frozenset) else value)


def _verdict(report: DiffReport) -> str:
    failing, unchecked = len(report.failing), len(report.unchecked)
    allowed = len(report.harms) + len(report.not_checked) - failing - unchecked
    others = [f"{allowed:,} allowed" if allowed else "", plural(len(report.gains), "gain") if report.gains else ""]
    if failing:
        parts = [plural(failing, "new harm"), f"{unchecked:,} not checked" if unchecked else "", *others]
    elif unchecked:
        rest = ", ".join(filter(None, others))
        return f"Not checked in full, so a harm is not ruled out.{rest and f' {rest}.'}"
    else:
        parts = ["No new harm", *others]
    return f"{', '.join(filter(None, parts))}."


def _figures(report: DiffReport, context: Context) -> str:
    """Return what the change does to the settled cost, and the pods that it stops."""
    # A figure for a change that was not all applied would be taken for that of the whole.
    is_whole = not report.kinds_not_seen and all(
        isinstance(each, ImagesNotChecked | MayDrift | MayPreempt) for each in report.unchecked
    )
    is_priced = bool(report.before.plan.price.total or report.after.plan.price.total)
    sentences = []
    if is_whole and is_priced:
        sentences.append(_settled_cost(report, context))
        if unpriced := max(each.unpriced for side in (report.before, report.after) for each in side.trials.outcomes):
            sentences.append(f"The figures leave out {plural(unpriced, 'node')} of unknown price.")
    elif is_whole and report.before.managed:
        sentences.append("Its cost and evictions are not known, for lack of prices.")
    if report.evictions and ((is_whole and is_priced) or report.restarts or report.evictions.high):
        evicts = f"adds {count_span(report.evictions, 'eviction')}" if report.evictions.high else "adds no eviction"
        if any(isinstance(harm, ExpiresTooSoon) and harm.nodes for harm in report.harms):
            evicts = "evicts pods without end"
        rolls = f"rolls out {plural(report.restarts, 'pod')}, and " if report.restarts else ""
        sentences.append(f"It {rolls}{evicts}.")
    return " ".join(sentences)


def _settled_cost(report: DiffReport, context: Context) -> str:
    difference, savings = report.difference, report.difference.savings
    before, after = (rounded(side.trials.final_price, context) for side in (report.before, report.after))
    if difference.saves or difference.costs_more:
        # It is the very figure that CostFalls or CostRises gives below.
        size = context.monthly(savings.median if difference.saves else savings.median.times(-1))
        roughly = "about " if savings.low != savings.high and not savings.median.is_estimate else ""
        return f"Once settled, it costs {roughly}{size} {'less' if difference.saves else 'more'}: {before} → {after}."
    if not difference.like_for_like:
        return "The settled costs cannot be compared: more pods are pending, or nodes have no price."
    span = money_span(report.after.trials.final_price, context)
    if savings.low.total == savings.high.total == 0:
        return f"The settled cost stays at {span}/month."
    if len(report.after.trials.outcomes) < 2:
        return f"On one path it settles at {after}/month, not {before}. It takes 2 trials to tell that from chance."
    return f"The settled cost, {span}/month, differs by no more than chance."


def _signed(money: Money, context: Context) -> str:
    figure = context.column(money)
    return f"+{figure}" if context.paid(money) > 1e-6 else figure


def _cost_over_time(report: DiffReport, context: Context) -> str:
    old, new = report.before.plan, report.after.plan
    elapsed = report.after.snapshot.now - report.before.snapshot.now
    period = f"In {duration(elapsed)}, the" if elapsed > 0 else "The"
    return (
        f"{period} cost went from {context.column(old.price)} to {context.monthly(new.price)} "
        f"({_signed(new.price.minus(old.price), context)}), {len(old.before):,} → {plural(len(new.before), 'node')}."
    )


def _split_rows(split: CostSplit, context: Context) -> _Rows:
    leading = [f"{named(each.workload)} {_signed(each.change, context)}" for each in split.by_workload]
    rows = [
        (split.workloads, "workloads", listed(leading, 1) or "they request the same"),
        (split.prices, "prices", "of the old nodes, at today's prices"),
        (split.packing, "packing", "the rest: fuller, emptier or other nodes"),
    ]
    if split.commitments.total:
        rows.append((split.commitments, "commitments", "they cover more or less of the list price"))
    return [(_signed(amount, context), cause, remark) for amount, cause, remark in rows]


def _details(effect: Effect) -> list[str]:
    """Return the names that its sentences cut short."""
    objects = [f"Objects: {', '.join(map(named, effect.objects))}"] if len(effect.objects) > 3 else []
    return [*objects, f"Nodes: {', '.join(effect.nodes)}"] if effect.nodes else objects


def _rule_row(change: RuleChange, in_full: bool) -> tuple[str, str, str]:
    def spelled(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{len(value):,}" if isinstance(value, frozenset) else str(value)

    nodes = listed(change.nodes, len(change.nodes) if in_full else 2) or "-"
    return (
        change.rule.replace("_", " ").replace(".", ": "),
        f"{spelled(change.before)} → {spelled(change.after)}",
        nodes,
    )


def _already_so(report: DiffReport) -> str:
    if not report.unchanged:
        return ""
    return f"{counted(report.unchanged, 'problem', 'was', 'were')} already there; `why --all` has the causes."


def _bullets(entries: Sequence[str]) -> str:
    rest = [f"and {len(entries) - _MOST_ENTRIES:,} more"] if len(entries) > _MOST_ENTRIES else []
    return "\n".join(f"- {entry}" for entry in (*entries[:_MOST_ENTRIES], *rest))
