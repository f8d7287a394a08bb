"""Stand-ins for names that keep everything a verdict can depend on.

An alias has its name's length and punctuation, with a letter for each letter and a digit for each digit. Aliases sort
as their names do, and two of them share a start exactly as far as their names do. So ties break the same way, and
`api-5d9f-x2k4q` still reads as a pod of `api-5d9f`, a ReplicaSet of `api`.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from random import Random
from string import ascii_lowercase, ascii_uppercase, digits

_ALPHABETS = (digits, ascii_uppercase, ascii_lowercase)
_ALPHABET_OF = {character: alphabet for alphabet in _ALPHABETS for character in alphabet}
# A CronJob names each Job after its scheduled minute. That is a time, and churn is attributed by it.
_MINUTE = re.compile(r"(?<=-)[0-9]{8}(?![0-9A-Za-z])")


def aliases_for(names: Iterable[str], kept_minutes: range) -> dict[str, str]:
    """The same names give the same aliases. Working back from them would take all the names."""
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
