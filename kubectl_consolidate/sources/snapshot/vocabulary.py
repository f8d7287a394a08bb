"""The strings that `--redact` keeps: those that Kubernetes, Karpenter, the clouds and the catalogs define, and figures.

Any other string is replaced. So a word that the code tests for must be here, or a redacted snapshot loses its meaning.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from msgspec import to_builtins

from kubectl_consolidate.catalog.aws.labels import AUTO_MODE_DOMAIN, DOMAIN, PROVIDER_LABELS, ZONE_ID
from kubectl_consolidate.catalog.azure.skus import parse_name
from kubectl_consolidate.catalog.providers import PROVIDERS
from kubectl_consolidate.cluster.events import KARPENTER_SOURCES
from kubectl_consolidate.cluster.labels import ALIASES, NODE_POOL, WELL_KNOWN
from kubectl_consolidate.cluster.managers import PROJECTS
from kubectl_consolidate.cluster.owners import ONE_OFF_KINDS, SERIES_LABELS
from kubectl_consolidate.sources.catalog.regions import embedded_specs
from kubectl_consolidate.sources.controller import AWS_GATES, GATES
from kubectl_consolidate.sources.files.census import VITAL_FIELDS
from kubectl_consolidate.sources.parse import KINDS
from kubectl_consolidate.sources.parse.deployment import SETTINGS

_KINDS = """
AKSNodeClass Application CloneSet Cluster EC2NodeClass Elasticsearch GCENodeClass HelmRelease Kibana Kustomization
KWOKNodeClass ReplicationController Rollout ScaledJob ScaledObject Workflow Container Log Metrics
"""
_CONDITIONS = """
True False Unknown Available Complete ConsistentStateFound Consolidatable ContainersReady DiskPressure DisruptionAllowed
DisruptionReason DisruptionTarget Drained Drifted Failed FailureTarget Initialized InstanceTerminating Launched
MemoryPressure NetworkUnavailable NodeClassReady NodeRegistrationHealthy PIDPressure PodReadyToStartContainers
PodResizeInProgress PodResizePending PodScheduled Progressing Ready ReadyForProvisioning Rebooting Registered
ReplicaFailure SuccessCriteriaMet Suspended ValidationSucceeded VolumesDetached AMIsReady CapacityReservationsReady
InstanceProfileReady PlacementGroupReady SecurityGroupsReady SubnetsReady AcceleratedHardwareReady ContainerRuntimeReady
EC2StatusImpaired KernelReady NetworkingReady StorageReady
"""
_REASONS = """
AMIDrift AwaitingReconciliation AwaitingVolumeDetachment BackOff BackoffLimitExceeded CalculateExpectedPodCountFailed
CapacityReservationDrift CapacityReservationInstanceInterrupted Completed CompletionsReached Conflict Consolidation
ConsolidationApproved ConsolidationCandidate ConsolidationRejected ContainerCreating CrashLoopBackOff
CreateContainerConfigError Created DeadlineExceeded Deferred DeletingNode Disrupted DisruptionBlocked
DisruptionLaunching DisruptionTerminating DisruptionWaitingReadiness Draining Empty ErrImagePull Error Evicted
EvictionByEvictionAPI Expired FailedConsistencyCheck FailedDraining FailedLaunch FailedScheduling Finalized
ImagePullBackOff Infeasible InstanceStopping InstanceTypeNotFound InstanceUnhealthy InsufficientCapacityError
InsufficientPods Interrupted InvalidImageName Killing KubeletHasNoDiskPressure KubeletHasSufficientMemory
KubeletHasSufficientPID KubeletNotReady KubeletReady LaunchFailed LeaderElection MinimumReplicasAvailable
MinimumReplicasUnavailable MissingJob NewReplicaSetAvailable NoCompatibleInstanceTypes NoPods NodeClassDrift
NodeClassNotFound NodeClassNotReady NodeClassTerminating NodeNotFound NodeNotReady NodePoolDrifted NodeReady
NodeRepairBlocked NodeStatusUnknown Nominated OOMKilled PodCompleted PodInitializing Preempted Pulled Pulling
ReconcilingDependents RegisteredNode RegistrationFailed RemovingNode Repaired RequirementsDrifted ResourceNotRegistered
SawCompletedJob ScalingReplicaSet Scheduled SchedulingGated SecurityGroupDrift SpotInterrupted
SpotRebalanceRecommendation Started StartupTaintsExist SubnetDrift SuccessfulCreate SuccessfulDelete SufficientPods
EvictedByVPA ImageDrift ImageVersionDrift K8sVersionDrift Preempting SyncFailed
TaintManagerEviction Terminating TerminatingOnInterruption TerminationGracePeriodExpiring Unauthorized Unconsolidatable
Underutilized Unhealthy UnhealthyDependents Unschedulable
"""
_ENUMERATIONS = """
true false yes Normal Warning Pending Running Succeeded Bound Lost Always Never OnFailure TCP UDP SCTP Equal Exists In
NotIn DoesNotExist Gt Lt Gte Lte NoSchedule NoExecute PreferNoSchedule DoNotSchedule ScheduleAnyway Honor Ignore
AlwaysAllow IfHealthyBudget Immediate WaitForFirstConsumer RollingUpdate Recreate OnDelete Utilization AverageValue
Value Auto Off Initial InPlaceOrRecreate WhenEmpty WhenEmptyOrUnderutilized Balanced Helm eks EKS aks Reconcile
EnsureExists kubelet BestEffort NotBestEffort NotTerminating PriorityClass CrossNamespacePodAffinity
"""
_MACHINES = """
amd64 arm64 linux windows on-demand spot reserved default dedicated capacity-block active expiring auto ec2 fargate
hybrid AL2 AL2023 Bottlerocket Custom Ubuntu Windows2019 Windows2022 Windows2025 al2 al2023 bottlerocket windows2019
windows2022 windows2025 latest 10.0.17763 10.0.20348 10.0.26100 RAID0 enabled disabled interface efa-only aws azure gce
kwok inferentia s AzureLinux Ubuntu2204 Ubuntu2404 FIPS Enabled Disabled Driver None zonal regional regular system user
nvidia amd
"""
# Of the controller's log and metrics.
_CONTROLLER = """
disruption provisioner single multi spot_interrupted rebalance_recommendation scheduled_change state_change
instance_stopped instance_terminated instance_status system_status event_status capacity_block_expiration
capacity_reservation_interrupted static.provisioning
"""
_RESOURCES = """
cpu memory pods nodes storage ephemeral-storage pid memory.available nodefs.available nodefs.inodesFree
imagefs.available imagefs.inodesFree pid.available amd.com/gpu nvidia.com/gpu habana.ai/gaudi aws.amazon.com/neuron
aws.amazon.com/neuroncore vpc.amazonaws.com/PrivateIPv4Address vpc.amazonaws.com/efa vpc.amazonaws.com/pod-eni
"""
_DRIVERS = """
cinder.csi.openstack.org csi.vsphere.vmware.com disk.csi.azure.com ebs.csi.aws.com ebs.csi.eks.amazonaws.com
efs.csi.aws.com file.csi.azure.com pd.csi.storage.gke.io pxd.portworx.com kubernetes.io/aws-ebs kubernetes.io/azure-disk
kubernetes.io/azure-file kubernetes.io/cinder kubernetes.io/gce-pd kubernetes.io/no-provisioner
kubernetes.io/portworx-volume kubernetes.io/vsphere-volume
"""
_KEYS = """
app k8s-app pod-template-hash pod-template-generation controller-revision-hash job-name controller-uid
rollouts-pod-template-hash
CriticalAddonsOnly app.kubernetes.io/component app.kubernetes.io/instance app.kubernetes.io/managed-by
app.kubernetes.io/name app.kubernetes.io/part-of app.kubernetes.io/version apps.kubernetes.io/pod-index
batch.kubernetes.io/controller-uid batch.kubernetes.io/job-name batch.kubernetes.io/job-tracking
statefulset.kubernetes.io/pod-name kubernetes.io/hostname kubernetes.io/metadata.name karpenter.sh/disrupted
karpenter.sh/do-not-disrupt karpenter.sh/initialized karpenter.sh/nodepool karpenter.sh/rebooting nvidia.com/gpu.present
karpenter.sh/registered karpenter.sh/unregistered karpenter.k8s.aws/ec2nodeclass karpenter.azure.com/aksnodeclass
karpenter.kwok.sh/kwoknodeclass eks.amazonaws.com/nodeclass eks.amazonaws.com/nodegroup kubernetes.azure.com/cluster
node.cloudprovider.kubernetes.io/uninitialized node.kubernetes.io/disk-pressure node.kubernetes.io/memory-pressure
node.kubernetes.io/network-unavailable node.kubernetes.io/not-ready node.kubernetes.io/out-of-service
node.kubernetes.io/pid-pressure node.kubernetes.io/unreachable node.kubernetes.io/unschedulable
node.cloudprovider.kubernetes.io/shutdown
node.kubernetes.io/exclude-from-external-load-balancers ebs.csi.aws.com/agent-not-ready
"""
# The fields of a node class and of a NodePool's template, by which digests are stored.
_DIGESTED_FIELDS = """
amiFamily amiSelectorTerms annotations associatePublicIPAddress blockDeviceMappings capacityReservationSelectorTerms
connectionTracking context cpuOptions detailedMonitoring ephemeralStorage instanceProfile instanceStorePolicy
ipPrefixCount metadataOptions networkInterfaces placementGroupSelector role securityGroupSelectorTerms
subnetSelectorTerms tags userData artifactStreaming fipsMode gpu imageFamily linuxOSConfig localDNS maxPods
osDiskSizeGB security vnetSubnetID
"""
# API groups, and the domains of keys. Under these, only the name of a key that is not listed is replaced.
_DOMAINS = """
apps batch policy autoscaling argoproj.io keda.sh postgresql.cnpg.io elasticsearch.k8s.elastic.co kibana.k8s.elastic.co
kubernetes.io k8s.io kops.k8s.io readiness.k8s.io node.kubernetes.io node-role.kubernetes.io
node-restriction.kubernetes.io karpenter.sh karpenter.k8s.aws karpenter.azure.com karpenter.k8s.gcp karpenter.kwok.sh
eks.amazonaws.com kubernetes.azure.com
"""
# Labels whose values describe a type of machine or a place. Catalogs are matched against them.
_MACHINE_KEYS = """
eks.amazonaws.com/compute-type karpenter.azure.com/sku-cpu karpenter.azure.com/sku-family karpenter.azure.com/sku-memory
karpenter.azure.com/sku-name karpenter.azure.com/sku-version karpenter.kwok.sh/instance-cpu
karpenter.kwok.sh/instance-family karpenter.kwok.sh/instance-memory karpenter.kwok.sh/instance-size
karpenter.azure.com/placement-scope karpenter.azure.com/sku-gpu-count karpenter.azure.com/sku-gpu-manufacturer
karpenter.azure.com/sku-gpu-name karpenter.azure.com/sku-hyperv-generation karpenter.azure.com/sku-series
karpenter.azure.com/sku-networking-accelerated karpenter.azure.com/sku-storage-ephemeralos-maxsize
karpenter.azure.com/sku-storage-premium-capable karpenter.azure.com/sku-storage-ultra-ssd
kubernetes.azure.com/fips_enabled kubernetes.azure.com/mode kubernetes.azure.com/os-sku kubernetes.azure.com/priority
kubernetes.azure.com/scalesetpriority kubernetes.azure.com/sku-cpu kubernetes.azure.com/sku-memory
"""
DOMAINS = _DOMAINS.split()
_UNIT = r"(?:[nuµμm]?s|[kmgtpe]i?|[nuhdw%])"


def _figure(digits: str) -> re.Pattern[str]:
    number = rf"(?:[0-9]{digits}(?:\.[0-9]*)?|\.[0-9]+)"
    return re.compile(rf"\s*[+-]?(?:(?:{number}{_UNIT}){{1,8}}|{number}(?:e[+-]?[0-9]{{1,2}})?)?\s*", re.IGNORECASE)


# A quantity, duration, price or percentage. In free text, a number of over ten digits is more likely an ID.
ANY_FIGURE = _figure("+")
_SHORT_FIGURE = _figure("{1,10}")
# AWS adds zones and types faster than we release, so these few are known by forms too narrow to spell a name.
_AREA = r"(?:af|ap|ca|cn|eu|eusc|il|me|mx|sa|us)"
_FAMILY = r"(?:[acdfghimprtuxz]|dl|gr|hpc|im|inf|is|trn|vt)[0-9]{1,2}[abdefginqsz]{0,4}(?:-flex|-[0-9]{1,2}tb)?"
_SIZE = r"(?:nano|micro|small|medium|[0-9]{0,3}x?large|metal(?:-[0-9]{1,3}xl)?)"
INSTANCE_TYPE_FORM = re.compile(rf"{_FAMILY}\.{_SIZE}")
_FORMS = re.compile(
    rf"{_AREA}(?:-gov|-de|-iso[bef]?)?-(?:central|(?:north|south)?(?:east|west)|north|south)-[0-9]"
    r"(?:[a-z]|-[a-z]{3}-[0-9][a-z])?"
    rf"|{_AREA}g?[censw]{{1,2}}[0-9]-az[0-9]"
    rf"|{INSTANCE_TYPE_FORM.pattern}|{_FAMILY}|{_SIZE}"
    r"|[csm]-[0-9]{1,3}x-(?:amd64|arm64)-(?:linux|windows)|test-zone-[a-d]"  # KWOK's
    r"|hugepages-[0-9]{1,4}[KMG]i|/dev/(?:xvd|sd)[a-z]{1,2}[0-9]?"
    r"|v[0-9]{1,2}(?:(?:alpha|beta)[0-9])?|v?[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}"  # versions
)


class Vocabulary:
    """The public strings. `catalog` is what the snapshot stores of catalogs, whole, so all in it is public too."""

    def __init__(self, catalog: Any = None) -> None:
        catalog = catalog or {}
        own = set(_strings_in(catalog.get("file")))
        self.machine_keys = _machine_keys() | frozenset(_label_keys_in(catalog.get("file")))
        self._words = _built_in_words() | self.machine_keys | own | set(map(_as_label, _strings_in(catalog.get("aws"))))
        self._words |= set(_azure_words(catalog.get("azure")))
        self._words |= {part for provider in PROVIDERS for part in provider.node_class}

    def __contains__(self, text: str) -> bool:
        return text in self._words or bool(_SHORT_FIGURE.fullmatch(text) or _FORMS.fullmatch(text))


@cache
def _machine_keys() -> frozenset[str]:
    of_aws = {f"{domain}/{name}" for domain in (DOMAIN, AUTO_MODE_DOMAIN) for name in PROVIDER_LABELS}
    return frozenset({*_MACHINE_KEYS.split(), *WELL_KNOWN - {NODE_POOL}, *ALIASES, ZONE_ID, *of_aws})


@cache
def _built_in_words() -> frozenset[str]:
    words = {*DOMAINS, *KARPENTER_SOURCES, *GATES, *AWS_GATES, *SETTINGS, *KINDS}
    listed = (_KINDS, _CONDITIONS, _REASONS, _ENUMERATIONS, _MACHINES, _CONTROLLER, _RESOURCES, _DRIVERS, _KEYS)
    words.update(*map(str.split, listed), _DIGESTED_FIELDS.split())
    words.update(prefix + name for prefix in ("requests.", "limits.", "count/") for name in _RESOURCES.split())
    for each in PROJECTS:
        words.update(each.mark, each.resource, [each.naming_label], each.request_annotations, each.limit_annotations)
    words.update(ONE_OFF_KINDS, SERIES_LABELS, SERIES_LABELS.values())
    words.update(group for kind in KINDS.values() for group in kind.groups)
    words.update(f"status.{field}" for field in VITAL_FIELDS.values())
    for name, spec in embedded_specs().items():
        category = re.split(r"[^a-z]", name)[0]
        words.update((name, category, *name.split("."), *map(_as_label, _strings_in(to_builtins(spec)))))
    return frozenset(words)


def _azure_words(region: Any) -> Iterator[str]:
    """Yield what a stored region holds, and the labels that follow from it."""
    for text in _strings_in(region):
        yield text
        if name := parse_name(text):
            yield from (name.family[0], name.series, name.accelerator)
    if region:
        yield from (f"{region['region']}-{number}" for number in "123")


def _as_label(fact: str) -> str:
    return fact.lower().replace(" ", "-")


def _strings_in(document: Any) -> Iterator[str]:
    if isinstance(document, str):
        yield document
    elif isinstance(document, dict):
        yield from _strings_in([*document, *document.values()])
    elif isinstance(document, list | tuple):
        for each in document:
            yield from _strings_in(each)


def _label_keys_in(catalog: Any) -> Iterator[str]:
    if isinstance(catalog, dict):
        yield from catalog.get("labels") or ()
        # KWOK's own format has requirements in place of labels.
        yield from (value for field, value in catalog.items() if field in ("key", "Key") and isinstance(value, str))
        for each in catalog.values():
            yield from _label_keys_in(each)
    elif isinstance(catalog, list):
        for each in catalog:
            yield from _label_keys_in(each)
