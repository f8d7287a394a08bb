"""Reads the files of `--commitments`, or else what a snapshot kept of them."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import fsum

from kubectl_consolidate.catalog.aws.specs import Ec2Region
from kubectl_consolidate.catalog.commitments import Commitment, Commitments, ReservedInstances, SavingsPlan
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.caveats import Caveat, Notice
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.sources.commitments.aws_cli import AwsReplies, why_not_in_force
from kubectl_consolidate.sources.commitments.file_format import parse_commitments
from kubectl_consolidate.sources.files.json_stream import json_documents
from kubectl_consolidate.sources.files.text import errors_named, whole_text
from kubectl_consolidate.sources.files.yaml_documents import yaml_documents
from kubectl_consolidate.sources.parse.values import Raw
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.value import replace

MAX_MIB = 64
# Each is applied for every change that is priced.
MOST_COMMITMENTS = 1000
_OWN_FIELDS = ("kind", "apiVersion", "reservedInstances", "usageElsewhere")
_USAGE_ELSEWHERE_UNKNOWN = Notice(
    "This cluster alone does not use up the Savings Plans, so savings may be larger than shown.",
    "If other machines use them, give usageElsewhere, or the output of `aws ce get-savings-plans-utilization` and "
    "`get-savings-plans-coverage`.",
)


def with_commitments(pricing: PricingData, paths: Sequence[str], saved: Raw | None, snapshot: Snapshot) -> PricingData:
    """Return the prices with the commitments that are in force, and with a warning for each that is not."""
    region = pricing.region(Ec2Region)
    currency, now = pricing.source.currency, snapshot.now
    replies = AwsReplies(region.name if region else "", currency, region.on_demand if region else {})
    written, warnings = _read(paths, replies, currency)
    with errors_named("--commitments" if paths else "the snapshot's commitments"):
        if not paths:
            written.append(parse_commitments(saved or {}, currency))
        given = [each for part in written for each in part.each]
        given += replies.commitments(now, has_own_plans=any(isinstance(each, SavingsPlan) for each in given))
        if len(given) > MOST_COMMITMENTS:
            raise ValueError(f"more than the limit of {MOST_COMMITMENTS:,} commitments")
    # Plans come first, as they do in a snapshot, so that a replay gives the same bytes.
    given.sort(key=lambda each: not isinstance(each, SavingsPlan))
    in_force = tuple(each for each in given if not why_not_in_force(each, now))
    expired = [(each.name, cause) for each in given if (cause := why_not_in_force(each, now))]
    warnings += _left_out([*expired, *replies.left_out])
    if unpriced := [each.name for each in in_force if isinstance(each, ReservedInstances) and each.hourly is None]:
        names = listed(list(dict.fromkeys(unpriced)))
        warnings.append(
            Notice(f"Totals lack the cost of the {names}. Savings do not depend on it.", "Give its `hourly`.")
        )
    if not given and not warnings:
        warnings += map(_lists_nothing, paths)
    stated = [part.usage_elsewhere for part in written if part.usage_elsewhere is not None]
    elsewhere = fsum(stated) if stated else None
    plans = [each for each in in_force if isinstance(each, SavingsPlan)]
    if plans and elsewhere is None:
        own = _usage_for_plans(in_force, pricing, snapshot)
        if replies.explorer.usage is not None:
            elsewhere = max(replies.explorer.usage - own, 0.0)
        elif own < fsum(each.hourly / (1 - each.discount / 100) for each in plans):
            warnings.append(_USAGE_ELSEWHERE_UNKNOWN)
    commitments = Commitments(in_force, elsewhere) if in_force else None
    return replace(pricing, commitments=commitments, warnings=(*pricing.warnings, *warnings))


def _usage_for_plans(commitments: Sequence[Commitment], pricing: PricingData, snapshot: Snapshot) -> float:
    """Return the list price of the cluster's on-demand nodes, less what reservations cover."""
    reservations = Commitments(tuple(each for each in commitments if isinstance(each, ReservedInstances)))
    bill = Engine(snapshot, replace(pricing, commitments=reservations)).bill
    return bill.uncovered if bill else 0.0


def _read(paths: Sequence[str], replies: AwsReplies, currency: str) -> tuple[list[Commitments], list[Caveat]]:
    """Return what is in our own format, and a warning for each empty reply. `replies` takes the others."""
    written: list[Commitments] = []
    warnings: list[Caveat] = []
    for path in {os.path.realpath(path): path for path in paths}.values():
        with whole_text(path, limit_mib=MAX_MIB) as text:
            for document in _documents(text):
                if _is_own(document):
                    written.append(parse_commitments(document, currency))
                elif not replies.add(document):
                    warnings.append(_lists_nothing(path))
    return written, warnings


def _documents(text: str) -> list[Raw]:
    is_json = text.lstrip().startswith("{")
    documents = list(json_documents(text) if is_json else yaml_documents(text))
    if not documents:
        raise ValueError("it is empty")
    if not all(isinstance(each, dict) for each in documents):
        raise ValueError("it is not a JSON or YAML object; run the AWS CLI with --output json and without --query")
    if is_json and any(isinstance(each.get("items"), list) for each in documents):
        raise ValueError("it is a list of objects, not commitments; a dump goes with -f")
    return documents


def _is_own(document: Raw) -> bool:
    """AWS has `savingsPlans` too, but never with an `hourly`."""
    plans = document.get("savingsPlans")
    has_own_plan = isinstance(plans, list) and any(isinstance(each, dict) and "hourly" in each for each in plans)
    return has_own_plan or any(key in document for key in _OWN_FIELDS)


def _left_out(causes: Sequence[tuple[str, str]]) -> Iterator[Caveat]:
    names: defaultdict[str, list[str]] = defaultdict(list)
    for name, cause in dict.fromkeys(causes):
        names[cause].append(name)
    return (Notice(f"The bill leaves out the {listed(each)}: {cause}.") for cause, each in names.items())


def _lists_nothing(path: str) -> Caveat:
    return Notice(
        f"{path} lists no commitment.", "AWS lists only the caller's own: ask in the account that bought them."
    )
