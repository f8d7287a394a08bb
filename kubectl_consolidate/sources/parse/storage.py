"""Volumes, their claims and classes, and each node's attach limits."""

from kubectl_consolidate.cluster.meta import Expression, Expressions
from kubectl_consolidate.cluster.pods import CsiNode, StorageClass, Volume, VolumeAttachment, VolumeClaim
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.values import Raw, part, text

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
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


def parse_volume_claim(raw: Raw) -> VolumeClaim:
    _, namespace, name = values.ref(raw)
    metadata, spec = raw["metadata"], part(raw, "spec")
    return VolumeClaim(
        namespace=namespace,
        name=name,
        volume_name=text(spec.get("volumeName")),
        storage_class=text(spec.get("storageClassName")),
        phase=text(part(raw, "status").get("phase")),
        bind_completed=values.annotation(metadata, BIND_COMPLETED) is not None,
        deleting=values.time(metadata.get("deletionTimestamp")) is not None,
    )


def parse_volume(raw: Raw) -> Volume:
    metadata, spec = raw["metadata"], part(raw, "spec")
    in_tree_driver = "" if spec.get("awsElasticBlockStore") is None else _EBS_DRIVER
    return Volume(
        name=text(metadata["name"]),
        driver=text(part(spec, "csi").get("driver")) or in_tree_driver,
        terms=values.node_terms(part(spec, "nodeAffinity", "required")),
        local=spec.get("local") is not None or spec.get("hostPath") is not None,
        deleting=values.time(metadata.get("deletionTimestamp")) is not None,
    )


def parse_storage_class(raw: Raw) -> StorageClass:
    provisioner = text(raw.get("provisioner"))
    return StorageClass(
        name=text(raw["metadata"]["name"]),
        provisioner=CSI_NAMES.get(provisioner, provisioner),
        binds_immediately=text(raw.get("volumeBindingMode")) != "WaitForFirstConsumer",
        terms=tuple(map(_topology_term, raw.get("allowedTopologies") or ())),
    )


def parse_csi_node(raw: Raw) -> CsiNode:
    limits = {
        text(driver.get("name")): values.integer(driver["allocatable"].get("count"))
        for driver in part(raw, "spec").get("drivers") or ()
        if driver.get("allocatable") is not None
    }
    return CsiNode(text(raw["metadata"]["name"]), limits)


def parse_volume_attachment(raw: Raw) -> VolumeAttachment:
    return VolumeAttachment(
        name=text(raw["metadata"]["name"]),
        node_name=text(part(raw, "spec").get("nodeName")),
        detach_error=text(part(raw, "status", "detachError").get("message")),
    )


def _topology_term(raw: Raw) -> Expressions:
    return tuple(
        Expression(text(each.get("key")), "In", values.texts(each.get("values")))
        for each in raw.get("matchLabelExpressions") or ()
    )
