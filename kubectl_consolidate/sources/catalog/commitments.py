"""Reads the files of `--commitments`, or else what a snapshot kept of them."""

import os
from collections.abc import Iterator, Sequence
from math import fsum
from typing import Literal

from kubectl_consolidate.catalog.bill import Amount, Commitment, Commitments, ReservedInstances, SavingsPlan
from kubectl_consolidate.catalog.forms import Form, checked
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.caveats import Caveat, Notice
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.sources.catalog.aws_commitments import AwsReplies, Currency, check_currency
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


class _CommitmentsDocument(Form, forbid_unknown_fields=True):
    """Our own format, which users write as YAML and snapshots store."""

    api_version: Literal["kubectl-consolidate/v1"] | None = None
    kind: Literal["Commitments"] | None = None
    currency: Currency = ""
    savings_plans: Sequence[SavingsPlan] = ()
    reserved_instances: Sequence[ReservedInstances] = ()
    usage_elsewhere: Amount | None = None


def with_commitments(pricing: PricingData, paths: Sequence[str], saved: Raw | None, snapshot: Snapshot) -> PricingData:
    """Return the prices with the commitments that are in force, and with a warning for each that is not."""
    replies, now = AwsReplies(pricing), snapshot.now
    written, warnings = _read(paths, replies, pricing.source.currency)
    with errors_named("--commitments" if paths else "the snapshot's commitments"):
        if not paths:
            written.append(_parse(saved or {}, pricing.source.currency))
        plans = [each for part in written for each in part.savings_plans]
        reservations = [each for part in written for each in part.reserved_instances]
        plans += replies.plans(now, has_own=bool(plans))
        given: list[Commitment] = [*plans, *reservations, *replies.reservations(now)]
        if len(given) > MOST_COMMITMENTS:
            raise ValueError(f"more than the limit of {MOST_COMMITMENTS:,} commitments")
        expired = [(each.name, cause) for each in given if (cause := each.why_not_in_force(now))]
    in_force = Commitments(tuple(each for each in given if not each.why_not_in_force(now)))
    warnings += _left_out([*expired, *replies.left_out])
    if unpriced := [each.name for each in in_force.reservations if each.hourly is None]:
        cost = f"Totals lack the cost of the {listed(list(dict.fromkeys(unpriced)))}. Savings do not depend on it."
        warnings.append(Notice(cost, "Give its `hourly`."))
    if not given and not warnings:
        warnings += map(_lists_nothing, paths)
    stated = [part.usage_elsewhere for part in written if part.usage_elsewhere is not None]
    elsewhere = fsum(stated) if stated else None
    if in_force.plans and elsewhere is None:
        own = _usage_for_plans(in_force, pricing, snapshot)
        if replies.usage is not None:
            elsewhere = max(replies.usage - own, 0.0)
        elif own < fsum(each.hourly / (1 - each.discount / 100) for each in in_force.plans):
            warnings.append(_USAGE_ELSEWHERE_UNKNOWN)
    commitments = replace(in_force, usage_elsewhere=elsewhere) if in_force.each else None
    return replace(pricing, commitments=commitments, warnings=(*pricing.warnings, *warnings))


def _usage_for_plans(commitments: Commitments, pricing: PricingData, snapshot: Snapshot) -> float:
    """Return the list price of the cluster's on-demand nodes, less what reservations cover."""
    bill = Engine(snapshot, replace(pricing, commitments=Commitments(tuple(commitments.reservations)))).bill
    return bill.uncovered if bill else 0.0


def _read(paths: Sequence[str], replies: AwsReplies, currency: str) -> tuple[list[_CommitmentsDocument], list[Caveat]]:
    """Return what is in our own format, and a warning for each empty reply. `replies` takes the others."""
    written = []
    warnings: list[Caveat] = []
    for path in {os.path.realpath(path): path for path in paths}.values():
        with whole_text(path, limit_mib=MAX_MIB) as text:
            for document in _documents(text):
                if _is_own(document):
                    written.append(_parse(document, currency))
                elif not replies.add(document):
                    warnings.append(_lists_nothing(path))
    return written, warnings


def _parse(raw: Raw, currency: str) -> _CommitmentsDocument:
    document = checked(raw, _CommitmentsDocument)
    check_currency(document.currency, currency)
    return document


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
    for cause, group in grouped(dict.fromkeys(causes), lambda each: each[1]).items():
        yield Notice(f"The bill leaves out the {listed([name for name, _ in group])}: {cause}.")


def _lists_nothing(path: str) -> Caveat:
    return Notice(
        f"{path} lists no commitment.", "AWS lists only the caller's own: ask in the account that bought them."
    )
