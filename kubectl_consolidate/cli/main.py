"""The entry point: run one command, and turn whatever ends it into an exit status."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pkgutil import resolve_name
from typing import NoReturn

import click

from kubectl_consolidate.cli.commands import COMMANDS, PROGRAM, parse, summaries, take_command
from kubectl_consolidate.cli.flags import check_format
from kubectl_consolidate.cli.help import command_help, overview
from kubectl_consolidate.errors import NEEDS_ACTION, ConsolidateError, UsageError

# What a shell reports for a process that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


def main() -> NoReturn:
    # A run builds millions of objects and keeps them to the end, so collecting only costs time.
    # A command that runs for long calls gc.enable().
    gc.disable()
    status = 1
    _mend_streams()

    @atexit.register  # first in, so it runs after the libraries' own clean-up and skips only the freeing of memory
    def leave() -> None:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)

    status = run(sys.argv[1:])
    sys.exit(status)


def _mend_streams() -> None:
    """Cope with closed streams, and buffer the output, since an unbuffered one ignores a short write."""
    if sys.stdin is None:
        sys.stdin = open(os.devnull)  # noqa: SIM115
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is None:
        sys.exit(_fail("standard output is closed", 1))
    sys.stdout = open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors, closefd=False)  # noqa: SIM115


def run(words: Sequence[str]) -> int:
    try:
        try:
            return _dispatch(words)
        finally:
            sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except click.ClickException as error:
        return _fail(_reword(error), error.exit_code)
    except ConsolidateError as error:
        return _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error), 1)


def _dispatch(words: Sequence[str]) -> int:
    if words and words[0] == "__complete":
        from kubectl_consolidate.cli.completion import answer

        return _print(answer(words[1:]))
    name, rest = take_command(words)
    if name == "help":
        name, rest = take_command(["--help", *rest])
    if name is None and "--version" in rest:
        name, rest = "version", []
    asks_for_help = "--help" in rest or "-h" in rest
    if name is None:
        if rest and not asks_for_help:
            raise UsageError(f"name a command: {', '.join(summaries())}. See '{PROGRAM} --help'")
        return _print(overview())
    if name not in COMMANDS:
        raise UsageError(_unknown_command(name))
    return _print(command_help(name)) if asks_for_help else _invoke(name, rest)


def _invoke(name: str, words: Sequence[str]) -> int:
    from kubectl_consolidate.cli.options import Options

    command, values = COMMANDS[name], parse(name, words).params
    options = Options.take_from(values)
    check_format(options.output.format, command.formats)
    needs_action = resolve_name(command.runs)(options, **values)
    return NEEDS_ACTION if needs_action and options.output.exit_code else 0


def _unknown_command(name: str) -> str:
    from difflib import get_close_matches

    if close := get_close_matches(name, summaries(), n=1):
        return f"unknown command {name!r}. Did you mean '{close[0]}'?"
    return f"unknown command {name!r}. For a node, run '{PROGRAM} why NODE'; for the commands, '{PROGRAM} --help'"


def _reword(error: click.ClickException) -> str:
    message = " ".join(error.format_message().split())
    message = message[:1].lower() + message[1:]
    if isinstance(error, click.UsageError) and error.ctx and not message.endswith(("?", "?)")):
        return f"{message.removesuffix('.')}. See '{error.ctx.command_path} --help'"
    return message


def _print(text: str) -> int:
    sys.stdout.write(text)
    return 0


def _fail(message: str, status: int) -> int:
    from kubectl_consolidate.report.terminal import tell

    tell(f"error: {message}")
    return status
