"""A change in words: what to edit, the command that does it, its risk, and what would revert it."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.changes import Change
from kubectl_consolidate.findings.phrases import named
from kubectl_consolidate.report.fixes import controller, nodes, workloads
from kubectl_consolidate.report.fixes.base import Facts, FixWording

_WRITERS = workloads.WRITERS | nodes.WRITERS | controller.WRITERS


class FixWriter:
    def __init__(self, engine: Engine, kubectl_flags: Sequence[str] = ()) -> None:
        self._program = shlex.join(["kubectl", *kubectl_flags])
        self._facts = Facts(engine)
        self._snapshot = engine.snapshot
        self._worded: dict[Change, FixWording] = {}

    def word(self, change: Change) -> FixWording:
        if change not in self._worded:
            wording = _WRITERS[change.kind](self._facts, change)
            command = wording.command.replace("kubectl", self._program, 1)
            self._worded[change] = replace(wording, command=command, reverted_by=self._reverter(change, wording))
        return self._worded[change]

    def _reverter(self, change: Change, wording: FixWording) -> str:
        snapshot, target = self._snapshot, wording.target
        for autoscaler in snapshot.autoscalers if change.kind == "scale" else ():
            if autoscaler.target == target and autoscaler.min_replicas < change.value[0]:
                return named(autoscaler.ref)
        if target.kind == "NodePool":
            return snapshot.pools[target.name].managed_by
        if target.kind == "PodDisruptionBudget":
            return next(pdb.managed_by for pdb in snapshot.pdbs if pdb.ref == target)
        if target == snapshot.settings.deployment:
            return snapshot.settings.managed_by
        return snapshot.workloads[target].managed_by if target in snapshot.workloads else ""


def fix_json(change: Change, wording: FixWording) -> dict[str, Any]:
    fields = {
        "summary": wording.summary,
        "command": wording.command,
        "kind": change.kind,
        "object": str(wording.target),
        "field": wording.field,
        "risk": wording.risk,
        "warning": wording.warning,
    }
    return {key: value for key, value in fields.items() if value}
