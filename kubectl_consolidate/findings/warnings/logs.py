"""An old name of `findings.warnings`, until its importers have moved."""

from kubectl_consolidate.findings.warnings import LogNotRead

__all__ = ["LogNotRead"]
