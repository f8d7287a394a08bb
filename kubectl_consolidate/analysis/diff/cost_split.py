"""Why the cost differs between two moments: the workloads, the prices, or how the pods are packed."""

from collections import Counter, defaultdict

from kubectl_consolidate.analysis.diff.side import Side
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.scheduling.resources import admitted_requests
from kubectl_consolidate.value import Value, replace

# A core costs about as much as this much memory, in AWS's list prices.
_BYTES_PER_CORE = 9 * 2**30


class CostSplit(Value):
    """The parts add up to the whole change. Each is positive if it raised the cost."""

    workloads: Money
    prices: Money
    packing: Money
    commitments: Money  # what they make of the other parts, which are at list price
    by_workload: list[tuple[Ref, Money]]  # the largest change first


class _Rate(Value):
    price: Money
    requested: int

    def of(self, size: float) -> Money:
        return self.price.times(size / self.requested)


def split_cost(old: Side, new: Side) -> CostSplit:
    old_prices = {each.state.name: each.price for each in old.plan.before}
    today = Engine(replace(old.snapshot, overlays=new.snapshot.overlays), new.engine.pricing)
    repriced = {name: price and (today.price_of(today.states[name]) or price) for name, price in old_prices.items()}
    old_sizes, new_sizes = _requested(old), _requested(new)
    new_rates = _rates(new, {each.state.name: each.price for each in new.plan.before}, new_sizes)
    rates = new_rates | _rates(old, repriced, old_sizes)
    changes = []
    for workload in sorted(old_sizes.keys() | new_sizes.keys()):
        then, now = old_sizes[workload], new_sizes[workload]
        # It is valued in the NodePools where it ran before, so that a move to another counts as packing.
        pools, growth = then or now, now.total() - then.total()
        if growth:
            shares = (rates[pool].of(growth * size / pools.total()) for pool, size in pools.items())
            changes.append((workload, known_sum(shares)))
    workloads = known_sum(amount for _, amount in changes)
    at_new_prices = known_sum(repriced.values())
    change = new.plan.price.minus(old.plan.price)
    return CostSplit(
        workloads=workloads,
        prices=at_new_prices.minus(old.plan.price.at_list_price),
        packing=new.plan.price.at_list_price.minus(at_new_prices).minus(workloads),
        commitments=change.minus(change.at_list_price),
        by_workload=sorted(changes, key=lambda change: -abs(change[1].total)),
    )


def _requested(side: Side) -> defaultdict[Ref, Counter[str]]:
    """Return what each workload requests in each NodePool, in millicores, with memory counted at its worth."""
    sizes: defaultdict[Ref, Counter[str]] = defaultdict(Counter)
    for each in side.plan.before:
        for pod in each.state.pods:
            if pod.reschedulable:
                requests = admitted_requests(pod.shape)
                if size := requests.get("cpu", 0) + requests.get("memory", 0) * 1000 // _BYTES_PER_CORE:
                    sizes[workload_of(pod, side.snapshot.workloads)][each.state.pool_name] += size
    return sizes


def _rates(side: Side, prices: dict[str, Money | None], sizes: dict[Ref, Counter[str]]) -> dict[str, _Rate]:
    """Return what each NodePool costs for each unit requested in it."""
    requested: Counter[str] = Counter()
    for by_pool in sizes.values():
        requested.update(by_pool)
    return {
        pool: _Rate(known_sum(prices.get(state.name) for state in side.engine.nodes_of(pool)), size)
        for pool, size in requested.items()
    }
