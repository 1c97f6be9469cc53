# Prometheus alert rules. Sidecars that share a store report the same figures, hence the max.
groups:
  - name: sume-once
    rules:
      - alert: SumeOnceParked
        expr: max by (job) (once_parked) > 0
        for: 5m
        annotations:
          summary: "{{ $value }} submits may have been charged, and wait for a person to resolve them"

      - alert: SumeOnceBacklogStuck
        expr: max by (job) (once_backlog_oldest_age_seconds) > 1800
        for: 5m
        annotations:
          summary: A handed-over submit has waited over 30 minutes; see /pauses for the reason

      - alert: SumeOnceEventsUndelivered
        expr: max by (job) (once_outbox_events) > 0
        for: 15m
        annotations:
          summary: Events have been waiting for 15 minutes; check the app at ONCE_EVENTS_URL
