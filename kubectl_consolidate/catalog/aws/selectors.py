"""What a changed selector of an EC2NodeClass does to a node, as far as the objects tell without asking AWS."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from kubectl_consolidate.catalog.aws.labels import DOMAIN
from kubectl_consolidate.cluster.labels import ZONE
from kubectl_consolidate.cluster.nodes import NodeClaim, NodeClass

Term = Mapping[str, Any]
# Whether a selector still finds what a node was launched with. None if only AWS can tell.
Finds = bool | None

AMIS, GROUPS, SUBNETS = "amiSelectorTerms", "securityGroupSelectorTerms", "subnetSelectorTerms"
RESERVATIONS = "capacityReservationSelectorTerms"


def still_found(before: NodeClass, after: NodeClass, claim: NodeClaim) -> Iterator[tuple[str, str, Finds]]:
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
    """A node must have exactly the groups that are found, so one more drifts it too."""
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
    """The node has one of the candidates, so they must all give the same answer."""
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
    """A resource has one name, and one value for each of its tags."""
    tags, other_tags = term.get("tags") or {}, other.get("tags") or {}
    pairs = [(term.get("name"), other.get("name")), *((tags[key], other_tags.get(key)) for key in tags)]
    return any(one and two and one != two and not {"*", "?"} & set(one + two) for one, two in pairs)
