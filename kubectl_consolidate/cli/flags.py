"""The flags that every command takes."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import click

from kubectl_consolidate.cli import completers
from kubectl_consolidate.errors import UsageError

FORMATS = ("wide", "name", "json", "yaml", "jsonpath=", "jsonpath-as-json=", "custom-columns=")

AnyCommand = TypeVar("AnyCommand", bound=click.Command)


class OutputChoices(NamedTuple):
    """What a command accepts for -o, and suggests for --sort-by."""

    formats: tuple[str, ...] = FORMATS
    sort_fields: tuple[str, ...] = ()


def _choices(ctx: click.Context) -> OutputChoices:
    return ctx.find_object(OutputChoices) or OutputChoices()


def _complete_format(ctx: click.Context, _param: click.Parameter, _typed: str) -> list[str]:
    return list(_choices(ctx).formats)


def _complete_sort_by(ctx: click.Context, _param: click.Parameter, _typed: str) -> list[str]:
    return list(_choices(ctx).sort_fields)


def _check_output(ctx: click.Context, _: click.Parameter, value: str) -> str:
    name, equals, template = value.partition("=")
    formats = _choices(ctx).formats
    if f"{name}=" in formats:
        from kubectl_consolidate.report.output import template_printer

        template_printer(name, template)
    elif value and (equals or name not in formats):
        raise UsageError(f"unknown output format {value!r}: use one of {', '.join(formats).replace('=', '=...')}")
    return value


def _check_sort_by(_ctx: click.Context, _: click.Parameter, value: str | None) -> str | None:
    if value:
        from kubectl_consolidate.report.jsonpath import field_path

        field_path(value)
    return value


def _check_headers(_ctx: click.Context, _: click.Parameter, lines: tuple[str, ...]) -> tuple[str, ...]:
    """If the quotes were left off, this fails before click can repeat the token as an unexpected argument."""
    for line in lines:
        from kubectl_consolidate.sources.prometheus.flags import parse_header

        parse_header(line)
    return lines


def parse_percent(text: str, flag: str) -> float:
    try:
        percent = float(text.removesuffix("%"))
    except ValueError:
        percent = -1
    if not 0 <= percent <= 100:
        raise UsageError(f"{flag} takes a percentage from 0 to 100, not {text!r}")
    return percent


def _percent(_ctx: click.Context, _: click.Parameter, value: str) -> float:
    return parse_percent(value, "--discount")


def _join(_ctx: click.Context, _: click.Parameter, values: tuple[str, ...]) -> str | None:
    return ",".join(values) or None


def _flag(names: str, metavar: str | None, text: str, **settings: Any) -> click.Option:
    return click.Option(names.split(), metavar=metavar, help=text, is_flag=None if metavar else True, **settings)


FLAG_GROUPS = {
    "Input": (
        _flag(
            "-f --filename files",
            "PATH",
            "Read a snapshot, kubectl dump, Karpenter log, churn recording, folder or - (stdin)",
            multiple=True,
        ),
        _flag("--prices", "PATH", "A saved scrape of Karpenter's /metrics"),
        _flag("--catalog", "FILE", "Instance types and prices for another provider"),
        _flag(
            "--commitments",
            "FILE",
            "Savings Plans and Reserved Instances, so that savings follow the bill",
            multiple=True,
        ),
        _flag("--prometheus", "URL", "Where to read real usage, or off. By default it is looked for in a live cluster"),
        _flag(
            "--prometheus-header prometheus_headers",
            "'NAME: VALUE'",
            "A header to send to that URL",
            multiple=True,
            callback=_check_headers,
        ),
    ),
    "Evaluation": (
        _flag("--now", "TIME", "Evaluate at this RFC 3339 time"),
        _flag("--karpenter-version", "VERSION", "Correct the detected version, such as 1.8.2"),
        _flag(
            "--feature-gates",
            "A=true,...",
            "Correct the detected feature gates",
            multiple=True,
            callback=_join,
            shell_complete=completers.feature_gates,
        ),
        _flag(
            "--scheduler",
            "SCORING",
            "How kube-scheduler scores nodes: least-allocated (its default) or most-allocated",
            type=click.Choice(completers.SCHEDULERS, case_sensitive=False),
        ),
        _flag(
            "--what-if what_ifs",
            "KEY=VALUE",
            f"Evaluate a changed cluster; not for history. Keys: {', '.join(completers.WHAT_IF_VALUES)}",
            multiple=True,
            shell_complete=completers.what_ifs,
        ),
        _flag(
            "--min-price-improvement min_price_improvements",
            "[POOL=]PERCENT",
            "Refuse replacements that save less; not for history. No Karpenter release has this setting",
            multiple=True,
            shell_complete=completers.node_pool_prefixes,
        ),
    ),
    "Controller": (
        _flag(
            "--preference-policy",
            "POLICY",
            "Correct the detected setting: Respect or Ignore",
            type=click.Choice(["Respect", "Ignore"]),
        ),
        _flag(
            "--min-values-policy",
            "POLICY",
            "Correct the detected setting: Strict or BestEffort",
            type=click.Choice(["Strict", "BestEffort"]),
        ),
        _flag("--vm-memory-overhead-percent", "FRACTION", "Correct the detected setting, such as 0.075"),
        _flag("--reserved-enis", "N", "Correct the detected setting, such as 1"),
        _flag("--ignore-dra-requests", "BOOL", "Correct the detected setting: true or false"),
        _flag("--batch-max-duration", "DURATION", "Correct the detected setting, such as 10s"),
    ),
    "Output": (
        _flag(
            "-o --output format",
            "FORMAT",
            "wide, name, json, yaml, jsonpath=..., jsonpath-as-json=... or custom-columns=...; "
            "for plan and history also html, for plan and tune patches, for tune manifest, "
            "for diff and summary markdown, and for summary prometheus",
            default="",
            callback=_check_output,
            shell_complete=_complete_format,
        ),
        _flag("--no-headers", None, "Leave out the heading row of tables"),
        _flag(
            "--sort-by",
            "JSONPATH",
            "Sort by a field of the JSON items, such as .price",
            callback=_check_sort_by,
            shell_complete=_complete_sort_by,
        ),
        _flag(
            "--color", "WHEN", "auto, always or never", default="auto", type=click.Choice(["auto", "always", "never"])
        ),
        _flag(
            "--discount", "PERCENT", "A flat discount on the on-demand figures shown", default="0", callback=_percent
        ),
        _flag(
            "--exit-code",
            None,
            "Exit 3 if a selected node is unknown, or blocked by what waiting will not clear; for diff, on a new harm",
        ),
    ),
    "Connection": (
        _flag("--kubeconfig", "FILE", "The kubeconfig file to use"),
        _flag("--context", "NAME", "The kubeconfig context to use", shell_complete=completers.kubeconfig_names),
        _flag("--cluster", "NAME", "The kubeconfig cluster to use", shell_complete=completers.kubeconfig_names),
        _flag("--user", "NAME", "The kubeconfig user to use", shell_complete=completers.kubeconfig_names),
        _flag("-s --server", "URL", "The address of the API server"),
        _flag("--token", "TOKEN", "A bearer token for the API server"),
        _flag("--client-certificate", "FILE", "A client certificate for TLS"),
        _flag("--client-key", "FILE", "The key of the client certificate"),
        _flag("--username", "NAME", "The name for basic authentication"),
        _flag("--password", "PASSWORD", "The password for basic authentication"),
        _flag("--as as_user", "USER", "The user to impersonate"),
        _flag("--as-group as_groups", "GROUP", "A group to impersonate", multiple=True),
        _flag("--as-uid", "UID", "The UID to impersonate"),
        _flag("--certificate-authority", "FILE", "The certificate file of the server's authority"),
        _flag("--insecure-skip-tls-verify", None, "Do not check the server's certificate"),
        _flag("--tls-server-name", "NAME", "The name to expect in the server's certificate"),
        _flag("--disable-compression", None, "Do not ask for compressed answers"),
        _flag("--request-timeout", "DURATION", "The deadline of each request, such as 30s"),
    ),
}
GLOBAL_FLAGS = tuple(flag for flags in FLAG_GROUPS.values() for flag in flags)


def with_options(
    *, extra_formats: tuple[str, ...] = (), sort_fields: tuple[str, ...] = ()
) -> Callable[[AnyCommand], AnyCommand]:
    """Give a command the global flags, which its function gets as one `Options`. It goes above `@click.command`."""

    def add_flags(command: AnyCommand) -> AnyCommand:
        function = command.callback
        assert function

        def call_with_options(**values: Any) -> None:
            from kubectl_consolidate.cli.options import Options

            options = Options.take_from(values)
            function(options, **values)

        command.callback = call_with_options
        command.params.extend(GLOBAL_FLAGS)
        command.context_settings["obj"] = OutputChoices(FORMATS + extra_formats, sort_fields)
        return command

    return add_flags
