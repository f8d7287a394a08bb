"""Warnings about gates and values that this plugin does not know, or knows and does not model."""

from kubectl_consolidate.cluster.caveats import Caveat


class GatesUnknown(Caveat):
    is_severe = True
    brief_template = "Unknown feature gates: {gates}."
    template = "Unknown feature gates are left out, and could change a verdict: {gates}."

    gates: tuple[str, ...]


class GateNotModelled(Caveat):
    is_severe = True
    brief_template = "The gate {gate} is not modelled."
    template = "The feature gate {gate} is not modelled: {effect}."

    gate: str
    effect: str


class ValueUnknown(Caveat):
    is_severe = True
    brief_template = "{owner} has the unknown {field} {value}."
    template = "{owner} has the {field} {value}, which this plugin does not know, so {consequence}."

    owner: str  # It is written as Kind/name.
    field: str
    value: str
    consequence: str
