"""`catalog` and `catalog refresh`."""

import re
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

    from kubectl_consolidate.catalog.aws.provider import with_default_pool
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


def _check_mirror(_ctx: click.Context, _: click.Parameter, mirror: str | None) -> str:
    if mirror is not None and not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[^\s?#]*)?", mirror):
        raise UsageError("--mirror takes an address such as https://mirror.example/prices, with no password or query")
    return mirror or ""


@with_options()
@command.command()
@click.option("--region", metavar="REGION", help="Such as eu-west-1 or westeurope. Default: the cluster's")
@click.option(
    "--source",
    type=click.Choice(["public", "aws-api"]),
    help="The vendor's public feeds, or AWS's API. Default: aws-api if boto3 finds credentials, else public",
)
@click.option("--mirror", metavar="URL", callback=_check_mirror, help="Ask for https://HOST/PATH as URL/HOST/PATH")
@click.option(
    "--skus", metavar="FILE", type=click.Path(), help="On Azure, the output of: az vm list-skus -l REGION -o json"
)
def refresh(options: Options, region: str | None, source: str | None, mirror: str, skus: str | None) -> None:
    """Fetch a region's current prices for later runs. No credentials are needed.

    Karpenter's own prices still come first whenever its metrics can be read.
    """
    import time

    from kubectl_consolidate.catalog.aws.specs import is_region_name
    from kubectl_consolidate.catalog.azure.skus import is_azure_region
    from kubectl_consolidate.cli.progress import progress_line
    from kubectl_consolidate.report.catalog import RefreshReport
    from kubectl_consolidate.report.output import emit
    from kubectl_consolidate.sources.aws.refresh import refresh_aws
    from kubectl_consolidate.sources.azure.refresh import refresh_azure
    from kubectl_consolidate.sources.feeds import Feeds

    if mirror and source == "aws-api":
        raise UsageError("--mirror serves the public feeds, so it cannot go with --source aws-api")
    region = region or _region_of_cluster(options)
    on_azure = is_azure_region(region)
    if not (on_azure or is_region_name(region)):
        raise UsageError(f"--region takes a region such as eu-west-1 or westeurope, not {region!r}")
    if on_azure and source == "aws-api":
        raise UsageError(f"--source aws-api is for AWS, and {region} is not one of its regions")
    if skus and not on_azure:
        raise UsageError(f"--skus is for Azure, and {region} is a region of AWS")
    with progress_line() as progress:
        feeds, now = Feeds(progress, mirror), time.time()
        saved = refresh_azure(region, skus, now, feeds) if on_azure else refresh_aws(region, source, now, feeds)
    report = RefreshReport(saved)
    emit(options.output, document=report.document, text=report.show, names=[region])


def _region_of_cluster(options: Options) -> str:
    """Return the region of the cluster's provider. Its name tells the cloud."""
    from kubectl_consolidate.catalog.azure.provider import azure_region_of
    from kubectl_consolidate.cli.loading import load

    inputs = load(options)
    names = [*(region.name for region in inputs.pricing.regions), azure_region_of(inputs.snapshot)]
    if name := next(filter(None, names), ""):
        return name
    raise ConsolidateError("the cluster shows no region; give one with --region")
