"""What every command that prints a report does first."""

from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.output import print_warnings


def start_report(options: Options, snapshot: Snapshot, pricing: PricingData, *, follows_bill: bool = True) -> Context:
    """Print the snapshot's warnings, and return what the report needs to show money, times and commands."""
    print_warnings(snapshot.warnings, in_full=bool(options.output.format))
    connection = options.connection
    # Pasting must not change whichever cluster happens to be current.
    if options.input.files:
        connection = connection.or_those_of(snapshot.context)
    flags = connection.for_kubectl()
    what_ifs = options.evaluation.what_ifs
    commitments = pricing.commitments if follows_bill else None
    return Context.of(snapshot, pricing.source, options.output.discount, what_ifs, flags, commitments)
