"""The values of the flags that every command takes, in the groups of the help page."""

from inspect import get_annotations
from typing import Any, TypeVar

from kubectl_consolidate.report.output import OutputOptions
from kubectl_consolidate.sources.connection import ConnectionFlags
from kubectl_consolidate.value import Value, asdict

Group = TypeVar("Group", bound=Value)


class InputOptions(Value):
    files: tuple[str, ...] = ()  # none means the live cluster
    prices: str | None = None
    catalog: str | None = None
    prometheus: str | None = None
    prometheus_headers: tuple[str, ...] = ()
    commitments: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "InputOptions(...)"  # Prometheus's address and headers may hold a password.


class EvaluationOptions(Value):
    now: str | None = None
    karpenter_version: str | None = None
    feature_gates: str | None = None
    scheduler: str | None = None
    what_ifs: tuple[str, ...] = ()
    min_price_improvements: tuple[str, ...] = ()


class SettingOptions(Value):
    """Each is named after the controller's variable that it corrects."""

    preference_policy: str | None = None
    min_values_policy: str | None = None
    vm_memory_overhead_percent: str | None = None
    reserved_enis: str | None = None
    ignore_dra_requests: str | None = None
    batch_max_duration: str | None = None

    def by_variable(self) -> dict[str, str]:
        return {name.upper(): text for name, text in asdict(self).items() if text is not None}


class Options(Value):
    """Only `cli` sees this. Other layers are given one group, or a request of their own."""

    connection: ConnectionFlags = ConnectionFlags()
    input: InputOptions = InputOptions()
    evaluation: EvaluationOptions = EvaluationOptions()
    output: OutputOptions = OutputOptions()
    settings: SettingOptions = SettingOptions()

    @staticmethod
    def take_from(values: dict[str, Any]) -> "Options":
        """Remove the global flags from a command's parsed values, leaving the command's own."""
        return Options(
            _take(ConnectionFlags, values),
            _take(InputOptions, values),
            _take(EvaluationOptions, values),
            _take(OutputOptions, values),
            _take(SettingOptions, values),
        )


def _take(group: type[Group], values: dict[str, Any]) -> Group:
    return group(**{name: values.pop(name) for name in get_annotations(group) if name in values})
