"""Where a pod's volumes let it run, and what they count against a node's attach limits."""

from collections.abc import Mapping

from kubectl_consolidate.cluster.labels import AZURE_DISK_ZONE, AZURE_NO_ZONE, HOSTNAME
from kubectl_consolidate.cluster.meta import Expression, Expressions
from kubectl_consolidate.cluster.pods import Pod, VolumeClaim
from kubectl_consolidate.cluster.requirements import from_expressions, overlap
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import Value

# The distinct claims on each CSI driver, as "namespace/name".
Attachments = Mapping[str, frozenset[str]]


class PodVolumes(Value):
    attachments: Attachments
    alternatives: tuple[Expressions, ...] = ()  # the node must meet one; none means no constraint
    missing: str = ""  # the first object that Karpenter would fail to read
    volume_missing: bool = False


NO_VOLUMES = PodVolumes({})


def volumes_of(pod: Pod, snapshot: Snapshot, rules: Rules) -> PodVolumes:
    if not pod.claims:
        return NO_VOLUMES
    attachments: dict[str, frozenset[str]] = {}
    alternatives: tuple[Expressions, ...] = ()
    missing: list[str] = []
    for name in pod.claims:
        claim = snapshot.volume_claims.get((pod.namespace, name))
        driver, terms, lost = _resolve(claim, snapshot) if claim else ("", (), f"PersistentVolumeClaim/{name}")
        if lost:
            missing.append(lost)
        if not rules.regional_disks_match_no_zone:
            terms = tuple(tuple(map(_with_regional_zone, term)) for term in terms)
        if driver:
            attachments[driver] = attachments.get(driver, frozenset()) | {f"{pod.namespace}/{name}"}
        alternatives = _combine(alternatives, terms if rules.every_volume_term_counts else terms[:1])
    if missing:
        return PodVolumes(attachments, (), missing[0], any(each.startswith("PersistentVolume/") for each in missing))
    return PodVolumes(attachments, alternatives)


def _resolve(claim: VolumeClaim, snapshot: Snapshot) -> tuple[str, tuple[Expressions, ...], str]:
    """Return the claim's driver, its topology terms, and what it refers to that does not exist."""
    if claim.volume_name:
        volume = snapshot.volumes.get(claim.volume_name)
        if volume is None:
            return "", (), f"PersistentVolume/{claim.volume_name}"
        if not volume.local:
            return volume.driver, volume.terms, ""
        # Karpenter takes a local volume for movable.
        return volume.driver, tuple(tuple(each for each in term if each.key != HOSTNAME) for term in volume.terms), ""
    if not claim.storage_class:
        return "", (), ""
    storage_class = snapshot.storage_classes.get(claim.storage_class)
    if storage_class is None:
        return "", (), f"StorageClass/{claim.storage_class}"
    return storage_class.provisioner, storage_class.terms, ""


def _with_regional_zone(expression: Expression) -> Expression:
    if expression.key != AZURE_DISK_ZONE:
        return expression
    return expression._replace(values=tuple(value or AZURE_NO_ZONE for value in expression.values))


def _combine(so_far: tuple[Expressions, ...], terms: tuple[Expressions, ...]) -> tuple[Expressions, ...]:
    if not so_far or not terms:
        return so_far or terms
    pairs = [(left, right) for left in so_far for right in terms]
    agreeing = [(left, right) for left, right in pairs if overlap(from_expressions(left), from_expressions(right))]
    return tuple(dict.fromkeys(tuple(dict.fromkeys(left + right)) for left, right in agreeing or pairs))


def with_attachments(present: Attachments, incoming: Attachments) -> Attachments:
    return {**present, **{driver: claims | present.get(driver, claims) for driver, claims in incoming.items()}}


def driver_over_limit(attachments: Attachments, limits: Mapping[str, int]) -> str | None:
    return next(
        (driver for driver, claims in attachments.items() if len(claims) > limits.get(driver, len(claims))), None
    )
