"""Reads the files of `--commitments`, or else what a snapshot kept of them."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from kubectl_consolidate.catalog.aws.specs import Ec2Region
from kubectl_consolidate.catalog.commitments import Commitments, ReservedInstances, SavingsPlan
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.findings.warnings.commitments import (
    CommitmentsLeftOut,
    NoCommitmentsListed,
    ReservationCostUnknown,
)
from kubectl_consolidate.sources.commitments.aws_cli import AwsReplies, why_not_in_force
from kubectl_consolidate.sources.commitments.file_format import parse_commitments
from kubectl_consolidate.sources.files.json_stream import JsonDocuments
from kubectl_consolidate.sources.files.text import errors_named, whole_text
from kubectl_consolidate.sources.files.yaml_documents import yaml_documents
from kubectl_consolidate.sources.parse.values import Raw

MAX_MIB = 64
# Each is applied for every change that is priced.
MOST_COMMITMENTS = 1000
_OWN_FIELDS = ("kind", "apiVersion", "reservedInstances", "usageElsewhere")


def with_commitments(pricing: PricingData, paths: Sequence[str], saved: Raw | None, now: float) -> PricingData:
    """Return the prices with the commitments that are in force, and with a warning for each that is not."""
    region = pricing.region(Ec2Region)
    currency = pricing.source.currency
    replies = AwsReplies(region.name if region else "", currency, region.on_demand if region else {})
    written: list[Commitments] = []
    warnings: list[Caveat] = []
    for path in {os.path.realpath(path): path for path in paths}.values():
        with whole_text(path, limit_mib=MAX_MIB) as text:
            for document in _documents(text):
                if _is_own(document):
                    written.append(parse_commitments(document, currency))
                elif not replies.add(document):
                    warnings.append(NoCommitmentsListed(path))
    with errors_named("--commitments" if paths else "the snapshot's commitments"):
        if not paths:
            written.append(parse_commitments(saved or {}, currency))
        given = [*(each for part in written for each in part.each), *replies.commitments(now)]
        if len(given) > MOST_COMMITMENTS:
            raise ValueError(f"more than the limit of {MOST_COMMITMENTS:,} commitments")
    # Plans come first, as they do in a snapshot, so that a replay gives the same bytes.
    given.sort(key=lambda each: not isinstance(each, SavingsPlan))
    in_force = tuple(each for each in given if not why_not_in_force(each, now))
    expired = [(each.name, cause) for each in given if (cause := why_not_in_force(each, now))]
    warnings += _left_out([*expired, *replies.left_out])
    if unpriced := [each.name for each in in_force if isinstance(each, ReservedInstances) and each.hourly is None]:
        warnings.append(ReservationCostUnknown(tuple(dict.fromkeys(unpriced))))
    if not given and not warnings:
        warnings += map(NoCommitmentsListed, paths)
    commitments = Commitments(in_force, sum(part.usage_elsewhere for part in written)) if in_force else None
    return replace(pricing, commitments=commitments, warnings=(*pricing.warnings, *warnings))


def _documents(text: str) -> list[Raw]:
    is_json = text.lstrip().startswith("{")
    documents = list(JsonDocuments(text, lambda _size: "").each(_refuse_items) if is_json else yaml_documents(text))
    if not documents:
        raise ValueError("it is empty")
    if not all(isinstance(each, dict) for each in documents):
        raise ValueError("it is not a JSON or YAML object; run the AWS CLI with --output json and without --query")
    return documents


def _refuse_items(_head: Raw, _items: Iterator[Any]) -> None:
    raise ValueError("it is a list of objects, not commitments; a dump goes with -f")


def _is_own(document: Raw) -> bool:
    """AWS has `savingsPlans` too, but never with an `hourly`."""
    plans = document.get("savingsPlans")
    has_own_plan = isinstance(plans, list) and any(isinstance(each, dict) and "hourly" in each for each in plans)
    return has_own_plan or any(key in document for key in _OWN_FIELDS)


def _left_out(causes: Sequence[tuple[str, str]]) -> Iterator[Caveat]:
    names: defaultdict[str, list[str]] = defaultdict(list)
    for name, cause in dict.fromkeys(causes):
        names[cause].append(name)
    return (CommitmentsLeftOut(tuple(each), cause) for cause, each in names.items())
