"""`catalog` and `catalog refresh`."""

import time

from kubectl_consolidate.analysis.catalog import list_catalog
from kubectl_consolidate.catalog.aws.provider import with_default_pool
from kubectl_consolidate.catalog.aws.region import is_region_name
from kubectl_consolidate.cli.loading import Inputs, load, parse_now
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.reporting import progress_line
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.report.catalog import CatalogReport, RefreshReport
from kubectl_consolidate.report.output import emit
from kubectl_consolidate.report.terminal import warn
from kubectl_consolidate.sources.catalog.loading import load_aws_pricing
from kubectl_consolidate.sources.catalog.regions import azure_region_of, cloud_of
from kubectl_consolidate.sources.prices import read_scrape
from kubectl_consolidate.text.phrases import refresh_command


def run(options: Options, region: str | None) -> None:
    if region is not None and not is_region_name(region):
        raise UsageError(f"--region takes an AWS region such as eu-west-1, not {region!r}")
    if region and (options.pools or options.files or options.catalog):
        raise UsageError("--region reads no cluster, so it cannot go with --nodepool, -f or --catalog")
    if options.what_ifs:
        raise UsageError("--what-if does not apply to catalog")
    inputs = _region_alone(options, region) if region else load(options)
    listing = list_catalog(inputs.snapshot, inputs.pricing, options.pools)
    report = CatalogReport(listing, options.output.discount, has_cluster=not region)
    for warning in report.warnings:
        warn(warning)
    names = [each.instance_type.name for each in listing.types]
    emit(options.output, document=report.document, text=report.show, names=names)


def _region_alone(options: Options, region: str) -> Inputs:
    now = parse_now(options.now) or time.time()
    pricing = load_aws_pricing(region, read_scrape(options.prices) if options.prices else None)
    snapshot = with_default_pool(Snapshot(now, warnings=pricing.warnings), pricing)
    if not snapshot.pools:
        raise ConsolidateError(f"the embedded catalog lacks {region}; run '{refresh_command(region)}'")
    return Inputs(snapshot, pricing)


def refresh(options: Options, region: str | None, source: str | None, mirror: str | None, skus: str | None) -> None:
    from kubectl_consolidate.sources.catalog.aws_refresh import refresh_aws
    from kubectl_consolidate.sources.catalog.azure_refresh import refresh_azure
    from kubectl_consolidate.sources.catalog.feeds import Feeds

    if mirror and source == "aws-api":
        raise UsageError("--mirror serves the public feeds, so it cannot go with --source aws-api")
    region = region or _region_of_cluster(options)
    on_azure = cloud_of(region) == "azure"
    if not cloud_of(region):
        raise UsageError(f"--region takes a region such as eu-west-1 or westeurope, not {region!r}")
    if on_azure and source == "aws-api":
        raise UsageError(f"--source aws-api is for AWS, and {region} is not one of its regions")
    if skus and not on_azure:
        raise UsageError(f"--skus is for Azure, and {region} is a region of AWS")
    with progress_line() as progress:
        feeds, now = Feeds(progress, mirror or ""), time.time()
        saved = refresh_azure(region, skus, now, feeds) if on_azure else refresh_aws(region, source, now, feeds)
    report = RefreshReport(saved)
    emit(options.output, document=report.document, text=report.show, names=[region])


def _region_of_cluster(options: Options) -> str:
    """Return the region of the cluster's provider. Its name tells the cloud."""
    inputs = load(options)
    region = inputs.pricing.region
    if name := (region and region.name) or azure_region_of(inputs.snapshot):
        return name
    raise ConsolidateError("the cluster shows no region; give one with --region")
