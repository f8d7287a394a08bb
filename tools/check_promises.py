"""Counts how many promised savings hold on the conformance cases: python -m tools.check_promises [PREFIX...]"""

import sys
from collections import Counter
from collections.abc import Sequence

from kubectl_consolidate.text.units import monthly
from tests.support.promises import all_prices, ask_with_all_prices, promises_in
from tests.support.situations import CONFORMANCE, case


def main(prefixes: Sequence[str]) -> int:
    made: Counter[str] = Counter()
    held: Counter[str] = Counter()
    for folder in sorted((CONFORMANCE / "cases").iterdir()):
        if not folder.name.startswith(tuple(prefixes) or ""):
            continue
        for promise in promises_in(case(folder.name), ask_with_all_prices, all_prices()):
            made[promise.kind] += 1
            held[promise.kind] += promise.holds
            if not promise.holds:
                figures = f"promised {monthly(promise.promised)}, saved {monthly(promise.saved)}"
                print(f"{folder.name} {promise.node} {promise.kind}: {figures}\n  {promise.commands}", flush=True)
    print("\n| Kind of fix | Held |\n|---|---|")
    for kind, count in made.most_common():
        print(f"| `{kind}` | {held[kind]:,} of {count:,} |")
    print(f"| All | {held.total():,} of {made.total():,} |")
    return int(held.total() < 0.99 * made.total())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
