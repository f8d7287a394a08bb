"""The screens and JSON of `explain`."""

import ast
import inspect
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, cast

from kubectl_consolidate import API_VERSION
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.codes import GROUPS
from kubectl_consolidate.findings.explained import EXPLAINED
from kubectl_consolidate.report.terminal import Screen, Span


def find_code(text: str) -> str:
    by_lower_case = {code.lower(): code for code in EXPLAINED}
    if text.lower() in by_lower_case:
        return by_lower_case[text.lower()]
    containing = [each for each in by_lower_case if text.lower() in each]
    close = [by_lower_case[each] for each in get_close_matches(text.lower(), by_lower_case, n=2) or containing[:3]]
    hint = f"Did you mean {' or '.join(close)}?" if close else "Run explain with no code to list them."
    raise ConsolidateError(f"there is no code {text!r}. {hint}")


def meaning_of(code: str) -> str:
    """Return the docstring of a code's class. Under PYTHONOPTIMIZE=2, only the source has it."""
    text = EXPLAINED[code].__doc__
    if text is None:
        (definition,) = ast.parse(inspect.getsource(EXPLAINED[code])).body
        text = ast.get_docstring(cast(ast.ClassDef, definition)) or ""
    return " ".join(text.split())


def codes_json(codes: Sequence[str]) -> dict[str, Any]:
    items = []
    for code in codes:
        entry = EXPLAINED[code]
        facts = {"code": code, "group": entry.group, "summary": entry.summary}
        items.append({**facts, "meaning": meaning_of(code), "remedies": entry.remedies})
    return {"apiVersion": API_VERSION, "kind": "CodeList", "items": items}


def show_list(screen: Screen, codes: Sequence[str]) -> None:
    rows = [[code, EXPLAINED[code].group, EXPLAINED[code].summary] for code in screen.sorted(codes)]
    screen.table(["CODE", "GROUP", "SUMMARY"], rows)


def show_codes(screen: Screen, codes: Sequence[str]) -> None:
    for code in screen.sorted(codes):
        entry = EXPLAINED[code]
        screen.blank()
        screen.text(Span(code, "bold"), f": {entry.summary}")
        screen.text(f"{entry.group}: {GROUPS[entry.group]}.", style="dim")
        screen.blank()
        screen.text(meaning_of(code), indent=2)
        if entry.remedies:
            screen.blank()
            screen.line("Usual remedies:", indent=2)
        for remedy in entry.remedies:
            screen.text(f"• {remedy}", indent=2, hang=2)
