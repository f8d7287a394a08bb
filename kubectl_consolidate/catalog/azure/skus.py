"""A region's SKUs and prices, and what the name of a SKU tells."""

import re
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from kubectl_consolidate.catalog.forms import KnownPrice
from kubectl_consolidate.catalog.pricing_data import Region
from kubectl_consolidate.value import Value

AKS = ("karpenter.azure.com", "AKSNodeClass")
# The capabilities, each true or false, that the provider looks at.
FEATURES = (
    "AcceleratedNetworkingEnabled",
    "EncryptionAtHostSupported",
    "LowPriorityCapable",
    "PremiumIO",
    "TrustedLaunchDisabled",
)

_NAME = re.compile(
    r"Standard_(?P<family>[A-Z]{1,3})(?P<number>[0-9]{1,4})(?P<constrained>-[0-9]+)?(?P<features>[a-z]*)"
    r"(?P<extras>(?:_[A-Za-z0-9]+)*?)(?:_v(?P<version>[0-9]))?(?:_Promo)?"
)
# The series in which memory is a multiple of the vCPUs: GiB for each, and the most vCPUs for which that holds.
_MEMORY_PER_CPU = {
    r"A_v2|Bs|Ba?p?ls_v2|Fs?|Fs_v2|Fald?s_v[67]|D[anp]?ld?s_v[5-7]": (2, 192),
    r"Bms|Ba?p?s_v2|Fad?s_v[67]|Da?d?s?_v[3-7]|D[np]d?s_v6": (4, 192),
    r"Dpd?s_v5": (4, 48),
    r"Am_v2|Famd?s_v[67]|La?o?s_v[2-4]|En?d?s_v6|Ea?d?s_v7": (8, 192),
    r"Ead?s?_v[4-6]|Eb?d?s?_v5|Epd?s_v6": (8, 64),
    r"Ed?s?_v[34]": (8, 48),
    r"Epd?s_v5": (8, 20),
    r"Ba?p?ts_v2": (0.5, 2),
    r"FXmd?s(_v2)?": (21, 64),
}
# The first two generations of D are numbered in order. Here are the vCPUs and GiB of each number.
_OLD_D = {2: (2, 7), 3: (4, 14), 4: (8, 28), 5: (16, 56), 11: (2, 14), 12: (4, 28), 13: (8, 56), 14: (16, 112)}
_OLD_D |= {15: (20, 140)}

_IN_RANGE = Meta(ge=0, lt=10**6)


class SkuName(Value):
    """The parts of a name such as Standard_NC4as_T4_v3."""

    family: str  # with any subfamily, as in NC
    number: int  # the vCPUs, in all but the oldest series
    features: str
    accelerator: str
    version: int
    is_constrained: bool

    @property
    def series(self) -> str:
        return self.family + self.features + (f"_v{self.version}" if self.version > 1 else "")


class Sku(Value, array_like=True, order=True):
    """The size and capabilities of a SKU. Stored as a JSON array in this order."""

    cpus: Annotated[int, _IN_RANGE]
    memory_gib: Annotated[float, _IN_RANGE]
    arch: str
    gpus: Annotated[int, _IN_RANGE] = 0
    # Only Azure's list of SKUs tells the rest.
    ephemeral_os_gb: int = 0
    features: tuple[str, ...] = ()  # those of FEATURES that it has
    hyperv_generations: tuple[str, ...] = ()
    zones: tuple[str, ...] = ()  # as nodes are labelled
    ultra_ssd_zones: tuple[str, ...] = ()


# Prices per hour, by SKU and then by capacity type.
Prices = Mapping[str, Mapping[str, KnownPrice]]


class AzureRegion(Region):
    cloud = "azure"
    prices: Prices
    # The provider keeps any one meter of a SKU, so it may see these in place of `prices`.
    cloud_services_prices: Prices
    skus: Mapping[str, Sku]  # empty unless the user gave them


def is_azure_region(name: str) -> bool:
    return bool(re.fullmatch(r"[a-z]{4,30}[0-9]?(euap)?", name))


def parse_name(name: str) -> SkuName | None:
    if not (parts := _NAME.fullmatch(name)):
        return None
    accelerator = re.search(r"_([A-Z]+[0-9]\w*?)(?=_|$)", parts["extras"])
    return SkuName(
        parts["family"],
        int(parts["number"]),
        parts["features"],
        accelerator[1] if accelerator else "",
        int(parts["version"] or 1),
        is_constrained=bool(parts["constrained"]),
    )


def sku_from_name(name: SkuName) -> Sku | None:
    """Return the size, if the series makes it certain."""
    if name.is_constrained or name.accelerator or name.number < 2:
        return None
    arch = "arm64" if "p" in name.features else "amd64"
    if re.fullmatch(r"DS?(_v2)?", name.series):
        return Sku(*_OLD_D[name.number], arch) if name.number in _OLD_D else None
    for series, (gib, most) in _MEMORY_PER_CPU.items():
        if name.number <= most and re.fullmatch(series, name.series):
            return Sku(name.number, name.number * gib, arch)
    return None
