"""`summary`: what does each cluster cost, and is it stuck? Each is planned in a process that gives its memory back."""

import io
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_consolidate.analysis.plan.command import PlanRequest, analyze_plan
from kubectl_consolidate.analysis.summary import ClusterSummary, summarize
from kubectl_consolidate.cli.loading import UsageRequest, check_flags, prometheus_address
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.reporting import ProgressLine, progress_line
from kubectl_consolidate.cli.what_ifs import load_scenario
from kubectl_consolidate.cli.workers import map_for, side_by_side
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.report.summary import print_summary
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.value import replace

if TYPE_CHECKING:
    from kubectl_consolidate.sources.live.api import Api

# Each plan already uses every core, so more at once would only take memory. Live ones also wait for their servers.
_FILES_AT_ONCE, _CONTEXTS_AT_ONCE = 2, 4
# A plugin that waits for a person who is not there must not hold up the other clusters.
UNATTENDED_SIGN_IN_SECONDS = 60


def run(options: Options, snapshots: Sequence[str], contexts: Sequence[str], all_contexts: bool) -> bool:
    clusters = _summarize_all(_choose_clusters(options, snapshots, contexts, all_contexts))
    print_summary(clusters, options.output)
    if any(each.error for each in clusters):
        raise SystemExit(1)
    return any(each.figures and each.figures.needs_action for each in clusters)


def _choose_clusters(
    options: Options, snapshots: Sequence[str], context_lists: Sequence[str], all_contexts: bool
) -> dict[str, Options]:
    """Return the flags that read each cluster, by its path or context."""
    check_flags(options)
    connection = options.connection
    connection.timeout_seconds()
    if options.is_hypothetical:
        raise UsageError("summary shows clusters as they are: try a what-if with 'plan' or 'diff'")
    if (context_lists or all_contexts) and (connection.context or connection.cluster or connection.server):
        raise UsageError("--contexts and --all-contexts cannot go with --context, --cluster or --server")
    contexts = [name.strip() for names in context_lists for name in names.split(",")]
    if "" in contexts or (contexts and all_contexts):
        raise UsageError("give either --all-contexts, or --contexts with names, as in --contexts prod,staging")
    if snapshots and options.files:
        raise UsageError("each SNAPSHOT is a cluster, while every -f is part of one: use one or the other")
    if all_contexts or not (contexts or snapshots or options.files):
        from kubectl_consolidate.sources.live.kubeconfig import choose_target, context_names

        if not all_contexts:
            return {connection.context or choose_target(connection).context or "cluster": options}
        contexts = context_names(connection)
    chosen = {options.files[0]: options} if options.files else {}
    paths = (os.path.join(os.curdir, path) if path in contexts else path for path in snapshots)
    chosen |= {path: replace(options, files=(path,)) for path in paths}
    chosen |= {name: replace(options, files=(), connection=replace(connection, context=name)) for name in contexts}
    for_one = {
        "--commitments": options.commitments,
        "--prometheus URL": prometheus_address(options),
        "--token": connection.token,
        "--password": connection.password,
    }
    for flag, value in for_one.items():
        if value and len(chosen) > 1:
            raise UsageError(f"{flag} is for one cluster: save a snapshot of each with its own, and name those")
    return chosen


def _summarize_all(chosen: Mapping[str, Options]) -> list[ClusterSummary]:
    at_once = _FILES_AT_ONCE if any(each.files for each in chosen.values()) else _CONTEXTS_AT_ONCE
    with progress_line() as progress:

        def start(name: str) -> Callable[[], ClusterSummary]:
            """Sign in here, so that each plugin has the terminal to itself, and return the rest of the work."""
            progress("")
            try:
                api = None if chosen[name].files else _sign_in(chosen[name])
            except ConsolidateError as error:
                return partial(ClusterSummary, name, error=str(error))
            return partial(_summarize_one, name, chosen[name], api)

        def show(done: int, running: Sequence[str]) -> None:
            progress(f"{done:,} of {len(chosen):,} done. Reading {listed(running)}")

        results = side_by_side(list(chosen), start, at_once, show)
    lost = "its process was killed, perhaps for lack of memory"
    return _named_by_context([results[name] or ClusterSummary(name, error=lost) for name in chosen])


def _named_by_context(clusters: Sequence[ClusterSummary]) -> list[ClusterSummary]:
    """Name a file's row after its context, or else after the file, unless another row has that too."""
    wanted = [
        (each.figures.snapshot.context or Path(each.name).name) if each.figures else each.name for each in clusters
    ]
    times = Counter(name for each, own in zip(clusters, wanted, strict=True) for name in {own, each.name})
    return [replace(each, name=own) if times[own] == 1 else each for each, own in zip(clusters, wanted, strict=True)]


def _sign_in(options: Options) -> "Api":
    from kubectl_consolidate.sources.live.api import connect

    is_attended = os.isatty(0) or os.isatty(2)
    api = connect(options.connection, sign_in_seconds=None if is_attended else UNATTENDED_SIGN_IN_SECONDS)
    api.login.stop_prompting(UNATTENDED_SIGN_IN_SECONDS)
    return api


def _summarize_one(name: str, options: Options, api: "Api | None") -> ClusterSummary:
    try:
        with redirect_stderr(io.StringIO()):  # Its own lines of progress would garble ours.
            scenario = load_scenario(options, usage=UsageRequest(is_extra=True), api=api)
            with map_for(scenario.snapshot, ProgressLine()) as trial_map:
                request = PlanRequest(horizon=options.horizon, trials=options.trials, trial_map=trial_map)
                report = analyze_plan(scenario, request).report
        return ClusterSummary(name, summarize(report))
    except (ConsolidateError, OSError) as error:
        return ClusterSummary(name, error=str(error).removeprefix(f"{name}: "))
    except Exception as error:
        return ClusterSummary(name, error=f"a fault in this plugin ({type(error).__name__}): 'plan' shows more")
