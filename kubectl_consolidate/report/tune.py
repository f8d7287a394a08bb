"""The output of `tune`: its screen, JSON, manifests and patches."""

from collections.abc import Mapping, Sequence
from functools import partial

from kubectl_consolidate.advice.picks import PricedFix
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.tuner import Newcomers, PricedOption
from kubectl_consolidate.advice.wording import FixWriter, describe_impact
from kubectl_consolidate.analysis.tune import TuneReport
from kubectl_consolidate.edits.commands import Patch
from kubectl_consolidate.edits.pools import RetirePool
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.output import OutputOptions, emit
from kubectl_consolidate.report.plan.changes import (
    NOT_REPLAYED,
    commented_yaml,
    figures,
    patch_comments,
    puts_at_risk,
    saving_of,
    worded_alone,
)
from kubectl_consolidate.report.plan.changes_screen import common_tools, remark_on, show_common_tools, show_with_remarks
from kubectl_consolidate.report.plan.document import priced_json
from kubectl_consolidate.report.ranges import about
from kubectl_consolidate.report.serialiser import Json, if_set
from kubectl_consolidate.report.terminal import Piece, Screen, Section, Span, fit
from kubectl_consolidate.report.why.fixes import show_fix_steps
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import Value

_FRAGILITIES = {"one-replica": "one replica", "volume": "a volume", "running-job": "a running job"}


def print_tuning(report: TuneReport, written: Mapping[str, Patch], context: Context, options: OutputOptions) -> None:
    """Print the report. `written` has the NodePools that the input holds whole."""
    writer = FixWriter(report.snapshot, context.kubectl_flags)
    # A pool is named once, at its best option.
    best = {each.option.pool: each for each in reversed(report.options) if each.status == "saves"}
    emit(
        options,
        document=lambda: _document(report, writer, context),
        text=TuneScreen(report, writer, context).show,
        names=(
            [f"nodepool/{each.option.pool}"] if best.get(each.option.pool) is each else [] for each in report.options
        ),
        patches=lambda: commented_yaml(*_changes(report.tuned.together, report, writer, context)),
        manifest=lambda: _manifest(report, written, writer, context),
    )


def check_first(priced: PricedOption, writer: FixWriter) -> str:
    """Return in a few words what to check before making an option that saves. It is empty if there is nothing."""
    fix = priced.fix
    if fix is None:
        return ""
    if fix.risk.level <= RiskLevel.RESTARTS and fix.can_be_pasted:
        return "" if fix.replayed else "its impact, with `diff`"
    harms = [each for each in fix.risk.impact if each.is_harm]
    clauses = describe_impact(harms, most=1, name=lambda ref: ref.path)[:1]
    if priced.newcomers:
        clauses.insert(0, _about_newcomers(priced.option.name, priced.newcomers))
    elif any(isinstance(change, RetirePool) for change in fix.changes):
        clauses.insert(0, "that no later pod selects that pool")
    elif priced.option.name == "requests" and any(change.stake(writer.snapshot) for change in fix.changes):
        clauses.insert(0, "their peak usage")
    return "; ".join(clauses) or puts_at_risk(fix, writer)


def _about_newcomers(option: str, newcomers: Newcomers) -> str:
    workloads = plural(len(newcomers.workloads), "workload")
    if option == "arm64":
        whose = plural(len(newcomers.images), "image") if newcomers.images else f"the images of {workloads}"
        return f"arm64 builds of {whose}"
    if not newcomers.fragile:
        return f"that {workloads} can bear interruption"
    kinds = " or ".join(_FRAGILITIES[each] for each in sorted(set(newcomers.fragile.values())))
    return f"{len(newcomers.fragile):,} of {workloads} with {kinds}"


class TuneScreen(Value):
    """The priced options on a terminal."""

    report: TuneReport
    writer: FixWriter
    context: Context

    def show(self, screen: Screen) -> None:
        priced = [(each, each.fix) for each in screen.sorted(self.report.options) if each.fix]
        saving = [(each, fix) for each, fix in priced if not each.spared]
        calming = [(each, fix) for each, fix in priced if each.spared]
        table, calmer = partial(self._show_table, options=saving), partial(self._show_calming, options=calming)
        if not screen.headers:
            table(screen, most=None)
            return
        sections = [
            Section(self._show_headline),
            Section(partial(table, most=2), [(most, partial(table, most=most)) for most in range(3, len(saving) + 1)]),
            Section(self._show_together),
            Section(
                partial(calmer, most=1),
                [(2 * most + 3, partial(calmer, most=most)) for most in range(2, len(calming) + 1)],
            ),
            Section(partial(self._show_rest, by_name=False), [(6, partial(self._show_rest, by_name=True))]),
            Section(partial(self._show_details, options=[*saving, *calming]) if screen.wide else None),
            Section(self._show_footer),
        ]
        fit(screen, sections)

    def _name(self, priced: PricedOption) -> str:
        return f"{priced.option.pool}: {priced.option.title}" if self.report.pools[1:] else priced.option.title

    def _show_headline(self, screen: Screen) -> None:
        report = self.report
        self.context.show_what_ifs(screen)
        subject = f"NodePool {report.pools[0]}" if len(report.pools) == 1 else plural(len(report.pools), "NodePool")
        cost = f", {about(report.final_price, self.context)}/month once settled" if report.final_price else ""
        screen.text(f"{subject}: {plural(report.nodes, 'node')}{cost}.", style="bold")

    def _show_table(self, screen: Screen, options: Sequence[tuple[PricedOption, PricedFix]], most: int | None) -> None:
        best_first = [each for each, _ in options]
        shown = sorted(best_first, key=lambda each: _claim_to_a_row(each, is_best=each is best_first[0]))[:most]
        rows: list[tuple[list[Piece], Span]] = []
        for each, fix in options:
            if each in shown:
                saved = Span(saving_of(fix, self.context), "good")
                check = remark_on(fix, check_first(each, self.writer))
                rows.append(([saved, f"{fix.evictions.median:,}", self._name(each)], check))
        hidden = f" ({len(options) - len(rows):,} more with -o wide)" if len(options) > len(rows) else ""
        if rows:
            screen.blank()
            show_with_remarks(screen, ["SAVES", "EVICTS", f"OPTION, ALONE{hidden}", "CHECK FIRST"], rows, "check")

    def _show_together(self, screen: Screen) -> None:
        report, within = self.report, f"within --max-risk {self.report.max_risk.word}"
        if report.tuned.together:
            which = "with nothing to check" if report.max_risk <= RiskLevel.RESTARTS else within
            screen.text(f"Together, those {which} save {figures(report.tuned.together, self.context)}.")
        elif any(each.fix and not each.spared for each in report.options):
            screen.text(f"None is proven to save {within}.")
        elif not report.tuned.options:
            screen.text("There is no option to try.")

    def _show_calming(self, screen: Screen, options: Sequence[tuple[PricedOption, PricedFix]], most: int) -> None:
        rows = []
        for each, fix in options[:most]:
            assert each.spared
            cost = saving_of(fix, self.context) if fix.savings.median.total < 0 else "nothing"
            rows.append([cost, f"{each.spared.median:,}", self._name(each)])
        if rows:
            screen.blank()
            hidden = f" ({len(options) - most:,} more with -o wide)" if options[most:] else ""
            screen.table(["COSTS/MO", "FEWER EVICTS", f"CALMER SETTING{hidden}"], rows, right=(0, 1), wrapped=2)

    def _show_rest(self, screen: Screen, by_name: bool) -> None:
        """Show the options that have no figure, by the reason for that."""
        report = self.report
        groups = grouped((each for each in report.options if not each.fix), partial(_why_no_figure, in_full=by_name))
        screen.blank()
        if by_name:
            for why, group in groups.items():
                screen.text(f"{why}: {self._names(group, in_full=screen.wide)}.", hang=2)
        elif groups:
            screen.text(" ".join(f"{why}: {plural(len(group), 'option')}." for why, group in groups.items()))
        if excluded := len(report.tuned.options) - len(report.options):
            screen.text(f"Excluded: {plural(excluded, 'option')}.")
        if not all(each.fix.replayed for each in report.options if each.fix):
            screen.text(NOT_REPLAYED)
        if names := list(dict.fromkeys(each.workload.path for each in report.overuses)):
            who = listed(names, 100 if screen.wide else 1)
            screen.text(f"Using more than they request, so at risk on fuller nodes: {who}.", hang=2, style="warn")

    def _names(self, options: Sequence[PricedOption], *, in_full: bool) -> str:
        by_title = grouped(options, lambda each: each.option.title)
        if len(self.report.pools) == 1:
            return "; ".join(by_title)
        names = []
        for title, same in by_title.items():
            pools = ", ".join(each.option.pool for each in same)
            names.append(f"{title} ({pools if in_full or len(same) == 1 else plural(len(same), 'pool')})")
        return ", ".join(names)

    def _show_details(self, screen: Screen, options: Sequence[tuple[PricedOption, PricedFix]]) -> None:
        """Show the commands. Options overlap, so only those that were replayed together can be pasted."""
        tools = common_tools((fix for _, fix in options), self.writer)
        screen.blank()
        show_common_tools(screen, tools)
        if together := self.report.tuned.together:
            screen.text(f"Together, in order: {figures(together, self.context)}", style="bold")
            self._show_commands(screen, together, tools, commented=False)
        for each, fix in options:
            screen.blank()
            screen.text(f"Alone: {self._name(each)}", hang=2, style="bold")
            if newcomers := each.newcomers:
                names = [ref.path for ref in newcomers.workloads]
                screen.text(f"First to run there: {listed(names, len(names)) if names else 'none'}.", indent=2, hang=2)
                for reason, words in _FRAGILITIES.items():
                    if names := [ref.path for ref, why in newcomers.fragile.items() if why == reason]:
                        screen.text(f"With {words}: {listed(names, len(names))}.", indent=2, hang=2, style="warn")
                if each.option.name == "arm64" and newcomers.images:
                    screen.text(f"Images: {' '.join(newcomers.images)}", indent=2, hang=2)
            if each.option.note:
                screen.text(each.option.note, indent=2)
            self._show_commands(screen, fix, tools, commented=True)

    def _show_commands(self, screen: Screen, fix: PricedFix, tools: Sequence[str], *, commented: bool) -> None:
        wordings = worded_alone(fix, self.writer)
        for wording in wordings:
            screen.text(f"• {wording.summary}", indent=2, hang=2)
        show_fix_steps(screen, wordings, 2, commented=commented, warned_of=tools)

    def _show_footer(self, screen: Screen) -> None:
        screen.blank()
        if not screen.wide and any(each.fix for each in self.report.options):
            manifest = ", -o manifest the NodePools" if self.report.tuned.of_pools else ""
            screen.text(f"Next: -o wide has the commands and what to check{manifest}.", style="dim")
        self.context.show_provenance(screen, gap=False)


def _claim_to_a_row(priced: PricedOption, *, is_best: bool) -> tuple[bool, bool]:
    """Rank what is safe first, however little it saves. Variants of other options come last, unless one saves most."""
    is_safe = priced.status == "saves" and priced.fix is not None and priced.fix.risk.level <= RiskLevel.RESTARTS
    return not is_safe, priced.option.is_variant and not is_best


def _why_no_figure(priced: PricedOption, *, in_full: bool) -> str:
    if priced.status == "no-gain":
        return "No evictions spared" if priced.option.calms and in_full else "No gain"
    lead = "Not priced" if priced.status == "unknown" else "Not tested"
    return f"{lead}, as {priced.reason}" if in_full else lead


def _document(report: TuneReport, writer: FixWriter, context: Context) -> Json:
    totals = {"together": report.tuned.together, "manifest": report.tuned.of_pools}
    entries = {
        "nodeCount": report.nodes,
        "finalPrice": report.final_price,
        "maxRisk": report.max_risk,
        "items": [_item(each, writer) for each in report.options],
        **{name: priced_json(fix, worded_alone(fix, writer)) for name, fix in totals.items() if fix},
        "overuse": report.overuses,
    }
    return context.document("Tuning", entries)


def _item(priced: PricedOption, writer: FixWriter) -> Json:
    option, newcomers, fix = priced.option, priced.newcomers, priced.fix
    entries = {
        "object": f"NodePool/{option.pool}",
        "option": option.name,
        "title": option.title,
        "status": priced.status,
        "reason": priced.reason,
        "calms": option.calms,
        "checkFirst": not option.calms and check_first(priced, writer),
        "note": option.note,
        "evictionsSpared": priced.spared,
        "newcomers": newcomers
        and [{"workload": ref, "fragile": newcomers.fragile.get(ref)} for ref in newcomers.workloads],
        "images": newcomers and option.name == "arm64" and newcomers.images,
    }
    return if_set(entries) | (priced_json(fix, worded_alone(fix, writer)) if fix else {})


def _manifest(report: TuneReport, written: Mapping[str, Patch], writer: FixWriter, context: Context) -> str:
    comments, patches = _changes(report.tuned.of_pools, report, writer, context)
    names = list(dict.fromkeys([*report.pools, *(patch["metadata"]["name"] for patch in patches)]))
    if lossy := [name for name in names if name not in written]:
        raise ConsolidateError(
            f"this snapshot does not hold all of NodePool {listed(lossy)}, so a manifest would lose fields. "
            "Use -o patches, or read the cluster or a kubectl dump"
        )
    if report.tuned.together != report.tuned.of_pools:
        comments.append("Changes to other objects save more: -o patches has them.")
    return commented_yaml(comments, [*(written[name] for name in names), *patches])


def _changes(
    fix: PricedFix | None, report: TuneReport, writer: FixWriter, context: Context
) -> tuple[list[str], list[Patch]]:
    """Return the comments and the patches of the options that were replayed together."""
    within = f"within --max-risk {report.max_risk.word}"
    wordings, included = (worded_alone(fix, writer), set(fix.changes)) if fix else ([], set())
    comments = [f"These changes are {within}: {figures(fix, context)}." if fix else f"No change pays {within}."]
    comments += patch_comments(wordings)
    for each in report.options:
        if each.status == "saves" and each.fix and not included.issuperset(each.fix.changes):
            check = check_first(each, writer)
            name = f"{each.option.pool}: {each.option.title} ({figures(each.fix, context)})"
            comments.append(f"Not included: {name}.{check and f' Check first: {check}.'}")
    return comments, [patch for each in wordings for patch in each.patches]
