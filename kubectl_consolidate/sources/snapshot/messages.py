"""Event and condition messages, in which anything but a stock word may be a name."""

import re
from collections.abc import Callable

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


def redact_message(
    message: str, alias: Callable[[str], str], alias_key: Callable[[str], str], is_public: Callable[[str], bool]
) -> str:
    """`is_public` tells the label keys and instance types that may stay. `alias_key` is for the keys of taints."""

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
