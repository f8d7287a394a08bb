"""The shape of a worded finding, and phrases that several share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kubectl_consolidate.disruption.findings import Finding
from kubectl_consolidate.findings.phrases import listed, named, verb
from kubectl_consolidate.findings.units import plural
from kubectl_consolidate.report.codes import CODES
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.value import Value


class Wording(Value):
    title: str  # one line, without a full stop
    sentences: Sequence[str] = ()
    advice: str = ""  # what to do, when no edit of ours applies

    @property
    def message(self) -> str:
        return " ".join((f"{self.title}.", *filter(None, self.sentences)))


Worder = Callable[[Finding, Context], Wording]


def paths(finding: Finding, kind: str) -> list[str]:
    return [ref.path for ref in finding.objects if ref.kind == kind]


def pods_here(finding: Finding) -> str:
    """`pod a` or `pods a, b and 3 more`."""
    pods = paths(finding, "Pod")
    return f"{'pod' if len(pods) == 1 else 'pods'} {listed(pods, 2)}"


def keeps_resetting(finding: Finding) -> str:
    """For a finding whose objects are a NodePool and the workloads whose churn recurs."""
    culprits = [named(ref) for ref in finding.objects[1:]]
    return f"{listed(culprits)} {verb(len(culprits), 'keeps', 'keep')} resetting the timer." if culprits else ""


def outcome_phrase(outcome: Mapping[str, Any], context: Context) -> str:
    """`replaced by m6i.large, saving $70/month`."""
    if outcome["verdict"] == "replace":
        over = outcome["launchRefused"]
        once = f" once NodePool {over['nodePool']} is within its limit" if over else ""
        return f"replaced by {outcome['instanceType']}{once}{context.saving(outcome['savings'])}"
    if outcome["verdict"] == "delete":
        pending = f" with {plural(count, 'pod')} left pending" if (count := outcome["podsLeftPending"]) else ""
        return f"deleted{pending}{context.saving(outcome['savings'])}"
    return f"{'kept' if outcome['verdict'] == 'keep' else 'undecided'} ({CODES[outcome['reason']].summary})"
