"""Advice on how to calm consolidation, in words and as JSON."""

from collections.abc import Sequence

from kubectl_consolidate.advice.prevention import Calming
from kubectl_consolidate.advice.wording import FixWording, FixWriter
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.serialiser import Json, fix_fields
from kubectl_consolidate.report.terminal import Screen, Span
from kubectl_consolidate.report.why.fixes import show_fix_steps
from kubectl_consolidate.text.units import HOURS_PER_MONTH, plural
from kubectl_consolidate.value import Value


class Advice(Value):
    """An offer in words."""

    wording: FixWording
    text: str


def advice_on(offers: Sequence[Calming], fixes: FixWriter, context: Context, *, past: bool = True) -> list[Advice]:
    """Word the offers. `past` says whether they are weighed on moves already made."""
    worded = ((offer, fixes.word(offer.edit)) for offer in offers)
    return [Advice(each, _describe(offer, each, context, past=past)) for offer, each in worded]


def show_advice(screen: Screen, advice: Sequence[Advice], *, commands: bool = True) -> None:
    """Show the advice. Without `commands`, only the wide screen has them, as comments that are safe to paste."""
    if not advice:
        return
    if screen.wide:
        screen.line("To calm it, each weighed alone", style="bold")
        for each in advice:
            screen.text(each.text, hang=2)
            show_fix_steps(screen, each.wording, 4, commented=not commands)
        screen.blank()
        return
    first = advice[0]
    screen.text(Span("To calm it: ", "bold"), first.text)
    if commands:
        show_fix_steps(screen, first.wording, 2)
    if others := [each.wording.summary for each in advice if each.wording.kind != first.wording.kind]:
        more = f" -o wide has {len(advice) - 2} more." if len(advice) > 2 else ""
        screen.text(f"Or {others[0]}.{more}")


def is_a_saving(amount: Money, context: Context) -> bool:
    """Return whether it comes to a cent a month, so that it would not be shown as 0."""
    return round(context.paid(amount) * HOURS_PER_MONTH, 2) > 0


def _describe(offer: Calming, wording: FixWording, context: Context, *, past: bool) -> str:
    lead = f"{wording.summary[0].upper()}{wording.summary[1:]}."
    if offer.moves is None:
        return f"{lead} It refuses moves that save little; without their prices, how many is unknown."
    moves = f"{offer.moves:,} of the {plural(offer.out_of, 'move')}" if offer.out_of > 1 else "the move"
    if offer.effect == "paces":
        return f"{lead} In {moves}, its pods would {'have gone' if past else 'go'} one at a time, at no cost."
    evictions = f" ({plural(offer.evictions, 'eviction')})" if offer.evictions else ""
    if offer.gives_up is None:
        cost = "; what that gives up is unknown"
    elif not is_a_saving(offer.gives_up, context):
        cost = ", and given up no lasting saving" if past else ", and give up no saving"
    else:
        cost = (
            f", {'forgoing' if offer.effect == 'prevents' else 'putting off'} up to {context.monthly(offer.gives_up)}"
        )
        if offer.others:
            cost += f". That figure also covers {plural(offer.others, 'other move')} held back by the same setting"
    return f"{lead} It would {'have held' if past else 'hold'} back {moves}{evictions}{cost}."


def calming_fields(offer: Calming, fixes: FixWriter) -> Json:
    figures = {"heldBack": offer.moves, "evictions": offer.evictions, "savingsGivenUp": offer.gives_up}
    return {**fix_fields(fixes.word(offer.edit)), "effect": offer.effect, "outOf": offer.out_of, **figures}
