"""How Kubernetes and Karpenter react to a change. An edit changes only what its command does; the rest happens here."""

from collections.abc import Sequence
from random import Random

from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.edits.reconcile.placement import Placement, PodOverQuota
from kubectl_consolidate.edits.reconcile.rollouts import roll_out, with_runs_expected
from kubectl_consolidate.edits.reconcile.status import claims_after, newly_drifted, pdbs_after
from kubectl_consolidate.playback.impact import Stoppage
from kubectl_consolidate.value import Value, replace


class Reconciled(Value):
    """The cluster once every rollout has ended or stuck, and before Karpenter has disrupted anything.

    No time has passed in it, so the timer of each node that gained or lost a pod has only just started.
    """

    snapshot: Snapshot
    restarted: Sequence[Pod] = ()  # as they were; a new pod took the place of each
    added: Sequence[Pod] = ()  # new pods that took no other's place
    removed: Sequence[Pod] = ()  # as they were; no pod took their place
    pending: Sequence[Pod] = ()  # the new pods that no node takes, and that Karpenter can buy none for
    provisioned: Sequence[NodeState] = ()
    drifted: Sequence[str] = ()  # the names of the NodeClaims that were not drifted before
    started: Sequence[Pod] = ()  # every new pod, bound or not
    refused: Sequence[PodOverQuota] = ()  # the new pods that a ResourceQuota keeps from being created
    preempted: Sequence[tuple[Pod, Pod]] = ()  # each victim as it was, with the pod that took its room

    @property
    def stoppages(self) -> list[Stoppage]:
        """What the change itself does to pods, for `impact_of`."""
        if not (self.restarted or self.started or self.refused):
            return []
        labels = {node.name: node.labels for node in self.snapshot.nodes}
        landings = [(pod, labels.get(pod.node_name)) for pod in self.started]
        landings += [(each.pod, None) for each in self.refused]
        stoppages = [Stoppage("rollout", self.restarted, self.snapshot.now, landings)]
        if victims := [victim for victim, _ in self.preempted]:
            # No PDB holds a preemption back.
            stoppages.append(Stoppage("drain", victims, self.snapshot.now, deleted_pdbs=self.snapshot.pdbs_by_ref))
        return stoppages


def reconcile(
    before: Snapshot,
    edited: Snapshot,
    pricing: PricingData,
    random: Random | None = None,
    *,
    observed: Snapshot | None = None,
) -> Reconciled:
    """React to the workloads, PDBs, NodePools and node classes that were added, changed or deleted.

    `random` draws among nodes that score alike. `observed` is the real cluster, if `before` is planned.
    """
    claims = claims_after(before, edited)
    snapshot = edited if claims is edited.claims else replace(edited, claims=claims)
    placement = Placement(snapshot, pricing, random or Random(0), observed)
    rollouts = roll_out(before, snapshot, placement)
    snapshot = with_runs_expected(before, placement.result(), pricing, placement.random)
    started = list(placement.started.values())
    return Reconciled(
        snapshot=replace(snapshot, pdbs=pdbs_after(before, snapshot, [*placement.stopped, *started])),
        restarted=[pod for each in rollouts for pod in each.restarted],
        added=[pod for each in rollouts for pod in each.added],
        removed=[pod for each in rollouts for pod in each.removed],
        pending=[pod for pod in started if not pod.node_name],
        provisioned=placement.provisioned,
        drifted=newly_drifted(edited.claims, claims),
        started=started,
        refused=list(placement.refused.values()),
        preempted=placement.victims,
    )
