"""The advice of a plan, in the words that its screen, JSON, patches and page share."""

from collections.abc import Sequence

from kubectl_consolidate.advice.picks import FixSearch, PricedFix, SequenceEntry
from kubectl_consolidate.advice.prevention import pdb_that_prevents
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWording, FixWriter, InOrder, describe_impact
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.edits.pdbs import AddPdb
from kubectl_consolidate.edits.workloads import AddReplica
from kubectl_consolidate.playback.ranges import Range
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.ranges import about, money_span
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import replace

DECISIONS_TITLE = "For their owners to decide"


def worded_sequence(report: PlanReport, writer: FixWriter) -> list[tuple[SequenceEntry, list[FixWording]]]:
    """Word each change on top of all those before it, so that the commands can be pasted in order."""
    commands = InOrder(writer)
    return [(entry, worded(entry, commands)) for entry in report.sequence]


def worded_decisions(report: PlanReport, writer: FixWriter) -> list[tuple[PricedFix, list[FixWording]]]:
    """Word each decision alone, on top of the sequence."""
    commands = InOrder(writer)
    for entry in report.sequence:
        worded(entry, commands)
    return [(fix, worded(fix, commands.copy())) for fix in report.decisions]


def worded(fix: PricedFix, commands: InOrder) -> list[FixWording]:
    wordings = []
    for change in fix.changes:
        if wording := commands.word(change, fix.risk.impact):
            wordings.append(wording)
            commands.paste(change)
    return wordings


def brief(wordings: Sequence[FixWording]) -> str:
    """Return a summary of a fix for a table. What its changes share, the object or the action, is said once."""
    parts = [each.brief.partition(": ") for each in wordings]
    objects, actions = (list(dict.fromkeys(part[at] for part in parts)) for at in (0, 2))
    if all(actions) and 1 in (len(objects), len(actions)):
        return f"{listed(objects, len(objects))}: {', and '.join(actions)}"
    return ", and ".join(each.brief for each in wordings)


def pdbs_that_help(fix: PricedFix, writer: FixWriter) -> list[AddPdb]:
    """Return the PDBs to create first, each of which would keep up a workload that the fix takes down."""
    pdbs = (pdb_that_prevents(each, writer.snapshot) for each in fix.risk.impact if each.is_harm)
    return [pdb for pdb in pdbs if pdb]


def pdbs_that_make_safe(fix: PricedFix, writer: FixWriter) -> list[AddPdb]:
    """Return those PDBs only if with them the fix would harm no workload."""
    pdbs = pdbs_that_help(fix, writer)
    return pdbs if len(pdbs) == sum(each.is_harm for each in fix.risk.impact) else []


def puts_at_risk(fix: PricedFix, writer: FixWriter) -> str:
    """Return in a few words what its owner has to weigh."""
    if clauses := describe_impact(fix.risk.impact, most=1, name=lambda ref: ref.path):
        return clauses[0] + (", unless given a PDB" if pdbs_that_make_safe(fix, writer) else "")
    stakes = {change.stake(writer.snapshot): change for change in fix.changes}
    if "freeze" in stakes:
        return "lifts a scheduled freeze"
    if change := stakes.get("unchecked"):
        if isinstance(change, AddReplica):
            return "it may not be able to run twice"
        return "its peak usage is not known" if change.kind == "request" else "cannot be simulated in full"
    if "protection" in stakes:
        unprotected = {workload for change in fix.changes for workload in change.reach(writer.snapshot).unprotected}
        own = [each for each in fix.risk.impact if each.workload in unprotected and each.at_once]
        if not own:
            return "a protection that someone set"
        worst = max(own, key=lambda each: each.at_once / max(each.replicas, 1))
        whose = "its " if len(unprotected) == len(fix.changes) == 1 else f"{worst.workload.name}'s "
        return f"{worst.at_once:,} of {whose}{worst.replicas:,} replicas at a time"
    if unread := writer.rater.unread_kinds(fix.changes, fix.risk.impact):
        return f"{unread[0]}s could not be read"
    if fix.can_be_pasted:
        return f"{plural(sum(each.evictions for each in fix.risk.impact), 'pod')} restarted"
    return "nothing, but it has no command"


def roughly(amount: Money, fixes: Sequence[PricedFix], context: Context) -> str:
    """Return a month's amount, with only the digits that the widest of these fixes' ranges supports."""
    width = max((fix.savings.high.minus(fix.savings.low) for fix in fixes), key=lambda each: each.total)
    return about(Range(amount.minus(width), amount, amount), context).removeprefix("about ")


def saving_of(fix: PricedFix, context: Context) -> str:
    """Return its saving for a month. One that was not replayed is marked as an estimate."""
    if fix.replayed:
        return roughly(fix.savings.median, [fix], context)
    return "~" + about(replace(fix.savings, low=Money()), context).removeprefix("about ")


def sequence_title(report: PlanReport, context: Context) -> str:
    entries = report.sequence
    varies = any(entry.savings.low != entry.savings.high for entry in entries)
    total = roughly(entries[-1].total, entries, context)
    risk = max(entry.risk.level for entry in entries)
    lead = "Safe to do" if risk <= RiskLevel.RESTARTS else f"At risk level {risk.word}"
    whole = " in the whole cluster" if report.pools else ""
    return f"{lead}{', in order' if entries[1:] else ''}: {'about ' if varies else ''}{total}/month more{whole}"


def describe_sequence_end(report: PlanReport, context: Context) -> str:
    last = report.sequence[-1]
    idle = context.idle(last.total)
    return f"It then costs {money_span(last.final_price, context)}/month{idle and ', and '}{idle}."


def describe_repack(report: PlanReport, context: Context) -> str:
    """It is empty unless packing afresh beats where the plan usually ends."""
    ends_at = report.final_price.median
    if report.repack is None or context.paid(report.repack) >= context.paid(ends_at):
        return ""
    return f"Packed afresh, the same pods would cost {context.monthly(report.repack)}."


def describe_search(search: FixSearch, *, in_full: bool = False) -> str:
    """Say what the search did not find, and what it did not get to."""
    sentences = []
    no_gain, not_tested = search.count("no-gain"), search.count("not-tested")
    if not search.sequence and not search.decisions:
        if no_gain:
            sentences.append(f"No gain from the {plural(no_gain, 'change')} that we tried.")
        elif not search.statuses and not search.lacks_prices:
            sentences.append("We know of no change that would save more.")
    elif no_gain and in_full:
        sentences.append(f"No gain from {plural(no_gain, 'other change')}.")
    if not_tested:
        sentences.append(f"Not tested: {not_tested:,} of {plural(len(search.statuses), 'change')}.")
    if excluded := search.count("excluded"):
        sentences.append(f"--exclude leaves out {plural(excluded, 'change')}.")
    if not all(fix.replayed for fix in search.decisions):
        sentences.append("A saving that was not replayed has a ~ even at real prices.")
    return " ".join(sentences)
