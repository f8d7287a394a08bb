"""The sentences of `diff`, which the screen and the Markdown share."""

from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.diff.command import DiffReport, Harm
from kubectl_consolidate.analysis.diff.old_fixes import OldFix, Status
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.findings.effects import ExpiresTooSoon
from kubectl_consolidate.findings.unchecked import ImagesNotChecked, MayDrift, MayPreempt
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.ranges import about, count_span, money_span
from kubectl_consolidate.text.phrases import counted, listed, named, verb
from kubectl_consolidate.text.units import duration, plural

STATUS_WORDS: dict[Status, str] = {"made": "made", "otherwise": "another way", "gone": "object gone", "open": "open"}


def verdict(report: DiffReport) -> str:
    failing, unchecked = len(report.failing), len(report.unchecked)
    if failing:
        parts = [plural(failing, "new harm"), *([f"{unchecked:,} not checked"] if unchecked else [])]
    elif unchecked:
        parts = [f"Not checked: {listed(list(dict.fromkeys(each.summary for each in report.unchecked)), 1)}"]
    else:
        parts = ["No new harm"]
    if allowed := len(report.harms) + len(report.not_checked) - failing - unchecked:
        parts.append(f"{allowed:,} allowed")
    if report.gains:
        parts.append(plural(len(report.gains), "gain"))
    return f"{', '.join(parts)}."


def figures(report: DiffReport, context: Context) -> str:
    cost = _settled_cost(report, context)
    unpriced = max(outcome.unpriced for side in (report.before, report.after) for outcome in side.trials.outcomes)
    if cost and unpriced:
        cost += f" The figures leave out {plural(unpriced, 'node')} of unknown price."
    return f"{cost} {_evictions(report)}".strip()


def _has_figures(report: DiffReport) -> bool:
    """A figure for a change that was not all applied would be taken for that of the whole."""
    return not report.kinds_not_seen and all(
        isinstance(each, ImagesNotChecked | MayDrift | MayPreempt) for each in report.unchecked
    )


def _evictions(report: DiffReport) -> str:
    if report.evictions is None or not (_has_figures(report) or report.restarts or report.evictions.high):
        return ""
    evicts = f"adds {count_span(report.evictions, 'eviction')}" if report.evictions.high else "adds no eviction"
    if any(isinstance(harm.effect, ExpiresTooSoon) and harm.effect.nodes for harm in report.harms):
        evicts = "evicts pods without end"
    return f"It rolls out {plural(report.restarts, 'pod')}, and {evicts}." if report.restarts else f"It {evicts}."


def rules_changed(report: DiffReport) -> str:
    count, deciding = len(report.rule_changes), sum(bool(each.nodes) for each in report.rule_changes)
    differ = f"{counted(count, 'rule', 'differs', 'differ')} in Karpenter"
    return f"{differ}, and {deciding or 'none'} {verb(deciding or 1, 'changes', 'change')} a node's verdict today"


def rule_rows(report: DiffReport, *, every: bool) -> list[tuple[str, str, str]]:
    """Each has a rule, its change and the nodes that it affects."""

    def spelled(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{len(value):,}" if isinstance(value, frozenset) else str(value)

    return [
        (
            each.rule.replace("_", " ").replace(".", ": "),
            f"{spelled(each.before)} → {spelled(each.after)}",
            listed(each.nodes, len(each.nodes) if every else 2) or "-",
        )
        for each in report.rule_changes
        if every or each.nodes
    ]


def _settled_cost(report: DiffReport, context: Context) -> str:
    difference = report.difference
    if not _has_figures(report) or not (report.before.price.total or report.after.price.total):
        return ""
    before, after = (
        about(side.trials.final_price, context).removeprefix("about ") for side in (report.before, report.after)
    )
    if difference.saves or difference.costs_more:
        change = f"{about(difference.savings, context)}/month {'less' if difference.saves else 'more'}"
        return f"Once settled, it costs {change}: {before} → {after}."
    if not difference.like_for_like:
        return "The settled costs cannot be compared: more pods are pending, or nodes have no price."
    span = money_span(report.after.trials.final_price, context)
    if difference.savings.low.total == difference.savings.high.total == 0:
        return f"The settled cost stays at {span}/month."
    if len(report.after.trials.outcomes) < 2:
        return f"On one path it settles at {after}/month, not {before}. It takes 2 trials to tell that from chance."
    return f"The settled cost, {span}/month, differs by no more than chance."


def signed(money: Money, context: Context) -> str:
    figure = context.column(money)
    return f"+{figure}" if context.paid(money) > 1e-6 else figure


def cost_over_time(report: DiffReport, context: Context) -> str:
    before, after = report.before, report.after
    elapsed = after.snapshot.now - before.snapshot.now
    period = f"In {duration(elapsed)}, the" if elapsed > 0 else "The"
    nodes = f"{before.nodes:,} → {plural(after.nodes, 'node')}"
    change = signed(after.price.minus(before.price), context)
    return (
        f"{period} cost went from {context.column(before.price)} to {context.monthly(after.price)} ({change}), {nodes}."
    )


def split_rows(report: DiffReport, context: Context) -> list[tuple[str, str, str]]:
    """Each has an amount, a cause and a remark."""
    if report.split is None:
        return []
    split = report.split
    leading = [f"{named(ref)} {signed(amount, context)}" for ref, amount in split.by_workload]
    rows = [
        (signed(split.workloads, context), "workloads", listed(leading, 1) or "they request the same"),
        (signed(split.prices, context), "prices", "of the old nodes, at today's prices"),
        (signed(split.packing, context), "packing", "the rest: fuller, emptier or other nodes"),
    ]
    if split.commitments.total:
        rows.append((signed(split.commitments, context), "commitments", "they cover more or less of the list price"))
    return rows


def fixes_made(report: DiffReport) -> str:
    made = sum(fix.status in ("made", "otherwise") for fix in report.old_fixes)
    fixes = plural(len(report.old_fixes), "fix", "fixes")
    return f"Of the old plan's {fixes}, {made:,} {verb(made, 'was', 'were')} made"


def old_fix_rows(report: DiffReport, fixes: FixWriter, context: Context) -> list[tuple[str, str, str]]:
    """Each has a status, the saving promised and the change. Those that were made come first."""
    writer = fixes.on(report.before.snapshot)

    def row(fix: OldFix) -> tuple[str, str, str]:
        summary = ", and ".join(writer.word(change).summary for change in fix.changes)
        return STATUS_WORDS[fix.status], context.column(fix.savings), summary

    return [row(fix) for fix in sorted(report.old_fixes, key=lambda fix: list(STATUS_WORDS).index(fix.status))]


def remedy(harm: Harm, fixes: FixWriter, context: Context) -> str:
    if harm.fix is None:
        advice = harm.effect.as_harm(context).advice
        return f"Fix: {advice}." if advice else ""
    wording = fixes.word(harm.fix)
    risk = f" Risk: {wording.risk_level.word}. {wording.risk}" if wording.risk_level > RiskLevel.NONE else ""
    return f"Fix: {wording.summary}.{risk}"


def already_so(report: DiffReport) -> str:
    if not report.unchanged:
        return ""
    return f"{counted(report.unchanged, 'problem', 'was', 'were')} already there; `why --all` has the causes."
