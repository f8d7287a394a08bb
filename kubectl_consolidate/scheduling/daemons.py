"""DaemonSets, and what they take from nodes that do not exist yet."""

from collections.abc import Container

from kubectl_consolidate.cluster.meta import Ref, Taint
from kubectl_consolidate.cluster.pods import Pod, PodShape
from kubectl_consolidate.cluster.requirements import Requirements, conflict, from_expressions
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.scheduling.instance_types import TypeIndex
from kubectl_consolidate.scheduling.preferences import preferred_expressions
from kubectl_consolidate.scheduling.resources import requests_of
from kubectl_consolidate.scheduling.taints import TOLERATE_PREFERENCES, untolerated


def uses_devices(shape: PodShape, rules: Rules) -> bool:
    return shape.container_device_claims or (rules.pod_claims_mean_dra and shape.pod_device_claims)


class Daemon:
    """A DaemonSet as Karpenter samples it: by its newest pod, or else its template.

    Karpenter edits that sample while it prices in each pool, and the edits last. So pools must be offered
    to `types_it_runs_on` in Karpenter's order, and before any existing node is looked at.
    """

    def __init__(self, daemon_set: Workload, shape: PodShape, sample: Pod | None, rules: Rules) -> None:
        self.ref = daemon_set.ref
        self.uid = daemon_set.uid
        self.shape = shape
        self.labels = sample.labels if sample else daemon_set.template_labels
        self.requests = requests_of(shape, rules, from_template=sample is None)
        self.tolerations = shape.tolerations
        self._terms = (daemon_set.template.required_terms if daemon_set.template else ()) or shape.required_terms
        self._rules = rules

    def _requirements(self, *, preferred: bool) -> Requirements:
        expressions = self.shape.node_selector + (self._terms[0] if self._terms else ())
        return from_expressions(expressions + preferred_expressions(self.shape) if preferred else expressions)

    @property
    def node_requirements(self) -> Requirements:
        return self._requirements(preferred=self._rules.daemon_preferences_bind_on_nodes)

    def types_it_runs_on(
        self, pool: Requirements, taints: tuple[Taint, ...], index: TypeIndex, options: int, well_known: Container[str]
    ) -> int:
        rules = self._rules
        if rules.daemons_try_every_term and TOLERATE_PREFERENCES not in self.tolerations:
            self.tolerations += (TOLERATE_PREFERENCES,)
        if untolerated(taints, self.tolerations, rules.numeric_tolerations):
            return 0
        settled = 0
        undecided = index.labels.everything
        while True:
            wanted = self._requirements(preferred=not rules.daemons_try_every_term)
            suited = 0 if conflict(pool, wanted, well_known) else index.labels.everything
            if suited and rules.daemon_overhead_per_type:
                suited = index.labels.meeting_all(wanted)
            unsuited = options & undecided & ~suited
            if not unsuited or len(self._terms) < 2 or not rules.daemons_try_every_term:
                return settled | (suited & undecided)
            before_first_unsuited = (unsuited & -unsuited) - 1
            settled |= suited & undecided & before_first_unsuited
            undecided &= ~before_first_unsuited
            self._terms = self._terms[1:]


def daemons_of(snapshot: Snapshot, rules: Rules) -> list[Daemon]:
    newest: dict[Ref, Pod] = {}
    for pod in snapshot.pods:
        if pod.daemon:
            ref = Ref("DaemonSet", pod.namespace, next(each.name for each in pod.owners if each.kind == "DaemonSet"))
            if ref not in newest or pod.created_at > newest[ref].created_at:
                newest[ref] = pod
    daemons = []
    for ref, workload in snapshot.workloads.items():
        if ref.kind == "DaemonSet":
            sample = newest.get(ref)
            shape = sample.shape if sample else workload.template
            if shape and not (rules.rejects_dra_pods and uses_devices(shape, rules)):
                daemons.append(Daemon(workload, shape, sample, rules))
    return daemons
