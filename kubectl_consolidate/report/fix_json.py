"""A fix in the JSON of `why` and `plan`."""

from kubectl_consolidate.edits.wording import FixWording


def fix_json(wording: FixWording) -> dict[str, str]:
    fields = {
        "summary": wording.summary,
        "command": wording.command,
        "kind": wording.kind,
        "object": str(wording.target),
        "field": wording.field,
        "riskLevel": wording.risk_level.word,
        "risk": wording.risk,
        "warning": wording.warning,
    }
    return {key: value for key, value in fields.items() if value}
