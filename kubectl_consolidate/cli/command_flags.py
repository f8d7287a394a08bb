"""The flags that several commands take, but not all."""

from collections.abc import Callable
from typing import Any

import click

from kubectl_consolidate.cli import completers
from kubectl_consolidate.errors import UsageError

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def nodepool_option(help_text: str) -> Decorator:
    return click.option(
        "--nodepool", "pools", metavar="NAME", multiple=True, help=help_text, shell_complete=completers.node_pools
    )


def namespace_option(help_text: str = "The namespace of manifests that name none") -> Decorator:
    return click.option("-n", "--namespace", metavar="NAME", help=help_text, shell_complete=completers.namespaces)


def since_option(help_text: str, *, takes_days: bool = False) -> Decorator:
    def parse(_ctx: click.Context, _: click.Parameter, text: str | None) -> float | None:
        return None if text is None else _parse_since(text, takes_days)

    return click.option("--since", metavar="DURATION", callback=parse, help=help_text)


def _parse_since(text: str, takes_days: bool) -> float:
    from kubectl_consolidate.cluster.times import parse_duration, parse_duration_with_days

    try:
        seconds = parse_duration_with_days(text) if takes_days else parse_duration(text)
    except ValueError as error:
        raise UsageError(f"--since: {error}") from None
    if seconds <= 0:
        raise UsageError(f"--since takes a duration above zero, not {text!r}")
    return seconds


def _parse_horizon(_ctx: click.Context, _: click.Parameter, text: str) -> float:
    from kubectl_consolidate.cluster.times import parse_duration_with_days

    try:
        seconds = parse_duration_with_days(text)
    except ValueError:
        seconds = -1
    if not 0 <= seconds <= 365 * 86400:
        raise UsageError(f"--horizon takes a duration from 0s to 365d, such as 12h or 7d, not {text!r}")
    return seconds


horizon_option = click.option(
    "--horizon",
    metavar="DURATION",
    default="7d",
    callback=_parse_horizon,
    help="Wait this long for timers, schedules and expiry; longer waits are blockers. Default 7d",
)
trials_option = click.option(
    "--trials",
    metavar="N",
    type=click.IntRange(min=0, max=1000),
    help="Seeded runs behind each range; 0 gives only the one path. The default suits the cluster's size",
)
max_risk_option = click.option(
    "--max-risk",
    metavar="LEVEL",
    type=click.Choice(["none", "restarts", "availability", "outage"], case_sensitive=False),
    default="restarts",
    help="The riskiest change to advise: none, restarts (the default), availability or outage",
)
exclude_option = click.option(
    "--exclude",
    "excluded",
    metavar="NAME",
    multiple=True,
    help="Advise nothing that edits or evicts namespace/NS, nodepool/NAME or KIND/NS/NAME. Repeatable",
)
