"""A plan's many evictions for little money, and how to calm them: in words, on the screen and as JSON."""

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.plan.excess import LowValueMoves
from kubectl_consolidate.report.calming import Advice, advice_on, calming_json, is_a_saving, show_advice
from kubectl_consolidate.report.context import Context, Json
from kubectl_consolidate.report.history.phrases import rough, signs_of_excess
from kubectl_consolidate.report.terminal import Screen
from kubectl_consolidate.text.phrases import counted
from kubectl_consolidate.text.units import plural


def describe_excess(excess: LowValueMoves, context: Context) -> str:
    gain = f"only {context.monthly(excess.savings)}" if is_a_saving(excess.savings, context) else "nothing"
    moves = counted(excess.moves, "move", "evicts", "evict")
    sentences = [f"In this plan, {moves} {plural(excess.evictions, 'pod')} to save {gain}."]
    if recent := excess.recent:
        period = rough(context.now - recent.items[0].removal.decided_at)
        sentences.append(f"Karpenter has already made {plural(recent.total.moves, 'move')} in the last {period}.")
        sentences += signs_of_excess(recent, context)
    return " ".join(sentences)


def calming_advice(excess: LowValueMoves, fixes: FixWriter, context: Context) -> list[Advice]:
    """Pacing evictions holds none back, so it comes last."""
    advice = advice_on(excess.offers, fixes, context, past=False) + advice_on(excess.past_offers, fixes, context)
    return sorted(advice, key=lambda each: (each.offer.effect == "paces", not each.wording.command))


def show_excess(screen: Screen, excess: LowValueMoves, fixes: FixWriter, context: Context, *, commands: bool) -> None:
    screen.blank()
    screen.text(describe_excess(excess, context))
    show_advice(screen, calming_advice(excess, fixes, context), commands=commands)


def excess_json(excess: LowValueMoves, fixes: FixWriter, context: Context) -> list[Json]:
    return [
        {**calming_json(each.offer, each.wording, context), "weighedOn": "history" if each.past else "plan"}
        for each in calming_advice(excess, fixes, context)
    ]
