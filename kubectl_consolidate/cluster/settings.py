"""The controller's version and configuration."""

from collections.abc import Mapping

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.pods import Spread
from kubectl_consolidate.value import Value

Version = tuple[int, int, int]
# How kube-scheduler scores a node's free room. The first is its default.
SCORING_STRATEGIES = ("least-allocated", "most-allocated")


def format_version(version: Version) -> str:
    return ".".join(map(str, version))


# The controller's variables that a flag of ours corrects. It has the name of Karpenter's own flag.
CORRECTABLE = (
    "BATCH_MAX_DURATION",
    "FEATURE_GATES",
    "IGNORE_DRA_REQUESTS",
    "MIN_VALUES_POLICY",
    "PREFERENCE_POLICY",
    "RESERVED_ENIS",
    "VM_MEMORY_OVERHEAD_PERCENT",
)


def flag_of(variable: str) -> str:
    return "--" + variable.lower().replace("_", "-")


_NEW_DEVICES = "a new node may have devices that we do not give it"
GATES_NOT_MODELLED = {
    "DRAEFA": _NEW_DEVICES,
    "DRANVIDIAGPU": _NEW_DEVICES,
    "ReplaceRootVolume": "a drifted node can be updated in place, and not replaced",
    "ReservedCapacityMigration": "an on-demand node can move into a capacity reservation in place",
    "TerminateFirstDrift": "a drifted node can go before its replacement exists",
}


class Settings(Value):
    version: Version | None = None  # the provider's release, as in the image tag; None if not detected
    gates: Mapping[str, bool] = {}  # only those that are set; `Rules` knows the defaults
    aws_gates: Mapping[str, bool] = {}  # AWS_FEATURE_GATES
    default_spreads: tuple[Spread, ...] = ()  # of SCHEDULER_CONFIG. They have no selector.
    ignores_preferences: bool = False  # PREFERENCE_POLICY=Ignore
    best_effort_min_values: bool = False  # MIN_VALUES_POLICY=BestEffort
    ignores_dra_requests: bool = True
    legacy_node_repair: bool = False
    batch_max_duration: float = 10.0
    vm_memory_overhead: float = 0.075
    reserved_enis: int = 0
    deployment: Ref | None = None
    container: str = "controller"
    # Settings given as flags, by environment name. A flag beats its variable, so a fix must edit the flag.
    set_by_flag: frozenset[str] = frozenset()


class ControllerCounters(Value):
    """From the controller's metrics; totals since it started."""

    timeouts: Mapping[str, int]  # by consolidation type: "single", "multi"
    failed_validations: int = 0
    failed_launches: int = 0  # queue failures: replacements that never initialized
    synced: bool | None = None
    unsynced_seconds: int | None = None
