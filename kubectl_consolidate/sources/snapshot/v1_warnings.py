"""Gives types to the warnings of snapshot format 1, which stored sentences.

The patterns match the wording of that format. They stay as they are when a warning is reworded.
"""

import re
from collections.abc import Callable

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.findings.warnings import controller, files, live


def _items(listed: str, separator: str = ", ") -> tuple[str, ...]:
    return tuple(listed.split(separator)) if listed else ()


def _number(written: str) -> int:
    return int(written.replace(",", ""))


_NUMBER = "([0-9][0-9,]{0,14})"
# Each function is given the groups of its pattern.
_PATTERNS: dict[str, Callable[..., Caveat]] = {
    r"Karpenter's version was not detected, .*": controller.VersionNotDetected,
    r"Karpenter ([0-9.]+) is newer than this plugin knows, .*": controller.VersionTooNew,
    r"Karpenter ([0-9.]+) is older than this plugin knows, .*": controller.VersionTooOld,
    r"Karpenter's Deployment was not read, [^.]*\.( If it sets feature gates)?.*": (
        lambda asks_for_gates: controller.DeploymentNotRead(gates_given=not asks_for_gates)
    ),
    r"Karpenter's ([A-Z_]+) is set outside its Deployment, .*": controller.SettingHidden,
    r"Karpenter's setting ([A-Z_]+) is not valid, .*": controller.SettingInvalid,
    r"Karpenter's Deployment uses envFrom, .*": controller.EnvFromNotRead,
    r"The input has no (.+?) objects, so the cluster is taken to have none\.(.*)": (
        lambda kinds, effects: files.KindsMissing(_items(kinds.replace(" or ", ", ")), affects_nodes=bool(effects))
    ),
    r"The input's pods and workloads are all in one namespace\. .*": files.OneNamespaceOnly,
    r"Skipped, as not Kubernetes objects: (.*)": lambda paths: files.FilesSkipped(_items(paths)),
    rf"Only {_NUMBER} events were kept: .*": lambda kept: files.EventsTrimmed(_number(kept)),
    rf"Redaction left out {_NUMBER} of the warnings given when this was captured\.(?: Not readable: (.*)\.)?": (
        lambda count, kinds: files.WarningsRedacted(_number(count), _items(kinds))
    ),
    r"Not checked: ([\w, ]+)\. Missing permission: (.*)\.": (
        lambda kinds, permissions: live.PermissionsMissing(_items(kinds), _items(permissions))
    ),
    r"Not checked: (\w+), because (.*)\.": live.KindNotRead,
    rf"The cluster has over {_NUMBER} events, .*": lambda limit: live.TooManyEvents(_number(limit)),
    r"(\S+) has no running pod\. Karpenter may be down, .*": live.ControllerNotRunning,
    r"Karpenter's own prices were not read, because (.*)\.": live.ControllerPodsNotRead,
    r"Karpenter's own prices were not read from pod (\S+) \((.*)\)\. A saved scrape can be given with --prices\.": (
        lambda pod, causes: live.MetricsNotRead(pod, _items(causes, "; "))
    ),
}


def warning_from_v1(sentence: str) -> Caveat:
    for pattern, build in _PATTERNS.items():
        if match := re.fullmatch(pattern, sentence, re.DOTALL):
            return build(*match.groups(""))
    return files.UnknownWarning(sentence)
