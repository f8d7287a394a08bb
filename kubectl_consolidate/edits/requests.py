"""Edits of a container's requests."""

from collections.abc import Iterator, Sequence

from kubectl_consolidate.cluster.meta import MIB, Ref
from kubectl_consolidate.cluster.pods import PodShape
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.usage import (
    CPU_PERCENTILE,
    DAYS_OF_PROOF,
    KINDS_THAT_CHECK_A_CUT,
    Usage,
)
from kubectl_consolidate.edits.base import Stake
from kubectl_consolidate.edits.commands import Description, command_on, container_patch, exact_quantity
from kubectl_consolidate.edits.reverters import Reverter, injected_container, owner_of_request, running_container
from kubectl_consolidate.edits.workloads import WorkloadEdit
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.text.units import duration
from kubectl_consolidate.value import replace

_NO_USAGE = "No usage was read: this is what would fit, not what is safe."
CAN_UNDO_A_CUT = ("HorizontalPodAutoscaler", *KINDS_THAT_CHECK_A_CUT)


class LowerRequest(WorkloadEdit):
    """An edit that lowers the cpu or the memory that one container requests, or both in one rollout."""

    kind = "request"

    container: str
    resource: str
    before: int
    after: int
    limit_may_not_fit: bool = False  # whether a node that just holds the pods could have less memory than its limit
    also: "LowerRequest | None" = None  # of the same container's other resource

    @property
    def cuts(self) -> tuple["LowerRequest", ...]:
        return (self, self.also) if self.also else (self,)

    @property
    def _requests(self) -> dict[str, int]:
        return {cut.resource: cut.after for cut in self.cuts}

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return self._with_template(snapshot, lambda template: self._edited_template(template, snapshot))

    def _edited_template(self, template: PodShape, snapshot: Snapshot) -> PodShape:
        containers = {each.name: each for each in template.containers}
        # If a webhook injects it, changing the webhook's setting and restarting comes to the same as declaring it.
        if edited := containers.get(self.container) or running_container(self.workload, self.container, snapshot):
            requests = dict(edited.requests) | self._requests
            containers[edited.name] = replace(edited, requests=tuple(sorted(requests.items())), in_status=None)
        return replace(template, containers=tuple(containers.values()))

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        owners = (
            owner_of_request(self.workload, self.container, cut.resource, cut.before, self._requests, snapshot)
            for cut in self.cuts
        )
        return min(filter(None, owners), key=lambda reverter: reverter.holds_for_now, default=None)

    def stake(self, snapshot: Snapshot) -> Stake:
        days = min(snapshot.usage.days_of_evidence(self.workload, self.container, each) for each in self._requests)
        return "unchecked" if days < DAYS_OF_PROOF or any(cut.limit_may_not_fit for cut in self.cuts) else ""

    def describe(self, snapshot: Snapshot) -> Description:
        workload, name = self.workload, self.container
        shape = next((pod.shape for pod in snapshot.running_pods(workload)), PodShape())
        is_sidecar = any(each.name == name and each.role == "sidecar" for each in shape.containers)
        listed_in = "initContainers" if is_sidecar else "containers"
        has_neighbours = sum(each.role != "init" for each in shape.containers) > 1
        whose = f"{name} in {named(workload)}" if has_neighbours else named(workload)
        summary = f"lower the {self.resource} request of {whose} {self._from_to}"
        field = f"spec.template.spec.{listed_in}[{name}].resources.requests"
        requests = {resource: exact_quantity(resource, amount) for resource, amount in self._requests.items()}
        flag = "--requests=" + ",".join(f"{resource}={amount}" for resource, amount in requests.items())
        return Description(
            summary=f"{summary}, and its {self.also.resource} {self.also._from_to}" if self.also else summary,
            field=field if self.also else f"{field}.{self.resource}",
            caution=" ".join(dict.fromkeys(self._notes(shape, snapshot))),
            arguments=command_on(workload, "set resources", "-c", name, flag),
            patch=container_patch(name, {"resources": {"requests": requests}}, listed_in=listed_in),
            brief=f"{workload.path}: lower " + ("its requests" if self.also else f"{self.resource} {self._from_to}"),
        )

    @property
    def _from_to(self) -> str:
        resource, before, after = self.resource, self.before, self.after
        return f"from {exact_quantity(resource, before, after)} to {exact_quantity(resource, after, before)}"

    def _notes(self, shape: PodShape, snapshot: Snapshot) -> Iterator[str]:
        yield describe_use(snapshot.usage, self.workload, self.container, list(self._requests)) or _NO_USAGE
        if unread := [f"{kind}s" for kind in CAN_UNDO_A_CUT if kind in snapshot.unreadable]:
            yield f"Not checked: {listed(unread)} could not be read, and one could undo or refuse this."
        if any(cut.limit_may_not_fit for cut in self.cuts):
            yield "Its memory limit stays, and may be more than the new node has."
        if _is_guaranteed(shape):
            yield "They lose Guaranteed QoS, so are evicted sooner."
        workload = snapshot.workloads.get(self.workload)
        declared = {each.name for each in workload.template.containers} if workload and workload.template else set()
        if self.container in declared:
            # The reader will wonder why the larger request was passed over.
            for each in shape.containers:
                if each.name not in declared and dict(each.requests).get(self.resource, 0) >= self.before:
                    yield injected_container(each.name, self.resource).warning


def _is_guaranteed(shape: PodShape) -> bool:
    amounts = [(dict(each.requests), dict(each.limits)) for each in shape.containers]
    return bool(amounts) and all(
        name in limits and requests.get(name, limits[name]) == limits[name]
        for requests, limits in amounts
        for name in ("cpu", "memory")
    )


def describe_use(usage: Usage, workload: Ref, container: str, resources: Sequence[str]) -> str:
    """Return what is known of the container's use of these resources, or "" if nothing is."""
    measured, recommended, sampled = [], [], []
    vpa, days = None, 0.0
    for resource in resources:
        if (peak := usage.measured(workload, container, resource)) is not None:
            how = f"at the {CPU_PERCENTILE}th percentile" if resource == "cpu" else "at its peak"
            measured.append(f"{resource} {_rounded_up(resource, peak)} {how}")
        if recommendation := usage.recommendation(workload, container, resource):
            vpa, amount = recommendation
            days = vpa.days_of_history(container, usage.read_at)
            recommended.append(f"{resource} {_rounded_up(resource, amount)}")
        elif peak is None and (used := usage.sampled(workload, container, resource)) is not None:
            sampled.append(f"{resource} {_rounded_up(resource, used)}")
    sentences = []
    if measured:
        seen_for = usage.histories[workload, container].days
        span = f"{'only ' if seen_for < DAYS_OF_PROOF else ''}{duration(seen_for * 86400)}"
        sentences.append(f"In {span} of Prometheus data, the busiest used {listed(measured)}.")
    if vpa:
        doubt = f", on only {duration(days * 86400)} of history" if days else ", on little history"
        doubt = doubt if days < DAYS_OF_PROOF else ""
        sentences.append(f"VPA {vpa.ref.path} recommends {listed(recommended)}{doubt}.")
    if sampled and (flaw := usage.doubts.get((workload, container))):
        sentences.append(f"The only sample, {listed(sampled)}, {flaw}.")
    elif sampled:
        sentences.append(f"The busiest uses {listed(sampled)} now: one sample, not a peak.")
    return " ".join(sentences)


def _rounded_up(resource: str, amount: int) -> str:
    return exact_quantity(resource, amount + -amount % MIB if resource == "memory" else amount)
