"""Builds the arguments of kubectl commands, and the bodies of patches."""

import json
from collections.abc import Mapping
from math import gcd
from typing import Any

from kubectl_consolidate.cluster.meta import Ref

Patch = Mapping[str, Any]

DELETION: Patch = {"$patch": "delete"}
_SHORT_NAMES = {"HorizontalPodAutoscaler": "hpa", "PodDisruptionBudget": "pdb"}


def exact_quantity(resource: str, amount: int, beside: int = 0) -> str:
    """Return an amount as one would write it in a manifest, in a unit that also suits the amount `beside` it."""
    common = gcd(amount, beside)
    if resource == "cpu":
        return f"{amount}m" if common % 1000 else str(amount // 1000)
    for suffix, size in (("Gi", 2**30), ("Mi", 2**20), ("G", 10**9), ("M", 10**6), ("Ki", 2**10)):
        if amount and common % size == 0:
            return f"{amount // size}{suffix}"
    return exact_quantity(resource, amount) if beside else str(amount)


def resource_name(target: Ref) -> str:
    return f"{_SHORT_NAMES.get(target.kind, target.kind.lower())}/{target.name}"


def in_namespace_of(target: Ref, *words: str) -> tuple[str, ...]:
    return ("-n", target.namespace, *words) if target.namespace else words


def command_on(target: Ref, verb: str, *words: str) -> tuple[str, ...]:
    """The verb may be two words, as `set env` is."""
    return in_namespace_of(target, *verb.split(), resource_name(target), *words)


def patch_command(target: Ref, body: object) -> tuple[str, ...]:
    """A list is sent as a JSON patch, and anything else as a merge patch."""
    kind = "json" if isinstance(body, list) else "merge"
    return command_on(target, "patch", f"--type={kind}", "-p", json.dumps(body, separators=(",", ":")))


def set_field_command(target: Ref, field: str, value: object) -> tuple[str, ...]:
    return patch_command(target, field_patch(field, value))


def field_patch(field: str, value: object) -> Patch:
    """The field is a path such as `spec.replicas`."""
    key, _, rest = field.partition(".")
    return {key: field_patch(rest, value) if rest else value}


def container_patch(container: str, fields: Patch, *, listed_in: str = "containers") -> Patch:
    return field_patch(f"spec.template.spec.{listed_in}", [{"name": container, **fields}])
