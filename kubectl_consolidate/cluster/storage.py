"""Volumes, as far as they tie a pod to a zone or node."""

from collections.abc import Mapping

from kubectl_consolidate.cluster.meta import Expressions
from kubectl_consolidate.value import Value


class VolumeClaim(Value):
    namespace: str
    name: str
    volume_name: str = ""
    storage_class: str = ""
    phase: str = ""
    bind_completed: bool = False
    deleting: bool = False


class Volume(Value):
    name: str
    driver: str = ""  # csi.driver, or ebs.csi.aws.com for an in-tree EBS volume
    terms: tuple[Expressions, ...] = ()  # required node affinity
    local: bool = False  # `local` or `hostPath`
    deleting: bool = False


class StorageClass(Value):
    name: str
    provisioner: str = ""
    binds_immediately: bool = False
    terms: tuple[Expressions, ...] = ()  # allowedTopologies, as `In` expressions


class CsiNode(Value):
    name: str
    limits: Mapping[str, int]  # by driver; a driver without `allocatable` is left out


class VolumeAttachment(Value):
    name: str
    node_name: str
    detach_error: str = ""
