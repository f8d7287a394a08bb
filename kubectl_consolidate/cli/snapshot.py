"""`snapshot`: save everything that the other commands need."""

import os
import sys

from kubectl_consolidate.cli.loading import LogRequest, UsageRequest, load
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.report.terminal import tell, warn
from kubectl_consolidate.sources.snapshot import redact as redaction
from kubectl_consolidate.sources.snapshot.file import SlimCollector, header_of, is_snapshot_file, snapshot_text
from kubectl_consolidate.sources.writing import write_atomically
from kubectl_consolidate.text.units import plural


def run(options: Options, file: str, redact: bool) -> None:
    _check_request(options, file)
    collector = SlimCollector()
    inputs = load(options, LogRequest(), collector, UsageRequest(is_extra=True))
    snapshot = inputs.snapshot
    header, lines = header_of(snapshot, inputs.pricing, inputs.scrape), collector.lines(snapshot.lease)
    pieces = snapshot_text(*redaction.redact(header, lines)) if redact else snapshot_text(header, lines)
    for warning in snapshot.warnings:
        warn(warning.text)
    if file == "-":
        sys.stdout.writelines(pieces)
        return
    write_atomically(file, pieces)
    contents = f"{plural(len(snapshot.nodes), 'node')} and {plural(len(snapshot.pods), 'pod')}"
    tell(f"Saved {contents} to {file}, {'redacted' if redact else 'with their real names (--redact hides them)'}.")


def _check_request(options: Options, file: str) -> None:
    """Refuse what cannot be saved before the read, which can take minutes."""
    if options.is_hypothetical:
        raise UsageError("a snapshot holds the cluster as it is; give --what-if and --min-price-improvement on replay")
    if options.scheduler:
        raise UsageError("a snapshot does not keep --scheduler; give it on replay")
    if file == "-":
        return
    if not os.path.isdir(os.path.dirname(os.path.realpath(file))):
        raise ConsolidateError(f"cannot write {file}: its folder does not exist")
    if os.path.exists(file or ".") and not os.path.isfile(file):
        raise ConsolidateError(f"cannot write {file}: it is not a regular file. For standard output, use -")
    sources = filter(None, (*options.files, options.prices, options.catalog, *options.commitments))
    if os.path.exists(file) and any(os.path.exists(each) and os.path.samefile(each, file) for each in sources):
        raise UsageError(f"{file} is also an input; choose another name for the snapshot")
    if os.path.exists(file) and os.path.getsize(file) and not is_snapshot_file(file):
        raise ConsolidateError(f"{file} exists and is not a snapshot, so it is not replaced; choose another name")
