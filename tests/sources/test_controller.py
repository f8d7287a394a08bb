"""Karpenter's version and settings."""

import pytest

from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.sources.controller import corrected, with_overrides
from tests.support import objects as o
from tests.support.objects import snapshot


def controller(*, labels=None, **container):
    deployment = o.karpenter(patch={"metadata": {"labels": labels or {}}})
    deployment["spec"]["template"]["spec"]["containers"][0].update(container)
    return deployment


@pytest.mark.parametrize(
    ("image", "labels", "version"),
    [
        ("public.ecr.aws/karpenter/controller:1.8.2@sha256:abc", {"app.kubernetes.io/version": "1.7.0"}, (1, 8, 2)),
        ("mirror:5000/karpenter:v1.3.3-fips", {}, (1, 3, 3)),
        ("mirror:5000/karpenter@sha256:abc", {"app.kubernetes.io/version": "1.7.0"}, (1, 7, 0)),
        ("karpenter:latest", {"helm.sh/chart": "karpenter-1.6.4"}, (1, 6, 4)),
        ("karpenter:latest", {}, None),
    ],
)
def test_the_version_is_the_image_tag_or_else_the_charts(image, labels, version):
    assert snapshot(controller(image=image, labels=labels)).settings.version == version


def test_a_renamed_chart_is_known_by_its_environment():
    renamed = controller(labels={"app.kubernetes.io/name": "autoscaler"})
    assert snapshot(o.deployment("api"), renamed).settings.deployment.name == "karpenter"


def test_a_deployment_that_runs_beats_one_scaled_to_zero():
    idle = o.karpenter("1.2.0", namespace="a", patch={"spec": {"replicas": 0}})
    assert snapshot(idle, o.karpenter("1.9.0", namespace="b")).settings.version == (1, 9, 0)


def test_a_flag_beats_its_variable_and_the_last_duplicate_wins():
    pairs = [("RESERVED_ENIS", "1"), ("RESERVED_ENIS", "2"), ("PREFERENCE_POLICY", "Respect")]
    pairs += [("VM_MEMORY_OVERHEAD_PERCENT", "0.06"), ("BATCH_MAX_DURATION", "1m"), ("MIN_VALUES_POLICY", "BestEffort")]
    flags = ["--preference-policy", "Ignore", "-feature-gates=NodeOverlay=true, X=false", "--ignore-dra-requests=false"]
    settings = snapshot(controller(env=[{"name": n, "value": v} for n, v in pairs], args=flags)).settings
    assert (settings.reserved_enis, settings.vm_memory_overhead, settings.batch_max_duration) == (2, 0.06, 60)
    assert settings.ignores_preferences and settings.best_effort_min_values and not settings.ignores_dra_requests
    assert settings.gates == {"NodeOverlay": True, "X": False}
    assert settings.set_by_flag == {"PREFERENCE_POLICY", "FEATURE_GATES", "IGNORE_DRA_REQUESTS"}


HIDDEN = {"valueFrom": {"configMapKeyRef": {"name": "settings", "key": "x"}}}


@pytest.mark.parametrize(
    ("cluster", "warning"),
    [
        (controller(env=[{"name": "FEATURE_GATES", **HIDDEN}]), "FEATURE_GATES is set outside its Deployment"),
        (controller(args=["--reserved-enis=$(ENIS)"]), "RESERVED_ENIS is set outside its Deployment"),
        (controller(envFrom=[{"configMapRef": {"name": "settings"}}]), "uses envFrom"),
        (o.karpenter(env={"VM_MEMORY_OVERHEAD_PERCENT": "7.5"}), "VM_MEMORY_OVERHEAD_PERCENT is not valid"),
        (o.karpenter("1.99.0"), "Karpenter 1.99.0 is newer than this plugin knows"),
        (controller(image="karpenter:latest"), "version was not detected"),
    ],
)
def test_what_is_assumed_is_said_once(cluster, warning):
    (said,) = snapshot(cluster).warnings
    assert warning in said.text


def test_without_the_deployment_the_warnings_name_the_verdicts_at_risk_and_the_flags():
    unknown = snapshot(o.nodepool())
    version, settings = unknown.warnings
    assert version.text.endswith("any verdict could be wrong. Give it with --karpenter-version.")
    assert "verdicts on spot or reserved nodes" in settings.text
    assert "--feature-gates (such as SpotToSpotConsolidation=true)" in settings.hint
    assert corrected(unknown, version="1.8").warnings == (settings,)
    (left,) = corrected(unknown, version="1.8", gates="NodeOverlay=false").warnings
    assert "--feature-gates" not in left.text
    assert left.text.endswith("--preference-policy, --min-values-policy or --vm-memory-overhead-percent.")


def test_an_unrelated_hidden_variable_needs_no_warning():
    assert snapshot(controller(env=[{"name": "MEMORY_LIMIT", **HIDDEN}])).warnings == ()


def test_flags_correct_the_settings_and_answer_their_warnings():
    unknown = snapshot(controller(image="karpenter:latest", env=[{"name": "FEATURE_GATES", **HIDDEN}]))
    known = corrected(unknown, version="v1.8", gates="spottospotconsolidation=True", running=(1, 9, 0))
    assert (known.settings.version, known.settings.gates) == ((1, 8, 0), {"SpotToSpotConsolidation": True})
    assert (len(unknown.warnings), known.warnings) == (2, ())
    assert corrected(unknown, running=(1, 9, 0)).settings.version == (1, 9, 0)


@pytest.mark.parametrize(
    "flags", [{"version": "latest"}, {"version": "0.37.0"}, {"gates": "NodeOverlay"}, {"gates": "SpotToSpot=true"}]
)
def test_a_mistyped_flag_is_a_usage_error(flags):
    with pytest.raises(UsageError):
        with_overrides(Settings(), **flags)
