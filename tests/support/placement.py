"""Generated nodes and pending pods that exercise every filter and score of kube-scheduler."""

from tests.support import objects as o

PLUGINS = (
    "TaintToleration",
    "NodeAffinity",
    "PodTopologySpread",
    "InterPodAffinity",
    "ImageLocality",
    "NodeResourcesFit",
    "NodeResourcesBalancedAllocation",
)
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
IMAGES = {"example.com/small:1": 80 * 2**20, "example.com/large:latest": 1500 * 2**20}
APPS = 30


def generated_nodes(rng, count):
    taints = [o.taint("soft", effect="PreferNoSchedule"), o.taint("softer", effect="PreferNoSchedule"), o.taint("hard")]
    nodes = []
    for number in range(count):
        images = [{"names": [name], "sizeBytes": size} for name, size in IMAGES.items() if rng.random() < 0.5]
        labels = {"rack": rng.choice([None, "a", "b", "c"]), "tier": rng.choice("123")}
        node = o.unmanaged_node(
            f"node-{number}",
            rng.choice(["m6i.large", "c6i.xlarge", "r6i.xlarge", "m6i.2xlarge"]),
            zone=rng.choice(list(o.ZONE_IDS)),
            labels=labels | ({ZONE: None} if number == 5 else {}),
            taints=[taint for taint in taints if rng.random() < 0.15],
            patch={"status": {"images": images}},
        )
        nodes.append(node)
    return nodes


def generated_workloads(rng, count):
    """Returns ReplicaSets and Services, and that many pods in a random order."""
    objects, models = [], []
    for number in range(APPS):
        name = f"app-{number}"
        options = {"labels": {"app": name, "group": f"group-{number % 4}"}, "spec": _spec(rng, name)}
        owner = o.replicaset(name, **options) if rng.random() < 0.7 else None
        objects += [owner] if owner else []
        if rng.random() < 0.5:
            objects.append(o.service(name, rng.choice([{"app": name}, {"group": options["labels"]["group"]}])))
        models.append({**options, "owner": owner})
    return objects, [o.pod(f"pod-{number}", **rng.choice(models)) for number in range(count)]


def _container(rng, name):
    requests = {"cpu": rng.choice([None, "0", "50m", "300m", "900m"]), "memory": rng.choice([None, "300Mi", "2Gi"])}
    image = rng.choice(["example.com/small:1", "example.com/large", "example.com/other:1"])
    return {"name": name, "image": image, "resources": {"requests": o.merged({}, requests)}}


def _spec(rng, name):
    def sometimes(chance, value):
        return value if rng.random() < chance else None

    def term():
        other = rng.choice([{"app": name}, {"app": f"app-{rng.randrange(APPS)}"}, {"group": "group-1"}])
        return {"topologyKey": rng.choice([HOST, ZONE, "rack"]), "labelSelector": {"matchLabels": other}}

    def pod_terms():
        preferred = [{"weight": rng.randint(1, 100), "podAffinityTerm": term()} for _ in range(rng.randint(1, 2))]
        return {REQUIRED: sometimes(0.15, [term()]), PREFERRED: sometimes(0.25, preferred)}

    def node_term():
        choices = [("tier", "Gt", "1"), ("rack", "NotIn", "a"), ("rack", "Exists"), (ZONE, "In", "us-east-1a")]
        return {"matchExpressions": [o.requirement(*rng.choice(choices))]}

    def spread(key):
        hard = rng.random() < 0.5
        return term() | {
            "topologyKey": key,
            "maxSkew": rng.randint(1, 2),
            "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
            **o.merged({}, {"nodeTaintsPolicy": sometimes(0.3, "Honor"), "minDomains": sometimes(0.2 * hard, 4)}),
        }

    main = _container(rng, "app") | (sometimes(0.1, {"ports": [{"containerPort": 80, "hostPort": 80}]}) or {})
    init = _container(rng, "init") | (sometimes(0.5, {"restartPolicy": "Always"}) or {})
    node_affinity = {
        REQUIRED: sometimes(0.2, {"nodeSelectorTerms": [node_term(), node_term()]}),
        PREFERRED: sometimes(0.3, [{"weight": rng.randint(1, 100), "preference": node_term()} for _ in range(2)]),
    }
    return {
        "containers": [main],
        "initContainers": sometimes(0.3, [init]),
        "tolerations": sometimes(0.3, [{"key": rng.choice(["soft", "hard"]), "operator": "Exists"}]),
        "affinity": {"nodeAffinity": node_affinity, "podAffinity": pod_terms(), "podAntiAffinity": pod_terms()},
        "topologySpreadConstraints": sometimes(0.4, [spread(key) for key in rng.sample([HOST, ZONE, "rack"], 2)]),
    }
