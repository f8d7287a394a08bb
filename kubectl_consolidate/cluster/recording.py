"""Timer resets that were seen on a watch."""

from typing import NamedTuple


class Recording(NamedTuple):
    started_at: float
