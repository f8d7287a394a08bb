"""Warnings about gates and values that this plugin does not know, or knows and does not model."""

from kubectl_consolidate.cluster.caveats import Caveat


class GatesUnknown(Caveat):
    gates: tuple[str, ...]

    @property
    def text(self) -> str:
        return f"Unknown feature gates are left out, and could change a verdict: {', '.join(self.gates)}."


class GateNotModelled(Caveat):
    gate: str
    effect: str

    @property
    def text(self) -> str:
        return f"The feature gate {self.gate} is not modelled: {self.effect}."


class ValueUnknown(Caveat):
    owner: str  # It is written as Kind/name.
    field: str
    value: str
    consequence: str

    @property
    def text(self) -> str:
        return (
            f"{self.owner} has the {self.field} {self.value}, which this plugin does not know, so {self.consequence}."
        )
