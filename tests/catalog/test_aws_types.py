"""Requirements and sizes of EC2 instance types. The figures are those of Karpenter's AWS provider."""

import pytest

from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.value import astuple
from tests.support.catalogs import gauges, offering, resolve
from tests.support.objects import ec2nodeclass, karpenter, managed_node, nodepool

MIB, GIB = 2**20, 2**30
POD_ENI = "vpc.amazonaws.com/pod-eni"


def resolved(name, *others, version="1.14.1", env=None, spec=None, **node_class):
    objects = karpenter(version, env=env), nodepool(), ec2nodeclass(patch={"spec": spec or {}}, **node_class)
    return resolve(*objects, *others, metrics=gauges(name, 1)).types[name]


def label(name, key, **options):
    return resolved(name, **options).labels.get(f"karpenter.k8s.aws/{key}")


def volume(device, size, **extra):
    return {"deviceName": device, "ebs": {"volumeSize": size}, **extra}


@pytest.mark.parametrize(("name", "cpu", "memory"), [("r6g.4xlarge", 15890, 118253), ("r6g.8xlarge", 31850, 239495)])
def test_allocatable_with_default_settings(name, cpu, memory):
    expected = {"cpu": cpu, "memory": memory * MIB, "pods": 234, "ephemeral-storage": 17 * GIB}
    assert resolved(name).allocatable == expected


def test_the_memory_account_says_where_the_memory_goes():
    account = resolved("r6g.4xlarge").memory
    assert [amount // MIB for amount in astuple(account)[:6]] == [131072, 64, 9826, 2829, 0, 100]
    assert not account.discovered


@pytest.mark.parametrize(("fraction", "memory"), [("0.065", 119563), ("0.0605", 120153), ("0.0604", 120166)])
def test_the_vm_overhead_setting(fraction, memory):
    assert resolved("r6g.4xlarge", env={"VM_MEMORY_OVERHEAD_PERCENT": fraction}).allocatable["memory"] == memory * MIB


def test_kubelet_reservations_replace_the_defaults_key_by_key():
    kubelet = {
        "kubeReserved": {"memory": "1Gi"},
        "systemReserved": {"cpu": "100m", "memory": "200Mi"},
        "evictionHard": {"memory.available": "500Mi", "nodefs.available": "15%"},
    }
    tuned = resolved("m5.large", kubelet=kubelet)
    assert tuned.allocatable == {"cpu": 1830, "memory": 5853 * MIB, "pods": 29, "ephemeral-storage": 16 * GIB}
    assert tuned.memory.nominal - sum(astuple(tuned.memory)[1:6]) == tuned.allocatable["memory"]


@pytest.mark.parametrize(
    ("alias", "kubelet", "pods", "reserved_mib"),
    [
        ("al2023@latest", {"maxPods": 110}, 110, 11 * 29 + 255),
        ("al2023@latest", {"podsPerCore": 8}, 16, 11 * 29 + 255),
        ("bottlerocket@latest", {"maxPods": 110, "podsPerCore": 8}, 110, 11 * 110 + 255),
        ("windows2022@latest", None, 110, 11 * 110 + 255),
    ],
)
def test_pods_and_reserved_memory_by_ami_family(alias, kubelet, pods, reserved_mib):
    large = resolved("m5.large", alias=alias, kubelet=kubelet)
    assert (large.capacity["pods"], large.memory.kube_reserved) == (pods, reserved_mib * MIB)


@pytest.mark.parametrize(("version", "counted_pods"), [("1.5.1", 20), ("1.5.2", 29)])
def test_reserved_enis_lower_pods_and_once_lowered_reserved_memory(version, counted_pods):
    large = resolved("m5.large", version=version, env={"RESERVED_ENIS": "1"})
    assert (large.capacity["pods"], large.memory.kube_reserved) == (20, (11 * counted_pods + 255) * MIB)


@pytest.mark.parametrize(
    ("version", "hard", "eviction"),
    [("1.8.0", "200Mi", 300 * MIB), ("1.9.0", "200Mi", 200 * MIB), ("1.9.0", "100%", 0), ("1.9.0", "5%", 397253018)],
)
def test_eviction_thresholds(version, hard, eviction):
    kubelet = {"evictionHard": {"memory.available": hard}, "evictionSoft": {"memory.available": "300Mi"}}
    assert resolved("m5.large", version=version, kubelet=kubelet).memory.eviction == eviction


@pytest.mark.parametrize(("version", "pods"), [("1.0.8", 12), ("1.1.0", 50)])
def test_the_kubelet_conversion_annotation_wins_in_the_first_release(version, pods):
    annotations = {"compatibility.karpenter.sh/v1beta1-kubelet-conversion": '{"maxPods": 12}'}
    pool = nodepool(patch={"metadata": {"annotations": annotations}})
    catalog = resolve(karpenter(version), pool, ec2nodeclass(kubelet={"maxPods": 50}), metrics=gauges("m5.large", 1))
    assert catalog.types["m5.large"].capacity["pods"] == pods


@pytest.mark.parametrize(
    ("alias", "spec", "size"),
    [
        ("al2023@latest", {"instanceStorePolicy": "RAID0"}, 75 * 10**9),
        ("al2023@latest", {"blockDeviceMappings": [volume("/dev/xvdb", "80Gi")]}, 20 * GIB),
        ("al2023@latest", {"blockDeviceMappings": [volume("/dev/xvdb", "80Gi", rootVolume=True)]}, 80 * GIB),
        ("bottlerocket@v1", {"blockDeviceMappings": [volume("/dev/xvda", "4G"), volume("/dev/xvdb", "9G")]}, 9 * 10**9),
        (None, {"blockDeviceMappings": [volume("/dev/xvda", "4Gi"), volume("/dev/xvdc", "30Gi")]}, 30 * GIB),
        ("windows2019@latest", {}, 50 * GIB),
    ],
)
def test_ephemeral_storage(alias, spec, size):
    assert resolved("m5d.large", alias=alias, spec=spec).capacity["ephemeral-storage"] == size


@pytest.mark.parametrize(
    ("name", "version", "devices"),
    [
        ("g5.12xlarge", "1.14.1", {"nvidia.com/gpu": 4, "vpc.amazonaws.com/efa": 1}),
        ("g6f.large", "1.14.1", {}),
        ("inf2.xlarge", "1.14.1", {"aws.amazon.com/neuron": 1, "aws.amazon.com/neuroncore": 2}),
        ("trn1.2xlarge", "1.0.8", {"aws.amazon.com/neuron": 1}),
    ],
)
def test_extended_resources(name, version, devices):
    allocatable = resolved(name, version=version).allocatable
    assert {resource: amount for resource, amount in allocatable.items() if "/" in resource} == devices


def test_windows_runs_on_amd64_only():
    intel, graviton = (resolved(name, alias="windows2022@latest") for name in ("m5.large", "m6g.large"))
    assert intel.labels["kubernetes.io/os"] == ("windows",)
    assert intel.labels["node.kubernetes.io/windows-build"] == ("10.0.20348",)
    assert intel.capacity["vpc.amazonaws.com/PrivateIPv4Address"] == 9
    assert graviton.labels["kubernetes.io/os"] == ()


@pytest.mark.parametrize(
    ("name", "key", "values"),
    [
        ("hpc7g.4xlarge", "instance-category", ("hpc",)),
        ("u7i-12tb.224xlarge", "instance-generation", ("7",)),
        ("u-6tb1.112xlarge", "instance-generation", ("1",)),
        ("p6-b200.48xlarge", "instance-category", ("p",)),
        ("m7i-flex.large", "instance-capability-flex", ("true",)),
        ("m5.metal", "instance-hypervisor", ("",)),
        ("m5.large", "instance-local-nvme", ()),
        ("m5d.large", "instance-local-nvme", ("75",)),
        ("r6g.4xlarge", "instance-network-bandwidth", ("5000",)),
        ("r6g.8xlarge", "instance-network-bandwidth", ("12000",)),
        ("i7ie.6xlarge", "instance-network-bandwidth", ("12500",)),
        ("c1.medium", "instance-network-bandwidth", ()),
        ("g5.xlarge", "instance-gpu-name", ("a10g",)),
        ("inf2.xlarge", "instance-accelerator-name", ("inferentia2",)),
        ("m5.large", "instance-tenancy", ("dedicated", "default")),
    ],
)
def test_labels(name, key, values):
    assert label(name, key) == values


def test_an_old_release_lacks_the_newer_labels():
    old = resolve(karpenter("1.6.4"), nodepool(), ec2nodeclass(), metrics=gauges("m5.large", 1))
    for key in ("karpenter.k8s.aws/instance-capability-flex", "karpenter.k8s.aws/instance-tenancy"):
        assert key not in old.well_known
        assert key not in old.types["m5.large"].labels
    assert label("trn1.2xlarge", "instance-accelerator-name", version="1.0.8") == ("inferentia",)


def running(name, memory, *, image=None, **options):
    claim = {"status": {"imageID": image}} if image else None
    return managed_node(
        name, "m5.large", patch={"status": {"capacity": {"memory": memory}}}, claim_patch=claim, **options
    )


def test_the_smallest_memory_on_a_running_node_replaces_the_formula():
    large = resolved("m5.large", running("a", "7900000Ki"), running("b", "7800000Ki"))
    assert large.capacity["memory"] == 7800000 * 1024
    assert large.allocatable["memory"] == 7800000 * 1024 - 674 * MIB
    assert large.memory.discovered


def test_memory_is_not_discovered_from_an_outdated_image_nor_in_the_first_release():
    assert not resolved("m5.large", running("a", "7800000Ki", image="ami-old")).memory.discovered
    assert not resolved("m5.large", running("a", "7800000Ki"), version="1.0.8").memory.discovered


def test_node_classes_share_discovered_memory_only_when_their_images_are_equal():
    node = running("a", "7800000Ki", node_class="other")
    amis = [{"id": "ami-00000000000000001", "requirements": []}]
    assert resolved("m5.large", node, ec2nodeclass("other")).memory.discovered
    assert not resolved("m5.large", node, ec2nodeclass("other", patch={"status": {"amis": amis}})).memory.discovered


def test_pod_eni_is_unknown_until_a_node_claim_shows_it():
    trunked = managed_node("a", "m5.large", claim_patch={"status": {"capacity": {POD_ENI: "9"}}})
    metrics = gauges("m5.large", 1) + gauges("m4.large", 1) + gauges("c5.large", 1)
    catalog = resolve(nodepool(), ec2nodeclass(), trunked, managed_node("b", "m4.large"), metrics=metrics)
    known = {name: each.allocatable.get(POD_ENI) for name, each in catalog.types.items()}
    assert known == {"m5.large": 9, "m4.large": 0, "c5.large": None}
    assert POD_ENI in catalog.uncertain_resources


EFA_ONLY = {
    "networkInterfaces": [
        {"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"},
        {"networkCardIndex": 0, "deviceIndex": 1, "interfaceType": "efa-only"},
    ]
}


@pytest.mark.parametrize(
    ("spec", "suits", "does_not"),
    [
        ({"cpuOptions": {"nestedVirtualization": "enabled"}}, "m8i.large", "m5.large"),
        ({"connectionTracking": {}}, "m5.large", "m4.large"),
        (EFA_ONLY, "c5n.18xlarge", "c5n.large"),
    ],
)
def test_a_type_that_does_not_suit_the_node_class_is_unavailable(spec, suits, does_not):
    assert offering(resolved(suits, spec=spec)).available
    assert not offering(resolved(does_not, spec=spec)).available


def test_an_efa_only_interface_takes_an_eni_from_pods():
    assert resolved("c5n.18xlarge", spec=EFA_ONLY).capacity["pods"] == 14 * 49 + 2


@pytest.mark.parametrize("kubelet", [{"podsPerCore": "many"}, {"evictionHard": {"memory.available": "x%"}}])
def test_a_bad_value_names_the_node_class(kubelet):
    with pytest.raises(ConsolidateError, match="EC2NodeClass"):
        resolved("m5.large", kubelet=kubelet)
