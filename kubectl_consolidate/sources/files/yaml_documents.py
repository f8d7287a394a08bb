"""Decodes YAML as Kubernetes reads it, within limits."""

import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

MAX_DEPTH = 200
MAX_ALIASED_VALUES = 1_000_000
_KEPT_AS_TEXT = ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value", "tag:yaml.org,2002:merge")


class GoLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """A loader that leaves as text what kubectl does not quote, as Go does: times, `=`, `<<` and some numbers."""

    def construct_number(self, node: yaml.ScalarNode) -> Any:
        # Go has no base 60, and no number without digits or beyond 64 bits.
        is_whole = node.tag.endswith("int")
        try:
            number = self.construct_yaml_int(node) if is_whole and ":" not in node.value else float(node.value)
        except ValueError:
            return node.value
        return number if abs(number) < (2**64 if is_whole else math.inf) else node.value


for _tag in _KEPT_AS_TEXT:
    GoLoader.add_constructor(_tag, GoLoader.construct_scalar)
for _tag in ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float"):
    GoLoader.add_constructor(_tag, GoLoader.construct_number)


class _Loader(GoLoader):
    """A loader that also refuses a document with a key given twice."""

    def construct_document(self, node: yaml.Node) -> Any:
        # Outputs appended to one file read as a single document, in which the last would replace the others.
        if not isinstance(node, yaml.MappingNode):
            return super().construct_document(node)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"{key.value!s:.40} is given twice; put a --- line between documents"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_document(node)


def yaml_documents(text: str) -> Iterator[Any]:
    """Yield each document that is not empty. Raise ValueError."""
    try:
        _check_limits(text)
        yield from (document for document in yaml.load_all(text, _Loader) if document is not None)
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"not valid YAML{where}: {error.problem}{_advice(text)}") from None
    except yaml.YAMLError:
        raise ValueError("not JSON or YAML: it holds control characters") from None
    except LookupError:
        raise ValueError("not valid YAML: a value does not suit its tag") from None


def _advice(text: str) -> str:
    if text.lstrip().startswith("```"):
        return "; remove the ``` lines around it"
    if opening := re.search(r'^\{\s*"', text[:4096], re.MULTILINE):
        line = text.count("\n", 0, opening.start()) + 1
        return f"; if it is JSON, remove the text before line {line}"
    return ""


def _check_limits(text: str) -> None:
    """Run first, since libyaml crashes on deep nesting and a few aliases can stand for billions of values."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    values = aliased = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            values += 1
            sizes[event.anchor] = 1
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            values += 1
            sizes[event.anchor] = MAX_ALIASED_VALUES + 1  # an alias inside its own anchor never ends
            if len(opened) > MAX_DEPTH:
                raise ValueError(f"nested deeper than the limit of {MAX_DEPTH} levels")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before = opened.pop()
            sizes[anchor] = values - values_before
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 0)
            aliased += sizes.get(event.anchor, 0)
            if aliased > MAX_ALIASED_VALUES:
                raise ValueError(f"its aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values")
