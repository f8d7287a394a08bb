"""A small cluster to change, and what `diff` says of it."""

import json

from tests.support import objects as o

PROTECTED = {"spec": {"template": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}}}
CRITICAL = {"priorityClassName": "system-node-critical"}
PDB, API, POOL = "PodDisruptionBudget/default/api", "Deployment/default/api", "NodePool/default"


def shop(*more, **options):
    """Two nodes, each with one pod of the Deployment api."""
    nodes = [o.managed_node(name, "m6i.large") for name in "ab"]
    return [o.basics(), nodes, o.deployment_with_pods("api", ["a", "b"], **{"cpu": "1200m", **options}), *more]


def api(**options):
    return o.deployment("api", **{"replicas": 2, "cpu": "1200m", **options})


def pool_with(**template):
    return o.nodepool(patch={"spec": {"template": template}})


def found(result, key="harms"):
    return [(each["code"], *each["objects"][:1], *each["nodes"]) for each in json.loads(result.out)[key]]


def outcome(result):
    """Return the exit status, with the codes of the harms and of what was not checked."""
    report = json.loads(result.out)
    return result.status, *(each["code"] for each in report["harms"] + report["notChecked"])
