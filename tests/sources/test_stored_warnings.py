import json
from pathlib import Path

import pytest

from kubectl_consolidate.cli.loading import load
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings import warnings as stored_as
from kubectl_consolidate.sources.snapshot.stored import STORED_TYPES, warning_from_json, warning_to_json
from tests.support.options import options_of

TESTS = Path(__file__).parents[1]
EXAMPLES = (
    stored_as.VersionNotDetected(),
    stored_as.VersionTooNew(version="1.99.0"),
    stored_as.VersionTooOld(version="0.37.0"),
    stored_as.DeploymentNotRead(gates_given=False),
    stored_as.SettingHidden(variable="RESERVED_ENIS"),
    stored_as.SettingInvalid(variable="RESERVED_ENIS"),
    stored_as.EnvFromNotRead(),
    stored_as.KindsMissing(kinds=("NodeClaim",), affects_nodes=True),
    stored_as.OneNamespaceOnly(),
    stored_as.FilesSkipped(paths=("a.json", "b.json")),
    stored_as.EventsTrimmed(kept=250_000),
    stored_as.WarningsRedacted(count=1, unreadable_kinds=("Event", "Lease")),
    stored_as.PermissionsMissing(kinds=("Event", "Job"), permissions=("list events", "list jobs.batch")),
    stored_as.KindNotRead(kind="Event", cause="it timed out"),
    stored_as.TooManyEvents(limit=250_000),
    stored_as.ControllerNotRunning(deployment="Deployment/kube-system/karpenter"),
    stored_as.ControllerPodsNotRead(cause="it timed out"),
    stored_as.MetricsNotRead(pod="kube-system/karpenter-0", causes=("API proxy: timed out", "port-forward: timed out")),
    stored_as.FieldsNotCaptured(paths=("CapacityBuffer", "PodSpec.overhead")),
    stored_as.UnknownWarning(stored_text="Something else."),
    stored_as.SettingsUnknown(variables=("NEW_POLICY",)),
    stored_as.SettingValueUnknown(variable="PREFERENCE_POLICY", value="Sometimes"),
    stored_as.PodsMissing(pods=9, workloads=2, is_certain=True),
    stored_as.PodsAddUp(workloads=3),
    stored_as.NamespacesEmpty(namespaces=2),
    stored_as.TwoNamespacesOnly(),
    stored_as.PdbsOfOneNamespace(pdbs=12),
    stored_as.PdbsMissing(names=("shop/api",)),
    stored_as.ObjectsMissing(kind="Node", count=4),
    stored_as.FieldStripped(kind="Pod", path="status.phase"),
    stored_as.PrometheusNotFound(),
    stored_as.PrometheusNotRead(service="monitoring/prometheus", cause="it answered 500"),
    stored_as.UsagePartlyRead(missed=1, namespaces=3, cause="it answered 500"),
    stored_as.UsageHistoryShort(seconds=7200),
    stored_as.LogNotRead(source="Karpenter", cause="it timed out"),
)


def replayed(tmp_path, version, warnings, **flags):
    path = tmp_path / "snapshot.json"
    sample = json.loads((TESTS / f"samples/snapshot-v{version}.json").read_text())
    path.write_text(json.dumps({**sample, "warnings": warnings}))
    return load(options_of(files=(str(path),), **flags)).snapshot.warnings


def test_every_type_that_can_be_stored_is_read_back():
    assert {type(warning) for warning in EXAMPLES} == set(STORED_TYPES.values())
    for warning in EXAMPLES:
        assert warning_from_json(json.loads(json.dumps(warning_to_json(warning)))) == warning
        assert warning.brief.endswith((".", "?"))  # No type checker reads its templates.


def test_format_1_keeps_the_text_of_its_warnings_but_for_what_a_replay_works_out(tmp_path):
    assumed = ["Karpenter's version was not detected, so the rules of 1.14.1 are used.", "Karpenter 1.99.0 is newer."]
    kept = ["Karpenter's setting RESERVED_ENIS is not valid, so its default is assumed.", "Something else."]
    warnings = replayed(tmp_path, 1, assumed + kept, karpenter_version="1.8")
    assert [each.text for each in warnings if isinstance(each, stored_as.UnknownWarning)] == kept


@pytest.mark.parametrize(
    "stored",
    [
        {"type": "FromALaterRelease", "fields": {"count": 1}},
        {"type": "EventsTrimmed", "fields": {}},
        {"type": "EventsTrimmed", "fields": {"kept": "many"}},
    ],
)
def test_a_type_or_fields_that_are_not_known_load_as_the_text(tmp_path, stored):
    warning = replayed(tmp_path, 2, [{**stored, "text": "Its own words."}])[0]
    assert (warning.text, warning.is_public) == ("Its own words.", False)


def test_a_malformed_warning_is_named(tmp_path):
    with pytest.raises(ConsolidateError, match=r"warnings\[0\]: expected an object"):
        replayed(tmp_path, 2, ["A sentence."])


@pytest.mark.parametrize("version", [1, 2, 3])
def test_the_sample_of_each_format_keeps_its_pods_and_warning(version):
    snapshot = load(options_of(files=(str(TESTS / f"samples/snapshot-v{version}.json"),))).snapshot
    assert [pod.key for pod in snapshot.pods] == ["shop/api-5d9f-0"]
    assert [each.days for each in snapshot.usage.histories.values()] == ([14] if version >= 3 else [])
    assert snapshot.warnings[0].text == stored_as.PermissionsMissing(("Event",), ("list events",)).text
