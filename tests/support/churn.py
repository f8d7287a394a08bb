"""The traces that pods leave behind, and the histories read from them. The node is called "a" unless told otherwise."""

from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.state import join_nodes
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.history.resets.history import Histories
from kubectl_consolidate.value import replace
from tests.support import objects as k


def at(seconds_ago):
    return format_time(k.NOW_SECONDS - seconds_ago)


def node(reset=None, name="a", **options):
    """`reset` is how many seconds ago its lastPodEventTime lies."""
    return k.managed_node(name, last_pod_event=None if reset is None else at(reset), consolidatable=False, **options)


def happened(about, reason, message, seconds_ago, **options):
    return k.event(about, reason, message, at=at(seconds_ago), component="test", **options)


def scheduled(pod, seconds_ago, on="a", **options):
    message = f"Successfully assigned default/{pod} to {on}"
    return happened(f"Pod/default/{pod}", "Scheduled", message, seconds_ago, **options)


def killed(pod, seconds_ago, on="a", **options):
    return happened(f"Pod/default/{pod}", "Killing", "Stopping container app", seconds_ago, host=on, **options)


def an_hour_of_events():
    return happened("Node/elsewhere", "NodeReady", "", 3600)


def job_name(cron_job, seconds_ago):
    return f"{cron_job}-{int(k.NOW_SECONDS - seconds_ago) // 60}"


def vanished_run(cron_job, started, runtime=15, on="a"):
    """The events of a CronJob's run whose pod and Job are gone."""
    job = job_name(cron_job, started)
    return [
        happened(f"Job/default/{job}", "SuccessfulCreate", f"Created pod: {job}-x7k2p", started),
        scheduled(f"{job}-x7k2p", started, on),
        happened(f"Job/default/{job}", "Completed", "Job completed", started - runtime - 1),
    ]


def surviving_run(cron_job, started, runtime=15, on="a"):
    job = k.job(job_name(cron_job, started), owner=f"CronJob/{cron_job}", finished=at(started - runtime - 1))
    name = f"{job['metadata']['name']}-x7k2p"
    return [job, k.pod(name, on, owner=job, created=at(started), finished=at(started - runtime))]


def replica(deployment, suffix, bound, on="a", **options):
    labels = {"pod-template-hash": "5d9f"}
    owner = f"ReplicaSet/{deployment}-5d9f"
    return k.pod(f"{deployment}-5d9f-{suffix}", on, owner=owner, labels=labels, created=at(bound), **options)


def state_of(snapshot, name="a"):
    return next(state for state in join_nodes(snapshot, rules_of(snapshot)) if state.name == name)


def history(*objects, name="a", recording=None):
    snapshot = replace(k.snapshot(*objects), recording=recording)
    return Histories(snapshot).of(state_of(snapshot, name))


def forecast(timer, *objects):
    snapshot = k.snapshot(*objects)
    return Histories(snapshot).forecast(state_of(snapshot), timer)


def told(reset):
    """A reset in a form that is easy to compare: "60s ago Deployment/default/api bound certain"."""
    words = [f"{k.NOW_SECONDS - reset.at:g}s ago", reset.owner or reset.cause, reset.transition]
    confidence = reset.cause != "unknown" and ("certain" if reset.certain else "likely")
    return " ".join(str(word) for word in (*words, confidence) if word)
