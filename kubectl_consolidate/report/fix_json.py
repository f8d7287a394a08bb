"""A fix in the JSON of `why` and `plan`."""

from collections.abc import Iterable

from kubectl_consolidate.advice.wording import FixWording
from kubectl_consolidate.playback.impact import Impact


def fix_json(wording: FixWording) -> dict[str, object]:
    fields: dict[str, object] = {
        "summary": wording.summary,
        "command": wording.command,
        "kind": wording.kind,
        "object": str(wording.target),
        "field": wording.field,
        "riskLevel": wording.risk_level.word,
        "risk": wording.risk,
        "warning": wording.warning,
        "editAt": str(wording.edit_at or ""),
        "patch": wording.patches[0] if wording.patches else None,
        "otherPatches": list(wording.patches[1:]),
    }
    present = {key: value for key, value in fields.items() if value}
    return present | ({"impact": impact_json(wording.rating.impact)} if wording.rating.simulated else {})


def impact_json(impact: Iterable[Impact]) -> list[dict[str, object]]:
    return [{"workload": str(each.workload), "effect": each.effect, "evictions": each.evictions} for each in impact]
