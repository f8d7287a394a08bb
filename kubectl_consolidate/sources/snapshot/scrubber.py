"""Redacts one string at a time. There is a method for each role that a field can have."""

import re
from collections.abc import Callable, Container
from functools import cache, lru_cache

from kubectl_consolidate.cluster.labels import HOSTNAME, NODE_POOL
from kubectl_consolidate.cluster.managers import PROJECTS, marked_as_running_alone, runs_alone
from kubectl_consolidate.cluster.times import parse_time, parse_zoned_schedule
from kubectl_consolidate.sources.catalog.regions import embedded_specs
from kubectl_consolidate.sources.parse.fields import NODE_CLASS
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

# The words of Karpenter's and Kubernetes' own messages. A list of what may stay also covers the names of objects
# that are gone, and whatever a cloud provider's error quotes.
_STOCK_WORDS = """
a about against all allowed an and annotation any are assigned available be became been being blocked blocking budget
buffer by can can't candidate candidates cannot capacity cheaper churn combined compatible complete completed condition
consolidate consolidation constraint contain container continue create created creating current delete deleted deleting
deletion did disabled disrupt disruptable disrupting disruption disruptions do does doesn't down drain drifted due
elapse elapsed empty enough error events evicted eviction evictions exceed exceeded expired failed false filtered
filtering finalized for found from got grace has have in incompatible initialized instance instances insufficient
invalid is isn't job known label label(s) launch launched launching leader leading limits marked message met minvalues
multiple no node nodeclaim nodeclass nodeclassready nodepool nodes nominated non-empty not now of offering on options
other(s) out part pdb pdbs pending period pod poddisruptionbudget poddisruptionbudget(s) pods policy prevents price
readiness ready reason registered rejected remove replace replacement replica required requirement requirements requires
resources savings scaled schedule scheduling score set should similar spot spottospotconsolidation state statefulset
status stopped stopping successful successfully support taint than the threshold through to tolerate topology
transitioned true type types underutilized uninitialized unknown up values waiting was whenempty will with without would
associated both but have k on-demand reserved budget validation drained terminating kubelet posting sufficient memory
disk pressure pid kubeletready kubeletnotready nodeready nodenotready controller event removing started
awaiting bound volumeattachments volume affinity conflict didn't match spread constraints had untolerated cpu preemption
insufficientinstancecapacity insufficientfreeaddressesinsubnet unfulfillablecapacity vcpulimitexceeded
maxspotinstancecountexceeded unhealthy marking low resource ephemeral-storage inodes pids local storage usage
exceeds its ephemeral limit emptydir
"""
_STOCK = frozenset(_STOCK_WORDS.split())
# Figures, the plural of "pod(s)", and a date.
_PUBLIC = re.compile(r"[0-9]{1,4}(\.[0-9]{1,4})?|[0-9]{1,4}-node|s|\d{4}-\d\d-\d\dT\d\d")
_WORD = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9_.'/-]*[A-Za-z0-9])?")
# After these comes a name, even if it is spelled like a stock word.
_NAME_FOLLOWS = re.compile(
    r'(?:NodePool[= ]"|NodePool=|(?:ted|ate|ete) [Pp]od:? |ted job |replica set |container |\[)$'
)


class Scrubber:
    """Replaces each private string as the role of its field requires."""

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


def redact_message(
    message: str, alias: Callable[[str], str], alias_key: Callable[[str], str], is_public: Callable[[str], bool]
) -> str:
    """Return an event's or a condition's message, in which anything but a stock word may be a name, with aliases.

    `is_public` tells the label keys and instance types that may stay. `alias_key` is for the keys of taints.
    """

    def replace(word: re.Match[str]) -> str:
        if message.endswith("taint {", 0, word.start()):
            return alias_key(word[0])
        lead, slash, rest = word[0].partition("/")
        if slash and lead in ("node", "nodeclaim"):
            return f"{lead}/{'/'.join(map(alias, rest.split('/')))}"
        named = _NAME_FOLLOWS.search(message, max(0, word.start() - 16), word.start())
        # No name has capitals, so `Empty/Delete` is not a namespace and a name.
        stock = all(each in _STOCK for each in word[0].lower().split("/"))
        if _PUBLIC.fullmatch(word[0]) or is_public(word[0]) or (stock and not ((named or slash) and word[0].islower())):
            return word[0]
        return "/".join(map(alias, word[0].split("/")))

    return _WORD.sub(replace, re.sub(r"[^\x00-\x7f]", "?", message))
