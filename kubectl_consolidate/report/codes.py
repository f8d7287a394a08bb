"""The catalogue of codes. It feeds `explain`, shell completion and docs/codes.md."""

from typing import NamedTuple


class Code(NamedTuple):
    group: str  # a verdict, "outranks" or "informs"
    summary: str  # short enough for a table
    meaning: str
    remedies: tuple[str, ...] = ()


GROUPS = {
    "delete": "The node goes and nothing replaces it",
    "replace": "The node is swapped for a cheaper one",
    "keep": "Evaluated, and no move is allowed or cheaper",
    "blocked": "Not evaluated; in the order that Karpenter checks",
    "unmanaged": "Not Karpenter's node",
    "unknown": "The inputs cannot decide it",
    "gone": "The node no longer exists",
    "outranks": "Outranks the verdict without changing it",
    "informs": "Only informs",
}

CODES = {
    "Empty": Code(
        "delete",
        "no pod needs moving",
        "Only DaemonSet, mirror, finished or terminating pods run on the node. From 1.14, pods whose priority or "
        "deletion cost makes them free to evict do not count either, and are evicted without a search for room.",
    ),
    "FitsElsewhere": Code(
        "delete",
        "its pods fit on other nodes",
        "Every pod fits on a node that already exists. Each node is judged alone, so two nodes may each be removable "
        "only because the other stays; `plan` counts such savings once.",
    ),
    "CheaperReplacement": Code(
        "replace",
        "a cheaper type fits",
        "The pods that fit nowhere else fit on one new node that costs strictly less, even in its most expensive zone.",
    ),
    "PodsUnschedulable": Code(
        "keep",
        "a pod fits nowhere else",
        "Some pod fits neither an existing node nor a new one. It may be a pod draining from another node: one of "
        "those stops consolidation and drift in the whole cluster. A pod that would land on a node that is not "
        "initialized yet counts as not fitting.",
        (
            "Relax the selector, affinity or spread rule that is named.",
            "Raise the NodePool's limits, or widen its requirements.",
        ),
    ),
    "NeedsMultipleNodes": Code(
        "keep",
        "its pods need several new nodes",
        "Karpenter replaces a node with at most one node. It gives each pod to the first NodePool that can hold it, "
        "by weight, and treats preferences as rules for as long as a new node could meet them.",
        (
            "Drop the preferred anti-affinity or ScheduleAnyway spread that keeps the pods apart.",
            "Let the highest-weight NodePool launch larger types, or lower its weight.",
        ),
    ),
    "NoCheaperReplacement": Code(
        "keep",
        "nothing cheaper fits",
        "The pods need a new node, and no allowed type that fits costs less. Karpenter compares requests with "
        "allocatable after DaemonSets, never usage, and prices a spot type at its most expensive zone.",
        (
            "Lower the request that misses the next smaller type.",
            "Allow more instance families or sizes in the NodePool.",
            "Lower VM_MEMORY_OVERHEAD_PERCENT, if running nodes show that it is too high.",
        ),
    ),
    "SpotToSpotDisabled": Code(
        "keep",
        "spot-to-spot is switched off",
        "A spot node is replaced by another only with the SpotToSpotConsolidation feature gate. Karpenter says this "
        "before it compares prices, so it does not mean that something cheaper exists. Deletion needs no gate.",
        ("Turn the gate on. `--what-if feature-gates=SpotToSpotConsolidation=true` shows what that would do.",),
    ),
    "SpotToSpotTooFewOptions": Code(
        "keep",
        "under 15 cheaper spot types",
        "To replace a single spot node, Karpenter needs 15 cheaper instance types that fit, so that it does not end "
        "up on the type most likely to be interrupted. Merging several spot nodes has no such minimum.",
        ("Allow more instance families, generations or sizes in the NodePool.",),
    ),
    "MinValuesUnmet": Code(
        "keep",
        "too few cheaper types for minValues",
        "Cheaper types exist, but between them they offer fewer distinct values than a requirement's minValues. "
        "MIN_VALUES_POLICY=BestEffort does not relax this step.",
        ("Lower minValues, or allow more instance types.",),
    ),
    "BalancedScoreTooLow": Code(
        "keep",
        "not worth the disruption",
        "Under the Balanced policy, the share of the pool's cost saved, divided by the share of its disruption cost "
        "spent, must reach 0.5. Karpenter's own score wavers when some of the pool's nodes are blocked.",
        ("Use WhenEmptyOrUnderutilized.", "Lower the priority or pod-deletion-cost of the node's pods."),
    ),
    "PriceImprovementTooSmall": Code(
        "keep",
        "saves less than the minimum",
        "A cheaper type fits, but saves less than --min-price-improvement or the NodeClaim's "
        "spec.minimumPriceImprovementPercent. No Karpenter release has this setting.",
        ("Lower the minimum.",),
    ),
    "NoNode": Code(
        "blocked",
        "no Node has joined",
        "The NodeClaim has no Node: its instance has not launched, or has not registered. Karpenter deletes a "
        "NodeClaim that has not registered after 15 minutes.",
        ("Read the NodeClaim's conditions, then check the node's IAM role, user data and network.",),
    ),
    "NotInitialized": Code(
        "blocked",
        "not initialized",
        "Karpenter initializes a node once it is Ready, its startup taints are gone and every requested resource, "
        "such as a GPU, is registered. It waits for ever, and never consolidates the node meanwhile, even if empty.",
        ("Fix the DaemonSet that should remove the taint or register the resource.", "Delete the NodeClaim."),
    ),
    "Deleting": Code(
        "blocked",
        "already being removed",
        "The node is waiting for its replacement, draining or terminating. A PDB or a do-not-disrupt pod holds a "
        "drain for ever unless the NodeClaim has a terminationGracePeriod. Meanwhile it uses up the budget.",
        ("Free the pod that holds the drain.", "Set terminationGracePeriod in the NodePool's template."),
    ),
    "Nominated": Code(
        "blocked",
        "a pod is on its way",
        "Karpenter has just picked the node for a pending or draining pod, and leaves it alone for about 20 seconds. "
        "A pod that never binds renews that for ever.",
        ("If it lasts, find out why kube-scheduler does not bind the pod.",),
    ),
    "NodeDoNotDisrupt": Code(
        "blocked",
        "node is do-not-disrupt",
        'The Node has the annotation karpenter.sh/do-not-disrupt: "true".',
        ("Remove the annotation, and from the NodePool's template too if it comes from there.",),
    ),
    "NodePoolNotFound": Code(
        "blocked",
        "its NodePool is missing",
        "The NodePool in the node's label does not exist, or Karpenter cannot list instance types for it. Karpenter "
        "reports both as a missing NodePool.",
        ("Restore the NodePool or its node class, or delete the NodeClaim.",),
    ),
    "PodDoNotDisrupt": Code(
        "blocked",
        "a pod is do-not-disrupt",
        'A running pod has karpenter.sh/do-not-disrupt set to "true" or, from 1.12, to a duration that has not '
        "passed since it started. DaemonSet and mirror pods count too.",
        ("Remove the annotation, or give it a duration.", "Run such pods in a NodePool of their own."),
    ),
    "MultiplePDBs": Code(
        "blocked",
        "several PDBs select one pod",
        "The eviction API refuses a pod that several PodDisruptionBudgets select, whatever they allow. Karpenter "
        "checks for this from 1.7.",
        ("Narrow the selectors, or delete all but one of the PDBs.",),
    ),
    "PDBBlocks": Code(
        "blocked",
        "a PDB allows no eviction",
        "A PodDisruptionBudget that selects one of the node's pods has disruptionsAllowed: 0.",
        (
            "Run one more replica than minAvailable, or use maxUnavailable: 1.",
            "If an unready pod holds it at 0, fix that pod or set unhealthyPodEvictionPolicy: AlwaysAllow.",
        ),
    ),
    "StaticNodePool": Code(
        "blocked",
        "its NodePool is static",
        "The NodePool sets spec.replicas, and Karpenter never consolidates such a pool.",
        ("Lower spec.replicas, or move the pods to a dynamic NodePool.",),
    ),
    "InstanceTypeUnknown": Code(
        "blocked",
        "Karpenter does not know its type",
        "The node's instance type is not in the provider's list, so Karpenter cannot price it.",
        ("Upgrade Karpenter, or delete the NodeClaim to have the node replaced.",),
    ),
    "MissingLabel": Code(
        "blocked",
        "a label is missing",
        "The Node lacks its NodePool, capacity type or zone label.",
        ("Restore the label from the NodeClaim.",),
    ),
    "ConsolidationDisabled": Code(
        "blocked",
        "consolidateAfter is Never",
        "consolidateAfter: Never turns off consolidation for the NodePool, even of empty nodes.",
        ("Set a duration.",),
    ),
    "HasBufferPods": Code(
        "blocked",
        "holds a capacity buffer",
        "The node is empty, but Karpenter has placed a CapacityBuffer's virtual pods on it.",
        ("Shrink the buffer.",),
    ),
    "PolicyWhenEmpty": Code(
        "blocked",
        "policy is WhenEmpty",
        "The NodePool's consolidationPolicy removes only empty nodes, and this one runs pods.",
        ("Use WhenEmptyOrUnderutilized or, from 1.14, Balanced.",),
    ),
    "ConsolidateAfter": Code(
        "blocked",
        "inside consolidateAfter",
        "The NodeClaim is not marked Consolidatable. The mark is set once no pod, DaemonSets aside, has bound, "
        "finished or started terminating on the node for consolidateAfter. A restart of Karpenter resets it too.",
        (
            "Run `churn` to see which workload resets the timer.",
            "Shorten consolidateAfter, or run that workload in a NodePool of its own.",
        ),
    ),
    "BudgetExhausted": Code(
        "blocked",
        "no disruption budget left",
        "The NodePool's tightest active budget, less its deleting and NotReady nodes, is 0. The default of 10% "
        "allows one node in a pool of up to ten, so one NotReady node stops such a pool.",
        ("Fix or remove the nodes that use up the budget.", "Raise the budget, or wait for its schedule."),
    ),
    "NotManaged": Code(
        "unmanaged",
        "not managed by Karpenter",
        "No NodeClaim has the node's provider ID. Karpenter never removes it, but may move pods onto it.",
    ),
    "PriceUnknown": Code(
        "unknown",
        "a price is not known",
        "The verdict turns on a price that we do not have. The embedded catalog has no spot prices and lacks the "
        "newest types.",
        (
            "Allow reading Karpenter's metrics, or pass a scrape of them with --prices.",
            "Run `catalog refresh` on AWS, or pass --catalog for another provider.",
        ),
    ),
    "NotReadable": Code(
        "unknown",
        "an input could not be read",
        "Reading a kind of object that could change the verdict failed.",
        ("Grant the permission that is named.",),
    ),
    "NotSimulated": Code(
        "unknown",
        "depends on what we do not simulate",
        "The verdict turns on something that we do not model: DRA device allocation, how much of a resource such "
        "as pod-eni an instance type has, a type that our catalog lacks, or the free slots of a capacity reservation.",
        ("Read Karpenter's own events on the node.",),
    ),
    "Gone": Code(
        "gone",
        "no longer exists",
        "The node is gone, and surviving events tell when and why. Events usually last an hour. Expiry and a manual "
        "deletion leave no cause.",
    ),
    "Drifted": Code(
        "outranks",
        "drifted: replaced anyway",
        "The node no longer matches its NodePool or node class, so Karpenter replaces it at any price, ahead of "
        "consolidation. It outranks the verdict unless something holds the drift back for good.",
    ),
    "Expiring": Code(
        "outranks",
        "about to expire",
        "The node is within a day, or the last tenth, of its expireAfter. Expiry ignores budgets and starts the "
        "drain whatever protects the pods. "
        "Without a terminationGracePeriod, a protected pod then holds that drain.",
    ),
    "ClusterNotSynced": Code(
        "outranks",
        "Karpenter is stalled",
        "While any NodeClaim has no instance, Karpenter disrupts no node of that provider, and emits no event.",
        ("Fix what stops the launch. Deleting the NodeClaim helps only until Karpenter creates the next one.",),
    ),
    "LaunchRefused": Code(
        "outranks",
        "a NodePool is over its limit",
        "The simulation frees a node's share of its NodePool's limit, but the launch of the replacement does not. "
        "Karpenter comes to the same command on every pass, so the nodes behind it in the list stay too.",
        ("Raise the limit to at least what the NodePool has now.",),
    ),
    "NotActedOn": Code(
        "outranks",
        "eligible for long, yet still here",
        "The node could go, and has been Consolidatable for two days, or for half an hour with signs of trouble. "
        "Karpenter tries nodes one at a time, gives up a scan after 3 minutes and starts again from the top.",
        ("Give the controller more CPU, or reduce the number of candidates.", "Look for failed launches in its log."),
    ),
    "ReservedForDrainingPods": Code(
        "informs",
        "draining pods need the room",
        "Pods on nodes that are being deleted join every simulation. Without them the outcome would be better.",
        ("Wait for the drain, or free what holds it.",),
    ),
    "ReservedForPendingPods": Code(
        "informs",
        "pending pods need the room",
        "Pending pods and capacity buffers join every simulation. Without them the outcome would be better.",
        ("Find out why the pods stay pending.",),
    ),
    "DestinationsInTimer": Code(
        "informs",
        "destinations are in their timer",
        "From 1.14, a node inside its own consolidateAfter takes no pods from a candidate. With those nodes open the "
        "outcome would be better.",
        ("Shorten consolidateAfter, or move the workload that resets those nodes.",),
    ),
    "DisagreesWithKarpenter": Code(
        "informs",
        "Karpenter said otherwise",
        "A recent event from Karpenter gives a cause that we do not find. Karpenter repeats an event only every 2 to "
        "15 minutes, so it may be out of date; or our version, settings or prices are not the controller's.",
        ("Run again in a few minutes. If it lasts, report it with `snapshot --redact`.",),
    ),
    "DependsOnTieBreak": Code(
        "informs",
        "turns on a random choice",
        "Several zones are equally good for the new node. Karpenter picks one at random on each pass, and the verdict "
        "differs between them.",
    ),
    "LikelyNominated": Code(
        "informs",
        "probably awaits a pod",
        "Our simulation puts a pending or draining pod here, so Karpenter has probably nominated the node. No fresh "
        "event confirms it.",
    ),
    "MarkFlaps": Code(
        "informs",
        "the mark comes and goes",
        "The NodeClaim is Consolidatable now, but recurring pod churn removes the mark again and again. That is the "
        'loop of "marking consolidatable" and "removing consolidatable status condition" in Karpenter\'s log.',
        ("If the mark stays under 25 seconds, shorten consolidateAfter or move the workload.",),
    ),
    "MarkOutOfDate": Code(
        "informs",
        "marked, though its timer runs",
        "The NodeClaim is marked Consolidatable, but its last pod change is more recent than consolidateAfter. "
        "Karpenter acts on the mark, and should remove it within moments.",
    ),
    "BudgetUnlimited": Code(
        "informs",
        "no budget applies at times",
        "A list of budgets replaces the default 10%. In hours when none of them covers Underutilized, Karpenter may "
        "consolidate any number of nodes at once.",
        ('Add a budget with no reasons and no schedule, such as nodes: "10%".',),
    ),
}
