"""A fix in the JSON of `why` and `plan`."""

from kubectl_consolidate.edits.wording import FixWording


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
    return {key: value for key, value in fields.items() if value}
