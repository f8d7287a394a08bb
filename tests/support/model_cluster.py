"""Kubernetes' and Karpenter's controllers, for raw objects. They share no code with the product's `reconcile`."""

import copy
import math
import random

from kubectl_consolidate.cluster.times import parse_duration, parse_time
from tests.support import objects as o
from tests.support.model_scheduler import CAPACITY_TYPE, HOSTNAME, POOL, Scheduler, dig, labels_of, runs_on, selects

_SCALABLE = ("Deployment", "StatefulSet", "ReplicaSet")


def _is_true(raw, name):
    return any((each["type"], each["status"]) == (name, "True") for each in dig(raw, "status", "conditions"))


def _is_healthy(pod):
    return _is_true(pod, "Ready") and "deletionTimestamp" not in pod["metadata"]


def _is_active(pod):
    return "deletionTimestamp" not in pod["metadata"] and dig(pod, "status", "phase") not in ("Succeeded", "Failed")


def _count(value, total, rounded=math.ceil):
    return rounded(int(value[:-1]) * total / 100) if isinstance(value, str) else value


class Cluster:
    """`catalog` takes the objects and returns the instance types. Timers that new pods reset are taken to run out."""

    def __init__(self, objects, catalog=lambda objects: [], now=o.NOW, seed=0):
        self.objects, self.now = copy.deepcopy(o.flatten(objects)), now
        self.extra_price = 0.0  # of the nodes that were launched
        self._catalog, self._random = catalog, random.Random(seed)
        self._created = 0

    def all(self, kind, namespace=None):
        of_kind = (each for each in self.objects if each["kind"].lower() == kind.lower())
        return [each for each in of_kind if namespace in (None, each["metadata"].get("namespace"))]

    def find(self, kind, name, namespace=None):
        return next((each for each in self.all(kind, namespace) if each["metadata"]["name"] == name), None)

    def react(self, before, after):
        """Does what follows from one object's change."""
        if after["kind"] == "NodePool":
            timers = [each["spec"]["disruption"]["consolidateAfter"] for each in (before, after)]
            if timers[0] != timers[1]:
                self._mark_claims(after["metadata"]["name"], parse_duration(timers[1]))
        elif after["kind"] == "PodDisruptionBudget":
            self.recount(after)
        elif after["kind"] == "HorizontalPodAutoscaler":
            named = after["spec"]["scaleTargetRef"]
            target = self.find(named["kind"], named["name"], after["metadata"]["namespace"])
            unscaled = copy.deepcopy(target)
            target["spec"]["replicas"] = max(target["spec"]["replicas"], after["spec"]["minReplicas"])
            self.react(unscaled, target)
        elif after["kind"] in (*_SCALABLE, "DaemonSet"):
            if before["spec"]["template"] != after["spec"]["template"]:
                self._roll_out(after)
            if before["spec"].get("replicas") != after["spec"].get("replicas"):
                pods = self.pods_of(after)
                for _ in range(len(pods), after["spec"]["replicas"]):
                    self._schedule(self._create_pod(after, like=pods[0]))
            for pdb in self.all("PodDisruptionBudget", after["metadata"]["namespace"]):
                if selects(pdb["spec"].get("selector"), labels_of(after["spec"]["template"])):
                    self.recount(pdb)

    # Workloads

    def _controller_of(self, raw):
        """The topmost owner that exists, or else the object itself."""
        for owner in dig(raw, "metadata", "ownerReferences"):
            namespace = raw["metadata"]["namespace"]
            if found := self.find(owner["kind"], owner["name"], namespace):
                return self._controller_of(found)
        return raw

    def pods_of(self, workload):
        pods = self.all("Pod", workload["metadata"]["namespace"])
        return [pod for pod in pods if _is_active(pod) and self._controller_of(pod) is workload]

    def _create_pod(self, workload, like):
        template = copy.deepcopy(workload["spec"]["template"])
        self._created += 1
        name = like["metadata"]["name"] + (
            "" if workload["kind"] in ("StatefulSet", "DaemonSet") else f"-{self._created}"
        )
        metadata = {"name": name, "uid": f"new-{self._created}", "creationTimestamp": self.now}
        metadata["annotations"] = dig(template, "metadata", "annotations", default={})
        # What admission and a StatefulSet's claim templates add.
        added = {key: like["spec"][key] for key in ("volumes", "priority", "overhead") if key in like["spec"]}
        unschedulable = o.condition("PodScheduled", "False", reason="Unschedulable", since=self.now)
        pod = like | {
            "metadata": like["metadata"] | metadata,
            "spec": template["spec"] | added,
            "status": {"phase": "Pending", "conditions": [unschedulable]},
        }
        self.objects.append(pod)
        return pod

    def _roll_out(self, workload):
        old = self.pods_of(workload)
        if old and workload["kind"] == "Deployment":
            self._roll_deployment(workload, old)
            return
        for pod in sorted(old, key=lambda pod: (len(pod["metadata"]["name"]), pod["metadata"]["name"]), reverse=True):
            self.objects.remove(pod)
            new = self._create_pod(workload, like=pod)
            if workload["kind"] == "DaemonSet":
                self._bind(new, pod["spec"]["nodeName"])
            elif not self._schedule(new):
                return

    def _roll_deployment(self, deployment, old):
        replicas, like, new = len(old), old[0], []
        strategy = dig(deployment, "spec", "strategy", "rollingUpdate", default={})
        surge = _count(strategy.get("maxSurge", "25%"), replicas)
        unavailable = _count(strategy.get("maxUnavailable", "25%"), replicas, math.floor)
        # A ReplicaSet first stops the pods that have no node or are not ready, and then those that share a node.
        sharing = [pod["spec"].get("nodeName") for pod in old]
        self._random.shuffle(old)
        old.sort(key=lambda pod: (_is_healthy(pod), -sharing.count(pod["spec"].get("nodeName"))))
        progress = None
        while progress != (progress := (len(old), len(new), sum(map(_is_healthy, new)))):
            while len(new) < replicas and len(old) + len(new) < replicas + surge:
                new.append(self._create_pod(deployment, like))
            for pod in new:
                if "nodeName" not in pod["spec"]:
                    self._schedule(pod, may_launch=False)
            # Old pods stop at once, while a launch takes a minute.
            stopped = False
            while old and len(old) + sum(map(_is_healthy, new)) > replicas - unavailable:
                self.objects.remove(old.pop(0))
                stopped = True
            for pod in [] if stopped else new:
                if "nodeName" not in pod["spec"]:
                    self._schedule(pod)

    # Scheduling

    def is_closed(self, node):
        provider_id = dig(node, "spec", "providerID", default=None)
        claims = (each for each in self.all("NodeClaim") if dig(each, "status", "providerID") == provider_id)
        leaving = any("deletionTimestamp" in each["metadata"] for each in [node, *claims])
        return provider_id is not None and (leaving or not _is_true(node, "Ready"))

    def daemon_pods_for(self, node):
        return [
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": o.pod("-", owner=each, namespace=each["metadata"]["namespace"])["metadata"]
                | {"name": f"{each['metadata']['name']}-{self._created}", "labels": labels_of(template)},
                "spec": dict(template["spec"]),
            }
            for each in self.all("DaemonSet")
            if runs_on((template := each["spec"]["template"])["spec"], node)
        ]

    def _schedule(self, pod, *, may_launch=True):
        scheduler = Scheduler(self, pod)
        if best := scheduler.best_nodes():
            self._bind(pod, self._random.choice(best))
        elif may_launch and (offer := scheduler.node_to_launch(self._catalog(self.objects))):
            self._bind(pod, self._launch(*offer))
        return "nodeName" in pod["spec"]

    def _bind(self, pod, node):
        pod["spec"]["nodeName"] = node
        conditions = [o.condition("PodScheduled"), o.condition("Ready")]
        pod["status"] = {"phase": "Running", "startTime": self.now, "conditions": conditions}

    def _launch(self, offered, price):
        name, labels = f"launched-{self._created}-{len(self.all('Node'))}", labels_of(offered)
        pool = self.find("NodePool", labels[POOL])["spec"]["template"]["spec"]
        built = o.managed_node(
            name, pool=labels[POOL], node_class=pool["nodeClassRef"]["name"], capacity_type=labels[CAPACITY_TYPE]
        )
        for raw in built:
            own = {key: value for key, value in labels_of(raw).items() if key.startswith("karpenter.sh/")}
            raw["metadata"]["labels"] = own | labels | {HOSTNAME: name}
            raw["spec"] |= offered["spec"]
            raw["status"] |= {
                part: {key: str(value) for key, value in amounts.items()} for part, amounts in offered["status"].items()
            }
            self.objects.append(raw)
        for pod in self.daemon_pods_for(offered):
            pod["metadata"] |= {"name": f"{pod['metadata']['name']}-{name}", "uid": f"{pod['metadata']['name']}-{name}"}
            self._bind(pod, name)
            self.objects.append(pod)
        self.extra_price += price
        return name

    # Statuses

    def recount(self, pdb):
        spec, pods = pdb["spec"], self.all("Pod", pdb["metadata"]["namespace"])
        pods = [pod for pod in pods if selects(spec.get("selector"), labels_of(pod))]
        healthy = sum(map(_is_healthy, pods))
        if isinstance(spec.get("minAvailable"), int):
            expected, desired = len(pods), spec["minAvailable"]
        else:
            expected = self._scale_of(pods)
            if "maxUnavailable" in spec:
                desired = max(expected - _count(spec["maxUnavailable"], expected), 0)
            else:
                desired = _count(spec.get("minAvailable", 0), expected)
        allowed = max(healthy - desired, 0) if expected else 0
        counts = {"expectedPods": expected, "currentHealthy": healthy, "desiredHealthy": desired}
        pdb["status"] = counts | {"disruptionsAllowed": allowed}

    def _scale_of(self, pods):
        """Pods without an owner are not counted, and an owner without a scale makes the count fail."""
        owned = [pod for pod in pods if dig(pod, "metadata", "ownerReferences")]
        if any(pod["metadata"]["ownerReferences"][0]["kind"] in ("Job", "DaemonSet") for pod in owned):
            return 0
        # A pod whose owner was left out of the objects stands for itself.
        controllers = {id(controller): controller for controller in map(self._controller_of, owned)}
        return sum(each["spec"].get("replicas", 1) for each in controllers.values())

    def _mark_claims(self, pool, timer):
        for claim in self.all("NodeClaim"):
            if labels_of(claim).get(POOL) == pool and _is_true(claim, "Initialized"):
                conditions = {each["type"]: each for each in claim["status"]["conditions"]}
                last = claim["status"].get("lastPodEventTime") or conditions["Initialized"]["lastTransitionTime"]
                conditions.pop("Consolidatable", None)
                if parse_time(last) + timer <= parse_time(self.now):
                    conditions["Consolidatable"] = o.condition("Consolidatable", since=self.now)
                claim["status"]["conditions"] = list(conditions.values())
