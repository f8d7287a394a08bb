"""Carries out a printed kubectl command on raw objects, and then plays the part of the cluster's controllers.

It shares no logic with the product, so that it can check what the product promises.
"""

import copy
import json
import math
import shlex

from kubectl_consolidate.cluster.times import parse_duration, parse_time
from tests.support import objects as o

_KINDS = {"pdb": "poddisruptionbudget"}
_VALUE_FLAGS = ("-n", "-p", "-c")


def carried_out(objects, command_line, now=o.NOW):
    cluster = _Cluster(copy.deepcopy(o.flatten(objects)), now)
    for command in command_line.split(" && "):
        cluster.run(*_parsed(command))
    return cluster.objects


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
        holder[last]  # both operations need it to exist
        if operation["op"] == "remove":
            del holder[last]
        else:
            assert operation["op"] == "replace"
            holder[last] = operation["value"]


def _selects(selector, labels):
    def meets(key, operator, values=()):
        found = labels.get(key) in values if values else key in labels
        return found == (operator in ("In", "Exists"))

    exact = selector.get("matchLabels", {}).items() <= labels.items()
    return exact and all(meets(**each) for each in selector.get("matchExpressions", ()))


def _is_true(raw, name):
    return any((each["type"], each["status"]) == (name, "True") for each in raw["status"].get("conditions", ()))


def _count(value, total):
    return math.ceil(int(value[:-1]) * total / 100) if isinstance(value, str) else value


class _Cluster:
    def __init__(self, objects, now):
        self.objects, self.now = objects, now

    def all(self, kind, namespace=None):
        of_kind = (each for each in self.objects if each["kind"].lower() == kind.lower())
        return [each for each in of_kind if namespace in (None, each["metadata"].get("namespace"))]

    def get(self, resource, namespace):
        kind, name = resource.split("/")
        found = [each for each in self.all(_KINDS.get(kind, kind), namespace) if each["metadata"]["name"] == name]
        if not found:
            raise LookupError(resource)
        return found[0]

    def run(self, words, flags):
        verb, *words = words
        verb = f"set_{words.pop(0)}" if verb == "set" else verb
        argument = words.pop() if verb in ("annotate", "set_env") else None
        for target in [self.get(word, flags.get("-n")) for word in words]:
            before = copy.deepcopy(target)
            getattr(self, verb)(target, flags, argument)
            self.reconcile(before, target)

    # kubectl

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
        self.container(target, flags)["resources"]["requests"].update([flags["--requests"].split("=")])

    def set_env(self, target, flags, argument):
        container, (name, value) = self.container(target, flags), argument.split("=", 1)
        others = [each for each in container.get("env", ()) if each["name"] != name]
        container["env"] = [*others, {"name": name, "value": value}]

    def delete(self, target, *_):
        if target["kind"] == "NodeClaim" and target["status"].get("providerID"):
            target["metadata"]["deletionTimestamp"] = self.now  # its finalizer holds it while the node drains
        else:
            self.objects.remove(target)

    # The controllers

    def reconcile(self, before, after):
        if after["kind"] == "NodePool":
            timers = [each["spec"]["disruption"]["consolidateAfter"] for each in (before, after)]
            if timers[0] != timers[1]:
                self.mark_claims(after["metadata"]["name"], parse_duration(timers[1]))
        elif after["kind"] == "PodDisruptionBudget":
            self.count_healthy(after)
        elif after["kind"] in ("Deployment", "StatefulSet", "ReplicaSet", "DaemonSet"):
            if before["spec"]["template"] != after["spec"]["template"]:
                self.roll_out(after)
            if before["spec"].get("replicas") != after["spec"].get("replicas"):
                self.add_replicas(after)

    def pods_of(self, workload):
        namespace, owner = workload["metadata"]["namespace"], (workload["kind"], workload["metadata"]["name"])

        def owned(kind):
            references = ((each, each["metadata"].get("ownerReferences", ())) for each in self.all(kind, namespace))
            return [each for each, owners in references if owner in [(by["kind"], by["name"]) for by in owners]]

        return owned("Pod") + [pod for replicaset in owned("ReplicaSet") for pod in self.pods_of(replicaset)]

    def roll_out(self, workload):
        """Each new pod takes the place of an old one."""
        template = copy.deepcopy(workload["spec"]["template"])
        for pod in self.pods_of(workload):
            kept = {key: pod["spec"][key] for key in ("nodeName", "volumes", "priority") if key in pod["spec"]}
            pod["spec"] = template["spec"] | kept
            pod["metadata"]["annotations"] = template["metadata"].get("annotations", {})
            pod["status"].pop("containerStatuses", None)

    def add_replicas(self, workload):
        pods = self.pods_of(workload)
        for number in range(len(pods), workload["spec"]["replicas"]):
            name = f"{workload['metadata']['name']}-extra-{number}"
            self.objects.append(o.merged(pods[0], {"metadata": {"name": name, "uid": name}}))
        for pdb in self.all("PodDisruptionBudget", workload["metadata"]["namespace"]):
            if _selects(pdb["spec"]["selector"], pods[0]["metadata"]["labels"]):
                self.count_healthy(pdb)

    def count_healthy(self, pdb):
        spec, pods = pdb["spec"], self.all("Pod", pdb["metadata"]["namespace"])
        pods = [pod for pod in pods if _selects(spec["selector"], pod["metadata"].get("labels", {}))]
        healthy = sum(_is_true(pod, "Ready") and "deletionTimestamp" not in pod["metadata"] for pod in pods)
        if "maxUnavailable" in spec:
            desired = max(len(pods) - _count(spec["maxUnavailable"], len(pods)), 0)
        else:
            desired = _count(spec["minAvailable"], len(pods))
        counts = {"expectedPods": len(pods), "currentHealthy": healthy, "desiredHealthy": desired}
        pdb["status"] = counts | {"disruptionsAllowed": max(healthy - desired, 0)}

    def mark_claims(self, pool, timer):
        for claim in self.all("NodeClaim"):
            if claim["metadata"]["labels"].get("karpenter.sh/nodepool") == pool and _is_true(claim, "Initialized"):
                conditions = {each["type"]: each for each in claim["status"]["conditions"]}
                last = claim["status"].get("lastPodEventTime") or conditions["Initialized"]["lastTransitionTime"]
                conditions.pop("Consolidatable", None)
                if parse_time(last) + timer <= parse_time(self.now):
                    conditions["Consolidatable"] = o.condition("Consolidatable", since=self.now)
                claim["status"]["conditions"] = list(conditions.values())
