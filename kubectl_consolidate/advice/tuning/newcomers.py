"""The workloads that would first run on spot or on arm64, and those of them that could least bear it."""

from collections.abc import Iterable, Mapping, Sequence

from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.meta import JOB_KINDS, Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import PodShape
from kubectl_consolidate.cluster.requirements import ANYTHING, from_expressions
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.edits.tuning import PinWorkload
from kubectl_consolidate.playback.impact import Impact
from kubectl_consolidate.playback.replicas import WorkloadFacts, WorkloadPods
from kubectl_consolidate.value import Value

# By option: the label that the new nodes have, and the effect of landing on one.
NEW_GROUND = {"spot": (keys.CAPACITY_TYPE, keys.SPOT, "now-spot"), "arm64": (keys.ARCH, "arm64", "new-architecture")}
_KINDS_TO_PIN = ("Deployment", "StatefulSet", "CronJob")


class Newcomers(Value):
    workloads: Sequence[Ref]
    fragile: Mapping[Ref, str]  # each with "running-job", "volume" or "one-replica"
    images: Sequence[str]
    pins: Sequence[PinWorkload]  # of the fragile ones that have a template


def newcomers_to(
    option: str, nodes: Iterable[NodeState], impact: Iterable[Impact], facts: WorkloadFacts, pinned: Iterable[Ref] = ()
) -> Newcomers:
    """Return those on the pool's nodes that nothing keeps away, and any other that a trial moved there."""
    key, value, effect = NEW_GROUND[option]
    pods = (pod for state in nodes for pod in state.pods if pod.active and _may_run_on(pod.shape, key, value))
    # A DaemonSet needs an image for a new architecture, but loses nothing with a spot node.
    refs = {workload_of(pod, facts.today.workloads) for pod in pods if key == keys.ARCH or not pod.daemon}
    refs.update(each.workload for each in impact if each.effect == effect)
    found = [each for each in map(facts.of, sorted(refs.difference(pinned))) if each.is_new_to(key, {key: value})]
    fragile = {each.workload: reason for each in found if (reason := _fragility(each))}
    images = {container.image for each in found for pod in each.pods for container in pod.shape.containers}
    pins = [
        PinWorkload(ref, key, now)
        for ref in fragile
        if ref.kind in _KINDS_TO_PIN
        and (now := facts.node_labels_today.get(facts.of(ref).pods[0].node_name, {}).get(key))
    ]
    return Newcomers([each.workload for each in found], fragile, sorted(images - {""}), pins)


def _may_run_on(shape: PodShape, key: str, value: str) -> bool:
    terms = [(*shape.node_selector, *term) for term in shape.required_terms or ((),)]
    return any(from_expressions(term).get(key, ANYTHING).allows(value) for term in terms)


def _fragility(replicas: WorkloadPods) -> str:
    if replicas.workload.kind == "DaemonSet":
        return ""
    if replicas.workload.kind in JOB_KINDS or any(pod.runs_to_completion for pod in replicas.pods):
        return "running-job"
    if replicas.has_volumes:
        return "volume"
    return "one-replica" if replicas.wanted == 1 else ""
