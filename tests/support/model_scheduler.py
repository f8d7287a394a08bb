"""kube-scheduler and Karpenter's provisioner, for raw objects. Slow and plain, and independent of the product's."""

import math
import re
from collections import Counter

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
CAPACITY_TYPE, POOL = "karpenter.sh/capacity-type", "karpenter.sh/nodepool"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_UNITS = {"": 1, "m": 0.001, "k": 1e3, "M": 1e6, "G": 1e9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def dig(raw, *keys, default=()):
    for key in keys:
        raw = (raw or {}).get(key)
    return default if raw is None else raw


def labels_of(raw):
    return dig(raw, "metadata", "labels", default={})


def amounts(quantities):
    """In thousandths, so that every amount is a whole number."""
    parsed = {name: re.fullmatch(r"([\d.]+)(\D*)", str(text)).groups() for name, text in dict(quantities).items()}
    return Counter({name: round(float(number) * _UNITS[unit] * 1000) for name, (number, unit) in parsed.items()})


def requests_of(spec):
    def asked(container):
        return amounts(
            dig(container, "resources", "limits", default={}) | dig(container, "resources", "requests", default={})
        )

    sidecars, peak = Counter(), Counter()
    for container in spec.get("initContainers", ()):
        peak |= sidecars + asked(container)
        if container.get("restartPolicy") == "Always":
            sidecars += asked(container)
    running = sum(map(asked, spec["containers"]), sidecars)
    return (running | peak) + amounts(spec.get("overhead", ())) + amounts({"pods": 1})


def meets(labels, key, operator, values=(), **_):
    if operator in ("Gt", "Lt"):
        return key in labels and (int(labels[key]) - int(values[0])) * (1 if operator == "Gt" else -1) > 0
    found = labels.get(key) in values if values else key in labels
    return found == (operator in ("In", "Exists"))


def selects(selector, labels):
    if selector is None:
        return False
    exact = selector.get("matchLabels", {}).items() <= labels.items()
    return exact and all(meets(labels, **each) for each in selector.get("matchExpressions", ()))


def tolerates(spec, taint):
    return any(
        each.get("effect", "") in ("", taint["effect"])
        and each.get("key", "") in ("", taint["key"])
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
        for each in spec.get("tolerations", ())
    )


def _wants(spec, node):
    terms = dig(spec, "affinity", "nodeAffinity", _REQUIRED, "nodeSelectorTerms")
    labels = labels_of(node)
    chosen = spec.get("nodeSelector", {}).items() <= labels.items()
    return chosen and (not terms or any(selects(term, labels) for term in terms))


def _repelling(spec, node, effects=("NoSchedule", "NoExecute")):
    return [each for each in dig(node, "spec", "taints") if each["effect"] in effects and not tolerates(spec, each)]


def runs_on(spec, node):
    return _wants(spec, node) and not _repelling(spec, node)


def _ports(pod):
    ports = (port for container in pod["spec"]["containers"] for port in container.get("ports", ()))
    return {(port["hostPort"], port.get("protocol", "TCP")) for port in ports if port.get("hostPort")}


def _claims(pod):
    return [
        name for volume in dig(pod, "spec", "volumes") if (name := dig(volume, "persistentVolumeClaim", "claimName"))
    ]


def _scaled(raw, low=0):
    """Scores from 0 to 100."""
    high = max(raw.values())
    return {name: 100 * (value - low) // (high - low) if high > low else 0 for name, value in raw.items()}


class Scheduler:
    """Decides about one pod, in the cluster as it is at that moment."""

    def __init__(self, cluster, pod):
        self.cluster, self.pod, self.spec = cluster, pod, pod["spec"]
        self.nodes = {node["metadata"]["name"]: node for node in cluster.all("Node")}
        running = (each for each in cluster.all("Pod") if dig(each, "status", "phase") not in ("Succeeded", "Failed"))
        self.placed = [
            (each, self.nodes[name]) for each in running if (name := each["spec"].get("nodeName")) in self.nodes
        ]
        self.asked = requests_of(self.spec)

    def best_nodes(self):
        """The names of the nodes that tie for the highest score."""
        feasible = {name: node for name, node in self.nodes.items() if self.fits(node, self._pods_on(node))}
        if not feasible:
            return []
        weighted = (
            (3, self._taints),
            (2, self._node_affinity),
            (2, self._spread),
            (2, self._neighbours),
            (1, self._room),
        )
        totals = Counter(dict.fromkeys(feasible, 0))
        for weight, plugin in weighted:
            totals.update({name: weight * score for name, score in plugin(feasible).items()})
        return sorted(name for name, total in totals.items() if total == max(totals.values()))

    def _pods_on(self, node):
        return [pod for pod, host in self.placed if host is node]

    def _used(self, pods):
        return sum((requests_of(pod["spec"]) for pod in pods), self.asked)

    # Filters

    def fits(self, node, pods):
        if not runs_on(self.spec, node) or dig(node, "spec", "unschedulable") or self.cluster.is_closed(node):
            return False
        used, room = self._used(pods), amounts(node["status"]["allocatable"])
        return (
            all(used[name] <= room[name] for name in self.asked)
            and not any(_ports(pod) & _ports(self.pod) for pod in pods)
            and self._volumes_fit(node, pods)
            and self._affinities_hold(node)
            and all(self._skew_holds(node, each) for each in self._spreads("DoNotSchedule"))
        )

    def _volumes_fit(self, node, pods):
        for name in _claims(self.pod):
            claim = self.cluster.find("PersistentVolumeClaim", name, self.pod["metadata"]["namespace"])
            volume = self.cluster.find("PersistentVolume", dig(claim, "spec", "volumeName"))
            terms = dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms")
            if terms and not any(selects(term, labels_of(node)) for term in terms):
                return False
        drivers = dig(self.cluster.find("CSINode", node["metadata"]["name"]), "spec", "drivers")
        attached = {(pod["metadata"]["namespace"], name) for pod in [*pods, self.pod] for name in _claims(pod)}
        limits = (dig(driver, "allocatable", "count", default=math.inf) for driver in drivers)
        return not _claims(self.pod) or all(len(attached) <= limit for limit in limits)

    def _matches(self, term, owner, pod):
        namespace = pod["metadata"]["namespace"]
        if "namespaceSelector" in term:
            in_scope = selects(term["namespaceSelector"], labels_of(self.cluster.find("Namespace", namespace)))
        else:
            in_scope = not term.get("namespaces") and namespace == owner["metadata"]["namespace"]
        in_scope = in_scope or namespace in term.get("namespaces", ())
        return in_scope and selects(term.get("labelSelector"), labels_of(pod))

    def _links(self, node, kind, strength, *, outgoing):
        """The terms that join the pod to a running one in the node's domain, once for each such pod."""
        for other, host in self.placed:
            owner, subject = (self.pod, other) if outgoing else (other, self.pod)
            for entry in dig(owner, "spec", "affinity", kind, strength):
                term = entry.get("podAffinityTerm", entry)
                domain = labels_of(node).get(term["topologyKey"])
                if (
                    domain
                    and domain == labels_of(host).get(term["topologyKey"])
                    and self._matches(term, owner, subject)
                ):
                    yield entry

    def _affinities_hold(self, node):
        if any(any(self._links(node, "podAntiAffinity", _REQUIRED, outgoing=way)) for way in (True, False)):
            return False
        terms = dig(self.spec, "affinity", "podAffinity", _REQUIRED)
        met = list(self._links(node, "podAffinity", _REQUIRED, outgoing=True))
        is_first = not any(self._matches(term, self.pod, other) for term in terms for other, _ in self.placed)
        return all(term in met or (is_first and self._matches(term, self.pod, self.pod)) for term in terms)

    def _spreads(self, action):
        return [each for each in self.spec.get("topologySpreadConstraints", ()) if each["whenUnsatisfiable"] == action]

    def _counts(self, spread):
        def counted(node):
            wanted = spread.get("nodeAffinityPolicy") == "Ignore" or _wants(self.spec, node)
            tolerated = spread.get("nodeTaintsPolicy") != "Honor" or not _repelling(self.spec, node)
            return spread["topologyKey"] in labels_of(node) and wanted and tolerated

        domains = {name: labels_of(node)[spread["topologyKey"]] for name, node in self.nodes.items() if counted(node)}
        counts = Counter(dict.fromkeys(domains.values(), 0))
        for pod, _ in self.placed:
            is_counted = pod["spec"]["nodeName"] in domains and "deletionTimestamp" not in pod["metadata"]
            if is_counted and self._matches(spread, self.pod, pod):
                counts[domains[pod["spec"]["nodeName"]]] += 1
        return counts

    def _skew_holds(self, node, spread):
        domain, counts = labels_of(node).get(spread["topologyKey"]), self._counts(spread)
        counts[domain] += 0
        least = min(counts.values()) if len(counts) >= spread.get("minDomains", 1) else 0
        return domain and counts[domain] + self._matches(spread, self.pod, self.pod) - least <= spread["maxSkew"]

    # Scores

    def _taints(self, nodes):
        raw = {name: len(_repelling(self.spec, node, ("PreferNoSchedule",))) for name, node in nodes.items()}
        return {name: 100 - score for name, score in _scaled(raw).items()}

    def _node_affinity(self, nodes):
        terms = dig(self.spec, "affinity", "nodeAffinity", _PREFERRED)

        def liking(node):
            return sum(term["weight"] for term in terms if selects(term["preference"], labels_of(node)))

        return _scaled({name: liking(node) for name, node in nodes.items()})

    def _spread(self, nodes):
        spreads = self._spreads("ScheduleAnyway")
        if not self.spec.get("topologySpreadConstraints"):
            siblings = {"matchLabels": labels_of(self.pod)}
            spreads = [
                {"topologyKey": key, "maxSkew": skew, "labelSelector": siblings}
                for key, skew in ((HOSTNAME, 3), (ZONE, 5))
            ]
        raw = dict.fromkeys(nodes, 0.0)
        for spread in spreads:
            counts = self._counts(spread)
            domains = {name: labels_of(node).get(spread["topologyKey"]) for name, node in nodes.items()}
            for name, domain in domains.items():
                raw[name] += counts[domain] * math.log(len(set(domains.values())) + 2) + spread["maxSkew"] - 1
        raw = {name: int(value + 0.5) for name, value in raw.items()}
        low, high = min(raw.values()), max(raw.values())
        return {name: 100 * (high + low - value) // high if high else 100 for name, value in raw.items()}

    def _neighbours(self, nodes):
        def pull(node):
            total = len(list(self._links(node, "podAffinity", _REQUIRED, outgoing=False)))
            for kind, sign in (("podAffinity", 1), ("podAntiAffinity", -1)):
                for way in (True, False):
                    total += sign * sum(each["weight"] for each in self._links(node, kind, _PREFERRED, outgoing=way))
            return total

        raw = {name: pull(node) for name, node in nodes.items()}
        return _scaled(raw, min(raw.values()))

    def _room(self, nodes):
        def score(node):
            used, room = self._used(self._pods_on(node)), amounts(node["status"]["allocatable"])
            free = sum(max(room[name] - used[name], 0) * 100 // room[name] for name in ("cpu", "memory")) // 2
            cpu, memory = (min(used[name] / room[name], 1) for name in ("cpu", "memory"))
            return free + int((1 - abs(cpu - memory) / 2) * 100)

        return {name: score(node) for name, node in nodes.items()}

    # Karpenter

    def node_to_launch(self, catalog):
        """Returns the cheapest node of the first NodePool that can hold the pod, and its price; or None.

        `catalog` is the `items` of `catalog -o json`. Karpenter gives up a pod's preferences only if it must.
        """
        pools = self.cluster.all("NodePool")
        pools.sort(key=lambda pool: (pool["spec"].get("weight", 0), pool["metadata"]["name"]), reverse=True)
        liked = sorted(dig(self.spec, "affinity", "nodeAffinity", _PREFERRED), key=lambda term: -term["weight"])
        attempts = [*((term["preference"], True) for term in liked), ({}, True), ({}, False)]
        for preference, minds_soft_taints in attempts:
            for pool in pools:
                offers = [
                    (node, price)
                    for node, price in self._offers(pool, catalog)
                    if selects(preference, labels_of(node))
                    and not (minds_soft_taints and _repelling(self.spec, node, ("PreferNoSchedule",)))
                ]
                offers.sort(key=lambda offer: (labels_of(offer[0])[CAPACITY_TYPE] != "spot", offer[1]))
                for node, price in offers:
                    if self.fits(node, self.cluster.daemon_pods_for(node)):
                        return node, price
        return None

    def _offers(self, pool, catalog):
        name, template = pool["metadata"]["name"], pool["spec"]["template"]
        owned = [node for node in self.nodes.values() if labels_of(node).get(POOL) == name]
        used = sum((amounts(node["status"]["capacity"]) for node in owned), Counter())
        limits = amounts(pool["spec"].get("limits", ()))
        for item in catalog:
            status = {part: {**item[part], "cpu": f"{item[part]['cpu']}m"} for part in ("capacity", "allocatable")}
            total = used + amounts(status["capacity"])
            if name not in item["nodePools"] or any(total[key] > limit for key, limit in limits.items()):
                continue
            for offering in item["offerings"]:
                labels = item["labels"] | labels_of(template) | {POOL: name, HOSTNAME: "new"}
                labels |= {CAPACITY_TYPE: offering["capacityType"]}
                labels |= dict.fromkeys((ZONE, "topology.ebs.csi.aws.com/zone"), offering["zone"])
                if all(meets(labels, **each) for each in template["spec"]["requirements"] if each["key"] in labels):
                    spec = {"taints": template["spec"].get("taints", [])}
                    yield (
                        {"metadata": {"name": "new", "labels": labels}, "spec": spec, "status": status},
                        offering["price"],
                    )
