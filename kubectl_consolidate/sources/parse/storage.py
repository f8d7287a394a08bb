"""Volumes, their claims and classes, and each node's attach limits."""

from sys import intern

from kubectl_consolidate.cluster.meta import Expression, Expressions
from kubectl_consolidate.cluster.pods import CsiNode, StorageClass, Volume, VolumeAttachment, VolumeClaim
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.fields import BIND_COMPLETED
from kubectl_consolidate.sources.parse.schema import Typed

_EBS_DRIVER = "ebs.csi.aws.com"
CSI_NAMES = {
    "kubernetes.io/aws-ebs": _EBS_DRIVER,
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/azure-file": "file.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
    "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
}


def parse_volume_claim(claim: Typed) -> VolumeClaim:
    return VolumeClaim(
        namespace=values.ref(claim).namespace,
        name=claim.metadata.name,
        volume_name=claim.spec.volumeName,
        storage_class=intern(claim.spec.storageClassName),
        phase=intern(claim.status.phase),
        bind_completed=BIND_COMPLETED in claim.metadata.annotations,
        deleting=values.time(claim.metadata.deletionTimestamp) is not None,
    )


def parse_volume(volume: Typed) -> Volume:
    in_tree_driver = _EBS_DRIVER if volume.spec.awsElasticBlockStore else ""
    return Volume(
        name=volume.metadata.name,
        driver=intern(volume.spec.csi.driver) or in_tree_driver,
        terms=values.node_terms(volume.spec.nodeAffinity.required),
        local=bool(volume.spec.local or volume.spec.hostPath),
        deleting=values.time(volume.metadata.deletionTimestamp) is not None,
    )


def parse_storage_class(storage_class: Typed) -> StorageClass:
    return StorageClass(
        name=storage_class.metadata.name,
        provisioner=CSI_NAMES.get(storage_class.provisioner, storage_class.provisioner),
        binds_immediately=storage_class.volumeBindingMode != "WaitForFirstConsumer",
        terms=tuple(map(_topology_term, storage_class.allowedTopologies)),
    )


def parse_csi_node(node: Typed) -> CsiNode:
    limits = {intern(each.name): each.allocatable.count or 0 for each in node.spec.drivers if each.allocatable}
    return CsiNode(intern(node.metadata.name), limits)


def parse_volume_attachment(attachment: Typed) -> VolumeAttachment:
    return VolumeAttachment(attachment.metadata.name, attachment.spec.nodeName, attachment.status.detachError.message)


def _topology_term(term: Typed) -> Expressions:
    return tuple(Expression(each.key, "In", tuple(each.values)) for each in term.matchLabelExpressions)
