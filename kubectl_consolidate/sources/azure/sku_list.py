"""Reads what `az vm list-skus -o json` prints."""

import json
from collections.abc import Iterable
from typing import Any

from kubectl_consolidate.catalog.azure.skus import FEATURES, Sku
from kubectl_consolidate.cluster.labels import AZURE_NO_ZONE
from kubectl_consolidate.cluster.meta import MIB
from kubectl_consolidate.sources.files.text import whole_text

MAX_MIB = 64


def read_skus(path: str, region: str) -> dict[str, Sku]:
    """Return the virtual machines that the subscription may use in the region."""
    advice = f"save the whole output of: az vm list-skus -l {region} -o json"
    with whole_text(path, limit_mib=MAX_MIB) as text:
        try:
            entries = json.loads(text)
        except json.JSONDecodeError as error:
            raise ValueError(f"not valid JSON at line {error.lineno}; {advice}") from None
        try:
            machines = (entry for entry in entries if entry["resourceType"] == "virtualMachines")
            skus = {entry["name"].strip(): sku for entry in machines if (sku := _sku(entry, region))}
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            raise ValueError(f"not a list of SKUs; {advice}") from None
        if not skus:
            raise ValueError(f"it lists no virtual machine for {region}; {advice}")
        return dict(sorted(skus.items()))


def _sku(entry: Any, region: str) -> Sku | None:
    place = next((each for each in entry["locationInfo"] if each["location"].lower() == region), None)
    restrictions = [each for each in entry.get("restrictions") or () if region in map(str.lower, each["values"])]
    if place is None or any(each["type"] == "Location" for each in restrictions):
        return None
    closed = {zone for each in restrictions for zone in each["restrictionInfo"]["zones"] or ()}
    capabilities = _capabilities(entry)
    ultra_ssd_zones = _labelled(region, _zones_with_ultra_ssd(place))
    if capabilities.get("UltraSSDAvailable") == "true":
        ultra_ssd_zones += (AZURE_NO_ZONE,)
    return Sku(
        cpus=int(capabilities["vCPUs"]),
        memory_gib=float(capabilities["MemoryGB"]),
        arch="arm64" if capabilities.get("CpuArchitectureType") == "arm64" else "amd64",
        gpus=int(float(capabilities.get("GPUs", 0))),
        features=tuple(name for name in FEATURES if capabilities.get(name) == "true"),
        hyperv_generations=tuple(each for each in "12" if each in capabilities.get("HyperVGenerations", "")),
        ephemeral_os_gb=_ephemeral_os_bytes(capabilities) // 10**9,
        zones=_labelled(region, set(place.get("zones") or ()) - closed),
        ultra_ssd_zones=ultra_ssd_zones,
    ).checked()


def _capabilities(holder: Any) -> dict[str, str]:
    return {each["name"]: each["value"].lower() for each in holder["capabilities"]}


def _zones_with_ultra_ssd(place: Any) -> list[str]:
    details = (
        each for each in place.get("zoneDetails") or () if _capabilities(each).get("UltraSSDAvailable") == "true"
    )
    # The CLI has printed the zones under either spelling.
    return [zone for each in details for zone in each.get("name") or each.get("Name") or ()]


def _labelled(region: str, zones: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(f"{region}-{zone}" for zone in zones))


def _ephemeral_os_bytes(capabilities: dict[str, str]) -> int:
    if capabilities.get("EphemeralOSDiskSupported") != "true":
        return 0
    fits_on_nvme = "nvmedisk" in capabilities.get("SupportedEphemeralOSDiskPlacements", "")
    nvme = int(capabilities.get("NvmeDiskSizeInMiB", 0)) * MIB if fits_on_nvme else 0
    return nvme or int(capabilities.get("CachedDiskBytes", 0)) or int(capabilities.get("MaxResourceVolumeMB", 0)) * MIB
