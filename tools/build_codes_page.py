"""Write docs/codes.md from the catalogue of codes: python tools/build_codes_page.py"""

from pathlib import Path

from kubectl_consolidate.findings.codes import GROUPS
from kubectl_consolidate.findings.explained import EXPLAINED
from kubectl_consolidate.report.explain import meaning_of

PAGE = Path(__file__).parents[1] / "docs" / "codes.md"
INTRODUCTION = """\
<!-- Generated from kubectl_consolidate/findings/ by tools/build_codes_page.py. -->

# Codes

Every finding has a code. `kubectl consolidate explain CODE` prints the same text as this page. A code keeps its name
and meaning for good, and later releases add more, so a script should expect codes that it does not know.
"""


def page() -> str:
    sections = [INTRODUCTION]
    for group, description in GROUPS.items():
        rows = (
            f"| `{name}` | {meaning_of(name)} | {'<br>'.join(code.remedies)} |\n"
            for name, code in EXPLAINED.items()
            if code.group == group
        )
        sections.append(
            f"## {group}\n\n{description}.\n\n| Code | Meaning | Usual remedies |\n|---|---|---|\n{''.join(rows)}"
        )
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
