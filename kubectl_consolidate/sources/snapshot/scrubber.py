"""What stands in for one private string: an alias for each name in it, and the rest as it is."""

import hashlib
import re
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache, lru_cache
from itertools import groupby
from random import Random
from string import ascii_lowercase, ascii_uppercase, digits

from kubectl_consolidate.cluster.labels import HOSTNAME, NODE_POOL
from kubectl_consolidate.cluster.managers import PROJECTS, marked_as_running_alone, runs_alone
from kubectl_consolidate.cluster.times import parse_time, parse_zoned_schedule
from kubectl_consolidate.sources.catalog.regions import embedded_specs
from kubectl_consolidate.sources.parse.fields import NODE_CLASS
from kubectl_consolidate.sources.snapshot.vocabulary import ANY_FIGURE, DOMAINS, INSTANCE_TYPE_FORM, Vocabulary

_ALPHABETS = (digits, ascii_uppercase, ascii_lowercase)
_ALPHABET_OF = {character: alphabet for alphabet in _ALPHABETS for character in alphabet}
# A CronJob names each Job after its scheduled minute. That is a time, and churn is attributed by it.
_MINUTE = re.compile(r"(?<=-)[0-9]{8}(?![0-9A-Za-z])")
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
    """A replacer of private strings, with a method for each role that a field can have."""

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
        """Keep a listed word, and the public part of a key, an API version, an AMI alias or a kind of node class."""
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

    def _label_value(self, value: str, key: str = "") -> str:
        if _HOLDS_NAME.fullmatch(key):
            return self.name(value)
        if key in self._vocabulary.machine_keys:
            return self.word(value)
        is_plain = _PLAIN_VALUE.fullmatch(value) or (key in self._compared_keys and _NUMBER.fullmatch(value))
        return value if is_plain else self.name(value)

    def message(self, text: str) -> str:
        """Replace each word of an event's or a condition's message that may be a name, as all but stock words may."""
        return _WORD.sub(self._in_message, re.sub(r"[^\x00-\x7f]", "?", text))

    def _in_message(self, found: re.Match[str]) -> str:
        word, message, start = found[0], found.string, found.start()
        if message.endswith("taint {", 0, start):
            return self.word(word)
        lead, slash, rest = word.partition("/")
        if slash and lead in ("node", "nodeclaim"):
            return f"{lead}/{self.path(rest)}"
        if _PUBLIC.fullmatch(word) or INSTANCE_TYPE_FORM.fullmatch(word) or (slash and word in self._vocabulary):
            return word
        is_stock = all(each in _STOCK for each in word.lower().split("/"))
        # No name has capitals, so `Empty/Delete` is not a namespace and a name.
        is_name = (slash or _NAME_FOLLOWS.search(message, max(0, start - 16), start)) and word.islower()
        return word if is_stock and not is_name else self.path(word)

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
        # An image without a tag is the one that a node lists as `:latest`.
        untagged = text.removesuffix(":latest")
        alias = self.name(untagged) + text[len(untagged) :]
        return marked_as_running_alone(alias) if runs_alone(text) else alias

    def release(self, text: str) -> str:
        # A cloud's own Helm release keeps the start by which it is known.
        prefix = max(
            (each.release_prefix for each in PROJECTS if text.startswith(each.release_prefix)), key=len, default=""
        )
        return prefix + self.name(text.removeprefix(prefix))

    def schedule(self, text: str) -> str:
        return text if not text or _parses(parse_zoned_schedule, text) else _INVALID

    def time_zone(self, text: str) -> str:
        return text if _parses(lambda zone: parse_zoned_schedule("@daily", zone), text) else _INVALID

    def expression(self, text: str) -> str:
        """Keep a kubelet expression's figures, variables and functions, and what it matches instance types with."""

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


def aliases_for(names: Iterable[str], kept_minutes: range) -> dict[str, str]:
    """Return a stand-in for each name that keeps all that a verdict can depend on.

    An alias has its name's length and punctuation, with a letter for each letter and a digit for each digit. Aliases
    sort as their names do, and two share a start exactly as far as their names do. So ties break the same way, and
    `api-5d9f-x2k4q` still reads as a pod of `api-5d9f`, a ReplicaSet of `api`. The same names give the same aliases,
    and working back from them would take all the names.
    """
    ordered = sorted(set(names))
    random = Random(hashlib.sha256("\n".join(ordered).encode(errors="replace")).digest())
    minutes = {name: spans for name in ordered if (spans := _minute_spans(name, kept_minutes))}
    aliases = {}
    # Each entry is the alias of a shared start, and the sorted names that have that start.
    pending: list[tuple[str, list[str]]] = [("", ordered)] if ordered else []
    while pending:
        start, group = pending.pop()
        at = len(start)
        if len(group[0]) == at:
            aliases[group[0]] = start
            group = group[1:]
        if len(group) == 1 and group[0] not in minutes:
            aliases[group[0]] = start + "".join(random.choice(_ALPHABET_OF.get(each, each)) for each in group[0][at:])
            continue
        branches = {character: list(members) for character, members in groupby(group, key=lambda name: name[at])}
        in_minute = any(at in span for name in group for span in minutes.get(name, ()))
        stand_ins = _stand_ins(list(branches), random, keep_digits=in_minute)
        pending += [(start + stand_ins.get(character, character), members) for character, members in branches.items()]
    return aliases


def _minute_spans(name: str, kept_minutes: range) -> list[range]:
    return [range(*each.span()) for each in _MINUTE.finditer(name) if int(each[0]) in kept_minutes]


def _stand_ins(characters: Sequence[str], random: Random, *, keep_digits: bool) -> dict[str, str]:
    stand_ins: dict[str, str] = {}
    for alphabet, members in groupby(characters, key=_ALPHABET_OF.get):
        if alphabet and not (keep_digits and alphabet == digits):
            originals = list(members)
            stand_ins.update(zip(originals, sorted(random.sample(alphabet, len(originals))), strict=True))
    return stand_ins
