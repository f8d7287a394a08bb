"""kube-scheduler's filters. Each returns the nodes that pass."""

from collections.abc import Iterable, Sequence

from kubectl_consolidate.cluster.labels import HOSTNAME
from kubectl_consolidate.cluster.meta import Expression, Expressions, Selector
from kubectl_consolidate.cluster.pods import Pod, PodShape, Spread
from kubectl_consolidate.cluster.requirements import from_expression, from_expressions
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.scheduling.groups import Topology
from kubectl_consolidate.scheduling.kube_scheduler.ledger import Ledger
from kubectl_consolidate.scheduling.node_index import NodeIndex
from kubectl_consolidate.scheduling.pod_sets import PodSet
from kubectl_consolidate.scheduling.preferences import TOLERATE_PREFERENCES, untolerated


def meeting(ledger: Ledger, expressions: Expressions) -> int:
    nodes = ledger.present
    for expression in expressions:
        nodes &= ledger.labels.meeting(expression.key, from_expression(expression))
    return nodes


def node_affinity(ledger: Ledger, shape: PodShape) -> int:
    nodes = 0 if shape.required_terms else -1
    for term in shape.required_terms:
        if term or shape.uses_match_fields:
            nodes |= meeting(ledger, term)
    return nodes & meeting(ledger, shape.node_selector)


def taint_toleration(ledger: Ledger, shape: PodShape) -> int:
    nodes = 0
    for taints, tainted in ledger.by_taints.items():
        if not taints or not untolerated(taints, (*shape.tolerations, TOLERATE_PREFERENCES), True):
            nodes |= tainted
    return nodes


def volume_binding(node_index: NodeIndex, snapshot: Snapshot, pod: Pod) -> int:
    # A volume that we could not read is taken to follow the pod.
    nodes = -1
    for name in pod.claims:
        claim = snapshot.volume_claims.get((pod.namespace, name))
        source = claim and (
            snapshot.volumes.get(claim.volume_name) or snapshot.storage_classes.get(claim.storage_class)
        )
        if source and source.terms:
            reached = 0
            for term in source.terms:
                # With aliases, as a planned node lacks the zone label that its CSI driver will add.
                reached |= node_index.labels.meeting_all(from_expressions(term))
                # And as written, for a driver whose zone is not the node's, such as Azure's empty one.
                reached |= node_index.node_labels.meeting_all({each.key: from_expression(each) for each in term})
            nodes &= reached
    return nodes


def with_keys(ledger: Ledger, keys: Iterable[str]) -> int:
    nodes = ledger.present
    for key in keys:
        nodes &= ~ledger.labels.without(key)
    return nodes


def domain_count(ledger: Ledger, key: str, nodes: int) -> int:
    if key == HOSTNAME:
        return nodes.bit_count()
    return sum(1 for domain in ledger.labels.by_value(key).values() if domain & nodes)


def spread_over(ledger: Ledger, spread: Spread, shape: PodShape) -> int:
    """Return the nodes whose pods the constraint counts."""
    nodes = node_affinity(ledger, shape) if spread.honors_affinity else ledger.present
    return nodes & taint_toleration(ledger, shape) if spread.honors_taints else nodes


def spread_pods(ledger: Ledger, spread: Spread, pod: Pod) -> PodSet:
    """Return the pods that the constraint selects. An empty selector selects none."""
    selector = spread.selector
    if selector is not None and spread.match_label_keys:
        same = (Expression(key, "In", (pod.labels[key],)) for key in spread.match_label_keys if key in pod.labels)
        selector = Selector((*selector.expressions, *same))
    if selector is None or not selector.expressions:
        return PodSet()
    return ledger.pods_by_node((frozenset((pod.namespace,)), selector))


def topology_spread(ledger: Ledger, spreads: Sequence[Spread], pod: Pod) -> int:
    nodes = labelled = with_keys(ledger, (spread.topology_key for spread in spreads))
    for spread in spreads:
        counted = labelled & spread_over(ledger, spread, pod.shape)
        by_count = ledger.domain_totals(spread_pods(ledger, spread, pod), spread.topology_key, counted)
        fewest = min((count for count, domains in by_count.items() if domains & counted), default=0)
        if spread.min_domains and domain_count(ledger, spread.topology_key, counted) < spread.min_domains:
            fewest = 0
        itself = 1 if spread.selector and spread.selector.matches(pod.labels) else 0
        nodes &= sum(domains for count, domains in by_count.items() if count + itself - fewest <= spread.max_skew)
    return nodes


def _occupied(ledger: Ledger, pods: PodSet, key: str) -> int:
    return sum(nodes for count, nodes in ledger.domain_totals(pods, key).items() if count)


def pod_anti_affinity(ledger: Ledger, topology: Topology, pod: Pod) -> int:
    # The pod's own terms keep it out of a domain, and so do those of the pods that are there.
    closed = 0
    for term in pod.shape.anti_affinity:
        if term.weight is None:
            pods = ledger.pods_by_node((topology.namespaces_of(term, pod.namespace), term.selector))
            closed |= _occupied(ledger, pods, term.topology_key)
    for held in ledger.terms_selecting(pod.namespace, pod.labels):
        if held.weight is None:
            closed |= _occupied(ledger, held.holders, held.topology_key)
    return ~closed


def pod_affinity(ledger: Ledger, topology: Topology, pod: Pod) -> int:
    # Only a pod that matches all of the required terms counts for any of them.
    terms = [term for term in pod.shape.affinity if term.weight is None]
    if not terms:
        return -1
    selections = [(topology.namespaces_of(term, pod.namespace), term.selector) for term in terms]
    pods = ledger.pods_by_node(*selections)
    occupied = [_occupied(ledger, pods, term.topology_key) for term in terms]
    nodes = with_keys(ledger, (term.topology_key for term in terms))
    selects_itself = all(
        selector and pod.namespace in namespaces and selector.matches(pod.labels) for namespaces, selector in selections
    )
    if selects_itself and not any(occupied):
        return nodes
    for domains in occupied:
        nodes &= domains
    return nodes
