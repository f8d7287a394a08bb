"""SCHEDULER_CONFIG, which tells Karpenter the default spread constraints of the cluster's kube-scheduler."""

from typing import Any

from kubectl_consolidate.cluster.pods import Spread
from kubectl_consolidate.sources.parse.shapes import parse_spread
from kubectl_consolidate.sources.parse.values import MALFORMED, part


def parse_default_spreads(written: str) -> tuple[Spread, ...]:
    """Takes YAML or JSON. Raises ValueError."""
    import yaml

    try:
        constraints = part(yaml.safe_load(written) or {}, "podTopologySpread").get("defaultConstraints")
        return tuple(map(parse_spread, constraints or ()))
    except (yaml.YAMLError, *MALFORMED) as error:
        raise ValueError("not a scheduler configuration") from error


def spread_to_json(spread: Spread) -> dict[str, Any]:
    """Returns what `parse_spread` reads."""
    return {
        "topologyKey": spread.topology_key,
        "maxSkew": spread.max_skew,
        "whenUnsatisfiable": "DoNotSchedule" if spread.required else "ScheduleAnyway",
        "minDomains": spread.min_domains,
        "nodeAffinityPolicy": "Honor" if spread.honors_affinity else "Ignore",
        "nodeTaintsPolicy": "Honor" if spread.honors_taints else "Ignore",
    }
