"""What many kinds of object share: references, conditions, taints, label selectors and quantities.

Times are seconds since the epoch and durations are seconds. CPU is in millicores and every other
resource in whole units, rounded up.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

Labels = Mapping[str, str]
Resources = Mapping[str, int]
# Resources in hashable form, sorted by name.
Amounts = tuple[tuple[str, int], ...]


class Ref(NamedTuple):
    """The name of an object. The namespace is empty for cluster-scoped kinds."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.path}"

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Owner(NamedTuple):
    api_version: str
    kind: str
    name: str
    uid: str = ""
    controller: bool = False


class Condition(NamedTuple):
    status: str
    reason: str = ""
    message: str = ""
    since: float | None = None


Conditions = Mapping[str, Condition]


def is_true(conditions: Conditions, name: str) -> bool:
    condition = conditions.get(name)
    return condition is not None and condition.status == "True"


def true_since(conditions: Conditions, name: str) -> float | None:
    return conditions[name].since if is_true(conditions, name) else None


class Expression(NamedTuple):
    """One entry of matchExpressions or of a NodePool's requirements."""

    key: str
    operator: str
    values: tuple[str, ...] = ()
    min_values: int | None = None


Expressions = tuple[Expression, ...]


class Taint(NamedTuple):
    """A taint of a node, or of a NodePool's template."""

    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


# A label's key and value. A value of None stands for any.
Anchor = tuple[str, str | None]


class Selector(NamedTuple):
    """matchLabels and matchExpressions as one sorted list. With no expressions it matches everything."""

    expressions: Expressions = ()

    def matches(self, labels: Labels) -> bool:
        for key, operator, values, _ in self.expressions:
            value = labels.get(key)
            if operator == "In":
                if value not in values:
                    return False
            elif operator == "NotIn":
                if value in values:
                    return False
            elif (value is None) == (operator == "Exists"):
                return False
        return True

    def anchors(self) -> tuple[Anchor, ...] | None:
        """Return labels of which every match carries one, for index look-ups. None if there are none."""
        for key, operator, values, _ in self.expressions:
            if operator == "In":
                return tuple((key, value) for value in dict.fromkeys(values))
        for key, operator, _, _ in self.expressions:
            if operator == "Exists":
                return ((key, None),)
        return None

    def __str__(self) -> str:
        return ",".join(map(_in_kubectl_syntax, self.expressions))


def _in_kubectl_syntax(expression: Expression) -> str:
    key, operator, values, _ = expression
    if operator in ("Exists", "DoesNotExist"):
        return key if operator == "Exists" else f"!{key}"
    if len(values) == 1:
        return f"{key}{'=' if operator == 'In' else '!='}{values[0]}"
    return f"{key} {operator.lower()} ({','.join(values)})"


MIB = 2**20
_QUANTITY = re.compile(
    r"([+-]?)(?=\.?[0-9])([0-9]{0,30})(?:\.([0-9]{0,30}))?(?:([KMGTPE])i|[eE]([+-]?[0-9]{1,2})|([numkMGTPE]))?"
)
_DECIMAL_EXPONENTS = {None: 0, "n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


@lru_cache(maxsize=16384)
def parse_quantity(text: str, resource: str = "") -> int:
    """Return millicores for `cpu` and whole units for anything else, rounded away from zero. Raise ValueError."""
    match = _QUANTITY.fullmatch(text.strip())
    if match is None:
        raise ValueError(f"{text!r} is not a quantity such as 500m, 2 or 4Gi")
    sign, whole, fraction, binary_suffix, written_exponent, decimal_suffix = match.groups()
    fraction = fraction or ""
    digits = int(whole + fraction)
    if binary_suffix:
        digits <<= 10 * ("KMGTPE".index(binary_suffix) + 1)
    exponent = int(written_exponent) if written_exponent else _DECIMAL_EXPONENTS[decimal_suffix]
    exponent += (3 if resource == "cpu" else 0) - len(fraction)
    amount: int = digits * 10**exponent if exponent >= 0 else -(-digits // 10**-exponent)
    return -amount if sign == "-" else amount


BUILT_IN_KINDS = ("CronJob", "DaemonSet", "Deployment", "Job", "Pod", "ReplicaSet", "StatefulSet")
JOB_KINDS = ("Job", "CronJob")

_SHORT_NAMES = {
    "CronJob": "cj",
    "DaemonSet": "ds",
    "Deployment": "deploy",
    "EC2NodeClass": "ec2nc",
    "HorizontalPodAutoscaler": "hpa",
    "Namespace": "ns",
    "Node": "no",
    "Pod": "po",
    "PodDisruptionBudget": "pdb",
    "ReplicaSet": "rs",
    "StatefulSet": "sts",
}


def find_kind(typed: str, kinds: Iterable[str]) -> str | None:
    """Return the kind that was typed: in any case, singular, plural or short, with or without a group."""
    word = typed.partition(".")[0].lower()
    for kind in kinds:
        singular = kind.lower()
        if word in (singular, f"{singular}s", f"{singular}es", _SHORT_NAMES.get(kind)):
            return kind
    return None
