"""DaemonSets, and what they take from nodes that do not exist yet."""

from collections.abc import Container

from kubectl_consolidate.cluster.meta import Ref, Taint
from kubectl_consolidate.cluster.pods import Pod, PodShape
from kubectl_consolidate.cluster.requirements import Requirements, conflict, from_expressions
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.scheduling.bits import first
from kubectl_consolidate.scheduling.instance_types import TypeIndex
from kubectl_consolidate.scheduling.preferences import preferred_expressions
from kubectl_consolidate.scheduling.resources import predicted_shape, requests_of
from kubectl_consolidate.scheduling.taints import TOLERATE_PREFERENCES, untolerated


def uses_devices(shape: PodShape, rules: Rules) -> bool:
    return shape.container_device_claims or (rules.pod_claims_mean_dra and shape.pod_device_claims)


class Daemon:
    """A DaemonSet as Karpenter samples it: by its newest pod, or else its template.

    Karpenter edits that sample while it prices in each pool, and the edits last. So pools must be offered
    to `types_it_runs_on` in Karpenter's order, and before any existing node is looked at.
    """

    def __init__(
        self, daemon_set: Workload, shape: PodShape, sample: Pod | None, snapshot: Snapshot, rules: Rules
    ) -> None:
        self.ref = daemon_set.ref
        self.uid = daemon_set.uid
        self.shape = shape
        self.labels = sample.labels if sample else daemon_set.template_labels
        self.requests = requests_of(shape, rules, from_template=sample is None)
        predicted = predicted_shape(shape, self.ref, snapshot, rules)
        self.overhead = requests_of(predicted, rules, from_template=sample is None)  # on a new node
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
        """Return the instance types on which the DaemonSet is expected to run. This edits the sample."""
        tries_every_term = self._rules.daemons_try_every_term
        if tries_every_term and TOLERATE_PREFERENCES not in self.tolerations:
            self.tolerations += (TOLERATE_PREFERENCES,)
        if untolerated(taints, self.tolerations, self._rules.numeric_tolerations):
            return 0
        if tries_every_term:
            return self._types_meeting_some_term(pool, index, options, well_known)
        return self._types_meeting_first_term(pool, index, well_known)

    def _types_meeting_first_term(self, pool: Requirements, index: TypeIndex, well_known: Container[str]) -> int:
        wanted = self._requirements(preferred=not self._rules.daemons_try_every_term)
        if conflict(pool, wanted, well_known):
            return 0
        return index.labels.meeting_all(wanted) if self._rules.daemon_overhead_per_type else index.labels.everything

    def _types_meeting_some_term(
        self, pool: Requirements, index: TypeIndex, options: int, well_known: Container[str]
    ) -> int:
        # Quirk of isDaemonPodCompatible: it takes the types in order, and when one fails the first node affinity
        # term, it drops that term for good, unless it is the last. Later types and pools never see the term.
        accepted = 0
        remaining = index.labels.everything
        while True:
            meeting = self._types_meeting_first_term(pool, index, well_known) & remaining
            failing = options & remaining & ~meeting
            if not failing or len(self._terms) < 2:
                return accepted | meeting
            before_first_failure = (1 << first(failing)) - 1
            accepted |= meeting & before_first_failure
            remaining &= ~before_first_failure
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
                daemons.append(Daemon(workload, shape, sample, snapshot, rules))
    return daemons
