"""`churn --watch`: print each reset as it happens, and record it."""

import gc
import json
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from kubectl_consolidate.analysis.selection import select_nodes
from kubectl_consolidate.cli.loading import load
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cluster.recording import WatchEvent
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.history.resets.tracker import ResetCounts
from kubectl_consolidate.report.churn.output import show_event, show_summary
from kubectl_consolidate.report.output import OutputOptions
from kubectl_consolidate.report.terminal import Screen, tell, warn
from kubectl_consolidate.sources.live.api import connect
from kubectl_consolidate.sources.live.watch import ConnectionNews, Watch
from kubectl_consolidate.sources.recording import Recorder, record_of

_NEWS = {
    "lost": "{}. Trying again.",
    "resumed": "connected again.",
    "relisted": "the watch of {} expired and was started again; resets in between may be missing.",
    "unconfirmed": "the API server did not answer at the end, so resets after {} may be missing.",
}


def watch_churn(options: Options, names: Sequence[str], record_path: str | None) -> None:
    _check_flags(options)
    shown = _selection(options, names, options.pools)
    gc.enable()
    with ExitStack() as stack:
        api = stack.enter_context(closing(connect(options.connection)))
        watch = Watch(api)
        recorder = stack.enter_context(closing(Recorder(record_path))) if record_path else None
        screen = Screen.for_stdout(
            options.output.color, wide=options.output.format == "wide", headers=not options.output.no_headers
        )
        counts = ResetCounts()
        stack.enter_context(_stopping_on_signals(watch.stop))
        tell(f"Watching {api.context}. Press Ctrl-C to stop and see a summary.")
        failure = None
        for entry in watch.follow():
            # Every node is recorded, since a recording vouches that it missed nothing.
            if recorder and not isinstance(entry, ConnectionNews):
                recorder.write(entry)
            try:
                if isinstance(entry, ConnectionNews):
                    (tell if entry.what == "resumed" else warn)(_NEWS[entry.what].format(entry.detail))
                elif isinstance(entry, WatchEvent) and shown(entry):
                    counts.add(entry)
                    _print(entry, screen, options.output)
            except OSError as error:  # The pipe or terminal is gone, but what has arrived must still be recorded.
                failure = error
                watch.stop()
    if failure:
        raise failure
    if options.output.format != "json":
        show_summary(screen, counts, time.time() - watch.started_at)
        screen.flush()


def _check_flags(options: Options) -> None:
    unusable = {
        "-f": options.files,
        "--now": options.now,
        "--what-if": options.what_ifs,
        "--sort-by": options.output.sort_by,
        "--exit-code": options.output.exit_code,
    }
    for flag, given in unusable.items():
        if given:
            raise UsageError(f"--watch follows a live cluster as it is, so it cannot be used with {flag}")
    if options.output.format not in ("", "wide", "json"):
        raise UsageError("--watch prints text, -o wide or -o json")


def _selection(options: Options, names: Sequence[str], pools: Sequence[str]) -> Callable[[WatchEvent], bool]:
    """Return whether to show an event. A NodePool stands also for the nodes that join it later."""
    chosen: list[str] = []
    if names or pools:
        inputs = load(options)
        chosen = select_nodes(Engine(inputs.snapshot, inputs.pricing), names, pools)
    return lambda seen: (not pools or seen.pool in pools) and (not names or seen.node in chosen or seen.claim in chosen)


def _print(event: WatchEvent, screen: Screen, output: OutputOptions) -> None:
    if output.format == "json":
        print(json.dumps(record_of(event), separators=(",", ":")), flush=True)
    else:
        show_event(screen, event)
        screen.flush()


@contextmanager
def _stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on Ctrl-C, which is the normal way to end and must not cut a line of the recording short."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP"):  # nohup ignores it, so that the watch outlasts the terminal
        numbers += [each for each in (signal.SIGHUP, signal.SIGQUIT) if signal.getsignal(each) != signal.SIG_IGN]
    previous = {number: signal.signal(number, lambda *_: stop()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
