"""Kubernetes label selectors."""

from typing import NamedTuple

from kubectl_consolidate.cluster.meta import Expression, Expressions, Labels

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
        """Labels of which every match carries one, for index look-ups. None if there are no such labels."""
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
