"""What `plan`'s sequence claims, beside what it saves when it is made today and played on seeds that it never saw.

python -m benchmarks.promises generated 5
python -m benchmarks.promises dump.json --prices metrics.txt --now 2026-09-15T12:00:00Z
"""

import argparse
import gc
import gzip
import json
from pathlib import Path
from statistics import fmean

from benchmarks.held_back import held_back
from kubectl_consolidate.advice.picks import SearchRequest
from kubectl_consolidate.advice.playbacks import Playbacks, result_of
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.analysis.plan.command import PlanRequest, analyze_plan
from kubectl_consolidate.analysis.scenario import Scenario
from kubectl_consolidate.playback.plan import Planner
from kubectl_consolidate.sources.catalog.loading import load_pricing
from kubectl_consolidate.sources.prices import read_scrape
from kubectl_consolidate.text.units import HOURS_PER_MONTH
from tests.support import objects

PRICES = Path(__file__).parents[1] / "tests" / "conformance" / "metrics.txt"
FIRST_UNSEEN_SEED = 1000


def claimed_and_real(scenario: Scenario, seeds: int) -> tuple[int, float, float]:
    """Return the number of changes, and what they are said to save and do save in a month."""
    report = analyze_plan(scenario, PlanRequest(search=SearchRequest(RiskLevel.AVAILABILITY))).report
    if not report.sequence:
        return 0, 0.0, 0.0
    unseen = range(FIRST_UNSEEN_SEED, FIRST_UNSEEN_SEED + seeds)
    planner = Planner(report.engine, report.churning)
    without = [result_of(planner.play(seed), keeps_cluster=False) for seed in unseen]
    playbacks = Playbacks(report.plan, report.snapshot, without, report.churning, map)
    changes = tuple(change for entry in report.sequence for change in entry.changes)
    pairs = zip(without, playbacks.replay(changes, unseen).results, strict=True)
    real = fmean(old.outcome.final_price.total - new.outcome.final_price.total for old, new in pairs)
    return len(report.sequence), report.sequence[-1].total.total * HOURS_PER_MONTH, real * HOURS_PER_MONTH


def scenario_of(items: list, prices: Path, now: str) -> Scenario:
    snapshot = objects.snapshot(items, now=now)
    return Scenario(snapshot, load_pricing(snapshot, read_scrape(str(prices))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cluster", help="a dump in JSON, or `generated`")
    parser.add_argument("count", nargs="?", type=int, default=5, help="of generated clusters")
    parser.add_argument("--first", type=int, default=1, help="the seed of the first generated cluster")
    parser.add_argument("--prices", type=Path, default=PRICES)
    parser.add_argument("--now", default=objects.NOW)
    parser.add_argument("--seeds", type=int, default=16)
    args = parser.parse_args()
    gc.set_threshold(1_000_000)
    if args.cluster == "generated":
        seeds = range(args.first, args.first + args.count)
        clusters = {f"seed {seed}": held_back(42 + seed % 5 * 5, seed) for seed in seeds}
    else:
        with (gzip.open if args.cluster.endswith(".gz") else open)(args.cluster, "rb") as file:
            clusters = {Path(args.cluster).name: json.load(file)["items"]}
    print(f"{'CLUSTER':24}{'CHANGES':>8}{'CLAIMED':>9}{'REAL':>9}{'SHARE':>7}")
    for name, items in clusters.items():
        changes, claimed, real = claimed_and_real(scenario_of(list(items), args.prices, args.now), args.seeds)
        share = f"{real / claimed:.0%}" if claimed else "-"
        print(f"{name:24}{changes:8}{claimed:9,.0f}{real:9,.0f}{share:>7}", flush=True)


if __name__ == "__main__":
    main()
