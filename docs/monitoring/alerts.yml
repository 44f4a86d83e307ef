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
      - alert: SilentAllocations
        expr: max by (source, resource_pool) (accounting_silent) > 0
        for: 1h
        annotations:
          summary: "{{ $labels.resource_pool }} has allocations with no sign of life. See accounting now --list."
      - alert: LongWait
        expr: accounting_oldest_wait_seconds > 12 * 3600
        for: 15m
        annotations:
          summary: "A request has waited over 12 hours in {{ $labels.resource_pool }}."
