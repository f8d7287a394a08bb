"""The shape of a worded fix, and how its kubectl command is put together."""

import json
import shlex
from collections.abc import Callable
from functools import cached_property
from typing import Any

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.changes import Change
from kubectl_consolidate.findings.phrases import named
from kubectl_consolidate.value import Value

_SHORT_NAMES = {"PodDisruptionBudget": "pdb"}


class FixWording(Value):
    summary: str
    target: Ref
    field: str
    command: str = ""
    risk: str = ""
    reverted_by: str = ""

    @property
    def warning(self) -> str:
        if self.reverted_by.startswith("HorizontalPodAutoscaler"):
            return f"{self.reverted_by} would revert this: raise its minReplicas instead."
        return (
            self.reverted_by
            and f"{self.reverted_by} manages {named(self.target)} and would revert this: change it there."
        )


class Facts:
    """What a fix's wording needs to know of today's cluster."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.snapshot = engine.snapshot

    @cached_property
    def annotated_pods(self) -> dict[Ref, list[Pod]]:
        by_workload: dict[Ref, list[Pod]] = {}
        for pod in self.snapshot.pods:
            if pod.do_not_disrupt is not None and pod.active:
                by_workload.setdefault(workload_of(pod, self.snapshot.workloads), []).append(pod)
        return by_workload


Writer = Callable[[Facts, Change], FixWording]


def exact_quantity(resource: str, amount: int) -> str:
    """As one would write it in a manifest."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    for suffix, size in (("Gi", 2**30), ("Mi", 2**20), ("G", 10**9), ("M", 10**6), ("Ki", 2**10)):
        if amount and amount % size == 0:
            return f"{amount // size}{suffix}"
    return str(amount)


def kubectl(target: Ref, *words: str) -> str:
    return shlex.join(["kubectl", *(("-n", target.namespace) if target.namespace else ()), *words])


def resource_name(target: Ref) -> str:
    return f"{_SHORT_NAMES.get(target.kind, target.kind.lower())}/{target.name}"


def patch_command(target: Ref, body: Any) -> str:
    kind = "json" if isinstance(body, list) else "merge"
    return kubectl(
        target, "patch", resource_name(target), f"--type={kind}", "-p", json.dumps(body, separators=(",", ":"))
    )


def _nested(path: str, value: Any) -> Any:
    for key in reversed(path.split(".")):
        value = {key: value}
    return value


def set_field(summary: str, target: Ref, field: str, value: Any, risk: str) -> FixWording:
    return FixWording(summary, target, field, patch_command(target, _nested(field, value)), risk)
