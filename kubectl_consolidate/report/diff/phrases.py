"""The sentences of `diff`, which the screen and the Markdown share."""

from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.diff.command import DiffReport, Harm
from kubectl_consolidate.analysis.diff.old_fixes import OldFix, Status
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.findings.warnings.manifests import HiddenByRedaction, KindNotSeen, PoolTypesUnknown
from kubectl_consolidate.findings.warnings.what_ifs import NodeClassDriftNotSimulated
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.ranges import about, money_span
from kubectl_consolidate.text.phrases import counted, listed, named, verb
from kubectl_consolidate.text.units import duration, plural

STATUS_WORDS: dict[Status, str] = {"made": "made", "otherwise": "another way", "gone": "object gone", "open": "open"}


def unchecked(report: DiffReport, context: Context) -> str:
    """Says why finding no harm does not show that there is none."""
    warnings = context.snapshot.warnings
    if any(isinstance(each, HiddenByRedaction) for each in warnings):
        return "Not checked: the snapshot is redacted"
    unseen = {ref.kind for each in warnings if isinstance(each, KindNotSeen) for ref in each.objects}
    if kinds := sorted(unseen.union(report.kinds_not_seen)):
        return f"Not checked: not all {listed(kinds)} objects were read"
    if any(isinstance(each, NodeClassDriftNotSimulated) for each in warnings):
        return "No certain harm, but a node class may drift its nodes"
    if any(isinstance(each, PoolTypesUnknown) for each in warnings):
        return "No certain harm, but a NodePool may have no instance type"
    return ""


def verdict(report: DiffReport, context: Context) -> str:
    failing = len(report.failing)
    parts = [plural(failing, "new harm") if failing else unchecked(report, context) or "No new harm"]
    if allowed := len(report.harms) - failing:
        parts.append(f"{allowed:,} allowed")
    if report.gains:
        parts.append(plural(len(report.gains), "gain"))
    return f"{', '.join(parts)}."


def settled_cost(report: DiffReport, context: Context) -> str:
    difference = report.difference
    if report.kinds_not_seen or not (report.before.price.total or report.after.price.total):
        return ""
    before, after = (
        about(side.trials.final_price, context).removeprefix("about ") for side in (report.before, report.after)
    )
    if difference.saves or difference.costs_more:
        change = f"{about(difference.savings, context)}/month {'less' if difference.saves else 'more'}"
        return f"Once settled, it costs {change}: {before} → {after}."
    if not difference.like_for_like:
        return "The settled costs cannot be compared: more pods are pending, or more nodes have no price."
    span = money_span(report.after.trials.final_price, context)
    if difference.savings.low == difference.savings.high == Money():
        return f"The settled cost stays at {span}/month."
    if len(report.after.trials.outcomes) < 2:
        return f"On one path it settles at {after}/month, not {before}. It takes 2 trials to tell that from chance."
    return f"The settled cost, {span}/month, differs by no more than chance."


def signed(money: Money, context: Context) -> str:
    figure = context.column(money)
    return f"+{figure}" if context.amount(money) > 1e-6 else figure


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
    return [
        (signed(split.workloads, context), "workloads", listed(leading, 1) or "they request the same"),
        (signed(split.prices, context), "prices", "of the old nodes, at today's prices"),
        (signed(split.packing, context), "packing", "the rest: fuller, emptier or other nodes"),
    ]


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
    if report.is_partial or not report.unchanged:
        return ""
    return f"{counted(report.unchanged, 'problem', 'was', 'were')} already there; `why --all` has the causes."
