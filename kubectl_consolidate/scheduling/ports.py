"""Host ports."""

from collections.abc import Iterable

from kubectl_consolidate.cluster.pods import HostPort


class PortIndex:
    """Which nodes or instance types already use each host port."""

    def __init__(self) -> None:
        self._users: dict[tuple[int, str], dict[str, int]] = {}

    def take(self, ports: Iterable[HostPort], users: int) -> None:
        for port, protocol, ip in ports:
            by_ip = self._users.setdefault((port, protocol), {})
            by_ip[ip] = by_ip.get(ip, 0) | users

    def release(self, ports: Iterable[HostPort], users: int) -> None:
        for port, protocol, ip in ports:
            self._users[port, protocol][ip] &= ~users

    def clashing(self, ports: Iterable[HostPort]) -> int:
        mask = 0
        for port, protocol, ip in ports:
            for used_ip, users in self._users.get((port, protocol), {}).items():
                if not ip or not used_ip or ip == used_ip:
                    mask |= users
        return mask
