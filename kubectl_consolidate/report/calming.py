"""Advice on how to calm consolidation, in words and as JSON."""

from kubectl_consolidate.analysis.calming import Calming
from kubectl_consolidate.edits.wording import FixWording
from kubectl_consolidate.findings.units import plural
from kubectl_consolidate.report.context import Context, Json
from kubectl_consolidate.report.fix_json import fix_json


def describe_calming(offer: Calming, wording: FixWording, context: Context, *, past: bool = True) -> str:
    lead = f"{wording.summary[0].upper()}{wording.summary[1:]}."
    if offer.moves is None:
        return f"{lead} It refuses moves that save little; without their prices, how many is unknown."
    moves = f"{offer.moves:,} of the {plural(offer.out_of, 'move')}" if offer.out_of > 1 else "the move"
    if offer.effect == "paces":
        return f"{lead} In {moves}, its pods would {'have gone' if past else 'go'} one at a time, at no cost."
    evictions = f" ({plural(offer.evictions, 'eviction')})" if offer.evictions else ""
    if offer.gives_up is None:
        cost = "; what that gives up is unknown"
    elif offer.gives_up.total <= 0:
        cost = ", and given up no lasting saving" if past else ", and give up no saving"
    else:
        cost = (
            f", {'forgoing' if offer.effect == 'prevents' else 'putting off'} up to {context.monthly(offer.gives_up)}"
        )
    return f"{lead} It would {'have held' if past else 'hold'} back {moves}{evictions}{cost}."


def calming_json(offer: Calming, wording: FixWording, context: Context) -> Json:
    figures = {"heldBack": offer.moves, "evictions": offer.evictions, "savingsGivenUp": offer.gives_up}
    return {**fix_json(wording), "effect": offer.effect, "outOf": offer.out_of, **context.data(figures)}
