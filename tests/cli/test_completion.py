import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from kubectl_consolidate.cli.completion import SCRIPTS
from tests.support import objects
from tests.support.apiserver import ApiServer, free_port
from tests.support.cli import run

COMPLETIONS = Path(__file__).parents[2] / "completions"
CLUSTER = objects.flatten(objects.basics(), objects.managed_node("node-a"), objects.managed_node("node-b"))


def words_of(answer):
    return [line.partition("\t")[0] for line in answer.splitlines()]


def complete(line):
    result = run("__complete", *line.split(" "), env={"KUBECONFIG": os.devnull, "KUBERNETES_SERVICE_HOST": None})
    assert (result.status, result.err) == (0, "")
    return words_of(result.out)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("c", "churn catalog completion :4"),
        ("--context prod w", "why :4"),
        ("help pl", "plan :4"),
        ("--kubec", "--kubeconfig :4"),
        ("why --nodep", "--nodepool :4"),
        ("plan --max", "--max-steps --max-risk :4"),
        ("why -o y", "yaml :4"),
        ("why -o cu", "custom-columns= :6"),
        ("why -o h", ":4"),
        ("plan --output=h", "html :4"),
        ("why --color a", "auto always :4"),
        ("why --what-if ig", "ignore= :6"),
        ("why --what-if=ignore=p", "ignore=pdbs ignore=preferences :4"),
        ("why --sort-by .p", ".price :4"),
        ("why --token ", ":4"),
        ("why -f ", ":0"),
        ("snapshot ", ":0"),
        ("diff ", ":0"),
        ("diff --allow PDBB", "PDBBlocks :4"),
        ("catalog refresh --source a", "aws-api :4"),
        ("why --feature-gates SpotToSpotConsolidation=t", "SpotToSpotConsolidation=true :4"),
        ("summary a.json ", ":0"),
        ("summary -o pr", "prometheus :4"),
        ("catalog r", "refresh :4"),
        ("explain PDBB", "PDBBlocks :4"),
        ("completion f", "fish :4"),
        ("completion fish ", ":4"),
        ("nonsense ", ":4"),
        ("why ", ":4"),
        ("why -f missing.json ", ":4"),
    ],
)
def test_candidates(line, expected):
    assert complete(line) == expected.split()


def test_names_come_from_the_files_given_and_only_plain_ones_are_offered(tmp_path):
    dump = tmp_path / "dump.json"
    dump.write_text(json.dumps(objects.as_list(CLUSTER, objects.unmanaged_node("node-$(id)\x1b"))))
    assert complete(f"why -f {dump} ") == ["node-a", "node-b", ":4"]
    assert complete(f"-f {dump} churn node-a no") == ["node-b", ":4"]
    assert complete(f"why -o bad -f {dump} node/node-a") == ["node/node-a", ":4"]
    assert complete(f"plan -f {dump} --nodepool ") == [objects.nodepool()["metadata"]["name"], ":4"]


@pytest.mark.parametrize("shell", SCRIPTS)
def test_the_completions_folder_holds_what_the_command_prints(shell):
    assert (COMPLETIONS / SCRIPTS[shell]).read_text() == run("completion", shell).out


def in_shell(shell, script):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    return words_of(subprocess.check_output([shell, "-c", script], cwd=COMPLETIONS, env=environment, text=True))


@pytest.mark.parametrize(
    ("line", "replaced", "expected"),
    [("wh", "wh", "why"), ("why --color=n", "n", "never"), ("why --what-if ignore=b", "b", "budgets")],
)
@pytest.mark.posix
def test_bash_gets_only_the_part_that_it_replaces(line, replaced, expected):
    script = f"""source kubectl-consolidate.bash; COMP_LINE='kubectl-consolidate {line}'; COMP_POINT=${{#COMP_LINE}}
    _kubectl_consolidate kubectl-consolidate {replaced}; printf '%s\\n' "${{COMPREPLY[@]}}" """
    assert in_shell("bash", script) == [expected]


@pytest.mark.parametrize(
    ("line", "expected"),
    [("wh", "why"), ("why --color=n", "--color=never"), ("why -f kubectl_", "kubectl_complete-consolidate")],
)
@pytest.mark.posix
def test_fish_gets_whole_words(line, expected):
    script = f"source kubectl-consolidate.fish; complete -C 'kubectl-consolidate {line}'"
    assert in_shell("fish", script) == [expected]


@pytest.fixture(scope="module")
def kubectl_complete(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("cluster")) as server:
        server.install_crds()
        server.load(CLUSTER)
        down = server.folder / "down.kubeconfig"
        config = {
            "current-context": "down",
            "contexts": [{"name": "down", "context": {"cluster": "down"}}],
            "clusters": [{"name": "down", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
        }
        down.write_text(json.dumps(config))
        environment = server.environment()
        environment["PATH"] += f"{os.pathsep}{COMPLETIONS}"
        environment["KUBECONFIG"] = f"{down}{os.pathsep}{environment['KUBECONFIG']}"
        admin = str(server.kubeconfig())
        yield lambda line: words_of(
            server.kubectl("__complete", "consolidate", *line.format(admin=admin).split(" "), env=environment).stdout
        )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("w", "why :4"),
        ("why --nodep", "--nodepool :4"),
        ("why --output=ya", "yaml :4"),
        ("explain PDBB", "PDBBlocks :4"),
        ("why --context ", "down test :4"),
        ("why ", ":4"),
        ("why --context test ", "node-a node-b :4"),
        ("--context=test why node-b", "node-b :4"),
        ("why --kubeconfig {admin} ", "node-a node-b :4"),
        ("plan --context test --nodepool ", f"{objects.nodepool()['metadata']['name']} :4"),
    ],
)
def test_real_kubectl_completes_the_plugin_from_the_cluster_named(kubectl_complete, line, expected):
    assert kubectl_complete(line) == expected.split()
