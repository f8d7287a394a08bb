"""Warnings about gates and values that this plugin does not know, or knows and does not model."""

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.repair import REPAIR_DRAIN_SECONDS
from kubectl_consolidate.text.phrases import listed


class GatesUnknown(Caveat):
    is_grave = True
    brief_template = "Unknown feature gates: {gates}."
    template = "Unknown feature gates are left out, and could change a verdict: {gates}."

    gates: tuple[str, ...]


class GateNotModelled(Caveat):
    is_grave = True
    brief_template = "The gate {gate} is not modelled."
    template = "The feature gate {gate} is not modelled: {effect}."

    gate: str
    effect: str


class RepairNotModelled(Caveat):
    is_grave = True

    nodes: tuple[str, ...]
    conditions: tuple[str, ...]  # such as KernelReady=False
    launches_first: bool

    @property
    def brief(self) -> str:
        return f"Repair may replace {listed(self.nodes, 2)} first."

    @property
    def text(self) -> str:
        drain = "whatever protects the pods"
        if self.launches_first:
            drain = f"and a PDB holds that drain for {REPAIR_DRAIN_SECONDS // 60} minutes at most"
        return f"Repair may replace {listed(self.nodes, 2)} first ({listed(self.conditions, 2)}), {drain}."


class ValueUnknown(Caveat):
    is_grave = True
    brief_template = "{owner} has the unknown {field} {value}."
    template = "{owner} has the {field} {value}, which this plugin does not know, so {consequence}."

    owner: str  # It is written as Kind/name.
    field: str
    value: str
    consequence: str
