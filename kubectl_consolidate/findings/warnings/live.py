"""An old name of `findings.warnings`, until its importers have moved."""

from kubectl_consolidate.findings.warnings import (
    ControllerNotRunning,
    ControllerPodsNotRead,
    KindNotRead,
    MetricsNotRead,
    PermissionsMissing,
    PrometheusNotFound,
    PrometheusNotRead,
    TooManyEvents,
    UsageCaveat,
    UsageHistoryShort,
    UsagePartlyRead,
)

__all__ = [
    "ControllerNotRunning",
    "ControllerPodsNotRead",
    "KindNotRead",
    "MetricsNotRead",
    "PermissionsMissing",
    "PrometheusNotFound",
    "PrometheusNotRead",
    "TooManyEvents",
    "UsageCaveat",
    "UsageHistoryShort",
    "UsagePartlyRead",
]
