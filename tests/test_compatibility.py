"""What release 0.1.0 offered, and scripts may rely on. Add to these lists, but never remove from them."""

from pathlib import Path

import click
import pytest

import kubectl_consolidate
from kubectl_consolidate.cli.commands import COMMANDS
from tests.support import situations
from tests.support.cli import run

SNAPSHOT = Path(__file__).parent / "samples/snapshot-v1.json"
# A flag that takes a value ends in an equals sign.
GLOBAL_FLAGS = """
    -f= --filename= --prices= --catalog= --now= --karpenter-version= --feature-gates= --what-if=
    --min-price-improvement= -o= --output= --no-headers --sort-by= --color= --discount= --exit-code --kubeconfig=
    --context= --cluster= --user= -s= --server= --token= --as= --as-group= --certificate-authority=
    --insecure-skip-tls-verify --request-timeout=
"""
FLAGS = {
    "why": f"-A --all --nodepool= -l= --selector= {GLOBAL_FLAGS}",
    "plan": f"--nodepool= --max-steps= --by-namespace {GLOBAL_FLAGS}",
    "churn": f"--nodepool= --since= -w --watch --record= {GLOBAL_FLAGS}",
    "snapshot": f"--redact {GLOBAL_FLAGS}",
    "catalog": f"--nodepool= --region= {GLOBAL_FLAGS}",
    "catalog refresh": f"--region= {GLOBAL_FLAGS}",
    "explain": GLOBAL_FLAGS,
    "demo": GLOBAL_FLAGS,
    "completion": "",
    "version": GLOBAL_FLAGS,
}
CODES = """
    Empty FitsElsewhere CheaperReplacement PodsUnschedulable NeedsMultipleNodes NoCheaperReplacement
    SpotToSpotDisabled SpotToSpotTooFewOptions MinValuesUnmet BalancedScoreTooLow PriceImprovementTooSmall NoNode
    NotInitialized Deleting Nominated NodeDoNotDisrupt NodePoolNotFound PodDoNotDisrupt MultiplePDBs PDBBlocks
    StaticNodePool InstanceTypeUnknown MissingLabel ConsolidationDisabled HasBufferPods PolicyWhenEmpty
    ConsolidateAfter BudgetExhausted NotManaged PriceUnknown NotReadable NotSimulated Gone Drifted Expiring
    ClusterNotSynced LaunchRefused NotActedOn ReservedForDrainingPods ReservedForPendingPods DestinationsInTimer
    DisagreesWithKarpenter DependsOnTieBreak LikelyNominated MarkFlaps MarkOutOfDate BudgetUnlimited
"""


@pytest.mark.parametrize("command", FLAGS)
def test_every_command_keeps_its_flags(command):
    assert run(*command.split(), "--help").status == 0
    flags = [each for each in COMMANDS[command].params if isinstance(each, click.Option)]
    accepted = {spelling if flag.is_flag else f"{spelling}=" for flag in flags for spelling in flag.opts}
    assert set(FLAGS[command].split()) - accepted == set()


@pytest.mark.parametrize(
    "line",
    [
        "help",
        "help why",
        "-h",
        "--version",
        "explain Empty PDBBlocks",
        *(f"completion {shell}" for shell in ("bash", "zsh", "fish", "kubectl")),
        *(f"version -o {form}" for form in ("wide", "name", "json", "yaml", "custom-columns=V:.version")),
        *(f"version -o {form}={{.version}}" for form in ("jsonpath", "jsonpath-as-json")),
    ],
)
def test_arguments_and_formats_still_give_an_answer(line):
    result = run(*line.split())
    assert (result.status, result.err) == (0, "")
    assert result.out


@pytest.mark.parametrize(
    "what_if",
    [
        "consolidate-after=5m",
        "policy=WhenEmpty",
        "feature-gates=SpotToSpotConsolidation=true",
        "karpenter-version=1.8.2",
        "ignore=budgets,pdbs,preferences",
        "churn-ignored=CronJob",
    ],
)
def test_every_what_if_is_still_accepted(what_if):
    assert situations.ask(situations.cron_job_churn(), "why", "a", "--what-if", what_if, "-o", "json").json()["items"]


def test_every_code_is_still_explained():
    explained = {item["code"] for item in run("explain", "-o", "json").json()["items"]}
    assert set(CODES.split()) - explained == set()


def test_exit_statuses_for_an_answer_a_failure_wrong_usage_and_a_blocked_node(tmp_path):
    assert run("plan", "-o", "html", "-f", SNAPSHOT).status == 0
    assert run("why", "--all", "-f", tmp_path / "absent.json").status == 1
    assert run("why", "--no-such-flag").status == 2
    assert situations.ask(situations.lone_replica(), "why", "a").status == 0
    assert situations.ask(situations.lone_replica(), "why", "a", "--exit-code").status == 3


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (BrokenPipeError, 141)])
def test_exit_statuses_for_ctrl_c_and_a_closed_pipe(monkeypatch, error, status):
    def stop(*_, **__):
        raise error

    monkeypatch.setattr("kubectl_consolidate.cli.about.version", stop)
    assert run("version") == (status, "", "")


def test_the_python_api_keeps_its_names():
    assert "__version__" in kubectl_consolidate.__all__
    assert isinstance(kubectl_consolidate.__version__, str)
