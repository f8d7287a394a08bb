"""Redacts one string at a time. There is a method for each role that a field can have."""

import re
from collections.abc import Callable, Container
from functools import cache, lru_cache

from kubectl_consolidate.cluster.cron import parse_zoned_schedule
from kubectl_consolidate.cluster.labels import HOSTNAME, NODE_POOL
from kubectl_consolidate.cluster.projects import PROJECTS
from kubectl_consolidate.cluster.times import parse_time
from kubectl_consolidate.edits.second_replica import marked_as_running_alone, runs_alone
from kubectl_consolidate.sources.aws.embedded import embedded_specs
from kubectl_consolidate.sources.parse.kinds import NODE_CLASS
from kubectl_consolidate.sources.snapshot.messages import redact_message
from kubectl_consolidate.sources.snapshot.public_words import DOMAINS
from kubectl_consolidate.sources.snapshot.vocabulary import ANY_FIGURE, INSTANCE_TYPE_FORM, Vocabulary

_HOLDS_NAME = re.compile(rf"{HOSTNAME}|{NODE_POOL}|kubernetes\.io/metadata\.name|.*(nodeclass|-id)(?<!zone-id)")
_PLAIN_VALUE = re.compile(r"|true|false|[+-]?[0-9]{1,4}")
_NUMBER = re.compile(r"[+-]?[0-9]+")
_EXPRESSION_WORDS = frozenset(
    {"instance_type", "vcpus", "memory_mib", "default_enis", "ips_per_eni", "max_pods", "true", "false", "in"}
    | {"min", "max", "int", "double", "size", "startsWith", "endsWith", "contains", "matches"}
)
# What stands for a schedule or time zone that cannot be parsed. An alias of one might happen to be valid.
_INVALID = "invalid"


class Scrubber:
    def __init__(self, alias: Callable[[str], str], vocabulary: Vocabulary, compared_keys: Container[str]) -> None:
        """`compared_keys` are the labels that a Gt or Lt requirement reads as numbers."""
        self._alias = alias
        self._vocabulary = vocabulary
        self._compared_keys = compared_keys
        self.word = lru_cache(maxsize=4096)(self._word)
        self.label_value = lru_cache(maxsize=65536)(self._label_value)

    def name(self, text: str) -> str:
        return self._alias(text if text.isascii() else text.encode("ascii", "backslashreplace").decode())

    def path(self, text: str) -> str:
        return "/".join(map(self.name, text.split("/")))

    def _word(self, text: str) -> str:
        """Of a key, an API version, an AMI alias or a kind of node class, keeps the part that is public."""
        if text in self._vocabulary:
            return text
        if parts := re.fullmatch(r"([^/@]+)([/@])(.*)", text):
            domain, separator, name = parts.groups()
            is_version = name in self._vocabulary and (separator == "@" or name.startswith("v"))
            return self.word(domain) + separator + (name if is_version else self.name(name))
        endings = (NODE_CLASS, *(f".{domain}" for domain in DOMAINS))
        ending = max((each for each in endings if text.endswith(each)), key=len, default="")
        return self.name(text.removesuffix(ending)) + ending

    def figure(self, text: str) -> str:
        return text if ANY_FIGURE.fullmatch(text) or _parses(parse_time, text) else self.word(text)

    def _label_value(self, key: str, value: str) -> str:
        if _HOLDS_NAME.fullmatch(key):
            return self.name(value)
        if key in self._vocabulary.machine_keys:
            return self.word(value)
        is_plain = _PLAIN_VALUE.fullmatch(value) or (key in self._compared_keys and _NUMBER.fullmatch(value))
        return value if is_plain else self.name(value)

    def message(self, text: str) -> str:
        return redact_message(text, self.name, self.word, self._may_stay_in_message)

    def _may_stay_in_message(self, word: str) -> bool:
        return bool(INSTANCE_TYPE_FORM.fullmatch(word)) or ("/" in word and word in self._vocabulary)

    def provider_id(self, text: str) -> str:
        scheme, separator, rest = text.partition("://")
        if not separator:
            return self.path(text)
        *place, instance = rest.split("/")
        return f"{self.word(scheme)}://{'/'.join((*map(self._zone, place), self.name(instance)))}"

    def _zone(self, text: str) -> str:
        return text if "-" in text and text in self._vocabulary else self.name(text)

    def host_ip(self, text: str) -> str:
        return text if text in ("0.0.0.0", "::") else self.name(text)

    def image(self, text: str) -> str:
        """An image without a tag is the one that a node lists as `:latest`."""
        untagged = text.removesuffix(":latest")
        alias = self.name(untagged) + text[len(untagged) :]
        return marked_as_running_alone(alias) if runs_alone(text) else alias

    def release(self, text: str) -> str:
        """A cloud's own Helm release keeps the start by which it is known."""
        prefix = max(
            (each.release_prefix for each in PROJECTS if text.startswith(each.release_prefix)), key=len, default=""
        )
        return prefix + self.name(text.removeprefix(prefix))

    def schedule(self, text: str) -> str:
        return text if not text or _parses(parse_zoned_schedule, text) else _INVALID

    def time_zone(self, text: str) -> str:
        return text if _parses(lambda zone: parse_zoned_schedule("@daily", zone), text) else _INVALID

    def expression(self, text: str) -> str:
        """A kubelet expression keeps its figures, variables and functions, and what it matches instance types with."""

        def scrub(match: re.Match[str]) -> str:
            word = match[0]
            is_public = len(word) <= 2 or word in _EXPRESSION_WORDS or word in _type_names() or word in self._vocabulary
            return word if is_public else self.name(word)

        return text if ANY_FIGURE.fullmatch(text) else re.sub(r"\w+", scrub, text)


@cache
def _type_names() -> str:
    return " ".join(embedded_specs())


def _parses(parse: Callable[[str], object], text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True
