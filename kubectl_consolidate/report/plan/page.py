"""`plan -o html`: one self-contained page for a cost review. It has no script, and all cluster text is escaped."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby

from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.findings.units import duration, percent, plural
from kubectl_consolidate.report.churn import timeline
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.fixes import FixWriter
from kubectl_consolidate.report.plan.screen import describe_launches, describe_nodes
from kubectl_consolidate.report.plan.view import (
    assumptions,
    describe_merge,
    headline,
    notes,
    search_caveat,
    shown_steps,
    total_of,
)
from kubectl_consolidate.report.terminal import sanitise
from kubectl_consolidate.report.why.phrases import summary_of, usage_of
from kubectl_consolidate.report.wording import word

_FIXES_OPEN = 5
_NAMES_SHOWN = 4
_TIMELINE_CELLS = 120
_TIMELINE_SECONDS = 3600
_CELL_CLASSES = {
    timeline.RESET: "reset",
    timeline.RUNNING: "running",
    timeline.MARKED: "marked",
    timeline.NOT_KNOWN: "unknown",
}


class Markup(str):
    """Text that is already HTML."""


def _tag(name: str, *children: str, **attributes: str) -> Markup:
    """The only place that writes HTML: whatever is not Markup is escaped."""
    written = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    inner = "".join(child if isinstance(child, Markup) else escape(sanitise(child)) for child in children)
    return Markup(f"<{name}{written}>{inner}</{name}>" + "\n" * (name in ("tr", "p", "section", "li")))


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]], figures: Sequence[int] = ()) -> Markup:
    def row(cell_tag: str, cells: Sequence[str]) -> Markup:
        kinds = ({"class_": "figure"} if column in figures else {} for column in range(len(cells)))
        return _tag("tr", *(_tag(cell_tag, cell, **kind) for cell, kind in zip(cells, kinds, strict=True)))

    return _tag("table", row("th", headers), *(row("td", cells) for cells in rows))


def _bar(share: float) -> Markup:
    return _tag("span", _tag("span", style=f"width:{min(max(share, 0), 1):.1%}"), class_="bar")


def _section(title: str, parts: Iterable[Markup]) -> Markup:
    content = list(parts)
    return _tag("section", _tag("h2", title), *content) if content else Markup()


def plan_page(
    outlook: PlanReport, baseline: PlanReport | None, today: Engine, fixes: FixWriter, context: Context
) -> str:
    title = f"Consolidation plan{f' for {context.snapshot.context}' if context.snapshot.context else ''}"
    style = Markup(files("kubectl_consolidate.report").joinpath("data", "page.css").read_text("utf-8"))
    stall = [word(outlook.plan.stall, context).message] if outlook.plan.stall else []
    what_ifs = [f"What if {' and '.join(context.what_ifs)}."] if context.what_ifs else []
    body = _tag(
        "body",
        _tag("h1", title),
        _tag(
            "p",
            f"{format_time(context.now).replace('T', ' ').replace('Z', ' UTC')} · {context.provenance}",
            class_="dim",
        ),
        *(_tag("p", text, class_="warning") for text in (*what_ifs, *stall, *context.snapshot.warnings)),
        _tag("p", headline(outlook, context), class_="headline"),
        _costs(outlook, baseline, context),
        *(_tag("p", note) for note in notes(outlook, context)),
        _section("What would free the rest", _fixes(outlook, fixes, context)),
        _section("What remains", _remaining(outlook, context)),
        _section("Merges that Karpenter's search misses", _merges(outlook, context)),
        _section("Pod churn", _churn(outlook, context)),
        _section("Steps", _steps(outlook, context)),
        _section("How full each node is", _nodes(outlook, today, context)),
        _tag(
            "p",
            " ".join(assumptions(outlook)),
            " Savings Plans and reservations are not in these prices.",
            class_="dim",
        ),
    )
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
    )
    page = _tag("html", _tag("head", Markup(head), _tag("title", title), _tag("style", style)), body, lang="en")
    return f"<!DOCTYPE html>\n{page}\n"


def _costs(outlook: PlanReport, baseline: PlanReport | None, context: Context) -> Markup:
    totals = {"Now": total_of(outlook.plan.before, outlook), "After the plan": total_of(outlook.plan.after, outlook)}
    if baseline:
        totals["Without the what-if"] = total_of(baseline.plan.after, baseline)
    most = max(context.amount(total.price) for total in totals.values()) or 1
    rows = (
        [label, _bar(context.amount(total.price) / most), total.cost(context), plural(total.nodes, "node")]
        for label, total in totals.items()
    )
    return _tag("div", _table([], rows, (2, 3)), class_="costs")


def _fixes(outlook: PlanReport, fixes: FixWriter, context: Context) -> Iterator[Markup]:
    search = outlook.search
    if search is None or not search.fixes:
        return
    rows = []
    for fix in search.fixes:
        parts = []
        for position, wording in enumerate(map(fixes.word, fix.changes)):
            lead = "" if len(fix.changes) == 1 else "and " if position else "both "
            parts.append(_tag("p", _tag("b", lead), wording.summary, class_="change"))
            parts += [_tag("pre", wording.command)] * bool(wording.command)
            parts.append(_tag("p", f"Risk: {wording.risk}", class_="dim"))
            parts += [_tag("p", wording.warning, class_="warning")] * bool(wording.warning)
        rows.append([_tag("b", context.column(fix.savings)), _tag("div", *parts), _names(fix.nodes)])
    headers = ["Saves a month", "Change", "Frees"]
    yield _table(headers, rows[:_FIXES_OPEN], (0,))
    if rest := rows[_FIXES_OPEN:]:
        yield _tag("details", _tag("summary", plural(len(rest), "more change")), _table(headers, rest, (0,)))
    yield _tag("p", search_caveat(search), class_="dim")


def _names(nodes: Sequence[str]) -> Markup:
    shown = (
        nodes
        if len(nodes) <= _NAMES_SHOWN
        else [*nodes[: _NAMES_SHOWN - 1], f"and {len(nodes) - _NAMES_SHOWN + 1:,} more"]
    )
    return _tag("div", *(_tag("p", name) for name in shown or ["a node that the plan launches"]), class_="names")


def _remaining(outlook: PlanReport, context: Context) -> Iterator[Markup]:
    if groups := outlook.remaining_by_cause():
        rows = (
            [context.total(each.price for each in reports), f"{len(reports):,}", summary_of(reports, code), code]
            for code, reports in groups
        )
        yield _table(["Costs a month", "Nodes", "Cause", "Code"], rows, (0, 1))


def _merges(outlook: PlanReport, context: Context) -> Iterator[Markup]:
    for when, merges in (("Now", outlook.merges_now), ("After the plan", outlook.merges_after)):
        yield from (_tag("p", f"{when}: {describe_merge(merge, context)}") for merge in merges)


def _steps(outlook: PlanReport, context: Context) -> Iterator[Markup]:
    rows = [
        [
            str(number),
            step.method,
            describe_nodes(step.nodes, {}, 3),
            describe_launches(step),
            f"{len(step.moves):,}",
            context.column(step.savings),
        ]
        for number, step in shown_steps(outlook)
    ]
    if rows:
        yield _table(["Step", "Method", "Removes", "Launches", "Pods", "Saves a month"], rows, (0, 4, 5))


def _nodes(outlook: PlanReport, today: Engine, context: Context) -> Iterator[Markup]:
    fates = {
        state.name: f"goes in step {number}"
        for number, step in enumerate(outlook.plan.steps, 1)
        for state in step.nodes
    }
    fates |= {report.state.name: f"stays: {summary_of([report], report.reason)}" for report in outlook.remaining}
    rows = []
    for priced in sorted(outlook.plan.before, key=lambda each: -each.price.total if each.price else 0):
        state, price = priced.state, priced.price
        if outlook.shows(state):
            usage = usage_of(state, today.rules)
            bars = [
                _tag("span", _bar(usage.get(name, 0)), percent(usage.get(name, 0)), class_="usage")
                for name in ("cpu", "memory")
            ]
            rows.append([state.name, state.instance_type, context.column(price), *bars, fates.get(state.name, "")])
    if rows:
        yield _table(["Node", "Type", "Costs a month", "CPU requested", "Memory requested", "Outcome"], rows, (2,))


def _churn(outlook: PlanReport, context: Context) -> Iterator[Markup]:
    held = {report.state.name for report in outlook.remaining if report.forecast and report.forecast.starves}
    states = sorted((each.state for each in outlook.plan.before), key=lambda state: state.name not in held)
    rows = [row for state in states if outlook.shows(state) and (row := _churn_row(state, outlook, context))]
    if rows:
        yield _table(["Node", "Timeline", "Cause"], rows)
        labels = {"reset": "reset", "running": "timer running", "marked": "Consolidatable", "unknown": "no evidence"}
        yield _tag(
            "p",
            *(_tag("span", _tag("i", class_=kind), label, class_="key") for kind, label in labels.items()),
            timeline.ASSUMPTION,
            class_="dim",
        )


def _churn_row(state: NodeState, outlook: PlanReport, context: Context) -> list[str] | None:
    pool, now = context.snapshot.pools.get(state.pool_name), context.now
    if pool is None or not pool.consolidate_after:
        return None
    history, forecast = outlook.histories.of(state), outlook.histories.forecast(state, pool.consolidate_after)
    if not history.resets or (state.marked_consolidatable and not forecast.recurring):
        return None
    window = min(
        max(now - history.resets[0].at, pool.consolidate_after), max(_TIMELINE_SECONDS, 2 * pool.consolidate_after)
    )
    cells = timeline.strip_cells(history, pool.consolidate_after, now - window, now, _TIMELINE_CELLS)
    runs = (_tag("i", class_=_CELL_CLASSES[glyph], style=f"flex:{len(list(run))}") for glyph, run in groupby(cells))
    strip = _tag("div", _tag("div", *runs, class_="strip"), _tag("span", f"the last {duration(window)}", class_="dim"))
    return [
        state.name,
        strip,
        " ".join([timeline.describe_resets(history, forecast, now), timeline.describe_forecast(forecast, now)]).strip(),
    ]
