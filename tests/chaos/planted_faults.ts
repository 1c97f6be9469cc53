import type { Rule } from "./journal.ts";

/** A mistake that the product could make, as one change to one file under `src/`. */
export interface PlantedFault {
  name: string;
  breaks: Rule;
  file: string;
  /** Must occur exactly once. */
  find: string;
  put: string;
}

export const PLANTED_FAULTS: PlantedFault[] = [
  {
    name: "a resend past the key window",
    breaks: 1,
    file: "submits/next_step.ts",
    find: "reasonToStop(submit, deadline, now) ?? whyKeyIsUnsafe(doubt, world)",
    put:
      "reasonToStop(submit, deadline, now) ?? whyKeyIsUnsafe(doubt, world = { ...world, keyWindowMs: Infinity })",
  },
  {
    name: "a resend under a new Sume key",
    breaks: 1,
    file: "submits/next_step.ts",
    find: 'doubt.credential === world.credential ? null : "sume_key_changed"',
    put: "null",
  },
  {
    name: "a new attempt while the last one's job lives",
    breaks: 1,
    file: "submits/admit.ts",
    find: "reported.status === null || !isDead(reported.status)",
    put: "reported.status === null",
  },
  {
    name: "another body answered with the first one's job",
    breaks: 1,
    file: "submits/admit.ts",
    find: 'if (!isLive && !isEarlier) return { kind: "conflict" };',
    put: "",
  },
  {
    name: "a send before its commit",
    breaks: 2,
    file: "scheduler/sender.ts",
    find: "return begun = this.begin(current);",
    put: "this.finish(begun = this.begin(current), permit, body); return { ...begun };",
  },
  {
    name: "a resend with other bytes",
    breaks: 2,
    file: "scheduler/sender.ts",
    find: "this.finish(stored, permit, body!)",
    put: "this.finish(stored, permit, new Uint8Array([...body!, 32]))",
  },
  {
    name: "a new key on a resend",
    breaks: 3,
    file: "scheduler/sender.ts",
    find: "sentKey(begun)",
    put: 'sentKey(begun) + (begun.failures > 0 ? `-${begun.failures}` : "")',
  },
  {
    name: "a refusal that clears doubt",
    breaks: 4,
    file: "submits/transitions.ts",
    find: "failedJob || (final && !doubt)",
    put: "failedJob || final",
  },
  {
    name: "a lost answer taken for a request that never left",
    breaks: 4,
    file: "sume/client.ts",
    find: ': "lost";',
    put: ': "unsent";',
  },
  {
    name: "a withdrawal that ignores doubt",
    breaks: 4,
    file: "submits/transitions.ts",
    find: 'if (submit.state === "queued") return withdraw(submit, now);',
    put:
      'if (submit.state === "queued" || submit.state === "in_doubt") return withdraw(submit, now);',
  },
  {
    name: "a deadline that is ignored",
    breaks: 4,
    file: "submits/next_step.ts",
    find: "submit.deadline ?? Infinity",
    put: "Infinity",
  },
  {
    name: "sends in doubt forgotten at a restart",
    breaks: 5,
    file: "scheduler/workers.ts",
    find: '[KEYS.byState("in_doubt"), KEYS.awaited]',
    put: "[KEYS.awaited]",
  },
  {
    name: "a hand-over that keeps an earlier caller's deadline",
    breaks: 5,
    file: "submits/transitions.ts",
    find: "(deadline !== null && deadline <= submit.deadline)",
    put: "(deadline === null || deadline <= submit.deadline)",
  },
  {
    name: "an event dropped when the app refuses it",
    breaks: 5,
    file: "jobs/outbox.ts",
    find: "status >= 200 && status < 300",
    put: "status >= 200",
  },
  {
    name: "a dead sidecar's lease kept for a minute",
    breaks: 5,
    file: "store/store.ts",
    find: "missed < MISSED_BEATS",
    put: "missed < 60",
  },
  {
    name: "a pause cut to half",
    breaks: 6,
    file: "sume/verdict.ts",
    find: "const facts = { failure, waitMs };",
    put: "const facts = { failure, waitMs: status === 429 && waitMs ? waitMs / 2 : waitMs };",
  },
  {
    name: "a pause forgotten at a restart",
    breaks: 6,
    file: "sidecar.ts",
    find: "await limiter.start();",
    put: "if (shared) await limiter.start();",
  },
  {
    name: "a pause that peers learn of late",
    breaks: 6,
    file: "scheduler/rate_limiter.ts",
    find: "runtime.now() + SYNC_MS;",
    put: "runtime.now() + 5000;",
  },
  {
    name: "one request's retry-after ignored",
    breaks: 6,
    file: "submits/transitions.ts",
    find: "Math.max(waitMs ?? 0, facts.backOffMs)",
    put: "facts.backOffMs",
  },
  {
    name: "a dead sidecar's counts dropped",
    breaks: "health",
    file: "store/store.ts",
    find: "change.count(name, value.counts[name])",
    put: "change.count(name, 0)",
  },
  {
    name: "a group commit too large for denokv",
    breaks: "health",
    file: "store/store.ts",
    find: "checks: 10, writers: 4, worthOverlapping: 3",
    put: "checks: 100, writers: 1, worthOverlapping: 3",
  },
];
