import os
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import click
import pytest

from kubectl_consolidate import __version__
from kubectl_consolidate.cli.commands import COMMANDS, summaries
from kubectl_consolidate.cli.flags import FLAG_GROUPS, GLOBAL_FLAGS, WHAT_IF_VALUES
from kubectl_consolidate.cli.what_ifs import READERS
from kubectl_consolidate.cluster.nodes import POLICIES
from kubectl_consolidate.errors import ConsolidateError, UsageError
from tests.support.cli import run
from tests.support.options import options_of

HEAVY = {"kubernetes", "yaml", "tabulate", "jsonpath_ng", "jinja2", "boto3", "colorama"}


@pytest.fixture
def why(monkeypatch):
    """Stands in for `why`: notes what it was given, then raises `outcome`."""
    probe = SimpleNamespace(given=None, outcome=None)

    def command(options, targets, every, selector):
        probe.given = options, targets, every
        if probe.outcome:
            raise probe.outcome

    monkeypatch.setattr("kubectl_consolidate.cli.why.run", command)
    return probe


@pytest.mark.parametrize(
    "line",
    [
        "why a --context plan -o json -f x -f y --nodepool demo --all",
        "--context plan -ojson -fx why -fy a --nodepool=demo --all",
        "--all --nodepool demo --context=plan -o=json -f=x --filename y why a",
        "--output=json --filename=x why --all=true --nodepool demo --context plan -f y -- a",
    ],
)
def test_flags_work_before_or_after_the_command_in_any_of_kubectls_spellings(why, line):
    assert run(*line.split()).status == 0
    assert why.given == (options_of(context="plan", format="json", files=("x", "y"), pools=("demo",)), ("a",), True)


@pytest.mark.parametrize("words", [["diff"], ["diff", "-"], ["catalog", "refresh", "--region=?", "--skus"]])
def test_a_file_that_may_not_be_read_is_a_usage_error(monkeypatch, words):
    monkeypatch.setattr("os.access", lambda *_: False)
    result = run(*words, __file__)
    assert (result.status, "not readable" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {}),
        ("-s https://127.0.0.1:6443", {"server": "https://127.0.0.1:6443"}),
        ("--as me --as-group a --as-group b", {"as_user": "me", "as_groups": ("a", "b")}),
        ("--insecure-skip-tls-verify=true", {"insecure_skip_tls_verify": True}),
        ("--insecure-skip-tls-verify --insecure-skip-tls-verify=false", {}),
        ("-ojsonpath={.kind}", {"format": "jsonpath={.kind}"}),
        ("-o=jsonpath={.kind}", {"format": "jsonpath={.kind}"}),
        ("-f - --what-if ignore=pdbs", {"files": ("-",), "what_ifs": ("ignore=pdbs",)}),
        ("--discount 28%", {"discount": 28}),
        ("--feature-gates A=true --feature-gates B=false", {"feature_gates": "A=true,B=false"}),
    ],
)
def test_flags_reach_the_command_as_options(why, line, expected):
    run("why", *line.split())
    assert why.given[0] == options_of(**expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("wyh", "unknown command 'wyh'. Did you mean 'why'?"),
        ("ip-10-0-1-7", "For a node, run 'kubectl consolidate why NODE'"),
        ("-o json", "name a command"),
        ("why --contxt a", "--context"),
        ("--contxt a why", "--context"),
        ("why -f", "requires an argument"),
        ("why -o xml", "unknown output format 'xml'"),
        ("why -o html", "unknown output format 'html'"),
        ("why -o json=x", "unknown output format"),
        ("why -o jsonpath", "needs a template"),
        ("why -o jsonpath={.items", "not closed"),
        ("why --sort-by .a[", "bad JSONPath"),
        ("why --discount nan", "from 0 to 100"),
        ("why --discount 101", "from 0 to 100"),
        ("why --color pink", "See 'kubectl consolidate why --help'"),
        ("completion", "bash"),
    ],
)
def test_a_wrong_command_line_gives_one_line_and_status_2_before_any_work(why, line, message):
    result = run(*line.split())
    assert (result.status, result.out, result.err.count("\n"), why.given) == (2, "", 1, None)
    assert result.err.startswith("error: ")
    assert message in result.err


@pytest.mark.parametrize(
    ("outcome", "status", "message"),
    [
        (ConsolidateError("bad\x1b[2J\nthing"), 1, "error: bad\\x1b[2J thing\n"),
        (UsageError("name a node"), 2, "error: name a node\n"),
        (OSError(28, "No space left on device"), 1, "error: No space left on device\n"),
        (SystemExit(3), 3, ""),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_what_ends_a_command_becomes_its_status(why, outcome, status, message):
    why.outcome = outcome
    assert run("why") == (status, "", message)


@pytest.mark.parametrize("words", [[], ["--help"], ["-h"], ["help"]])
def test_the_overview_lists_every_command(words):
    result = run(*words)
    assert "Usage: kubectl consolidate COMMAND" in result.out
    assert all(f"\n  {name} " in result.out for name in summaries())
    assert max(map(len, result.out.splitlines())) <= 80


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_that_fits_80_columns_of_ascii(name):
    result = run(*name.split(), "--help", encoding="ascii")
    assert f"Usage: kubectl consolidate {name}" in result.out
    assert max(map(len, result.out.splitlines())) <= 80
    assert run("help", *name.split()).out == result.out


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_a_commands_own_flags_and_leaves_the_connection_flags_to_the_overview(name):
    def times_listed(page, flags):
        return {len(re.findall(rf"^  (-\w, )?{flag.opts[-1]}\s", page, re.MULTILINE)) for flag in flags}

    page = run(*name.split(), "--help").out
    own = [each for each in COMMANDS[name].params if isinstance(each, click.Option) and each not in GLOBAL_FLAGS]
    assert times_listed(page, own) <= {1}
    assert times_listed(page, FLAG_GROUPS["Connection"]) == {0}
    assert times_listed(run("--help").out, GLOBAL_FLAGS) == {1}


def test_the_flags_list_the_what_if_keys_and_policies_that_exist():
    assert set(WHAT_IF_VALUES) == {*READERS, "manifest", "delete"}
    assert WHAT_IF_VALUES["policy"] == POLICIES


def test_version():
    assert run("version").out == run("--version").out == f"kubectl-consolidate {__version__}\n"
    assert run("version", "-o", "json").json()["version"] == __version__


@pytest.mark.parametrize("line", ["--help", "version", *(f"__complete {name} --" for name in COMMANDS)])
def test_quick_answers_import_nothing_heavy(line):
    command = [sys.executable, "-X", "importtime", "-m", "kubectl_consolidate", *line.split()]
    imported = {row.split()[-1] for row in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()}
    assert "click" in imported
    assert not imported & (HEAVY | {"kubectl_consolidate.cluster"})


@pytest.mark.parametrize("line", ["--help", "version", "version -o json"])
@pytest.mark.posix
def test_a_closed_pipe_ends_the_run_quietly(line):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "kubectl_consolidate", *line.split()]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("line", ['ulimit -f 1; "$@" plan --help > out', '"$@" version >&-', '"$@" plan -f - <&-'])
@pytest.mark.slow
@pytest.mark.posix
def test_a_short_write_or_a_closed_stream_is_one_error(line, tmp_path):
    command = ["sh", "-c", line, "sh", sys.executable, "-Bum", "kubectl_consolidate"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr[:6], done.stderr.count("\n")) == (1, "error:", 1)


@pytest.mark.posix
def test_ctrl_c_ends_the_run_quietly_and_lets_libraries_clean_up():
    program = """
import atexit, time
from kubectl_consolidate.cli import about, main
def wait(_):
    atexit.register(print, "cleaned up")
    print("waiting", flush=True)
    time.sleep(60)
about.version = wait
main.main()
"""
    command = [sys.executable, "-c", "import signal; signal.signal(2, signal.default_int_handler)" + program, "version"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
        assert (*process.communicate(), process.returncode) == ("cleaned up\n", "", 130)
