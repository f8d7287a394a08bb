"""Why a NodeClaim no longer matches its NodePool."""

from kubectl_consolidate.cluster.meta import Taint
from kubectl_consolidate.cluster.nodes import NodeClaim, NodePool
from kubectl_consolidate.cluster.requirements import conflict, from_expressions, from_labels
from kubectl_consolidate.value import Value, replace


class DriftCause(Value):
    """One field of the template, one of its labels, one requirement, or the image."""

    field: str  # as a manifest names it, such as taints or requirements
    key: str = ""  # of the label or the requirement
    # As text, or in seconds for a duration. None if it is not set, or not known.
    has: str | float | None = None
    wants: str | float | None = None


def drift_causes(claim: NodeClaim, pool: NodePool, was: NodePool | None = None) -> list[DriftCause]:
    """Return each difference that drifts the claim. `was` is the NodePool that launched it.

    Without that, the claim's own copies stand in for it. They do not show an annotation, or a label that was removed.
    """
    was = was or replace(
        pool,
        labels={key: claim.labels[key] for key in pool.labels if key in claim.labels},
        taints=claim.taints,
        startup_taints=claim.startup_taints,
        node_class=claim.node_class,
        expire_after=claim.expire_after,
        termination_grace=claim.termination_grace,
    )
    return [*changed_template_fields(claim, was, pool), *unmet_requirements(claim, pool)]


def changed_template_fields(claim: NodeClaim, old: NodePool, new: NodePool) -> list[DriftCause]:
    """In every release, NodePool.Hash covers the whole template but for its requirements, and takes lists as sets."""
    keys = sorted({*old.labels, *new.labels})
    compared = [
        *(DriftCause("labels", key, old.labels.get(key), new.labels.get(key)) for key in keys),
        DriftCause("taints", "", _spelled(old.taints), _spelled(new.taints)),
        DriftCause("expireAfter", "", old.expire_after, new.expire_after),
    ]
    # An older snapshot has these two only on the NodeClaim, so they must differ from both.
    if set(new.startup_taints) != set(claim.startup_taints):
        compared.append(DriftCause("startupTaints", "", _spelled(old.startup_taints), _spelled(new.startup_taints)))
    if new.termination_grace != claim.termination_grace:
        compared.append(DriftCause("terminationGracePeriod", "", old.termination_grace, new.termination_grace))
    causes = [each for each in compared if each.has != each.wants]
    if old.node_class != new.node_class:
        causes.append(DriftCause("nodeClassRef", "", old.node_class.name, new.node_class.name))
    if old.annotations_digest != new.annotations_digest:
        causes.append(DriftCause("annotations"))
    return causes


def unmet_requirements(claim: NodeClaim, pool: NodePool) -> list[DriftCause]:
    labels = from_labels(claim.labels)
    return [
        DriftCause("requirements", key, labels[key].only_value if key in labels else None, str(requirement))
        for key, requirement in from_expressions(pool.requirements).items()
        if conflict(labels, {key: requirement})
    ]


def _spelled(taints: tuple[Taint, ...]) -> str | None:
    return ", ".join(sorted(set(map(str, taints)))) or None
