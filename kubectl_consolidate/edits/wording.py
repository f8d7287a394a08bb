"""Edits as they are shown: in words, with a command that can be pasted."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.base import Description, Edit
from kubectl_consolidate.edits.commands import Patch, patch_command
from kubectl_consolidate.edits.patches import patch_document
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
    patches: tuple[Patch, ...] = ()  # for Git: a Kustomize patch of each object that it edits

    @property
    def edit_at(self) -> Ref | None:
        return self.reverter.edit_at if self.reverter else None

    @property
    def warning(self) -> str:
        return self.reverter.warning if self.reverter else ""


class FixWriter:
    """Words edits for one cluster. `kubectl_flags` go into every command, to point it at that cluster."""

    def __init__(self, snapshot: Snapshot, kubectl_flags: Sequence[str] = ()) -> None:
        self.snapshot = snapshot
        self._program = ("kubectl", *kubectl_flags)
        self._worded: dict[Edit, FixWording] = {}

    def on(self, snapshot: Snapshot) -> "FixWriter":
        """Returns a writer for the same cluster in another state."""
        return FixWriter(snapshot, self._program[1:])

    def word(self, edit: Edit) -> FixWording:
        if edit not in self._worded:
            reverter, target = edit.reverter(self.snapshot), edit.target_in(self.snapshot)
            description = _sent_to_owner(edit.describe(self.snapshot), reverter)
            patch, patched = description.patch, description.patched or (target,)
            self._worded[edit] = FixWording(
                kind=edit.kind,
                summary=description.summary,
                target=target,
                field=description.field,
                command=shlex.join(self._program + description.arguments) if description.arguments else "",
                risk=description.risk.text,
                risk_level=description.risk.level,
                reverter=reverter,
                patches=tuple(patch_document(ref, patch) for ref in patched) if patch else (),
            )
        return self._worded[edit]


def _sent_to_owner(description: Description, reverter: Reverter | None) -> Description:
    """Points the command and the patch at an object where they last, or drops them if they would not hold at all."""
    if reverter is None:
        return description
    description = replace(description, summary=reverter.summary or description.summary)
    if redirect := reverter.redirect:
        arguments = patch_command(redirect.target, redirect.patch)
        return replace(
            description, field=redirect.field, arguments=arguments, patch=redirect.patch, patched=(redirect.target,)
        )
    return description if reverter.holds_for_now else replace(description, arguments=(), patch=None)
