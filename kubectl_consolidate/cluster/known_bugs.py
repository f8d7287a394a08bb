"""Faults of particular releases, and the releases that fix them. Each is one of the `Rules`."""

from collections.abc import Iterator
from functools import cache

from kubectl_consolidate.cluster.rules import LATEST, NEWEST_KNOWN, Rules, core_version, is_aws, rules_for
from kubectl_consolidate.cluster.settings import Settings, Version, format_version
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import Value, replace

# No release line has had more patches than this.
_MOST_PATCHES = 15


class Bug(Value):
    rule: str  # the field of `Rules` that is true in the releases that have it
    effect: str  # a clause that follows "In this release"

    def is_in(self, rules: Rules) -> bool:
        return bool(getattr(rules, self.rule))

    def fixed(self, rules: Rules) -> Rules:
        """Return the same rules without this one fault."""
        return replace(rules, **{self.rule: False})  # type: ignore[arg-type]

    def fixed_in(self, snapshot: Snapshot) -> list[str]:
        """Return the first patch of the running line that fixes it, if there is one, and the first later line."""
        return list(_fixing_releases(self, snapshot.settings.version or LATEST, is_aws(snapshot)))


DRIFT_SKIPS_EMPTY_NODES = Bug("drift_skips_empty_nodes", "drift skips empty nodes and leaves them to consolidation")
STRANDS_NODE_CLAIMS = Bug("strands_node_claims", "a NodeClaim deleted just after its creation can stay in its state")
PASSES_UNPLACED_PODS = Bug("no_usable_pool_passes_silently", "a pod counts as placed if no NodePool has a usable type")
SHARES_HOST_PORTS = Bug("pool_shares_host_ports", "a host port on one new node counts as taken on the others")
NARROWS_SPREAD_DOMAINS = Bug("pool_domains_honor_affinity", "topology spread leaves out the zones of some NodePools")
TAKES_SLOT_PER_POD = Bug("reservation_slot_per_pod", "each pod takes a slot of a capacity reservation")
NEEDS_DAEMON_RESOURCES = Bug("daemon_resource_must_be_listed", "a node that lacks a DaemonSet's resource takes no pod")
MISREADS_REGIONAL_DISKS = Bug("regional_disks_match_no_zone", "an Azure disk without a zone matches no node")
PINS_TO_UNAVAILABLE_SPOT = Bug("pins_to_unavailable_spot", "a replacement that may be spot never launches on-demand")


@cache
def _fixing_releases(bug: Bug, running: Version, aws: bool) -> tuple[str, ...]:
    major, minor, patch = running
    patches = ((major, minor, later) for later in range(patch + 1, _MOST_PATCHES))
    lines = ((major, later, 0) for later in range(minor + 1, NEWEST_KNOWN[1] + 1))
    firsts = (_first_without(bug, releases, aws) for releases in (patches, lines))
    return tuple(_describe(release, aws) for release in firsts if release)


def _first_without(bug: Bug, releases: Iterator[Version], aws: bool) -> Version | None:
    return next((each for each in releases if not bug.is_in(rules_for(Settings(version=each), aws=aws))), None)


def _describe(release: Version, aws: bool) -> str:
    """The AWS provider's patch numbers differ from those in the core's release notes."""
    core = core_version(release) if aws else release
    return format_version(release) + (f" (core {format_version(core)})" if core != release else "")
