"""The edits of a NodePool that let it launch nodes for pods that it refuses. Each is borne out by a simulation."""

from collections.abc import Sequence

from kubectl_consolidate.advice.proposals import NOT_TO_WIDEN, architectures_in_use, pinned
from kubectl_consolidate.cluster.labels import ARCH, CAPACITY_TYPE, SPOT, ZONE
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.requirements import merge, one_of
from kubectl_consolidate.edits.base import Edit, applied
from kubectl_consolidate.edits.pools import RaiseLimits
from kubectl_consolidate.edits.requirements import AllowValues
from kubectl_consolidate.edits.tuning import AllowTypes
from kubectl_consolidate.playback.pending import Provisioned
from kubectl_consolidate.scheduling.refusals import Refusal
from kubectl_consolidate.value import Value

# Each try indexes the cluster again, so a larger cluster gets fewer.
_PODS_INDEXED = 20_000
_FEWEST_TRIES = 2


class Admission(Value):
    edits: Sequence[Edit]  # to be made together
    after: Provisioned


class Admitter:
    """Finds the edits that let a NodePool launch nodes for pods that it refuses."""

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
        for key in dict.fromkeys(each.key for each in template.pool.requirements):
            if key in NOT_TO_WIDEN and not (key == refusal.subject and key in (ARCH, CAPACITY_TYPE, ZONE)):
                continue
            rest = merge({name: each for name, each in template.requirements.items() if name != key}, wanted)
            offering_keys = index.offering_labels.meeting_all(rest)
            types = (
                index.labels.meeting_all(rest) & index.available_in(offering_keys) & template.fitting(pod_data.requests)
            )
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
