# Prometheus rules for `kubectl consolidate summary -o prometheus`, run every 15 minutes. See docs/summary.md.
# A wait of 20 minutes means that two runs agree. None of these fires for a protection that someone chose.
groups:
  - name: kubectl-consolidate
    rules:
      - alert: KarpenterStalled
        expr: |
          max by (context) (kubectl_consolidate_held_nodes{kind="stall"}) > 0
            or max by (context) (kubectl_consolidate_controller_down)
        for: 20m
        labels:
          severity: critical
        annotations:
          summary: Karpenter is stalled in {{ $labels.context }}, and disrupts no node.
          description: "`kubectl consolidate why --all` names the cause and what clears it."

      - alert: KarpenterDrainStuck
        expr: max by (context) (kubectl_consolidate_held_nodes{kind="drain"}) > 0
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: A drain in {{ $labels.context }} will not end until someone acts.
          description: "The node still costs money and uses up its NodePool's budget. `kubectl consolidate why --all` names what holds it."

      - alert: KarpenterRolloutStuck
        expr: max by (context) (kubectl_consolidate_held_nodes{kind=~"rollout|drift-loop"}) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: A rollout of nodes in {{ $labels.context }} will not end until someone acts.
          description: "Drifted nodes are held, or their replacements drift too. `kubectl consolidate plan` says which."

      # A quarter above the past week's average, and 0.10 an hour (73 a month) on top of that.
      - alert: KarpenterBlockedCostRising
        expr: |
          max by (context, currency) (kubectl_consolidate_held_hourly_cost{kind="blocked"})
            > 1.25 * avg by (context, currency) (avg_over_time(kubectl_consolidate_held_hourly_cost{kind="blocked"}[7d])) + 0.10
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: Blocked nodes in {{ $labels.context }} have risen to about {{ printf "%.2f" $value }} {{ $labels.currency }} an hour.
          description: "`kubectl consolidate why --all` ranks the causes by the money that they hold."

      - alert: ConsolidateSummaryFailed
        expr: |
          min by (context) (kubectl_consolidate_up) == 0
            or max by (context) (kubectl_consolidate_doubt{reason="partial-input"}) == 1
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: The summary cannot read all of {{ $labels.context }}, so its other alerts may not fire.
          description: The job's standard error has the reason.

      - alert: ConsolidateSummaryStale
        expr: |
          time() - max by (context) (kubectl_consolidate_evaluated_timestamp_seconds) > 3600
            or absent_over_time(kubectl_consolidate_up[1h])
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: There has been no new summary of {{ or $labels.context "any cluster" }} for over an hour.
          description: Check that the job still runs, and that Prometheus scrapes what it writes.
