"""kubectl's connection flags. They are apart from `live/` so that parsing them imports no client."""

import re

from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.value import Value, replace


class ConnectionFlags(Value):
    """The flags that choose a cluster and sign in to it, as they were typed."""

    kubeconfig: str | None = None
    context: str | None = None
    cluster: str | None = None
    user: str | None = None
    server: str | None = None
    token: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    certificate_authority: str | None = None
    insecure_skip_tls_verify: bool = False
    request_timeout: str | None = None
    as_uid: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None
    tls_server_name: str | None = None
    username: str | None = None
    password: str | None = None
    disable_compression: bool = False

    def __repr__(self) -> str:
        return "ConnectionFlags(...)"  # Several may hold a credential.

    def timeout_seconds(self) -> float | None:
        """Return --request-timeout, where 0 means no limit, or None if it was not given."""
        from kubectl_consolidate.cluster.times import parse_duration

        text = self.request_timeout
        if text is None:
            return None
        try:
            seconds = parse_duration(f"{text}s" if text.isdecimal() else text)
        except ValueError as error:
            raise UsageError(f"--request-timeout: {error}") from None
        if seconds < 0:
            raise UsageError("--request-timeout cannot be negative")
        return seconds

    def or_those_of(self, cluster_name: str) -> "ConnectionFlags":
        """Return flags for the cluster that a snapshot names, by context or by address, unless these choose one."""
        if self.context or self.cluster or self.server:
            return self
        return replace(self, server=cluster_name) if "://" in cluster_name else replace(self, context=cluster_name)

    def for_kubectl(self) -> tuple[str, ...]:
        """Return the flags that chose the cluster, which a printed command must repeat. None is a credential."""
        chosen = {"kubeconfig": self.kubeconfig, "context": self.context, "cluster": self.cluster}
        chosen["server"] = self.server and without_credentials(self.server)
        return tuple(f"--{name}={value}" for name, value in chosen.items() if value)


def without_credentials(server: str) -> str:
    """Return an address without the user, password and query, which are never sent and must not be shown."""
    return re.split(r"[?#]", re.sub(r"(^|//)[^/]*@", r"\1", server, count=1))[0]
