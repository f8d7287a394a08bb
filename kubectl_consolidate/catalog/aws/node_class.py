"""What an EC2NodeClass says, and what a change of it does to a node, as far as the objects tell without asking AWS."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from kubectl_consolidate.catalog.aws.labels import DOMAIN
from kubectl_consolidate.catalog.provider import Drift
from kubectl_consolidate.cluster.labels import ZONE
from kubectl_consolidate.cluster.meta import Expression, Expressions
from kubectl_consolidate.cluster.nodes import NodeClaim, NodeClass

EC2 = ("karpenter.k8s.aws", "EC2NodeClass")
AUTO_MODE = ("eks.amazonaws.com", "NodeClass")

WINDOWS_BUILDS = {"windows2019": "10.0.17763", "windows2022": "10.0.20348", "windows2025": "10.0.26100"}
BOTTLEROCKET = "bottlerocket"
CUSTOM = "custom"
AMI_FAMILIES = frozenset({"al2", "al2023", BOTTLEROCKET, CUSTOM, *WINDOWS_BUILDS})

AMIS, GROUPS, SUBNETS = "amiSelectorTerms", "securityGroupSelectorTerms", "subnetSelectorTerms"
RESERVATIONS = "capacityReservationSelectorTerms"
# In every release, EC2NodeClass.Hash covers the AMI family and each field of the spec but these. A selector drifts a
# node only if it no longer finds what the node was launched with.
_NOT_HASHED = {"amiFamily", "ipPrefixCount", AMIS, GROUPS, RESERVATIONS, SUBNETS}

Images = tuple[tuple[str, Expressions], ...]
Term = Mapping[str, Any]
# Whether a selector still finds what a node was launched with. None if only AWS can tell.
Finds = bool | None


def ami_family(spec: Mapping[str, Any]) -> str:
    aliases = [term["alias"] for term in spec.get(AMIS) or () if term.get("alias")]
    family: str = spec.get("amiFamily") or (aliases[0].partition("@")[0] if aliases else CUSTOM)
    return family.lower()


def images_of(status: Mapping[str, Any]) -> Images:
    return tuple((image["id"], _requirements_of(image)) for image in status.get("amis", ()))


def _requirements_of(image: Term) -> Expressions:
    listed = image.get("requirements", ())
    return tuple(Expression(each["key"], each["operator"], tuple(each.get("values", ()))) for each in listed)


def subnet_zones(status: Mapping[str, Any]) -> dict[str, str]:
    return {subnet["zone"]: subnet.get("zoneID", "") for subnet in status.get("subnets", ())}


def network_interfaces(spec: Mapping[str, Any]) -> tuple[tuple[int, int, bool], ...]:
    """Return the card and device of each interface, and whether it is only for EFA."""
    return tuple(
        (each.get("networkCardIndex", 0), each.get("deviceIndex", 0), each.get("interfaceType") == "efa-only")
        for each in spec.get("networkInterfaces") or ()
    )


def drift_of(before: NodeClass, after: NodeClass, claim: NodeClaim) -> Drift:
    is_whole = bool(before.digests and after.digests)
    old, new = (before.digests, after.digests) if is_whole else (before.spec, after.spec)
    changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
    if changed - _NOT_HASHED or ami_family(before.spec) != ami_family(after.spec):
        return Drift("NodeClassDrift")
    found = {why: finds for name, why, finds in _still_found(before, after, claim) if name in changed}
    reason = next((why for why, finds in found.items() if finds is False), "")
    return Drift(reason, is_possible=not reason and (None in found.values() or not is_whole))


def _still_found(before: NodeClass, after: NodeClass, claim: NodeClaim) -> Iterator[tuple[str, str, Finds]]:
    """Yield each selector with the reason that Karpenter gives for its drift, in Karpenter's order."""
    yield AMIS, "AMIDrift", _finds_image(before, after, claim)
    yield GROUPS, "SecurityGroupDrift", _finds_same_groups(before, after)
    # A NodeClaim records its zone but not its subnet, which may be any in that zone.
    zone = claim.labels.get(ZONE)
    subnets = [each for each in before.status.get("subnets", ()) if each.get("zone") == zone]
    yield SUBNETS, "SubnetDrift", _finds_one_of(SUBNETS, before, after, subnets)
    if reservation := claim.labels.get(f"{DOMAIN}/capacity-reservation-id"):
        yield RESERVATIONS, "CapacityReservationDrift", _finds(RESERVATIONS, before, after, {"id": reservation})


def remaining_subnets(before: NodeClass, after: NodeClass) -> list[Term] | None:
    """Return the subnets that the class then has, if it names only known ones by their IDs."""
    known = {each.get("id"): each for each in before.status.get("subnets", ())}
    ids = _ids(_terms(after, SUBNETS))
    return [each for name, each in known.items() if name in ids] if ids and ids <= known.keys() else None


def _terms(node_class: NodeClass, selector: str) -> Sequence[Term]:
    return node_class.spec.get(selector) or ()


def _ids(terms: Sequence[Term]) -> set[str]:
    """Return nothing unless each of them has an ID."""
    return {each["id"] for each in terms} if all(each.get("id") for each in terms) else set()


def _finds_image(before: NodeClass, after: NodeClass, claim: NodeClaim) -> Finds:
    pinned = _pinned_alias(before), _pinned_alias(after)
    if all(pinned):
        return pinned[0] == pinned[1]
    images = before.status.get("amis", ())
    if claim.image_id:
        images = [each for each in images if each.get("id") == claim.image_id] or [{"id": claim.image_id}]
    return _finds_one_of(AMIS, before, after, images)


def _pinned_alias(node_class: NodeClass) -> str:
    """Return its alias if that names one release of the images, which no other release shares."""
    aliases = (term.get("alias", "") for term in _terms(node_class, AMIS))
    return next((alias for alias in aliases if not alias.endswith("@latest")), "")


def _finds_same_groups(before: NodeClass, after: NodeClass) -> Finds:
    # A node must have exactly the groups that are found, so one more drifts it too.
    groups = before.status.get("securityGroups") or _known_from_terms(before, GROUPS)
    had, terms = _ids(groups), _terms(after, GROUPS)
    if had and any(term["id"] not in had for term in terms if term.get("id")):
        return False
    if any(_finds(GROUPS, before, after, group) is False for group in groups):
        return False
    return True if had and _ids(terms) else None


def _known_from_terms(node_class: NodeClass, selector: str) -> Sequence[Term]:
    """Stand in for a status that is missing. An empty entry is a resource of which nothing is known."""
    return [{"id": each} for each in sorted(_ids(_terms(node_class, selector)))] or [{}]


def _finds_one_of(selector: str, before: NodeClass, after: NodeClass, candidates: Sequence[Term]) -> Finds:
    # The node has one of the candidates, so they must all give the same answer.
    if not _ids(candidates):
        candidates = _known_from_terms(before, selector)
    answers = {_finds(selector, before, after, each) for each in candidates}
    return answers.pop() if len(answers) == 1 else None


def _finds(selector: str, before: NodeClass, after: NodeClass, resource: Term) -> Finds:
    old_terms = _terms(before, selector)
    answers = {_term_finds(term, resource, old_terms) for term in _terms(after, selector)}
    if True in answers:
        return True
    return None if None in answers else False


def _term_finds(term: Term, resource: Term, old_terms: Sequence[Term]) -> Finds:
    if term.get("id") and resource.get("id"):
        return bool(term["id"] == resource["id"])
    if (
        term.get("name")
        and resource.get("name")
        and not fnmatchcase(resource["name"], term["name"].replace("[", "[[]"))
    ):
        return False
    if old_terms and all(_exclude_each_other(term, old) for old in old_terms):
        return False
    return None


def _exclude_each_other(term: Term, other: Term) -> bool:
    # A resource has one name, and one value for each of its tags.
    tags, other_tags = term.get("tags") or {}, other.get("tags") or {}
    pairs = [(term.get("name"), other.get("name")), *((tags[key], other_tags.get(key)) for key in tags)]
    return any(one and two and one != two and not {"*", "?"} & set(one + two) for one, two in pairs)
