"""Edits as they are shown: in words, with a command that can be pasted."""

import shlex
from collections.abc import Sequence

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.reverters import Reverter
from kubectl_consolidate.edits.risks import RiskLevel
from kubectl_consolidate.value import Value


class FixWording(Value):
    """All that a renderer shows of one edit."""

    kind: str
    summary: str
    target: Ref
    field: str
    command: str
    risk: str
    risk_level: RiskLevel
    reverter: Reverter | None

    @property
    def warning(self) -> str:
        return self.reverter.warning if self.reverter else ""


class FixWriter:
    """Words edits for one cluster. `kubectl_flags` go into every command, to point it at that cluster."""

    def __init__(self, snapshot: Snapshot, kubectl_flags: Sequence[str] = ()) -> None:
        self._snapshot = snapshot
        self._program = ("kubectl", *kubectl_flags)
        self._worded: dict[Edit, FixWording] = {}

    def word(self, edit: Edit) -> FixWording:
        if edit not in self._worded:
            description = edit.describe(self._snapshot)
            self._worded[edit] = FixWording(
                kind=edit.kind,
                summary=description.summary,
                target=edit.target_in(self._snapshot),
                field=description.field,
                command=shlex.join(self._program + description.arguments) if description.arguments else "",
                risk=description.risk.text,
                risk_level=description.risk.level,
                reverter=edit.reverter(self._snapshot),
            )
        return self._worded[edit]
