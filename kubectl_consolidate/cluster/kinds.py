"""The built-in kinds that run pods, and the ways in which kubectl lets a kind be typed."""

from collections.abc import Iterable

BUILT_IN_KINDS = ("CronJob", "DaemonSet", "Deployment", "Job", "Pod", "ReplicaSet", "StatefulSet")
JOB_KINDS = ("Job", "CronJob")

_SHORT_NAMES = {
    "CronJob": "cj",
    "DaemonSet": "ds",
    "Deployment": "deploy",
    "EC2NodeClass": "ec2nc",
    "HorizontalPodAutoscaler": "hpa",
    "Namespace": "ns",
    "Node": "no",
    "Pod": "po",
    "PodDisruptionBudget": "pdb",
    "ReplicaSet": "rs",
    "StatefulSet": "sts",
}


def find_kind(typed: str, kinds: Iterable[str]) -> str | None:
    """Return the kind that was typed: in any case, singular, plural or short, with or without a group."""
    word = typed.partition(".")[0].lower()
    for kind in kinds:
        singular = kind.lower()
        if word in (singular, f"{singular}s", f"{singular}es", _SHORT_NAMES.get(kind)):
            return kind
    return None
