import json
from pathlib import Path

import pytest

from kubectl_consolidate.cli.loading import load
from kubectl_consolidate.cluster.rules import NEWEST_KNOWN
from kubectl_consolidate.cluster.settings import format_version
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.warnings import controller, files, live
from kubectl_consolidate.sources.snapshot.stored_warnings import STORED_TYPES, warning_from_json, warning_to_json
from kubectl_consolidate.sources.snapshot.v1_warnings import warning_from_v1
from tests.support.options import options_of

TESTS = Path(__file__).parents[1]
NO_DEPLOYMENT = "Karpenter's Deployment was not read, so its default settings are assumed."
GIVE_GATES = (
    " If it sets feature gates, verdicts on spot or reserved nodes, static pools, overlays and buffers could be "
    "wrong: give them, as in --feature-gates SpotToSpotConsolidation=true."
)
NO_FLAG = (
    " If it changes PREFERENCE_POLICY, MIN_VALUES_POLICY or VM_MEMORY_OVERHEAD_PERCENT, which have no flag here, "
    "any delete, replace or keep could be wrong."
)
NO_VERSION = (
    "Karpenter's version was not detected, so the rules of 1.14.1 are used. "
    "On another release any verdict could be wrong: give it with --karpenter-version."
)
NO_METRICS = (
    "Karpenter's own prices were not read from pod kube-system/karpenter-0 (API proxy: timed out; port-forward: "
    "timed out). A saved scrape can be given with --prices."
)
# Every warning that release 0.1.0 could store, in its words.
FORMAT_1 = {
    NO_VERSION: controller.VersionNotDetected(),
    "Karpenter 1.99.0 is newer than this plugin knows, so the rules of 1.14.1 are used.": controller.VersionTooNew(
        version="1.99.0"
    ),
    "Karpenter 0.37.0 is older than this plugin knows, so the rules of 1.0.0 are used.": controller.VersionTooOld(
        version="0.37.0"
    ),
    NO_DEPLOYMENT + GIVE_GATES + NO_FLAG: controller.DeploymentNotRead(gates_given=False),
    NO_DEPLOYMENT + NO_FLAG: controller.DeploymentNotRead(gates_given=True),
    "Karpenter's RESERVED_ENIS is set outside its Deployment, so the default is assumed.": controller.SettingHidden(
        variable="RESERVED_ENIS"
    ),
    "Karpenter's setting RESERVED_ENIS is not valid, so its default is assumed.": controller.SettingInvalid(
        variable="RESERVED_ENIS"
    ),
    "Karpenter's Deployment uses envFrom, which is not read. "
    "Settings made there are not applied.": controller.EnvFromNotRead(),
    "The input has no Node, NodePool or Pod objects, so the cluster is taken to have none.": files.KindsMissing(
        kinds=("Node", "NodePool", "Pod"), affects_nodes=False
    ),
    "The input has no NodeClaim objects, so the cluster is taken to have none. "
    "Without NodeClaims every node looks unmanaged.": files.KindsMissing(kinds=("NodeClaim",), affects_nodes=True),
    "The input's pods and workloads are all in one namespace. If it was saved without -A, nodes look emptier than "
    "they are and any verdict could be wrong.": files.OneNamespaceOnly(),
    "Skipped, as not Kubernetes objects: a.json, b.json": files.FilesSkipped(paths=("a.json", "b.json")),
    "Only 250,000 events were kept: Karpenter's own, then the newest.": files.EventsTrimmed(kept=250_000),
    "Redaction left out 2 of the warnings given when this was captured.": files.WarningsRedacted(
        count=2, unreadable_kinds=()
    ),
    "Redaction left out 1 of the warnings given when this was captured. "
    "Not readable: Event, Lease.": files.WarningsRedacted(count=1, unreadable_kinds=("Event", "Lease")),
    "Not checked: Event, Job. Missing permission: list events, list jobs.batch.": live.PermissionsMissing(
        kinds=("Event", "Job"), permissions=("list events", "list jobs.batch")
    ),
    "Not checked: Event, because it timed out.": live.KindNotRead(kind="Event", cause="it timed out"),
    "The cluster has over 250,000 events, so only Karpenter's own were read.": live.TooManyEvents(limit=250_000),
    "Deployment/kube-system/karpenter has no running pod. "
    "Karpenter may be down, and its own prices cannot be read.": live.ControllerNotRunning(
        deployment="Deployment/kube-system/karpenter"
    ),
    "Karpenter's own prices were not read, because it timed out.": live.ControllerPodsNotRead(cause="it timed out"),
    NO_METRICS: live.MetricsNotRead(
        pod="kube-system/karpenter-0", causes=("API proxy: timed out", "port-forward: timed out")
    ),
}
NOT_IN_FORMAT_1 = (
    files.FieldsNotCaptured(paths=("CapacityBuffer", "PodSpec.overhead")),
    files.UnknownWarning(stored_text="Something else."),
    controller.SettingsUnknown(variables=("NEW_POLICY",)),
    controller.SettingValueUnknown(variable="PREFERENCE_POLICY", value="Sometimes"),
    files.RecordingAlone(),
    files.PodsMissing(pods=9, workloads=2, is_certain=True),
    files.PodsAddUp(workloads=3),
    files.NamespacesEmpty(namespaces=2),
    files.TwoNamespacesOnly(),
    files.PdbsOfOneNamespace(pdbs=12),
    files.ObjectsMissing(kind="Node", count=4),
    files.FieldStripped(kind="Pod", path="status.phase"),
    files.ResetsAfterSnapshot(resets=2),
    files.CronJobsNotRead(),
)


def replayed(tmp_path, version, warnings, **flags):
    path = tmp_path / "snapshot.json"
    sample = json.loads((TESTS / f"samples/snapshot-v{version}.json").read_text())
    path.write_text(json.dumps({**sample, "warnings": warnings}))
    return load(options_of(files=(str(path),), **flags)).snapshot.warnings


@pytest.mark.parametrize(("sentence", "warning"), FORMAT_1.items())
def test_a_sentence_of_format_1_gets_its_type_and_reads_the_same(sentence, warning):
    assert warning_from_v1(sentence) == warning
    # What follows the first sentence is advice, which names today's flags.
    assert warning.text.replace(format_version(NEWEST_KNOWN), "1.14.1").startswith(sentence.partition(". ")[0])


def test_every_type_that_can_be_stored_is_read_back():
    examples = (*FORMAT_1.values(), *NOT_IN_FORMAT_1)
    assert {type(warning) for warning in examples} == set(STORED_TYPES.values())
    for warning in examples:
        assert warning_from_json(json.loads(json.dumps(warning_to_json(warning)))) == warning


def test_flags_withdraw_the_warnings_of_format_1_that_they_answer(tmp_path):
    stored = [NO_VERSION, NO_METRICS, "Something else."]
    flags = {"karpenter_version": "1.8", "prices": str(TESTS / "conformance/metrics.txt")}
    assert FORMAT_1[NO_METRICS] in replayed(tmp_path, 1, stored)
    left = replayed(tmp_path, 1, stored, **flags)
    assert files.UnknownWarning("Something else.") in left
    assert not {FORMAT_1[NO_VERSION], FORMAT_1[NO_METRICS]} & set(left)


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


@pytest.mark.parametrize("version", [1, 2])
def test_the_sample_of_each_format_keeps_its_pods_and_warning(version):
    snapshot = load(options_of(files=(str(TESTS / f"samples/snapshot-v{version}.json"),))).snapshot
    assert [pod.key for pod in snapshot.pods] == ["shop/api-5d9f-0"]
    assert snapshot.warnings[0] == live.PermissionsMissing(("Event",), ("list events",))
