"""Real kubectl and a real API server accept every kind of command that we print, and do what the tests assume."""

import shlex

import pytest

from tests.support import objects as o
from tests.support.edits import EDIT_CLASSES
from tests.support.kubectl import carried_out
from tests.support.situations import SITUATIONS, ask, fixes_in, managed_names

# One has no command, and only the controller's metrics can call for the other.
WITHOUT_AN_EXAMPLE = {"churn", "controller-restart"}


def printed_fixes(objects):
    for item in ask(objects, "why", *managed_names(objects), "-o", "json").json()["items"]:
        yield from (fix for _, fix in fixes_in(item))
    for fix in ask(objects, "plan", "-o", "json").json()["fixes"]:
        yield from (change for change in fix["changes"] if "command" in change)


@pytest.fixture(scope="module")
def examples():
    """One for each kind of change and each field that it edits."""
    clusters = [o.flatten(build()) for build in SITUATIONS.values()]
    return {(fix["kind"], fix.get("field")): (fix, each) for each in clusters for fix in printed_fixes(each)}


def find(objects, reference):
    def names(raw):
        return "/".join(filter(None, (raw["kind"], raw["metadata"].get("namespace"), raw["metadata"]["name"])))

    return next((raw for raw in objects if names(raw) == reference), None)


def differences(before, after, path=""):
    if not isinstance(before, dict) or not isinstance(after, dict):
        return {path} if before != after else set()
    keys = before.keys() | after.keys()
    return {each for key in keys for each in differences(before.get(key, {}), after.get(key, {}), f"{path}/{key}")}


def edited_part(raw):
    return {"spec": raw["spec"], "annotations": raw["metadata"].get("annotations", {})}


def contains(whole, part):
    """The server adds defaults."""
    if isinstance(part, dict):
        return all(contains(whole.get(key, {}), value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


def test_every_kind_of_change_has_an_example(examples):
    assert {kind for kind, _ in examples} == {each.kind for each in EDIT_CLASSES} - WITHOUT_AN_EXAMPLE


def test_kubectl_does_what_the_interpreter_does(bare, examples):
    bare.install_crds()
    bare.create(o.namespace("staging"))
    for fix, objects in examples.values():
        target = find(objects, fix["object"])
        expected = find(carried_out(objects, fix["command"]), fix["object"])
        bare.create(o.merged(target, {"metadata": {"deletionTimestamp": None, "finalizers": None}}))
        before = edited_part(bare.request("GET", bare.path_of(target)))
        result = bare.kubectl(*shlex.split(fix["command"].partition(" && ")[0])[1:])
        assert result.returncode == 0, (fix["command"], result.stderr)
        after = bare.request("GET", bare.path_of(target), allow=(404,))
        if fix["kind"].endswith("-delete"):
            assert after is None, fix["command"]
            continue
        assert contains(edited_part(after), edited_part(expected)), fix["command"]
        changed = differences(edited_part(target), edited_part(expected))
        assert differences(before, edited_part(after)) == changed != set(), fix["command"]
        bare.delete(target)
