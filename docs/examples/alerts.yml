# Prometheus alert rules. Sidecars that share a store report the same figures, hence the max.
groups:
  - name: sume-once
    rules:
      - alert: SumeOnceParked
        expr: max by (job) (once_parked) > 0
        for: 5m
        annotations:
          summary: "{{ $value }} submits may have been charged, and wait for a person to resolve them"

      # A long batch waits for hours by design, so the backlog's age matters only while nothing is sent.
      - alert: SumeOnceBacklogStuck
        expr: >-
          max by (job) (once_backlog_oldest_age_seconds) > 1800
          and sum by (job) (increase(once_sends_total{verdict="accepted"}[30m])) == 0
        for: 5m
        annotations:
          summary: Submits are waiting, and Sume has accepted none for 30 minutes; see /pauses and /budgets

      - alert: SumeOnceJobsUnreadable
        expr: max by (job) (once_unreadable_jobs) > 0
        for: 5m
        annotations:
          summary: "Sume refuses to show the jobs of {{ $value }} submits; see /submits?code=job_unreadable"

      - alert: SumeOnceEventsUndelivered
        expr: max by (job) (once_outbox_events) > 0
        for: 15m
        annotations:
          summary: Events have been waiting for 15 minutes; check the app at ONCE_EVENTS_URL

      - alert: SumeOnceAccountPaused
        expr: max by (job) (once_paused{scope="account"}) > 0
        for: 2m
        annotations:
          summary: Sume refuses paid work; top up the balance, raise the key's limit or check SUME_API_KEY

      - alert: SumeOnceWaitingAfterRestore
        expr: max by (job) (once_paused{scope="restored"}) > 0
        for: 5m
        annotations:
          summary: The store was restored, and its queued submits wait for a person to lift the pause

      - alert: SumeOnceCannotCatchUp
        expr: max by (job) (once_paused{scope="catch_up"}) > 0
        for: 10m
        annotations:
          summary: Every paid send waits until Sume's list of jobs has been read; see /pauses for the reason

      - alert: SumeOnceSuspectKeys
        expr: sum by (job) (increase(once_suspect_keys_total[15m])) > 10
        annotations:
          summary: The same requests keep arriving under new keys; a retry loop may be making its own ids

      - alert: SumeOnceBudgetNearlySpent
        expr: max by (job, budget, period) (once_budget_used_ratio) >= 0.8
        for: 1m
        annotations:
          summary: "A {{ $labels.budget }} budget has used 80% of its {{ $labels.period }}; see /budgets"

      - alert: SumeOnceBudgetHoldsWork
        expr: max by (job) (once_budget_blocked_tenants) > 0
        for: 5m
        annotations:
          summary: "The submits of {{ $value }} tenants wait for room in a budget; see /budgets"

      - alert: SumeOnceBudgetExceeded
        expr: sum by (job) (increase(once_budget_events_total{event="budget.exceeded"}[15m])) > 0
        annotations:
          summary: Sume charged more than it quoted, and a budget was passed; see the log for which
