"""The changes that `plan` and `tune` have priced, in the words that all their formats share."""

from collections.abc import Iterable, Iterator, Sequence

from kubectl_consolidate.advice.picks import FixSearch, PricedFix, SequenceEntry
from kubectl_consolidate.advice.prevention import pdb_that_prevents
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWording, FixWriter, InOrder, describe_impact
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.edits.commands import Patch, one_patch_per_object
from kubectl_consolidate.edits.pdbs import AddPdb
from kubectl_consolidate.edits.workloads import AddReplica
from kubectl_consolidate.playback.ranges import sum_of_ranges
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.output import as_plain_data
from kubectl_consolidate.report.ranges import about, count_span, money_span, not_replayed, rounded
from kubectl_consolidate.report.terminal import sanitise
from kubectl_consolidate.report.why.fixes import describe_risk
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural

DECISIONS_TITLE = "For their owners to decide"
CLUSTER_WIDE = "(cluster)"
NOT_REPLAYED = "A saving with a ? was not replayed, and may be far off."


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


def worded_alone(fix: PricedFix, writer: FixWriter) -> list[FixWording]:
    return worded(fix, InOrder(writer))


def worded(fix: PricedFix, commands: InOrder) -> list[FixWording]:
    return commands.paste_all(fix.changes, fix.risk.impact)


def joint_summary(wordings: Iterable[FixWording]) -> str:
    return ", and ".join(each.summary for each in wordings)


def brief(wordings: Sequence[FixWording]) -> str:
    """Return a summary of a fix for a table. What its changes share, the object or the action, is said once."""
    parts = [each.brief.partition(": ") for each in wordings]
    objects, actions = (list(dict.fromkeys(part[at] for part in parts)) for at in (0, 2))
    if all(actions) and 1 in (len(objects), len(actions)):
        return f"{listed(objects, len(objects))}: {', and '.join(actions)}"
    return ", and ".join(each.brief for each in wordings)


def namespace_of(fix: PricedFix) -> str:
    """Return whose fix it is. NodePools, nodes and the controller belong to whoever runs the cluster."""
    return "+".join(sorted({change.target.namespace or CLUSTER_WIDE for change in fix.changes}))


def saving_of(fix: PricedFix, context: Context) -> str:
    return rounded(fix.savings, context) if fix.replayed else not_replayed(fix.savings, context)


def figures(fix: PricedFix, context: Context, *, ranges: bool = False) -> str:
    """Return `about $440/month, 9 evictions`, or with `ranges`, how far chance could move those."""
    evictions = plural(fix.evictions.median, "eviction")
    if not fix.replayed:
        return f"perhaps {saving_of(fix, context).removesuffix('?')}/month, {evictions}"
    if ranges and fix.savings.low != fix.savings.high:
        span = money_span(fix.savings, context)
        return f"{saving_of(fix, context)}/month ({span}), {count_span(fix.evictions, 'eviction')}"
    return f"{about(fix.savings, context)}/month, {evictions}"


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


def sequence_title(report: PlanReport, context: Context) -> str:
    entries = report.sequence
    risk = max(entry.risk.level for entry in entries)
    lead = "Safe to do" if risk <= RiskLevel.RESTARTS else f"At risk level {risk.word}"
    total = about(sum_of_ranges([entry.savings for entry in entries]), context)
    whole = " in the whole cluster" if report.pools else ""
    return f"{lead}{', in order' if entries[1:] else ''}: {total}/month more{whole}"


def describe_sequence_end(report: PlanReport, context: Context) -> str:
    last = report.sequence[-1]
    idle = context.idle(last.total)
    return f"It then costs {money_span(last.final_price, context)}/month{idle and ', and '}{idle}."


def describe_search(search: FixSearch) -> str:
    """Say what the search did not get to, and if it found nothing, how much it tried."""
    sentences = []
    if not search.sequence and not search.decisions:
        if no_gain := search.count("no-gain"):
            sentences.append(f"No gain from the {plural(no_gain, 'change')} that we tried.")
        elif not search.statuses and not search.lacks_prices:
            sentences.append("We know of no change that would save more.")
    if not_tested := search.count("not-tested"):
        sentences.append(f"Not tested: {not_tested:,} of {plural(len(search.statuses), 'change')}.")
    if excluded := search.count("excluded"):
        sentences.append(f"Excluded: {plural(excluded, 'change')}.")
    if not all(fix.replayed for fix in search.decisions):
        sentences.append(NOT_REPLAYED)
    return " ".join(sentences)


def sequence_patches(report: PlanReport, writer: FixWriter, context: Context) -> str:
    """Return the sequence as Kustomize patches, after comments with each change's risk."""
    comments = [f"{sequence_title(report, context)}:" if report.sequence else "There is nothing to patch."]
    patches: list[Patch] = []
    for number, (entry, wordings) in enumerate(worded_sequence(report, writer), 1):
        comments += [f"{number}. {figures(entry, context)}", *patch_comments(wordings)]
        patches += (patch for each in wordings for patch in each.patches)
    if report.sequence:
        comments.append(describe_sequence_end(report, context))
    if report.decisions:
        comments.append(f"{DECISIONS_TITLE}, and not patched here:")
    for fix, wordings in worded_decisions(report, writer):
        comments += [f"- {figures(fix, context)}", *patch_comments(wordings, is_patched=False)]
    if report.search and (search := describe_search(report.search)):
        comments.append(search)
    return commented_yaml(comments, patches)


def patch_comments(wordings: Sequence[FixWording], *, is_patched: bool = True) -> Iterator[str]:
    """Yield what a fix does and risks, and for one that is patched, what its patches cannot say."""
    yield from (f"   {each.summary}" for each in wordings)
    if wordings:
        yield f"   risk: {max(each.risk_level for each in wordings).word}. {describe_risk(wordings, most=6)}"
    for each in wordings if is_patched else ():
        if each.warning:
            yield f"   {each.warning}"
        if not each.patches:
            yield f"   One change has no patch. Run: {each.command}"


def commented_yaml(comments: Iterable[str], patches: Sequence[Patch]) -> str:
    """Return the comments, and then one document for each object that the patches edit."""
    import yaml  # It is slow to load.

    documents = [as_plain_data(each) for each in one_patch_per_object(patches)]
    heading = "".join(f"# {sanitise(comment)}\n" for comment in comments)
    return heading + yaml.safe_dump_all(documents, sort_keys=False, width=2**20)
