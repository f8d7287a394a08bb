"""Every command with its flags and help, and how to find and parse one among the words typed.

What a command does is in a module that is imported only to run it.
"""

import math
import re
from collections.abc import Iterable, Sequence
from functools import partial

import click

from kubectl_consolidate.cli.flags import FORMATS, GLOBAL_FLAGS, flag, parse_amount
from kubectl_consolidate.errors import UsageError

PROGRAM = "kubectl consolidate"
_SWITCH_VALUES = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Subcommand(click.Command):
    """A command as click parses it, with the global flags after its own.

    The function that it `runs` takes an `Options`, and by name each value that is no field of that. It returns whether
    someone needs to act, which --exit-code turns into a status.
    """

    def __init__(
        self,
        runs: str,
        summary: str,
        description: str,
        *own: click.Parameter,
        examples: Sequence[str] = (),
        formats: Sequence[str] = (),
        sort_fields: Sequence[str] = (),
        shared: Sequence[click.Parameter] = GLOBAL_FLAGS,
    ) -> None:
        super().__init__(None, params=[*own, *shared], short_help=summary, help=description)
        self.runs = f"kubectl_consolidate.cli.{runs}"
        self.examples = examples
        self.formats = (*FORMATS, *formats)
        self.sort_fields = sort_fields


def _since(text: str, *, takes_days: bool = False) -> float:
    from kubectl_consolidate.cluster.times import parse_duration, parse_duration_with_days

    try:
        seconds = parse_duration_with_days(text) if takes_days else parse_duration(text)
    except ValueError as error:
        raise UsageError(f"--since: {error}") from None
    if seconds <= 0:
        raise UsageError(f"--since takes a duration above zero, not {text!r}")
    return seconds


def _since_with_days(text: str) -> float:
    return _since(text, takes_days=True)


def _horizon(text: str) -> float:
    from kubectl_consolidate.cluster.times import parse_duration_with_days

    expected = "--horizon takes a duration from 0s to 365d, such as 12h or 7d"
    return parse_amount(text, parse_duration_with_days, 365 * 86400, expected)


def _dollars(text: str) -> float:
    expected = "--max-cost takes an amount a month, such as 500"
    return parse_amount(text, lambda typed: float(typed.removeprefix("$")), math.inf, expected)


def _mirror(text: str) -> str:
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[^\s?#]*)?", text):
        raise UsageError("--mirror takes an address such as https://mirror.example/prices, with no password or query")
    return text


_nodepool = partial(flag, "--nodepool pools", "NAME", multiple=True)
_namespace = partial(flag, "-n --namespace", "NAME")
_MANIFESTS_NAMESPACE = _namespace("The namespace of manifests that name none")
_PLAYBACK_FLAGS = (
    flag(
        "--horizon",
        "DURATION",
        "Wait this long for timers, schedules and expiry; longer waits are blockers. Default 7d",
        default="7d",
        type=_horizon,
    ),
    flag(
        "--trials",
        "N",
        "Seeded runs behind each range; 0 gives only the one path. The default suits the cluster's size",
        type=click.IntRange(min=0, max=1000),
    ),
)
_SEARCH_FLAGS = (
    flag(
        "--max-risk",
        "LEVEL",
        "The riskiest change to advise: none, restarts (the default), availability or outage",
        default="restarts",
        type=click.Choice(["none", "restarts", "availability", "outage"], case_sensitive=False),
    ),
    flag(
        "--exclude excluded",
        "NAME",
        "Advise nothing that edits or evicts namespace/NS, nodepool/NAME or KIND/NS/NAME. Repeatable",
        multiple=True,
    ),
)

COMMANDS = {
    "why": Subcommand(
        "why:run",
        "Say why a node is or is not consolidated, and what would help",
        "Say why each node is or is not consolidated: every cause, the fix, and what the fix saves.\n\n"
        "NODE is a Node or NodeClaim name, node/NAME, an instance ID, or the start of any of them. KIND/NAME is a "
        "workload, such as deployment/api or pod/api-0: see which nodes it holds, and which pods move next.",
        click.Argument(["targets"], nargs=-1, metavar="[NODE... | KIND/NAME...]"),
        flag("-A --all every", None, "A row for every node"),
        _nodepool("A row for each node of this NodePool"),
        flag("-l --selector", "SELECTOR", "A row for each node with these labels"),
        _namespace("The namespace of a workload or a manifest; alone, all of its pods"),
        examples=(
            "kubectl consolidate why ip-10-0-1-7",
            "kubectl consolidate why --all --sort-by .price",
            "kubectl consolidate why deployment/api -n shop",
            "kubectl consolidate why --nodepool general --what-if consolidate-after=5m",
        ),
        sort_fields=(".node", ".nodePool", ".instanceType", ".price", ".verdict", ".reason", ".savings"),
    ),
    "plan": Subcommand(
        "plan:run",
        "Show what Karpenter will do, what it leaves, and what would help",
        "Run Karpenter's loop until nothing moves. Show what it saves, what to change to save more, and what remains.",
        _nodepool("Show only this NodePool; all are simulated"),
        flag("--max-steps", "N", "Stop after N steps, with no trials or fixes", type=click.IntRange(min=1)),
        flag("--by-namespace", None, "Group the fixes by namespace, to hand to teams"),
        *_SEARCH_FLAGS,
        _MANIFESTS_NAMESPACE,
        *_PLAYBACK_FLAGS,
        examples=(
            "kubectl consolidate plan",
            "kubectl consolidate plan -o wide --exclude namespace/payments",
            "kubectl consolidate plan --what-if scheduler=most-allocated",
            "kubectl consolidate plan --by-namespace -o html > plan.html",
        ),
        formats=("html", "patches"),
        sort_fields=(".method", ".decision", ".savings"),
    ),
    "tune": Subcommand(
        "tune:run",
        "Price spot, arm64, other sizes, calmer settings and lower requests",
        "Price spot, arm64, other types, calmer settings and lower requests, and say what to check first.",
        _nodepool("Tune only this NodePool; all are simulated"),
        _namespace("Lower only this namespace's requests; without --nodepool, try nothing else"),
        *_SEARCH_FLAGS,
        *_PLAYBACK_FLAGS,
        examples=(
            "kubectl consolidate tune",
            "kubectl consolidate tune --nodepool general -o wide",
            "kubectl consolidate tune --max-risk availability -o manifest > pools.yaml",
            "kubectl consolidate tune -n shop -o patches",
        ),
        formats=("manifest", "patches"),
        sort_fields=(".object", ".option", ".status", ".savings.median"),
    ),
    "summary": Subcommand(
        "summary:run",
        "Show the cost, savings and stuck nodes of several clusters",
        "Give a row for each cluster: its cost, where it settles, what changes would save, and what is stuck.",
        click.Argument(["snapshots"], nargs=-1, metavar="[SNAPSHOT...]"),
        flag("--contexts", "A,B", "The kubeconfig contexts to read", multiple=True),
        flag("--all-contexts", None, "Read every context of the kubeconfig"),
        *_PLAYBACK_FLAGS,
        examples=(
            "kubectl consolidate summary --all-contexts",
            "kubectl consolidate summary --contexts prod,staging -o prometheus",
            "kubectl consolidate summary prod.json.gz staging.json.gz -o markdown",
        ),
        formats=("markdown", "prometheus"),
        sort_fields=(".context", ".price", ".safeSavings.median"),
    ),
    "churn": Subcommand(
        "churn:run",
        "Name the workloads that keep resetting consolidateAfter",
        "Name the workloads that reset consolidateAfter, and say whether each node's timer will ever run out.",
        click.Argument(["nodes"], nargs=-1, metavar="[NODE...]"),
        _nodepool("Only the nodes of this NodePool"),
        flag("--since", "DURATION", "Count and draw only recent resets, such as 30m", type=_since),
        flag("-w --watch", None, "Print each reset as it happens, until Ctrl-C"),
        flag("--record", "FILE", "With --watch, append every reset to a file that -f reads back"),
        examples=(
            "kubectl consolidate churn --nodepool general --since 30m",
            "kubectl consolidate churn --what-if churn-ignored=CronJob",
            "kubectl consolidate churn --watch --record churn.jsonl",
            "kubectl consolidate churn -f snapshot.json.gz -f churn.jsonl",
        ),
        sort_fields=(".node", ".nodePool", ".savings"),
    ),
    "history": Subcommand(
        "history:run",
        "Say why nodes went, whether it was worth it, and how to calm it",
        "Say why each node went, what that evicted and saved, and what would calm it.\n\n"
        "It reads Karpenter's log and the events. -f takes a saved log, with or without a dump beside it.",
        click.Argument(["target"], required=False, metavar="[NODE | KIND/NAME]"),
        _namespace("The workload's namespace; alone, all of its pods"),
        _nodepool("Only the nodes of this NodePool"),
        flag("--since", "DURATION", "Only recent removals, such as 12h or 2d", type=_since_with_days),
        examples=(
            "kubectl consolidate history --nodepool general --since 12h",
            "kubectl consolidate history ip-10-0-3-21",
            "kubectl consolidate history deployment/api -n shop",
            "kubectl consolidate history -f karpenter.log.gz -f snapshot.json.gz",
        ),
        formats=("html",),
        sort_fields=(".node", ".reason", ".lifetime", ".savings"),
    ),
    "diff": Subcommand(
        "diff:run",
        "Show the harm a change would do, or what changed since a snapshot",
        "Show the harms and gains of a --what-if, or what changed between two snapshots.\n\n"
        "NEW defaults to the cluster. --exit-code gives 3 for a new harm, and 1 if something was not checked.",
        click.Argument(["old"], required=False, metavar="[OLD", type=click.Path()),
        click.Argument(["new"], required=False, metavar="[NEW]]", type=click.Path()),
        _MANIFESTS_NAMESPACE,
        flag("--allow allowed", "CODE", "Show what has this code, but do not fail on it", multiple=True),
        flag("--max-cost", "DOLLARS", "A larger rise in the monthly cost is a harm", default="inf", type=_dollars),
        *_PLAYBACK_FLAGS,
        examples=(
            "helm template shop . | kubectl consolidate diff -n shop --what-if manifest=-",
            "kubectl consolidate diff --what-if delete=pdb/shop/api",
            "kubectl consolidate diff last-week.json.gz",
        ),
        formats=("markdown",),
        sort_fields=(".code", ".price", ".pods"),
    ),
    "snapshot": Subcommand(
        "snapshot:run",
        "Save a cluster's state, to replay or attach to a bug report",
        "Save everything the other commands need, to replay with -f or attach to a bug report.\n\n"
        "A FILE ending in .gz is compressed, and - is standard output. With -f, it converts those files.",
        click.Argument(["file"]),
        flag("--redact", None, "Replace names, label values and IDs, leaving every verdict as it is"),
    ),
    "catalog": Subcommand(
        "catalog:run",
        "Show the instance types and prices in use, their source and date",
        "Show the instance types that the NodePools can launch, their prices, and the prices' source and date.",
        _nodepool("Only the types that this NodePool allows"),
        flag("--region", "REGION", "Show an AWS region, without a cluster"),
        examples=(
            "kubectl consolidate catalog --nodepool general --sort-by .onDemandPrice",
            "kubectl consolidate catalog --region eu-west-1",
        ),
        sort_fields=(".instanceType", ".onDemandPrice", ".allocatable.cpu", ".allocatable.memory"),
    ),
    "catalog refresh": Subcommand(
        "catalog:refresh",
        "Fetch a region's current prices for later runs",
        "Fetch a region's current prices for later runs. No credentials are needed.\n\n"
        "Karpenter's own prices still come first whenever its metrics can be read.",
        flag("--region", "REGION", "Such as eu-west-1 or westeurope. Default: the cluster's"),
        flag(
            "--source",
            "CHOICE",
            "The vendor's public feeds, or AWS's API. Default: aws-api if boto3 finds credentials, else public",
            type=click.Choice(["public", "aws-api"]),
        ),
        flag("--mirror", "URL", "Ask for https://HOST/PATH as URL/HOST/PATH", type=_mirror),
        flag("--skus", "FILE", "On Azure, the output of: az vm list-skus -l REGION -o json", type=click.Path()),
    ),
    "explain": Subcommand(
        "about:explain",
        "Say what a finding's code means, and the usual remedies",
        "Say what a finding's code means, and the usual remedies. With no code, list them all.",
        click.Argument(["codes"], nargs=-1, metavar="[CODE...]"),
    ),
    "demo": Subcommand(
        "demo:run",
        "Show the main commands on a bundled snapshot, with no cluster",
        "Show the main commands on a small made-up cluster that comes with the plugin.\n\n"
        "With a machine-readable -o, only `why --all` is shown.",
    ),
    "completion": Subcommand(
        "completion:print_script",
        "Print a completion script for bash, zsh, fish or kubectl",
        "Print a script that completes commands, flags, codes, and the names of nodes and NodePools.",
        click.Argument(["shell"], type=click.Choice(["kubectl", "bash", "zsh", "fish"])),
        examples=(
            "# Complete `kubectl consolidate`, in any shell where kubectl completes",
            "shim=~/.local/bin/kubectl_complete-consolidate  # any folder on PATH",
            'kubectl consolidate completion kubectl >"$shim" && chmod +x "$shim"',
            "",
            "# Complete `kubectl-consolidate`, typed as one word",
            "source <(kubectl consolidate completion bash)",
            "source <(kubectl consolidate completion zsh)",
            "kubectl consolidate completion fish | source",
        ),
        shared=(),
    ),
    "version": Subcommand(
        "about:version",
        "Print the plugin's version",
        "Print the plugin's version. Karpenter's own is in the last line of why, plan, churn and diff.",
    ),
}


def summaries(parent: str = "") -> dict[str, str]:
    """Return the summary of each subcommand of a command, or by default of each command, by its last word."""
    paths = ((name.rpartition(" "), command) for name, command in COMMANDS.items())
    return {word: command.short_help or "" for (above, _, word), command in paths if above == parent}


def flags_by_spelling(params: Iterable[click.Parameter]) -> dict[str, click.Option]:
    return {spelling: flag for flag in params if isinstance(flag, click.Option) for spelling in flag.opts}


def take_command(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """Split off the command's name, which may be two words and may follow flags. It need not be a known one."""
    name, rest = take_first_argument(words)
    child, after_child = take_first_argument(rest)
    return (f"{name} {child}", after_child) if f"{name} {child}" in COMMANDS else (name, rest)


def take_first_argument(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """Split off the first word that is neither a flag nor a flag's value."""
    index = 0
    while index < len(words) and words[index] != "--":
        if not words[index].startswith("-"):
            return words[index], [*words[:index], *words[index + 1 :]]
        index += 2 if index + 1 < len(words) and _takes_value(words[index], words[index + 1]) else 1
    return None, list(words)


def _takes_value(word: str, following: str) -> bool:
    """Return whether the following word belongs to this flag, which may be one of any command."""
    has_value = "=" in word or (not word.startswith("--") and len(word) != 2)
    if has_value or word in ("-h", "--help", "--version"):
        return False
    flag = flags_by_spelling(param for command in COMMANDS.values() for param in command.params).get(word)
    # A misspelt flag should be reported as that, and not its value as an unknown command.
    return not flag.is_flag if flag else following not in COMMANDS


def parse(name: str, words: Sequence[str], *, is_unfinished: bool = False) -> click.Context:
    """Parse the words that follow a command's name. On an unfinished line, a value that is wrong is None."""
    command = COMMANDS[name]
    return command.make_context(f"{PROGRAM} {name}", _respell(words, command), resilient_parsing=is_unfinished)


def _respell(words: Sequence[str], command: click.Command) -> list[str]:
    """Rewrite what click would refuse: a switch with a value, as in `--no-headers=true`, and `-o=json`."""
    flags = flags_by_spelling(command.params)
    result: list[str] = []
    remaining = iter(words)
    for word in remaining:
        spelling, equals, value = word.partition("=")
        flag = flags.get(spelling)
        if word == "--":
            result += [word, *remaining]
        elif flag is None:
            result.append(word)
        elif not flag.is_flag:
            given = value if equals else next(remaining, None)
            result += [spelling] if given is None else [spelling, given]
        elif value.lower() not in _SWITCH_VALUES:
            result.append(word)
        elif _SWITCH_VALUES[value.lower()]:
            result.append(spelling)
        else:
            result = [earlier for earlier in result if earlier not in flag.opts]
    return result
