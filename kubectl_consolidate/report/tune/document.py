"""The JSON of `tune`."""

from kubectl_consolidate.advice.picks import PricedFix
from kubectl_consolidate.advice.tuner import PricedOption
from kubectl_consolidate.advice.wording import FixWriter, word_in_order
from kubectl_consolidate.analysis.tune import TuneReport
from kubectl_consolidate.report.context import Context, Json
from kubectl_consolidate.report.plan.document import priced_json
from kubectl_consolidate.report.ranges import money_range_json
from kubectl_consolidate.report.tune.phrases import check_first
from kubectl_consolidate.value import asdict


def tuning_json(report: TuneReport, writer: FixWriter, context: Context) -> Json:
    totals = {"together": report.tuned.together, "manifest": report.tuned.of_pools}
    return {
        **context.header("Tuning"),
        "nodeCount": report.nodes,
        **({"finalPrice": money_range_json(report.settled.final_price, context)} if report.is_priced else {}),
        "maxRisk": report.max_risk.word,
        "items": [_item(each, writer, context) for each in report.options],
        **{name: _priced(fix, writer, context) for name, fix in totals.items() if fix},
        "overuse": [{**asdict(each), "workload": str(each.workload)} for each in report.overuses],
    }


def _priced(fix: PricedFix, writer: FixWriter, context: Context) -> Json:
    return priced_json(fix, word_in_order(writer, fix.changes, fix.risk.impact), context)


def _item(priced: PricedOption, writer: FixWriter, context: Context) -> Json:
    option, newcomers = priced.option, priced.newcomers
    fields = {
        "object": f"NodePool/{option.pool}",
        "option": option.name,
        "title": option.title,
        "status": priced.status,
        "reason": priced.reason,
        "calms": option.calms,
        "checkFirst": "" if option.calms else check_first(priced, writer),
        "note": option.note,
        "evictionsSpared": priced.spared and asdict(priced.spared),
        "newcomers": newcomers
        and [
            {"workload": str(ref), **({"fragile": newcomers.fragile[ref]} if ref in newcomers.fragile else {})}
            for ref in newcomers.workloads
        ],
        "images": newcomers and option.name == "arm64" and list(newcomers.images),
    }
    present = {key: value for key, value in fields.items() if value}
    return present | (_priced(priced.fix, writer, context) if priced.fix else {})
