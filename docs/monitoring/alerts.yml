# Prometheus rules over the output of `accounting metrics`, or of Ledger.collector().
groups:
  - name: task-accounting
    rules:
      - alert: LedgerUnreadable
        expr: accounting_up == 0 or absent(accounting_up)
        for: 10m
        annotations:
          summary: The ledger's metrics are missing, or its database cannot be read.
      - alert: RollUpIsLate
        expr: time() - accounting_last_rolled_up_day_timestamp_seconds > 30 * 3600
        for: 10m
        annotations:
          summary: Yesterday is not rolled up. Check the nightly aggregate-day.
      - alert: MasterIsSilent
        expr: accounting_heartbeat_age_seconds > 300
        for: 5m
        annotations:
          summary: "{{ $labels.source }} sends no heartbeats, or its clock is wrong. Its open allocations will fall silent."
      - alert: FeedHasStopped
        expr: accounting_feed_stopped == 1
        for: 1h
        annotations:
          summary: "Nothing new comes from {{ $labels.source }}, so its bills and budgets fall short. Mend its feed, or retire it."
      - alert: SilentAllocations
        expr: max by (source, resource_pool) (accounting_silent) > 0
        for: 1h
        annotations:
          summary: "{{ $labels.resource_pool }} has allocations with no sign of life. See accounting now --list."
      - alert: LongWait
        expr: accounting_oldest_wait_seconds > 12 * 3600
        for: 15m
        annotations:
          summary: "An eligible request has waited over 12 hours in {{ $labels.resource_pool }}."
      - alert: BudgetNearlyUsedUp
        expr: (accounting_budget_used / accounting_budget_granted >= 0.9) < 1
        for: 15m
        annotations:
          summary: "{{ $value | humanizePercentage }} of the budget of {{ $labels.unit }} {{ $labels.project }} {{ $labels.username }} is used. See accounting budgets."
      # A budget of 0 only bars its payer, so it alerts once there is usage all the same.
      - alert: BudgetUsedUp
        expr: (accounting_budget_used > 0) >= accounting_budget_granted
        for: 15m
        annotations:
          summary: "The budget of {{ $labels.unit }} {{ $labels.project }} {{ $labels.username }} is used up. See accounting budgets."
