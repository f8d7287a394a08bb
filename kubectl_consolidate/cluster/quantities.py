"""Kubernetes quantities, such as `250m` and `1.5Gi`, as exact integers."""

import re
from functools import lru_cache

MIB = 2**20
_QUANTITY = re.compile(
    r"([+-]?)(?=\.?[0-9])([0-9]{0,30})(?:\.([0-9]{0,30}))?(?:([KMGTPE])i|[eE]([+-]?[0-9]{1,2})|([numkMGTPE]))?"
)
_DECIMAL_EXPONENTS = {None: 0, "n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


@lru_cache(maxsize=16384)
def parse_quantity(text: str, resource: str = "") -> int:
    """Millicores for `cpu` and whole units for anything else, rounded away from zero. Raise ValueError."""
    match = _QUANTITY.fullmatch(text.strip())
    if match is None:
        raise ValueError(f"{text!r} is not a quantity such as 500m, 2 or 4Gi")
    sign, whole, fraction, binary_suffix, written_exponent, decimal_suffix = match.groups()
    fraction = fraction or ""
    digits = int(whole + fraction)
    if binary_suffix:
        digits <<= 10 * ("KMGTPE".index(binary_suffix) + 1)
    exponent = int(written_exponent) if written_exponent else _DECIMAL_EXPONENTS[decimal_suffix]
    exponent += (3 if resource == "cpu" else 0) - len(fraction)
    amount: int = digits * 10**exponent if exponent >= 0 else -(-digits // 10**-exponent)
    return -amount if sign == "-" else amount
