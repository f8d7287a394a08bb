"""`catalog` and `catalog refresh`."""

from typing import TYPE_CHECKING

import click

from kubectl_consolidate.cli.command_flags import nodepool_option
from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.errors import ConsolidateError, UsageError

if TYPE_CHECKING:
    from kubectl_consolidate.cli.loading import Inputs

_EXAMPLES = """\b
Examples:
  kubectl consolidate catalog --nodepool general --sort-by .onDemandPrice
  kubectl consolidate catalog --region eu-west-1
"""


def _check_region(_ctx: click.Context, _: click.Parameter, region: str | None) -> str | None:
    from kubectl_consolidate.catalog.aws.specs import is_region_name

    if region is not None and not is_region_name(region):
        raise UsageError(f"--region takes an AWS region such as eu-west-1, not {region!r}")
    return region


@with_options(sort_fields=(".instanceType", ".onDemandPrice", ".allocatable.cpu", ".allocatable.memory"))
@click.group(invoke_without_command=True, subcommand_metavar="[refresh]", epilog=_EXAMPLES)
@nodepool_option("Only the types that this NodePool allows")
@click.option("--region", metavar="REGION", callback=_check_region, help="Show an AWS region, without a cluster")
def command(options: Options, pools: tuple[str, ...], region: str | None) -> None:
    """Show the instance types that the NodePools can launch, their prices, and the prices' source and age."""
    from kubectl_consolidate.analysis.catalog import list_catalog
    from kubectl_consolidate.cli.loading import load
    from kubectl_consolidate.report.catalog import CatalogReport
    from kubectl_consolidate.report.output import emit
    from kubectl_consolidate.report.terminal import warn

    if region and (pools or options.input.files or options.input.catalog):
        raise UsageError("--region reads no cluster, so it cannot go with --nodepool, -f or --catalog")
    if options.evaluation.what_ifs:
        raise UsageError("--what-if does not apply to catalog")
    inputs = _region_alone(options, region) if region else load(options)
    snapshot, pricing = inputs.snapshot, inputs.pricing
    report = CatalogReport(list_catalog(snapshot, pricing, pools), options.output.discount, has_cluster=not region)
    for warning in report.warnings:
        warn(warning)
    names = [each.instance_type.name for each in report.listing.types]
    emit(options.output, document=report.document, text=report.show, names=names)


def _region_alone(options: Options, region: str) -> "Inputs":
    import time

    from kubectl_consolidate.catalog.aws.default_pool import with_default_pool
    from kubectl_consolidate.cli.loading import Inputs, parse_now
    from kubectl_consolidate.cluster.snapshot import Snapshot
    from kubectl_consolidate.sources.aws.loading import load_aws_pricing
    from kubectl_consolidate.sources.prices import read_scrape

    now = parse_now(options.evaluation.now) or time.time()
    pricing = load_aws_pricing(region, read_scrape(options.input.prices) if options.input.prices else None)
    snapshot = with_default_pool(Snapshot(now, warnings=pricing.warnings), pricing)
    if not snapshot.pools:
        raise ConsolidateError(
            f"the embedded catalog lacks {region}; run 'kubectl consolidate catalog refresh --region {region}'"
        )
    return Inputs(snapshot, pricing)


@with_options()
@command.command()
@click.option("--region", metavar="REGION", callback=_check_region, help="The AWS region. Default: the cluster's")
def refresh(options: Options, region: str | None) -> None:
    """Fetch an AWS region's instance types and prices for later runs.

    Needs boto3 and AWS credentials, which it finds as the AWS CLI does. Karpenter's own prices still come first
    whenever its metrics can be read.
    """
    import time

    from kubectl_consolidate.catalog.aws.specs import Ec2Region
    from kubectl_consolidate.cli.loading import load
    from kubectl_consolidate.cli.progress import progress_line
    from kubectl_consolidate.report.catalog import RefreshReport
    from kubectl_consolidate.report.output import emit
    from kubectl_consolidate.sources.aws.refresh import fetch_region, save_region

    if not region:
        in_use = load(options).pricing.region(Ec2Region)
        if not (in_use and in_use.name):
            raise ConsolidateError("the cluster shows no AWS region; give one with --region")
        region = in_use.name
    with progress_line() as progress:
        fetched = fetch_region(region, time.time(), progress)
    report = RefreshReport(fetched, str(save_region(fetched)))
    emit(options.output, document=report.document, text=report.show, names=[region])
