"""Every difference between Karpenter releases, and each known bug, as a rule. No other module compares versions."""

from collections.abc import Iterator
from copy import copy
from functools import cache
from typing import Self

from kubectl_consolidate.cluster.settings import Settings, Version, format_version
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import Value

# The latest release whose source was read and whose decisions were compared with ours. So it is the one to assume
# when the version is not detected. Later rules rest on weaker evidence: see docs/internals/releases.md.
LATEST: Version = (1, 14, 1)
LONG_TERM_SUPPORT: Version = (1, 14, 3)
NEWEST_KNOWN: Version = (1, 16, 0)

# The core module's patch number for each patch of the AWS provider. The minor always matches.
_AWS_CORE_PATCHES = {
    0: (0, 0, 1, 1, 2, 3, 4, 5, 5, 6, 7, 8, 8, 8, 9),
    1: (0, 1, 1, 1, 2, 2, 3, 4, 4, 4, 5),
    2: (0, 0, 2, 2, 3, 4, 4, 4, 5),
    3: (0, 1, 1, 2, 3, 4, 4, 4, 5),
    4: (0, 1, 1, 1, 2),
    5: (0, 1, 2, 3, 4, 4, 4, 4, 5),
    6: (0, 1, 1, 2, 3, 3, 3, 3, 4),
    7: (0, 1, 1, 1, 1, 1, 2),
    8: (0, 0, 0, 0, 1, 2, 2, 2, 3),
    9: (0, 0, 1),
    10: (0, 0, 1),
    11: (0, 1, 0, 2),
    12: (0, 0, 1),
    13: (0, 0),
}
# The AWS provider's last known patch of each minor.
_AWS_LAST_PATCH = {minor: len(patches) - 1 for minor, patches in _AWS_CORE_PATCHES.items()} | {14: 3, 15: 4, 16: 0}


def core_version(aws_release: Version) -> Version:
    major, minor, patch = aws_release
    patches = _AWS_CORE_PATCHES.get(minor) if major == 1 else None
    return (major, minor, patches[min(patch, len(patches) - 1)]) if patches else aws_release


def nearest_known(version: Version) -> Version:
    """Return the AWS release whose rules stand in for this one: itself, if we know it."""
    major, minor, patch = min(version, NEWEST_KNOWN)
    return major, minor, min(patch, _AWS_LAST_PATCH[minor]) if major == 1 else patch


def is_newer_than_known(version: Version, *, aws: bool) -> bool:
    """Return whether its rules may differ, as those of a patch can. Only the AWS provider's patches are tracked."""
    return version > (nearest_known(version) if aws else NEWEST_KNOWN)


_AWS_LABELS_SINCE = {
    "instance-cpu-sustained-clock-speed-mhz": 1,
    "capacity-reservation-id": 3,
    "capacity-reservation-type": 6,
    "instance-capability-flex": 7,
    "instance-tenancy": 9,
    "capacity-reservation-interruptible": 10,
    "placement-group-id": 11,
    "placement-group-partition": 11,
}


class RuleSet:
    """Rules as attributes, each declared by the line that says when it holds. It never changes once built."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def with_rule(self, name: str, value: object) -> Self:
        changed = copy(self)
        setattr(changed, name, value)
        return changed


class AwsRules(RuleSet):
    """What the AWS provider does, by its own release number."""

    def __init__(self, release: Version) -> None:
        def since(minor: int, patch: int = 0) -> bool:
            return release >= (1, minor, patch)

        self.legacy_kubelet_annotation = not since(1)
        self.reads_neuron_info = since(1)
        self.discovers_memory = since(1)
        self.labels_follow_availability = not since(3)
        self.reserved_enis_lower_kube_reserved = not since(5, 2)
        self.skips_expiring_reservations = since(6, 2)
        self.soft_eviction_counts = not since(9)
        self.checks_node_class_compatibility = since(11)
        self.overlay_supplies_missing_price = since(14)
        self.gauges_show_last_node_class = not since(4)
        self.failing_pool_stops_gauges = since(4) and not since(15)
        self.gauges_show_full_reservations = not since(15)
        self.new_nodes_have_ebs_limit = since(16)
        self.knows_gpu_present_label = since(16)
        # These are under karpenter.k8s.aws/.
        self.labels_not_yet_known = frozenset(name for name, minor in _AWS_LABELS_SINCE.items() if not since(minor))


class Rules(RuleSet):
    """What one release does under one configuration."""

    def __init__(self, settings: Settings, *, aws: bool = True) -> None:
        release = min(settings.version or LATEST, NEWEST_KNOWN)
        core = core_version(release) if aws else release

        def since(minor: int, patch: int = 0, *, backports: tuple[tuple[int, int], ...] = ()) -> bool:
            return core >= (1, minor, patch) or any(core[1] == line and core[2] >= first for line, first in backports)

        def gate(name: str, *, default: bool = False) -> bool:
            return settings.gates.get(name, default)

        # Cluster state and candidates
        self.instance_terminating_is_deleting = since(0, 4)
        self.serves_only_own_node_classes = since(1)
        self.unknown_type_blocks_every_method = not since(1)
        self.multiple_pdbs_block = since(7)
        self.do_not_disrupt_takes_duration = since(12)
        self.static_pools = since(8)
        self.zero_cost_pods_are_empty = since(14)
        self.sync_always_needs_every_node = not since(3)
        self.strands_node_claims = not since(14, 3)
        self.disruption_cost_annotation = since(15)
        self.ignores_deletion_cost = since(15) and gate("PodDeletionCostManagement")
        self.reboots_nodes = since(15)
        self.repairs_nodes = since(1) and gate("NodeRepair")
        # It also keeps to budgets, PDBs and do-not-repair. Otherwise it deletes by force.
        self.repair_launches_first = since(15) and not settings.legacy_node_repair
        self.every_budget_limits_repair = since(15) and not since(16)  # one without reasons covers Unhealthy too
        # Methods
        self.emptiness_precedes_drift = since(5)
        self.drift_batches_empty_nodes = not since(5)
        self.drift_skips_empty_nodes = since(5) and not since(7, backports=((5, 4), (6, 2)))
        self.single_node_alternates_pools = since(4)
        self.orders_by_price_per_cost = since(14)
        self.balanced_policy = since(14)
        # Prices
        self.spot_to_spot = gate("SpotToSpotConsolidation")
        self.reserved_capacity = since(3) and gate("ReservedCapacity", default=since(6))
        self.reservation_slot_per_pod = since(5) and not since(5, 3)
        self.node_overlays = since(7) and gate("NodeOverlay")
        self.heavier_overlay_sets_capacity = since(9)
        self.candidate_priced_by_zone = since(14)
        self.missing_offering_is_error = not since(9)
        self.savings_use_compatible_offering = since(14, 1)
        self.pins_to_unavailable_spot = not since(16)
        self.max_options = 600 if since(7) else 60
        # Pods in the simulation
        self.leaves_out_blocked_pods = since(4, backports=((0, 7), (1, 3), (2, 3), (3, 3)))
        self.capacity_buffers = since(14) and gate("CapacityBuffer")
        self.buffer_pods_have_template_labels = since(14, 1)
        self.validates_preferred_terms = not since(5)
        self.validates_capacity_type = since(5)
        self.restricts_kubernetes_domains = not since(9)
        self.validates_claim_state = since(7)
        self.validates_volume_state = since(10)
        self.limits_stand_in_for_requests = not since(8)
        self.pod_level_resources = since(8)
        self.in_place_resize = since(14)
        self.sizes_pods_by_vpa = since(16) and gate("PredictionEnabled")
        self.rejects_dra_pods = since(7) and settings.ignores_dra_requests
        self.allocates_devices = since(14) and not settings.ignores_dra_requests
        self.pod_claims_mean_dra = since(14)
        # Placement
        self.timer_closes_destinations = since(14)
        self.relaxes_at_once = since(4)
        self.ignores_preferences = since(4) and settings.ignores_preferences
        self.numeric_tolerations = since(9)
        self.not_ready_no_execute_is_ephemeral = since(7)
        self.readiness_taints_are_ephemeral = since(13)
        self.volumes_narrow_node_only = since(9)
        self.every_volume_term_counts = since(12, 1)
        self.regional_disks_match_no_zone = not since(14)
        self.azure_offers_every_sku_regionally = since(12)
        # DaemonSets
        self.daemons_try_every_term = since(1, 1)
        self.daemon_preferences_bind_on_nodes = not since(4)
        self.daemon_resource_must_be_listed = not since(5)
        self.daemons_reserve_host_ports = since(4)
        self.daemon_overhead_per_type = since(14)
        # New nodes
        self.drops_pools_without_types = since(1)
        self.no_usable_pool_passes_silently = since(1) and not since(7)
        self.node_class_label = since(1)
        self.new_nodes_have_lifecycle_labels = since(14)
        self.pool_shares_host_ports = since(4) and not since(13)
        self.best_effort_min_values = since(6) and settings.best_effort_min_values
        self.min_values_count_only_allowed = since(14, 3)
        self.node_limit_counts = since(11)
        self.launch_limit_counts_candidates = since(6) or not since(4)
        self.hugepages_reduce_memory = since(7)
        # Topology
        self.spread_match_label_keys = since(3)
        self.spread_policies = since(3)
        self.destinations_add_domains = since(3)
        self.pool_domains_honor_affinity = core in ((1, 8, 1), (1, 11, 0))
        self.hostname_needs_no_domain = since(5)
        self.default_spreads = since(15)
        # The provider
        self.aws = AwsRules(release)


def is_aws(snapshot: Snapshot) -> bool:
    """Return whether the cluster's version is one of the AWS provider's, whose patch numbers are not the core's."""
    groups = {pool.node_class.group for pool in snapshot.pools.values()}
    return not groups or "karpenter.k8s.aws" in groups


def rules_of(snapshot: Snapshot) -> Rules:
    return Rules(snapshot.settings, aws=is_aws(snapshot))


# No release line has had more patches than this.
_MOST_PATCHES = 15


class Bug(Value):
    """A fault of some releases."""

    rule: str  # the attribute of `Rules` that is true in the releases that have it
    effect: str  # a clause that follows "In this release"

    def is_in(self, rules: Rules) -> bool:
        return bool(getattr(rules, self.rule))

    def fixed(self, rules: Rules) -> Rules:
        """Return the same rules without this one fault."""
        return rules.with_rule(self.rule, False)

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
    return next((each for each in releases if not bug.is_in(Rules(Settings(version=each), aws=aws))), None)


def _describe(release: Version, aws: bool) -> str:
    """Return the release's number, and the core's where the AWS provider's patch number differs from that."""
    core = core_version(release) if aws else release
    return format_version(release) + (f" (core {format_version(core)})" if core != release else "")
