"""Flags that correct the controller's settings. Each is read as the variable of the same name is."""

from collections.abc import Mapping
from typing import Any

from kubectl_consolidate.cluster.settings import flag_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.findings.warnings.controller import SettingHidden, SettingInvalid
from kubectl_consolidate.sources.parse.deployment import SETTINGS
from kubectl_consolidate.value import replace


def parse_setting_flags(given: Mapping[str, str]) -> dict[str, Any]:
    """From the text of each variable to the fields of Settings."""
    fields = {}
    for variable, text in given.items():
        field, read = SETTINGS[variable]
        try:
            fields[field] = read(text)
        except ValueError as error:
            raise UsageError(f"{flag_of(variable)}: {error}") from None
    return fields


def with_setting_flags(snapshot: Snapshot, given: Mapping[str, str]) -> Snapshot:
    """Also withdraws the warnings that the flags answer."""
    answered = {warning(variable) for variable in given for warning in (SettingHidden, SettingInvalid)}
    return replace(
        snapshot,
        settings=replace(snapshot.settings, **parse_setting_flags(given)),
        warnings=tuple(warning for warning in snapshot.warnings if warning not in answered),
    )
