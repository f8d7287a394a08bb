"""An old name of `findings.warnings`, until its importers have moved."""

from kubectl_consolidate.findings.warnings import (
    EventsTrimmed,
    FieldsNotCaptured,
    FieldStripped,
    FilesSkipped,
    KindsMissing,
    NamespacesEmpty,
    ObjectsMissing,
    OneNamespaceOnly,
    PartialInput,
    PdbsMissing,
    PdbsOfOneNamespace,
    PodsAddUp,
    PodsMissing,
    TwoNamespacesOnly,
    UnknownWarning,
    WarningsRedacted,
)

__all__ = [
    "EventsTrimmed",
    "FieldStripped",
    "FieldsNotCaptured",
    "FilesSkipped",
    "KindsMissing",
    "NamespacesEmpty",
    "ObjectsMissing",
    "OneNamespaceOnly",
    "PartialInput",
    "PdbsMissing",
    "PdbsOfOneNamespace",
    "PodsAddUp",
    "PodsMissing",
    "TwoNamespacesOnly",
    "UnknownWarning",
    "WarningsRedacted",
]
