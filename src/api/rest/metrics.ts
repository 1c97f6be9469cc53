import { Counter, Gauge, Histogram, Registry } from "@prometheus-io/client";
import type { CallerApp } from "../../app.ts";
import { JOB_UNREADABLE } from "../../model/outcome.ts";
import { STATES } from "../../model/submit.ts";
import { SCOPES, WAIT_REASONS } from "../../model/sume_terms.ts";
import { addSpendMetrics } from "./spend_metrics.ts";

const SECONDS = [0.001, 0.005, 0.025, 0.1, 0.5, 1, 2.5, 10, 30, 60];

/** Every label has a fixed set of values, so nothing that a caller sends can add a series. */
export function createMetrics(app: CallerApp): Registry {
  const { log, workspace } = app;
  const registry = new Registry();
  const registers = [registry];

  /** Counts live in plain numbers, and are copied at each scrape, to keep them off the paid path. */
  const counter = (
    name: string,
    help: string,
    label: string,
    counts: () => Record<string, number>,
  ): void =>
    void new Counter({
      name,
      help,
      labelNames: label ? [label] : [],
      registers,
      collect(): void {
        this.reset();
        for (const [value, count] of Object.entries(counts())) {
          this.inc(label ? { [label]: value } : {}, count);
        }
      },
    });
  const gauge = <T extends string>(
    name: string,
    help: string,
    label: string,
    values: readonly T[],
    read: (value: T) => number | Promise<number>,
  ): void =>
    void new Gauge({
      name,
      help,
      labelNames: label ? [label] : [],
      registers,
      async collect(): Promise<void> {
        for (const value of values) this.set(label ? { [label]: value } : {}, await read(value));
      },
    });
  const single = (name: string, help: string, read: () => number | Promise<number>): void =>
    gauge(name, help, "", [""], read);
  const histogram = (name: string, help: string): (ms: number) => void => {
    const metric = new Histogram({ name, help, buckets: SECONDS, registers });
    return (ms) => metric.observe(ms / 1000);
  };

  counter(
    "once_submits_total",
    "Paid calls, by how they were answered.",
    "outcome",
    () => workspace.activity().calls,
  );
  counter(
    "once_sends_total",
    "Paid requests sent to Sume, by verdict.",
    "verdict",
    () => workspace.activity().sends,
  );
  counter(
    "once_suspect_keys_total",
    "Requests that repeated a recent one under another key.",
    "",
    () => ({ all: workspace.activity().suspectKeys }),
  );
  counter(
    "once_log_lines_dropped_total",
    "Log lines lost because the output was not read or could not be written.",
    "",
    () => ({ all: log.dropped }),
  );
  gauge(
    "once_records",
    "Stored submits, by state.",
    "state",
    STATES,
    (state) => workspace.count(state),
  );
  gauge(
    "once_paused",
    "1 while a pause is in force.",
    "scope",
    SCOPES,
    (scope) => workspace.pause(scope) ? 1 : 0,
  );
  single("once_backlog", "Queued submits.", () => workspace.count("queued"));
  gauge(
    "once_waiting",
    "Queued submits, by what they wait for.",
    "reason",
    WAIT_REASONS,
    (reason) => workspace.countWaiting(reason).catch(() => NaN),
  );
  single(
    "once_backlog_oldest_age_seconds",
    "How long the first handed-over submit in line has been due.",
    () => workspace.backlogAgeMs().then((ms) => ms / 1000, () => NaN),
  );
  single("once_parked", "Submits that need a person.", () => workspace.count("parked"));
  single(
    "once_unreadable_jobs",
    "Submits with a job that Sume keeps refusing to show.",
    () => workspace.count(JOB_UNREADABLE),
  );
  single(
    "once_outbox_events",
    "Events that the app has not taken yet.",
    () => workspace.count("events"),
  );
  workspace.onTimes({
    onCall: histogram("once_submit_duration_seconds", "From a paid call's body to its answer."),
    onSend: histogram("once_send_duration_seconds", "From a send to Sume's whole answer."),
  });
  addSpendMetrics(registry, app);
  return registry;
}
