"""Carries out printed kubectl commands on raw objects, with none of the logic whose promises it checks."""

import copy
import json
import shlex

from tests.support import objects as o
from tests.support.model_cluster import Cluster

_KINDS = {"pdb": "poddisruptionbudget", "hpa": "horizontalpodautoscaler"}
_VALUE_FLAGS = ("-n", "-p", "-c")


def paste(cluster, command_line):
    """Raises LookupError if a command would fail."""
    for command in command_line.split(" && "):
        _Kubectl(cluster).run(*_parsed(command))
    return cluster


def carried_out(objects, command_line):
    """Returns the objects once the controllers have reacted. No node is launched."""
    return paste(Cluster(objects), command_line).objects


def _parsed(command):
    program, *rest = shlex.split(command)
    assert program == "kubectl"
    words, flags, rest = [], {}, iter(rest)
    for word in rest:
        if word in _VALUE_FLAGS:
            flags[word] = next(rest)
        elif word.startswith("--"):
            flags.update([word.split("=", 1)])
        else:
            words.append(word)
    return words, flags


def _apply_json_patch(target, operations):
    for operation in operations:
        *parents, last = (int(key) if key.isdigit() else key for key in operation["path"].split("/")[1:])
        holder = target
        for key in parents:
            holder = holder[key]
        if operation["op"] == "add":
            assert last == "-"
            holder.append(operation["value"])
            continue
        found = holder[last]  # the other operations need it to exist
        if operation["op"] == "test":
            if found != operation["value"]:
                raise LookupError(operation["path"])
            continue
        if operation["op"] == "remove":
            del holder[last]
        else:
            assert operation["op"] == "replace"
            holder[last] = operation["value"]


class _Kubectl:
    def __init__(self, cluster):
        self.cluster = cluster

    def get(self, resource, namespace):
        kind, name = resource.split("/")
        found = self.cluster.find(_KINDS.get(kind, kind), name, namespace)
        if found is None:
            raise LookupError(resource)
        return found

    def run(self, words, flags):
        verb, *words = words
        verb = f"set_{words.pop(0)}" if verb == "set" else verb
        argument = words.pop() if verb in ("annotate", "set_env") else None
        for target in [self.get(word, flags.get("-n")) for word in words]:
            before = copy.deepcopy(target)
            getattr(self, verb)(target, flags, argument)
            self.cluster.react(before, target)

    def patch(self, target, flags, _):
        if flags["--type"] == "json":
            _apply_json_patch(target, json.loads(flags["-p"]))
        else:
            target.update(o.merged(target, json.loads(flags["-p"])))

    def annotate(self, target, _, argument):
        key, value = argument.split("=") if "=" in argument else (argument.removesuffix("-"), None)
        target.update(o.merged(target, {"metadata": {"annotations": {key: value}}}))

    def scale(self, target, flags, _):
        target["spec"]["replicas"] = int(flags["--replicas"])

    def container(self, target, flags):
        (found,) = (each for each in target["spec"]["template"]["spec"]["containers"] if each["name"] == flags["-c"])
        return found

    def set_resources(self, target, flags, _):
        self.container(target, flags)["resources"]["requests"].update(
            each.split("=") for each in flags["--requests"].split(",")
        )

    def set_env(self, target, flags, argument):
        container, (name, value) = self.container(target, flags), argument.split("=", 1)
        others = [each for each in container.get("env", ()) if each["name"] != name]
        container["env"] = [*others, {"name": name, "value": value}]

    def delete(self, target, *_):
        if target["kind"] == "NodeClaim" and target["status"].get("providerID"):
            target["metadata"]["deletionTimestamp"] = self.cluster.now  # its finalizer holds it while the node drains
        else:
            self.cluster.objects.remove(target)
