import pytest

from tests.support import objects as k
from tests.support.churn import an_hour_of_events, forecast, node, replica, surviving_run, vanished_run

MINUTE, HOUR = 60, 3600


def cron_node(schedule="*/15 * * * *", runtime=5, **options):
    """The CronJob's last two runs came to the node."""
    runs = [surviving_run("report", started, runtime) for started in (1800, 900)]
    return [node(reset=900 if runtime < 10 else 900 - runtime), k.cronjob("report", schedule, **options), runs]


def steady(every, count, last=30):
    times = [last + every * index for index in range(count)]
    return [node(reset=last), an_hour_of_events(), [replica("api", f"p{n}", n) for n in times]]


@pytest.mark.parametrize(
    ("timer", "outcome", "marked_for"),
    [(HOUR, "never", 0), (900, "never", 0), (875, "too-short", 25), (600, "too-short", 300), (590, "flaps", 310)],
)
def test_in_a_quiet_cluster_the_mark_must_last_until_karpenter_next_looks(timer, outcome, marked_for):
    found = forecast(timer, cron_node())
    assert (found.outcome, found.marked_for, found.longest_gap) == (outcome, marked_for, 15 * MINUTE)
    assert (found.workable_timer, list(map(str, found.culprits))) == (9 * MINUTE, ["CronJob/default/report"])


@pytest.mark.parametrize(("timer", "outcome"), [(856, "too-short"), (855, "flaps")])
def test_pods_that_bind_on_other_nodes_keep_karpenter_awake(timer, outcome):
    busy = [k.pod(f"web-{n}", "b", patch=bound(ago)) for n, ago in enumerate(range(10, 1900, 20))]
    found = forecast(timer, cron_node(), busy)
    assert (found.outcome, found.sleep, found.workable_timer) == (outcome, 20, 14 * MINUTE)


def bound(seconds_ago):
    return {"status": {"conditions": [k.condition("PodScheduled", since=k.ago(f"{seconds_ago}s"))]}}


def test_no_window_between_runs_of_every_minute_is_a_fix_in_a_quiet_cluster():
    found = forecast(35, cron_node("* * * * *"))
    assert (found.outcome, found.workable_timer, found.next_chance_at) == ("too-short", 0, None)


@pytest.mark.parametrize("timer", [0, None])
def test_churn_does_not_matter_without_a_timer(timer):
    assert not forecast(timer, cron_node()).recurring


def test_a_runs_end_and_its_clean_up_shorten_the_gap():
    assert forecast(HOUR, cron_node(runtime=120)).longest_gap == 780
    assert forecast(HOUR, cron_node(runtime=120, ttl=299)).longest_gap == 480


def test_two_cron_jobs_can_starve_a_node_that_neither_would_alone():
    other = [k.cronjob("audit", "30 * * * *"), surviving_run("audit", 1800, runtime=5)]
    assert forecast(45 * MINUTE, cron_node("@hourly")).outcome == "flaps"
    assert forecast(45 * MINUTE, cron_node("@hourly"), other).outcome == "never"


def test_a_schedule_for_office_hours_leaves_the_night_in_its_own_time_zone():
    found = forecast(HOUR, cron_node("*/15 8-16 * * 1-5", time_zone="Europe/Berlin"))
    assert (found.outcome, found.longest_gap) == ("flaps", (48 + 15.25) * HOUR)
    assert found.next_chance_at == k.NOW_SECONDS + 3.75 * HOUR  # 16:45 in Berlin, and an hour


def test_a_rare_schedule_is_followed_to_its_next_run():
    found = forecast(7 * 24 * HOUR, cron_node("@monthly"))
    assert (found.outcome, found.next_chance_at) == ("flaps", k.NOW_SECONDS + 7 * 24 * HOUR - 900)


def test_cron_jobs_that_swap_nodes_starve_a_node_however_young():
    ours = {240: "audit", 180: "audit", 120: "audit", 60: "billing"}
    runs = [surviving_run(name, started, runtime=5) for started, name in ours.items()]
    elsewhere = [vanished_run("audit", 60, on="b"), *(vanished_run("billing", at, on="b") for at in (120, 180, 240))]
    cron_jobs = [k.cronjob(name, "* * * * *") for name in ("audit", "billing")]
    found = forecast(2 * MINUTE, node(reset=60), cron_jobs, runs, elsewhere)
    assert (found.outcome, found.basis, found.longest_gap) == ("never", "schedule", 60)


@pytest.mark.parametrize(
    "cluster",
    [cron_node("@daily"), [node(reset=7 * HOUR), [replica("api", f"p{n}", (7 + 40 * n) * HOUR) for n in range(4)]]],
    ids=["a nightly run", "four pods in five days"],
)
def test_a_quiet_node_does_not_flap(cluster):
    assert forecast(MINUTE, cluster).outcome == "settles"


@pytest.mark.parametrize(
    "cluster",
    [
        pytest.param(cron_node(patch={"spec": {"suspend": True}}), id="the CronJob is suspended"),
        pytest.param([cron_node(), vanished_run("report", 300, on="b")], id="its pods also land elsewhere"),
        pytest.param(cron_node("0 0 30 2 *"), id="it never fires again"),
        pytest.param(cron_node("nonsense"), id="its schedule cannot be read"),
        pytest.param(steady(every=20, count=12), id="one drain or rollout"),
        pytest.param([steady(20, 3), [replica("api", f"p{n}", n) for n in (3000, 3020, 3040)]], id="two rollouts"),
        pytest.param(steady(every=200, count=12, last=1000), id="the churn has stopped"),
    ],
)
def test_nothing_is_forecast_without_a_pattern(cluster):
    assert forecast(HOUR, cluster).outcome == "settles"


def test_steady_churn_with_no_schedule_is_judged_by_its_gaps():
    found = forecast(10 * MINUTE, steady(every=240, count=12))
    assert (found.outcome, found.basis, found.longest_gap, found.workable_timer) == ("never", "observed", 240, 0)
    assert list(map(str, found.culprits)) == ["Deployment/default/api"]


def test_only_a_zero_timer_works_when_gaps_are_shorter_than_the_time_to_act():
    assert forecast(MINUTE, steady(every=20, count=40, last=5)).workable_timer == 0
