import pytest

from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.history.resets.history import Histories, ignoring_churn, parse_selection
from tests.support import objects as k
from tests.support.churn import node, replica, state_of, surviving_run, told


def ignoring(snapshot, text):
    return ignoring_churn(snapshot, parse_selection(text))


def starved(*others):
    runs = [surviving_run("report", started, runtime=5) for started in (1800, 900, 60)]
    return k.snapshot(k.basics(consolidate_after="30m"), node(reset=60), k.cronjob("report"), runs, others)


@pytest.mark.parametrize("spelling", ["CronJob", "cronjobs", "cj", "CronJob/default/report"])
def test_the_timer_goes_back_to_the_last_reset_by_anyone_else(spelling):
    changed = ignoring(starved(replica("api", "aaaaa", 5000)), spelling)
    state, histories = state_of(changed), Histories(changed)
    assert state.quiet_since == k.NOW_SECONDS - 5000
    assert state.claim.conditions["Consolidatable"].since == k.NOW_SECONDS - 3200
    assert list(map(told, histories.of(state).resets)) == ["5000s ago Deployment/default/api bound certain"]
    assert histories.forecast(state, 1800).outcome == "settles"


def test_a_change_that_the_ignored_workload_hid_now_counts():
    state = state_of(ignoring(starved(replica("api", "aaaaa", 55)), "CronJob"))
    assert (state.quiet_since, state.marked_consolidatable) == (k.NOW_SECONDS - 55, False)


def test_with_no_other_reset_the_timer_runs_from_initialization():
    state = state_of(ignoring(starved(), "CronJob"))
    assert (state.claim.last_pod_event_at, state.marked_consolidatable) == (None, True)


def test_ignored_workloads_add_up():
    changed = ignoring(ignoring(starved(replica("api", "aaaaa", 500)), "CronJob"), "Deployment")
    assert state_of(changed).marked_consolidatable


@pytest.mark.parametrize("other", ["Deployment", "CronJob/default/audit", "CronJob/shop/report"])
def test_a_timer_that_someone_else_reset_last_stays(other):
    assert ignoring(starved(), other).claims == starved().claims


@pytest.mark.parametrize("text", ["", "CronJob/report", "CronJob//report", "a/b/c/d"])
def test_a_malformed_selection_is_a_usage_error(text):
    with pytest.raises(UsageError, match="KIND/NAMESPACE/NAME"):
        ignoring(starved(), text)
