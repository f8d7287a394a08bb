"""The sequence in the words that its screen, JSON, patches and page share."""

from collections.abc import Sequence

from kubectl_consolidate.advice.in_order import InOrder
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.search import FixSearch, RankedFix
from kubectl_consolidate.advice.sequence import SequenceEntry
from kubectl_consolidate.advice.wording import FixWording, FixWriter
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.nodes import ExcludeNode, RemoveNodeDoNotDisrupt
from kubectl_consolidate.edits.pdbs import LowerMinAvailable, SetMaxUnavailable
from kubectl_consolidate.edits.pools import RaiseBudgets, SetConsolidateAfter, SetPolicy
from kubectl_consolidate.edits.requirements import AllowValues
from kubectl_consolidate.edits.workloads import AddReplica, DropPreferences, RemovePodDoNotDisrupt
from kubectl_consolidate.playback.ranges import Range
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.plan.causes import briefly_named
from kubectl_consolidate.report.ranges import about, money_span
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.text.units import plural


def worded_sequence(report: PlanReport, writer: FixWriter) -> list[tuple[SequenceEntry, list[FixWording]]]:
    """Words each change on top of all those before it, so that the commands can be pasted in order."""
    commands = InOrder(writer)
    worded = []
    for entry in report.sequence:
        wordings = []
        for change in entry.changes:
            if wording := commands.word(change):
                wordings.append(wording)
                commands.paste(change)
        worded.append((entry, wordings))
    return worded


def brief(change: Edit, writer: FixWriter) -> str:
    """A summary for a table: the object, and then what to do to it."""
    wording = writer.word(change)
    if wording.reverter and not wording.reverter.holds_for_now:
        return wording.summary
    if isinstance(change, RemovePodDoNotDisrupt | RemoveNodeDoNotDisrupt):
        action = "drop do-not-disrupt"
    elif isinstance(change, ExcludeNode):
        action = "add do-not-disrupt for now"
    elif isinstance(change, SetMaxUnavailable):
        action = f"set maxUnavailable: {change.max_unavailable}"
    elif isinstance(change, LowerMinAvailable):
        action = f"set minAvailable: {change.min_available}"
    elif isinstance(change, AllowValues):
        action = f"also allow {change.key.rpartition('/')[2].removeprefix('instance-')} {listed(change.values)}"
    elif isinstance(change, RaiseBudgets):
        action = f"raise its budget to {change.nodes}"
    elif isinstance(change, DropPreferences):
        action = "drop its scheduling preferences"
    elif isinstance(change, SetConsolidateAfter | SetPolicy | AddReplica):
        action = wording.summary.removesuffix(f" on {named(wording.target)}")
    else:
        return wording.summary
    return f"{briefly_named(wording.target)}: {action}"


def roughly(amount: Money, entries: Sequence[SequenceEntry], context: Context) -> str:
    """A month's amount, with only the digits that the widest of these entries' ranges supports."""
    width = max((entry.savings.high.minus(entry.savings.low) for entry in entries), key=lambda each: each.total)
    return about(Range(amount.minus(width), amount, amount), context).removeprefix("about ")


def sequence_title(report: PlanReport, context: Context) -> str:
    entries = report.sequence
    varies = any(entry.savings.low != entry.savings.high for entry in entries)
    total = roughly(entries[-1].total, entries, context)
    these = "these in order" if entries[1:] else "this"
    whole = " in the whole cluster" if report.pools else ""
    return f"Do {these} to save {'about ' if varies else ''}{total}/month more{whole}"


def describe_sequence_end(report: PlanReport, context: Context) -> str:
    return f"It then costs {money_span(report.sequence[-1].final_price, context)}/month."


def describe_repack(report: PlanReport, context: Context) -> str:
    """It is empty unless packing afresh beats where the plan usually ends."""
    ends_at = report.trials.final_price.median if report.trials else report.total_after.price
    if report.repack is None or context.amount(report.repack) >= context.amount(ends_at):
        return ""
    return f"Packed afresh, the same pods would cost {context.monthly(report.repack)}."


def describe_left_out(fix: RankedFix, writer: FixWriter, context: Context) -> str:
    changes = ", and ".join(brief(change, writer) for change in fix.changes)
    label = f"With --max-risk {fix.risk.word}" if fix.can_be_pasted else f"By hand (risk: {fix.risk.word})"
    return f"{label}, {context.monthly(fix.savings)} alone: {changes}."


def describe_outage(search: FixSearch, writer: FixWriter) -> str:
    """Warns of the first change that would free what the sequence frees, but at the price of an outage."""
    left_out = search.left_out
    for fix in search.fixes:
        if fix.risk is RiskLevel.OUTAGE and fix.risk > search.max_risk and fix not in left_out:
            change = max(fix.changes, key=lambda each: writer.word(each).risk_level)
            return f"Do not {writer.word(change).summary}. {writer.word(change).risk}"
    return ""


def describe_search(search: FixSearch) -> str:
    """How far the search went, and what it found wanting."""
    sentences = []
    if not search.sequence and not search.fixes:
        found_none = "No change that we tried would" if search.tried else "We know of no change that would"
        sentences.append(f"{found_none} save more{' than chance could' if search.within_chance else ''}.")
    elif search.within_chance:
        sentences.append(f"{plural(search.within_chance, 'other change')} did no better than chance.")
    if search.cut_short:
        sentences.append(f"We tried {search.tried:,} of {search.candidates:,} changes.")
    return " ".join(sentences)


def sequence_notes(report: PlanReport, writer: FixWriter, context: Context) -> list[str]:
    """The sentences that follow the sequence."""
    if report.search is None:
        return []
    notes = [describe_sequence_end(report, context)] if report.sequence else []
    notes += [describe_left_out(fix, writer, context) for fix in report.search.left_out]
    return [*notes, *filter(None, [describe_outage(report.search, writer), describe_search(report.search)])]
