"""The requirements that the AWS provider gives an instance type."""

import re
from functools import cache

from kubectl_consolidate.catalog.aws.region import Spec
from kubectl_consolidate.cluster.labels import ARCH, INSTANCE_TYPE, OS, REGION, WELL_KNOWN, WINDOWS_BUILD
from kubectl_consolidate.cluster.meta import Labels
from kubectl_consolidate.cluster.rules import AwsRules

DOMAIN = "karpenter.k8s.aws"
AUTO_MODE_DOMAIN = "eks.amazonaws.com"
ZONE_ID = "topology.k8s.aws/zone-id"
GPU_PRESENT = "nvidia.com/gpu.present"

Values = tuple[str, ...]

_NAME = re.compile(r"([a-z]+)(?:-[0-9]+tb)?([0-9]+).*\.")
_TENANCIES = ("dedicated", "default")
# In the order of `Labeller._facts`.
_FACTS = (
    "instance-category",
    "instance-generation",
    "instance-family",
    "instance-size",
    "instance-capability-flex",
    "instance-cpu",
    "instance-cpu-manufacturer",
    "instance-cpu-sustained-clock-speed-mhz",
    "instance-memory",
    "instance-hypervisor",
    "instance-encryption-in-transit-supported",
    "instance-local-nvme",
    "instance-ebs-bandwidth",
    "instance-network-bandwidth",
    "instance-gpu-name",
    "instance-gpu-manufacturer",
    "instance-gpu-count",
    "instance-gpu-memory",
    "instance-accelerator-name",
    "instance-accelerator-manufacturer",
    "instance-accelerator-count",
)
_RESERVATION = ("capacity-reservation-id", "capacity-reservation-type", "capacity-reservation-interruptible")
_OTHERS = ("instance-tenancy", "placement-group-id", "placement-group-partition")
PROVIDER_LABELS = _FACTS + _RESERVATION + _OTHERS  # each under the provider's domain


@cache
def _values(fact: str | int | None) -> Values:
    return () if fact is None else (str(fact).lower().replace(" ", "-"),)


class Labeller:
    """Labels the types of one region for one release and operating system."""

    def __init__(self, domain: str, region: str, windows_build: str, rules: AwsRules) -> None:
        def keys(names: tuple[str, ...]) -> list[str]:
            return [f"{domain}/{name}" for name in names if name not in rules.labels_not_yet_known]

        self.reservation_keys = keys(_RESERVATION)
        self.well_known = WELL_KNOWN | {ZONE_ID, *keys(PROVIDER_LABELS)}
        if rules.knows_gpu_present_label:
            self.well_known |= {GPU_PRESENT}
        self._fact_keys = [f"{domain}/{name}" for name in _FACTS]
        self._unknown_keys = [key for key in self._fact_keys if key not in self.well_known]
        self._reads_neuron_info = rules.reads_neuron_info
        self._windows = bool(windows_build)
        self._shared: dict[str, Values] = {
            OS: ("windows",) if windows_build else ("linux",),
            WINDOWS_BUILD: _values(windows_build or None),
            **dict.fromkeys(keys(("instance-tenancy",)), _TENANCIES),
            **dict.fromkeys(self.reservation_keys, ()),
        }
        if region:
            self._shared[REGION] = (region,)

    def labels(self, name: str, spec: Spec) -> dict[str, Values]:
        """Return every label but the zones and capacity types, which follow from the offerings."""
        labels = self._shared.copy()
        labels.update(zip(self._fact_keys, map(_values, self._facts(name, spec)), strict=True))
        labels[INSTANCE_TYPE] = (name,)
        labels[ARCH] = _values(spec.arch)
        if GPU_PRESENT in self.well_known:
            labels[GPU_PRESENT] = ("true",) if any(gpu[1].lower() == "nvidia" for gpu in spec.gpus) else ()
        if self._windows and spec.arch != "amd64":
            labels[OS] = ()
        for key in self._unknown_keys:
            del labels[key]
        return labels

    def labels_from_claim(self, labels: Labels) -> dict[str, Values]:
        """Return the labels of a type whose specifications we lack, from those of a NodeClaim."""
        keys = (INSTANCE_TYPE, ARCH, GPU_PRESENT, *self._fact_keys)
        return self._shared | {key: _values(labels.get(key)) for key in keys if key in self.well_known}

    def _facts(self, name: str, spec: Spec) -> tuple[str | int | None, ...]:
        family, _, size = name.partition(".")
        parts = _NAME.match(name)
        return (
            *(parts.groups() if parts else (None, None)),
            family,
            size,
            "true" if "-flex" in family else "false",
            spec.cpus,
            spec.cpu_maker,
            spec.clock_mhz,
            spec.memory_mib,
            spec.hypervisor,
            "true" if "encrypts" in spec.features else "false",
            spec.disk_gb if "nvme" in spec.features else None,
            spec.ebs_mbps,
            spec.network_mbps,
            *(spec.gpus[0] if len(spec.gpus) == 1 else (None, None, None, None)),
            *self._accelerator(name, spec),
        )

    def _accelerator(self, name: str, spec: Spec) -> tuple[str | int | None, ...]:
        if self._reads_neuron_info and spec.neurons:
            device, count, _ = spec.neurons[0]
            return (device, "aws", count) if len(spec.neurons) == 1 else (None, None, None)
        # Quirk: in 1.0, `computeRequirements` labels Trainium as Inferentia.
        if name.startswith("trn1") and spec.neurons:
            return "inferentia", "aws", spec.neurons[0][1]
        return spec.accelerators[0] if len(spec.accelerators) == 1 else (None, None, None)
