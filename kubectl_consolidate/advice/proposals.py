"""Edits that might let a kept node move, or a pending pod get a node. Only a simulation can bear them out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from kubectl_consolidate.advice.near_misses import NearMiss, ReplacementOptions
from kubectl_consolidate.advice.requests import cut_to_fit, cuts_to_usage
from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.labels import ARCH, CAPACITY_TYPE, SPOT, ZONE
from kubectl_consolidate.cluster.meta import MIB
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.requirements import as_integer, from_expressions, merge, one_of
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import hosting_service
from kubectl_consolidate.cluster.state import join_nodes
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.pricing import SPOT_OPTIONS_NEEDED
from kubectl_consolidate.edits.base import Edit, applied
from kubectl_consolidate.edits.controller import ControllerEdit, EnableFeatureGate, IgnorePreferences, LowerVmOverhead
from kubectl_consolidate.edits.pools import RaiseLimits, RaiseWeight, SetPolicy
from kubectl_consolidate.edits.requirements import AllowTypes, AllowValues, ExcludeValue, LowerMinValues
from kubectl_consolidate.edits.workloads import DropPreferences
from kubectl_consolidate.findings.decisions import (
    BalancedScoreTooLow,
    MinValuesUnmet,
    NoCheaperReplacement,
    SpotToSpotDisabled,
    SpotToSpotTooFewOptions,
)
from kubectl_consolidate.playback.provision import Provisioned, Provisioning
from kubectl_consolidate.scheduling.preferences import has_preferences
from kubectl_consolidate.scheduling.refusals import Refusal
from kubectl_consolidate.scheduling.simulation import Simulation
from kubectl_consolidate.scheduling.templates import NodeClaimTemplate
from kubectl_consolidate.value import Value, replace

_HIGHEST_WEIGHT = 100
# Of a type's memory, kept both ways: for the pods to grow, and for a node that loses more than any that runs now.
_OVERHEAD_MARGIN = 0.002
_EDITABLE_WORKLOADS = ("Deployment", "StatefulSet", "ReplicaSet")
# Pods would not run, or not on the same terms, if these were widened.
NOT_TO_WIDEN = (keys.OS, keys.ARCH, keys.CAPACITY_TYPE, keys.ZONE, keys.WINDOWS_BUILD)

# Each try indexes the cluster again, so a larger cluster gets fewer.
_PODS_INDEXED = 20_000
_FEWEST_TRIES = 2


def proposals(engine: Engine, candidate: Candidate, decision: Decision, misses: Sequence[NearMiss]) -> list[Edit]:
    simulation, finding = decision.simulation, decision.finding
    if decision.verdict != "keep" or simulation is None:
        return []
    found: list[Edit] = []
    if isinstance(finding, SpotToSpotDisabled):
        found.append(EnableFeatureGate("SpotToSpotConsolidation"))
    elif isinstance(finding, BalancedScoreTooLow):
        found.append(SetPolicy(candidate.pool.name))
    elif isinstance(finding, MinValuesUnmet):
        found.append(LowerMinValues(finding.node_pool.name, finding.key, finding.offered))
    elif isinstance(finding, SpotToSpotTooFewOptions):
        found += _more_spot_options(ReplacementOptions(engine, candidate, simulation.new_nodes[0]), finding.offered)
    elif isinstance(finding, NoCheaperReplacement):
        for miss in misses:
            found += _for_near_miss(engine, simulation, miss)
    found += _fewer_preferences(engine, simulation)
    found += _other_pool_first(candidate, simulation)
    found += _higher_limits(engine, candidate, simulation)
    found += cuts_to_usage(engine.snapshot, candidate.state)
    if hosting_service(engine.snapshot, candidate.pool):
        found = [edit for edit in found if not isinstance(edit, ControllerEdit)]
    architecture = candidate.state.labels.get(keys.ARCH, "")
    found = [
        pinned(edit, engine, simulation.new_nodes[0].template, architecture) if isinstance(edit, AllowValues) else edit
        for edit in found
    ]
    return list(dict.fromkeys(found))


def without_older_family(engine: Engine, candidate: Candidate, misses: Sequence[NearMiss]) -> Iterator[Edit]:
    """Rule out the node's family if EC2 picked it over a newer and cheaper one, and its pods can do without it."""
    labels, pool = candidate.state.labels, candidate.pool
    key = next((key for key in labels if key.endswith("/instance-family")), "")
    generation = key.replace("family", "generation")
    for miss in misses:
        newer = as_integer(next(iter(miss.instance_type.labels.get(generation, ())), "")) or 0
        if miss.picked_by_ec2 and newer > (as_integer(labels.get(generation, "")) or newer):
            edit = ExcludeValue(pool.name, key, labels[key])
            index = Engine(edit.apply(engine.snapshot), engine.pricing, observed=engine.observed).index
            drifted = [each for each in engine.nodes_of(pool.name) if each.labels.get(key) == edit.value]
            pods = [pod for state in drifted for pod in state.pods if pod.reschedulable]
            leaving = [index.node_index.by_name[state.name] for state in drifted]
            if Provisioning(index, pods, leaving=leaving).pods_placed == len(pods):
                yield edit


def pinned(widening: AllowValues, engine: Engine, template: NodeClaimTemplate, *also_in_use: str) -> AllowValues:
    """Return the widening, held to the architectures in use if it would admit types of another."""
    pool, labels = template.pool, template.index.labels
    before = labels.meeting_all(from_expressions(pool.requirements))
    added = labels.meeting_all(from_expressions(widening.edited(pool).requirements)) & ~before
    running, asked_for = architectures_in_use(engine)
    in_use = {*also_in_use, *running[pool.name]}
    by_architecture = labels.by_value(keys.ARCH)
    kept = {name for name, types in by_architecture.items() if name in in_use or (name in asked_for and types & before)}
    if any(types & added for name, types in by_architecture.items() if name not in kept):
        return replace(widening, architectures=tuple(sorted(kept)))
    return widening


@lru_cache(maxsize=1)
def architectures_in_use(engine: Engine) -> tuple[defaultdict[str, set[str]], set[str]]:
    """Return those that run today, by NodePool, and those that some workload asks for, if only now and then."""
    running: defaultdict[str, set[str]] = defaultdict(set)
    for node in engine.observed.nodes:
        running[node.labels.get(keys.NODE_POOL, "")].add(node.labels.get(keys.ARCH, ""))
    shapes = {each.template for each in engine.observed.workloads.values() if each.template}
    shapes.update(pod.shape for pod in engine.observed.pods if not pod.node_name)
    terms = (term for shape in shapes for term in (shape.node_selector, *shape.required_terms))
    demands = (each for term in terms for each in term if each.key == keys.ARCH and each.operator == "In")
    return running, {each.values[0] for each in demands if len(each.values) == 1}


def _for_near_miss(engine: Engine, simulation: Simulation, miss: NearMiss) -> Iterator[Edit]:
    node = simulation.new_nodes[0]
    if miss.cause == "requirement" and miss.set_by_pool and miss.key not in NOT_TO_WIDEN:
        if values := miss.instance_type.labels.get(miss.key):
            yield AllowValues(node.template.pool.name, miss.key, tuple(values))
    else:
        if cut := cut_to_fit(engine.snapshot, (queued.pod for queued in node.queued_pods), miss):
            yield cut
        if set(miss.short_by) == {"memory"}:
            yield from _lower_vm_overhead(engine, miss, miss.short_by["memory"])


@lru_cache(maxsize=1)
def _worst_memory_loss(engine: Engine) -> float | None:
    """Return the largest share of its nominal memory that any running node lacks."""
    losses = []
    for state in join_nodes(engine.observed, engine.rules):
        if state.node and state.registered and engine.has_pool(state) and state.node.capacity.get("memory"):
            catalog = engine.catalogs.for_pool(engine.snapshot.pools[state.pool_name])
            instance_type = catalog.types.get(state.instance_type)
            if instance_type and (memory := instance_type.memory):
                loss = 1 - state.node.capacity["memory"] / (memory.nominal - memory.firmware)
                losses.append(loss)
    return max(losses, default=None)


def _lower_vm_overhead(engine: Engine, miss: NearMiss, short: int) -> Iterator[Edit]:
    memory = miss.instance_type.memory
    if memory is None or memory.discovered or engine.snapshot.settings.deployment is None:
        return
    affordable_mib = (memory.vm_overhead - short) // MIB
    # The provider rounds the overhead up to whole MiB; the setting is given to four places.
    fraction = affordable_mib * 10_000 // ((memory.nominal - memory.firmware) // MIB) / 10_000
    fraction = round(fraction - _OVERHEAD_MARGIN, 4)
    worst = _worst_memory_loss(engine)
    if worst is not None and worst + _OVERHEAD_MARGIN <= fraction < engine.snapshot.settings.vm_memory_overhead:
        yield LowerVmOverhead(fraction, worst)


def _more_spot_options(options: ReplacementOptions, offered: int) -> Iterator[Edit]:
    """Widen one requirement by as few values as bring the count of cheaper types to 15."""
    pool = options.template.pool
    for key, types in sorted(options.excluded_only_by(), key=lambda entry: -entry[1].bit_count()):
        if key in NOT_TO_WIDEN or not any(expression.key == key for expression in pool.requirements):
            continue
        gains = Counter({value: (mask & types).bit_count() for value, mask in options.labels.by_value(key).items()})
        values: list[str] = []
        for value, _ in gains.most_common():
            values.append(value)
            if offered + sum(map(gains.__getitem__, values)) >= SPOT_OPTIONS_NEEDED:
                yield AllowValues(pool.name, key, tuple(values)).simplest_for(pool)
                return


def _fewer_preferences(engine: Engine, simulation: Simulation) -> Iterator[Edit]:
    held = [
        queued.pod
        for queued, refusals in simulation.refusals
        if queued.origin == "candidate"
        and has_preferences(queued.pod_data.shape)
        and any(refusal.is_preference for refusal, _ in refusals.counts)
    ]
    for pod in held:
        workload = workload_of(pod, engine.snapshot.workloads)
        if workload.kind in _EDITABLE_WORKLOADS:
            yield DropPreferences(workload)
    # Older releases have no such setting.
    if held and rules_of(IgnorePreferences().apply(engine.snapshot)).ignores_preferences:
        yield IgnorePreferences()


def _other_pool_first(candidate: Candidate, simulation: Simulation) -> Iterator[Edit]:
    """Raise the weight of the node's own pool, since Karpenter takes the first that can hold a pod, at any price."""
    names = [pool.name for pool in simulation.pools]
    for node in simulation.new_nodes[:1]:
        chosen = node.template.pool
        if candidate.pool.name in names[names.index(chosen.name) + 1 :] and chosen.weight < _HIGHEST_WEIGHT:
            yield RaiseWeight(candidate.pool.name, chosen.weight + 1)


def _higher_limits(engine: Engine, candidate: Candidate, simulation: Simulation) -> Iterator[Edit]:
    """Make room for what runs now and for one more node like the candidate."""
    for failure in simulation.stranded[:1]:
        for pool_name, refusal in failure.refusals:
            if refusal.cause == "limit":
                resource, pool = refusal.subject, engine.snapshot.pools[pool_name]
                used = engine.index.node_index.capacity_by_pool[pool_name].get(resource, 0)
                wanted = max(used, pool.limits[resource]) + candidate.state.capacity.get(resource, 1)
                yield RaiseLimits.to_at_least(pool.name, {resource: wanted})


class Admission(Value):
    edits: Sequence[Edit]  # to be made together
    after: Provisioned


class Admitter:
    """The search for the edits that let a NodePool launch nodes for pods that it refuses."""

    def __init__(self, before: Provisioned) -> None:
        self._before = before
        self._tried: dict[tuple[Edit, ...], Provisioned] = {}
        self._most_tries = max(_PODS_INDEXED // (len(before.engine.snapshot.pods) + 1), _FEWEST_TRIES)

    def admit(self, pods: Sequence[Pod], pool: str, refusal: Refusal) -> Admission | None:
        """Widen the pool's requirements unless a limit is all that refuses, and then raise its limits if need be."""
        widening = () if refusal.cause == "limit" else self._widening(pods[0], pool, refusal)
        if refusal.cause != "limit" and not widening:
            return None
        edits, limits = widening, dict[str, int]()
        after = self._after(edits) if edits else self._before
        if after and all(pod.key in after.hosts for pod in pods):
            return Admission(edits, after)
        # Every pod that waits competes for the room. A limit changes how they are packed, so one raise may fall short.
        while after:
            launches = after.without_limits(after.left, pool).replacements
            needed = after.limits_needed(launches, pool) if launches else {}
            limits |= needed
            raised = (*widening, RaiseLimits.to_at_least(pool, limits))
            if not needed or raised == edits or not self._after(raised):
                break
            edits, after = raised, self._after(raised)
        return Admission(edits, after) if after and any(pod.key in after.hosts for pod in pods) else None

    def _after(self, edits: tuple[Edit, ...]) -> Provisioned | None:
        if edits not in self._tried and len(self._tried) < self._most_tries:
            self._tried[edits] = Provisioned(applied(self._before.snapshot, *edits), self._before.engine)
        return self._tried.get(edits)

    def _widening(self, pod: Pod, pool: str, refusal: Refusal) -> tuple[Edit, ...]:
        """Return the one requirement to widen, by the cheapest type that it alone keeps from the pod."""
        engine = self._before.engine
        template = next((each for each in engine.index.templates if each.pool.name == pool), None)
        if template is None or refusal.cause not in ("label", "volume", "no-type", "too-big"):
            return ()
        index, pod_data = template.index, engine.index.pod_data.queued(pod, "pending").pod_data
        wanted = merge(pod_data.required, pod_data.volume_options[0]) if pod_data.volume_options else pod_data.required
        # A pod that names no architecture may be built only for the one that runs today.
        in_use = architectures_in_use(engine)[0][pool] or {"amd64"}
        if ARCH not in wanted:
            wanted = merge(wanted, {ARCH: one_of(in_use)})
        fitting = template.fitting(pod_data.requests)
        for key in dict.fromkeys(each.key for each in template.pool.requirements):
            if key in NOT_TO_WIDEN and not (key == refusal.subject and key in (ARCH, CAPACITY_TYPE, ZONE)):
                continue
            rest = merge({name: each for name, each in template.requirements.items() if name != key}, wanted)
            offering_keys = index.offering_labels.meeting_all(rest)
            types = fitting & index.labels.meeting_all(rest) & index.available_in(offering_keys)
            if not types:
                continue
            position = index.prices_in(offering_keys).by_cheapest.lowest(types)[0]
            offered = index.cheapest_offering(position, offering_keys).key.requirements()
            values = offered[key].values if key in offered else index.types[position].labels.get(key, ())
            widening = AllowValues(pool, key, tuple(sorted(values)))
            if widening.edited(template.pool) != template.pool:
                if key in (ARCH, CAPACITY_TYPE):
                    return (AllowTypes(pool, (widening,)),) if widening.values in (("arm64",), (SPOT,)) else ()
                return (pinned(widening, engine, template, *in_use),)
        return ()
