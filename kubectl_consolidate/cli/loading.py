"""From the flags to a Snapshot and a Market, whether they come from files or from a cluster."""

from typing import TYPE_CHECKING

from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.errors import UsageError

if TYPE_CHECKING:
    from kubectl_consolidate.sources.live.api import Api


def open_api(options: Options, *, patient: bool = True) -> "Api":
    """An Api that is not patient never retries and never prompts, as shell completion needs."""
    from kubectl_consolidate.sources.live.api import connect
    from kubectl_consolidate.sources.live.kubeconfig import ConnectionFlags

    flags = ConnectionFlags(**{name: getattr(options, name) for name in ConnectionFlags._fields})
    return connect(flags._replace(request_timeout=_request_timeout(options.request_timeout)), patient=patient)


def _request_timeout(text: str | None) -> float | None:
    import durationpy

    if text is None:
        return None
    try:
        return float(text) if text.isdecimal() else float(durationpy.from_str(text).total_seconds())
    except ValueError:
        raise UsageError(f"--request-timeout takes a duration such as 30s, not {text!r}") from None
