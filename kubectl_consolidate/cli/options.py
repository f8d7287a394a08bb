"""The values of the flags that several commands take."""

from collections.abc import Mapping
from typing import Any

from kubectl_consolidate.cli.flags import FLAG_GROUPS
from kubectl_consolidate.report.output import OutputOptions
from kubectl_consolidate.sources.connection import ConnectionFlags
from kubectl_consolidate.value import Value


class Options(Value):
    """The global flags, and those that several commands have. Other layers are given a group, or their own request."""

    connection: ConnectionFlags = ConnectionFlags()
    output: OutputOptions = OutputOptions()
    settings: Mapping[str, str] = {}  # by the variable of the controller that each corrects
    files: tuple[str, ...] = ()  # none means the live cluster
    prices: str | None = None
    catalog: str | None = None
    commitments: tuple[str, ...] = ()
    prometheus: str | None = None
    prometheus_headers: tuple[str, ...] = ()
    now: str | None = None
    karpenter_version: str | None = None
    feature_gates: str | None = None
    scheduler: str | None = None
    what_ifs: tuple[str, ...] = ()
    min_price_improvements: tuple[str, ...] = ()
    # These keep their defaults in a command that has no such flag.
    pools: tuple[str, ...] = ()
    namespace: str | None = None
    horizon: float = 0.0
    trials: int | None = None
    max_risk: str = "restarts"
    excluded: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "Options(...)"  # Several may hold a password.

    @property
    def is_hypothetical(self) -> bool:
        return bool(self.what_ifs or self.min_price_improvements)

    @staticmethod
    def take_from(values: dict[str, Any]) -> "Options":
        """Remove these flags from a command's parsed values, leaving those that only that command has."""

        def take(group: type[Value]) -> dict[str, Any]:
            return {name: values.pop(name) for name in group.__struct_fields__ if name in values}

        settings = {name: values.pop(name, None) for flag in FLAG_GROUPS["Controller"] if (name := flag.name)}
        return Options(
            ConnectionFlags(**take(ConnectionFlags)),
            OutputOptions(**take(OutputOptions)),
            {name.upper(): text for name, text in settings.items() if text is not None},
            **take(Options),
        )
