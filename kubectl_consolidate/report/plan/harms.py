"""What Karpenter will take down by itself, and what would prevent it."""

from kubectl_consolidate.advice.prevention import prevention_of
from kubectl_consolidate.advice.wording import FixWording, FixWriter, describe_impact
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.report.terminal import Screen
from kubectl_consolidate.value import Value


class ComingHarm(Value):
    workload: Ref
    text: str
    wording: FixWording | None  # of the edit that prevents it


def describe_harms(report: PlanReport) -> str:
    harms = report.harms
    clauses = describe_impact(harms, most=1, certain=report.harms_are_certain, name=lambda ref: ref.path)
    is_preventable = any(prevention_of(harm, report.snapshot) for harm in harms)
    more = "To prevent it, see -o wide." if is_preventable else "-o wide says why."
    return f"{'; '.join(clauses)}. {more}" if clauses else ""


def coming_harms(report: PlanReport, writer: FixWriter) -> list[ComingHarm]:
    found = []
    for harm in report.harms:
        (clause,) = describe_impact([harm], certain=report.harms_are_certain)
        prevention = prevention_of(harm, report.snapshot)
        wording = writer.word(prevention.edit) if prevention and prevention.edit else None
        advice = wording.summary if wording else prevention.advice if prevention else ""
        found.append(
            ComingHarm(
                harm.workload, f"{clause}, by {harm.cause}." + (f" To prevent it, {advice}." if advice else ""), wording
            )
        )
    return found


def show_harms(screen: Screen, report: PlanReport, writer: FixWriter) -> None:
    """The commands are commented out, since the figures that follow do not count on them."""
    screen.blank()
    screen.line("What Karpenter takes down by itself", style="bold")
    for harm in coming_harms(report, writer):
        screen.text(f"• {harm.text}", hang=2, style="warn")
        if harm.wording and harm.wording.command:
            screen.command(f"# {harm.wording.command}", indent=2)
