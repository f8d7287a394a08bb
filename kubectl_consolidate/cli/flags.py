"""The flags that every command takes. `--help` loads this, so what checks a value is imported only to check it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import click

from kubectl_consolidate.errors import UsageError

FORMATS = ("wide", "name", "json", "yaml", "jsonpath=", "jsonpath-as-json=", "custom-columns=")
SCHEDULERS = ("least-allocated", "most-allocated")
IGNORABLE = ("budgets", "pdbs", "preferences")
# Every key of --what-if, with the values that completion offers.
WHAT_IF_VALUES: dict[str, tuple[str, ...]] = {
    "consolidate-after": (),
    "policy": ("WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"),
    "feature-gates": ("SpotToSpotConsolidation=true", "SpotToSpotConsolidation=false"),
    "karpenter-version": (),
    "scheduler": SCHEDULERS,
    "ignore": IGNORABLE,
    "manifest": (),
    "delete": (),
    "churn-ignored": ("CronJob", "Deployment", "Job", "StatefulSet"),
}


def flag(names: str, metavar: str | None, text: str, **settings: Any) -> click.Option:
    """Return a flag, which is a switch if it has no metavar. A name without dashes is that of its value."""
    return click.Option(names.split(), metavar=metavar, help=text, is_flag=None if metavar else True, **settings)


def check_format(value: str, formats: Sequence[str]) -> None:
    """Refuse an -o that is not among a command's formats, or whose template is wrong."""
    name, equals, template = value.partition("=")
    if f"{name}=" in formats:
        from kubectl_consolidate.report.output import template_printer

        template_printer(name, template)
    elif value and (equals or name not in formats):
        raise UsageError(f"unknown output format {value!r}: use one of {', '.join(formats).replace('=', '=...')}")


def parse_amount(text: str, read: Callable[[str], float], most: float, expected: str) -> float:
    """Read a flag's value, which must be from zero to `most`. `expected` says what the flag takes."""
    with suppress(ValueError):
        if 0 <= read(text) <= most:
            return read(text)
    raise UsageError(f"{expected}, not {text!r}")


def parse_percent(text: str, spelling: str = "--discount") -> float:
    expected = f"{spelling} takes a percentage from 0 to 100"
    return parse_amount(text, lambda typed: float(typed.removesuffix("%")), 100, expected)


def _sort_field(text: str) -> str:
    from kubectl_consolidate.report.jsonpath import field_path

    if text:
        field_path(text)
    return text


def _header(line: str) -> str:
    """Check a header at once: if its quotes were left off, click would repeat the token as an unexpected argument."""
    from kubectl_consolidate.sources.prometheus.client import parse_header

    parse_header(line)
    return line


FLAG_GROUPS = {
    "Input": (
        flag(
            "-f --filename files",
            "PATH",
            "Read a snapshot, kubectl dump, Karpenter log, churn recording, folder or - (stdin)",
            multiple=True,
        ),
        flag("--prices", "PATH", "A saved scrape of Karpenter's /metrics"),
        flag("--catalog", "FILE", "Instance types and prices for another provider"),
        flag(
            "--commitments",
            "FILE",
            "Savings Plans and Reserved Instances, so that savings follow the bill",
            multiple=True,
        ),
        flag("--prometheus", "URL", "Where to read real usage, or off. By default it is looked for in a live cluster"),
        flag(
            "--prometheus-header prometheus_headers",
            "'NAME: VALUE'",
            "A header to send to that URL",
            multiple=True,
            type=_header,
        ),
    ),
    "Evaluation": (
        flag("--now", "TIME", "Evaluate at this RFC 3339 time"),
        flag("--karpenter-version", "VERSION", "Correct the detected version, such as 1.8.2"),
        flag(
            "--feature-gates",
            "A=true,...",
            "Correct the detected feature gates",
            multiple=True,
            callback=lambda _ctx, _flag, lists: ",".join(lists) or None,
        ),
        flag(
            "--scheduler",
            "SCORING",
            "How kube-scheduler scores nodes: least-allocated (its default) or most-allocated",
            type=click.Choice(SCHEDULERS, case_sensitive=False),
        ),
        flag(
            "--what-if what_ifs",
            "KEY=VALUE",
            f"Evaluate a changed cluster; not for history. Keys: {', '.join(WHAT_IF_VALUES)}",
            multiple=True,
        ),
        flag(
            "--min-price-improvement min_price_improvements",
            "[POOL=]PERCENT",
            "Refuse replacements that save less; not for history. No Karpenter release has this setting",
            multiple=True,
        ),
    ),
    # Each is named after the variable of the controller that it corrects.
    "Controller": (
        flag(
            "--preference-policy",
            "POLICY",
            "Correct the detected setting: Respect or Ignore",
            type=click.Choice(["Respect", "Ignore"]),
        ),
        flag(
            "--min-values-policy",
            "POLICY",
            "Correct the detected setting: Strict or BestEffort",
            type=click.Choice(["Strict", "BestEffort"]),
        ),
        flag("--vm-memory-overhead-percent", "FRACTION", "Correct the detected setting, such as 0.075"),
        flag("--reserved-enis", "N", "Correct the detected setting, such as 1"),
        flag("--ignore-dra-requests", "BOOL", "Correct the detected setting: true or false"),
        flag("--batch-max-duration", "DURATION", "Correct the detected setting, such as 10s"),
    ),
    "Output": (
        flag(
            "-o --output format",
            "FORMAT",
            "wide, name, json, yaml, jsonpath=..., jsonpath-as-json=... or custom-columns=...; "
            "for plan and history also html, for plan and tune patches, for tune manifest, "
            "for diff and summary markdown, and for summary prometheus",
            default="",
        ),
        flag("--no-headers", None, "Leave out the heading row of tables"),
        flag("--sort-by", "JSONPATH", "Sort by a field of the JSON items, such as .price", type=_sort_field),
        flag(
            "--color", "WHEN", "auto, always or never", default="auto", type=click.Choice(["auto", "always", "never"])
        ),
        flag(
            "--discount", "PERCENT", "A flat discount on the on-demand figures shown", default="0", type=parse_percent
        ),
        flag(
            "--exit-code",
            None,
            "Exit 3 if a selected node is unknown, or blocked by what waiting will not clear; for diff, on a new harm",
        ),
    ),
    "Connection": (
        flag("--kubeconfig", "FILE", "The kubeconfig file to use"),
        flag("--context", "NAME", "The kubeconfig context to use"),
        flag("--cluster", "NAME", "The kubeconfig cluster to use"),
        flag("--user", "NAME", "The kubeconfig user to use"),
        flag("-s --server", "URL", "The address of the API server"),
        flag("--token", "TOKEN", "A bearer token for the API server"),
        flag("--client-certificate", "FILE", "A client certificate for TLS"),
        flag("--client-key", "FILE", "The key of the client certificate"),
        flag("--username", "NAME", "The name for basic authentication"),
        flag("--password", "PASSWORD", "The password for basic authentication"),
        flag("--as as_user", "USER", "The user to impersonate"),
        flag("--as-group as_groups", "GROUP", "A group to impersonate", multiple=True),
        flag("--as-uid", "UID", "The UID to impersonate"),
        flag("--certificate-authority", "FILE", "The certificate file of the server's authority"),
        flag("--insecure-skip-tls-verify", None, "Do not check the server's certificate"),
        flag("--tls-server-name", "NAME", "The name to expect in the server's certificate"),
        flag("--disable-compression", None, "Do not ask for compressed answers"),
        flag("--request-timeout", "DURATION", "The deadline of each request, such as 30s"),
    ),
}
GLOBAL_FLAGS = tuple(each for flags in FLAG_GROUPS.values() for each in flags)
