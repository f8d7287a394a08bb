"""Lines of Karpenter's log, in the shape that each release writes."""

import json
from datetime import UTC, datetime

from tests.support import objects as o

START = o.NOW_SECONDS - 3600
# A minor release of each shape, with the last release that has it.
SHAPES = {0: "1.0", 2: "1.1-1.2", 5: "1.3-1.5", 8: "1.6-1.8", 9: "1.9", 14: "1.10-1.14"}


def stamp(seconds):
    """So many seconds after the log's start."""
    return datetime.fromtimestamp(START + seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def command_id(at):
    return f"{int(at):08x}-0000-4000-8000-000000000000"


class Log:
    """Node `a` has the NodeClaim `default-a`. Times are seconds after an hour ago."""

    def __init__(self, minor=14):
        self.minor = minor
        self.lines = []
        self.types = {}

    def text(self):
        return "".join(f"{line}\n" for line in self.lines)

    def say(self, at, message, controller, level="INFO", **keys):
        line = {"level": level, "time": stamp(at), "logger": "controller", "message": message, "commit": "abc1234"}
        line |= {"controller": controller, "namespace": "", "name": "", "reconcileID": f"pass-{at}"}
        self.lines.append(json.dumps(line | keys, separators=(",", ":")))
        return self

    def names(self, node):
        return {"NodeClaim": {"name": f"default-{node}"}, "Node": {"name": node.partition("+")[0]}}

    def launch(self, at, node, instance_type="m6i.xlarge", *, for_command=None, ready=True):
        """`a+2` is a second NodeClaim whose Node is also called `a`."""
        self.types[node] = instance_type
        names = self.names(node)
        claim = {"NodeClaim": names["NodeClaim"]}
        lifecycle = {"controllerGroup": "karpenter.sh", "provider-id": f"aws:///us-east-1a/i-{node}"}
        bought = {"instance-type": instance_type, "zone": "us-east-1a", "capacity-type": "on-demand"}
        room = {"allocatable": {"cpu": "3920m", "ephemeral-storage": "17Gi", "memory": "14162Mi", "pods": "58"}}
        creator = {"controller": "provisioner"}
        if for_command is not None:
            creator = {"controller": "disruption", "reconcileID": f"pass-{for_command}"}
        wanted = {"requests": {"cpu": "1", "pods": "2"}, "instance-types": f"{instance_type}, m6i.4xlarge"}
        self.say(at, "created nodeclaim", **creator, NodePool={"name": "default"}, **claim, **wanted)
        self.say(at + 2, "launched nodeclaim", "nodeclaim.lifecycle", **claim, **lifecycle, **bought, **room)
        if ready:
            self.say(at + 20, "registered nodeclaim", "nodeclaim.lifecycle", **names, **lifecycle)
            self.say(at + 30, "initialized nodeclaim", "nodeclaim.lifecycle", **names, **lifecycle, **room)
        return self

    def _described(self, nodes, replacements):
        bought = [{"capacity-type": "on-demand", "instance-type": self.types.get(each, "m6i.xlarge")} for each in nodes]
        return {
            "decision": "replace" if replacements else "delete",
            "disrupted-node-count": len(nodes),
            "replacement-node-count": replacements,
            "disrupted-nodes": [self.names(node) | each for node, each in zip(nodes, bought, strict=True)],
            "replacement-nodes": [{"capacity-type": "on-demand", "instance-types": "m6i.large"}] * replacements,
        }

    def decide(self, at, reason, nodes, *, replacements=0, pods=0, savings=0.1):
        keys = self._described(nodes, replacements) | {"pod-count": pods}
        named = {"command-id": command_id(at), "reason": reason.lower()}
        if self.minor < 3:
            each = ", ".join(f"{n['Node']['name']}/{n['instance-type']}/on-demand" for n in keys["disrupted-nodes"])
            text = f"{keys['decision']}, terminating {len(nodes)} nodes ({pods} pods) {each}"
            if replacements == 1:
                text += " and replacing with on-demand node from types m6i.large, m6a.large and 3 other(s)"
            elif replacements:
                text += f" and replacing with 0 spot and {replacements} on-demand, from types m6i.large"
            return self.say(at, f"disrupting nodeclaim(s) via {text}", "disruption", **named)
        if self.minor >= 9:
            pools = "nodepools=[default]: " if self.minor > 9 else ""
            launches = f" -> [{replacements} replacement]" if replacements else ""
            what = f"{keys['decision']}: {pools}[{', '.join(nodes)}]{launches} (savings: ${savings:.2f})"
            named = {"command": f"{reason}/{command_id(at)}: {what}"}
        return self.say(at, "disrupting node(s)", "disruption", **named, **keys)

    def roll_back(self, at, decided_at, nodes):
        keys = self._described(nodes, 1) if self.minor >= 3 else {"nodes": ",".join(nodes)}
        if self.minor < 6:
            keys["command-id"] = command_id(decided_at)
        message = "failed terminating nodes while executing a disruption command"
        return self.say(at, message, "disruption.queue", "ERROR", error="replacement was deleted", **keys)

    def drain(self, at, node, *, takes=10):
        names = self.names(node)
        of_node = names if self.minor >= 3 else {"Node": names["Node"]}
        taint = {"taint.Key": "karpenter.sh/disrupted", "taint.Value": "", "taint.Effect": "NoSchedule"}
        self.say(at, "tainted node", "node.termination", **of_node, **taint)
        self.say(at + takes, "deleted node", "node.termination", **of_node)
        controller = "nodeclaim.lifecycle" if self.minor else "nodeclaim.termination"
        return self.say(at + takes + 1, "deleted nodeclaim", controller, **names)

    def replace(self, at, nodes, new, instance_type="m6i.large", *, reason="Underutilized", pods=2):
        self.decide(at, reason, nodes, replacements=1, pods=pods).launch(at + 1, new, instance_type, for_command=at)
        for node in nodes:
            self.drain(at + 32, node)
        return self

    def delete(self, at, node, *, reason="Underutilized", pods=1):
        return self.decide(at, reason, [node], pods=pods).drain(at + 1, node)


def story(minor=14):
    """a and b merge into c, d is empty, e is interrupted, and f goes for no recorded cause."""
    log = Log(minor)
    for at, node in enumerate("abdef"):
        log.launch(at, node)
    log.replace(600, ["a", "b"], "c").delete(900, "d", reason="Empty", pods=0)
    message = "initiating delete from interruption message"
    log.say(1200, message, "interruption", messageKind="spot_interrupted", action="CordonAndDrain", **log.names("e"))
    return log.drain(1201, "e").drain(1500, "f")


def evicted(pod, node, at, *, placed_at=None):
    """The events of a pod, given as NAMESPACE/NAME."""
    events = [
        o.event(f"Pod/{pod}", "Evicted", "Evicted pod: Underutilized", at=stamp(at)),
        o.event(f"Pod/{pod}", "Killing", "Stopping container app", at=stamp(at), component="kubelet", host=node),
    ]
    if placed_at is not None:
        said = f"Successfully assigned {pod} to {node}"
        events.append(o.event(f"Pod/{pod}", "Scheduled", said, at=stamp(placed_at), component="default-scheduler"))
    return events
