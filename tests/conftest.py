import functools
import gc
import os
from collections import Counter
from pathlib import Path

import pytest

from kubectl_consolidate.cli import loading
from kubectl_consolidate.sources import prices
from kubectl_consolidate.value import replace

# They start a real control plane, or install the package.
SLOW_FOLDERS = [Path(__file__).parent / name for name in ("e2e", "install")]

# The program turns the collector off. Tests cannot, but need not run it so often.
gc.set_threshold(100_000, 20, 20)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    cases_seen = Counter()
    for item in items:
        if item.path.parent in SLOW_FOLDERS:
            item.add_marker("slow")
        elif sampled := item.get_closest_marker("slow_but_one_in"):
            if cases_seen[item.function] % sampled.args[0]:
                item.add_marker("slow")
            cases_seen[item.function] += 1


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")


@pytest.fixture(autouse=True, scope="session")
def no_user_cache(tmp_path_factory):
    """Prices that `catalog refresh` left on this machine must not reach a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def shared_prices():
    """Runs with the same scrape parse it once, and share the instance types resolved from it."""
    parse, load = functools.lru_cache(8)(prices.parse_scrape), loading.load_pricing
    recent = []

    def load_with_shared_caches(*args, **kwargs):
        pricing = load(*args, **kwargs)
        for earlier in recent:
            if earlier.metrics is pricing.metrics and replace(pricing, caches=earlier.caches) == earlier:
                return earlier
        recent[:] = [pricing, *recent[:5]]
        return pricing

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prices, "parse_scrape", lambda lines: parse(tuple(lines)))
        patch.setattr(loading, "load_pricing", load_with_shared_caches)
        yield
