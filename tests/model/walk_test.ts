// Walks every sequence of events on the pure model, up to a length. Each further event makes about six times
// as many worlds, so the longer walks each leave some kinds of event out.
import { withAttempt, withCharges } from "../../src/model/attempts.ts";
import { MOVES } from "../../src/model/invariants.ts";
import { type MaySend, maySend } from "../../src/model/may_send.ts";
import { latest, PARK_REASONS } from "../../src/model/submit.ts";
import { assert, type Json } from "../support/mod.ts";
import { Driver } from "./driver.ts";
import { EVENTS } from "./events.ts";
import { FAULTS } from "./oracle.ts";
import { type Plan, walk } from "./walk.ts";
import { isLive, type Job, START, type World } from "./world.ts";

/** The events that every longer walk has. */
const CORE = [
  /^call attempt [12](, reopen)?$/,
  /^(a send begins|receipt|replay|conflict|lost|lost, with a job made|refused|it is parked)$/,
  /^(job 1 fails|poll|look-up|reconcile|the key window passes, and Sume forgets)$/,
  /^(withdraw|abandon|resend|name job \d)$/,
];
const only = (...names: RegExp[]) =>
  EVENTS.filter((event) => names.some((n) => n.test(event.name)));
const EDITS = /^call attempt 1, edited(, reopen)?$/;

const WALKS: Record<string, Plan> = {
  "of any kind": { depth: 8 },
  "with force": { depth: 14, events: only(...CORE, /^call attempt [12], force(, reopen)?$/) },
  "with force and restores": {
    depth: 13,
    events: only(...CORE, /^call attempt 1, force, reopen$/, /^(backup|restore)/),
  },
  "with three attempts and callers that leave": {
    depth: 14,
    events: only(...CORE, /^call attempt (3|2, waiting)$/, /^the caller leaves$/),
  },
  "with edits and refusals that made a job": {
    depth: 12,
    events: only(...CORE, EDITS, /^call attempt 3$/, /^refused, /, /key changes/),
  },
  "with edits and restores": { depth: 12, events: only(...CORE, EDITS, /^(backup|restore)/) },
  "at a Sume that rewrites prompts": {
    depth: 14,
    events: only(...CORE, EDITS),
    start: { ...START, rewrites: true },
  },
  "with restores, at such a Sume, whose key changes": {
    depth: 13,
    events: only(
      /^call attempt 1(, edited)?$/,
      /^(a send begins|receipt|replay|conflict|lost|refused|it is parked|resend)$/,
      /^(backup|restore)|key changes/,
    ),
    start: { ...START, rewrites: true },
  },
  "in which every answer is lost": {
    depth: 26,
    events: only(/^(call attempt 1|a send begins|lost.*|it is parked|resend)$/),
  },
};

const hasTwoLiveJobs = (jobs: Job[]) => jobs.length === 2 && jobs.every(isLive);

/** A model that never sent anything would break no rule, so each of these must come about. */
const GOALS: Record<string, (world: World, attempt: Json) => unknown> = {
  "a second job by force": ({ jobs }) =>
    hasTwoLiveJobs(jobs) && jobs[0].waived === "always" && jobs[1].attempt === 2,
  "a second job under one key, at a person's risk": ({ jobs }) =>
    hasTwoLiveJobs(jobs) && jobs[0].waived === "until_found" && jobs[1].attempt === 1,
  "attempt 2 after a failed job, without force": ({ jobs: [first, second] }) =>
    second?.attempt === 2 && first.attempt === 1 && !isLive(first) && !first.waived,
  "a job for attempt 3": (_, { number, state }) => number === 3 && state === "accepted",
  "a job for an edited request": ({ jobs }, { edited }) => edited && jobs[0]?.body === "edited",
  "a lost job that a resend recovers": (_, { origin, sends }) =>
    origin === "recovered" && sends.at(-1)?.outcome === "accepted",
  "a completed job that is charged": (_, { charges }) =>
    charges[0]?.state === "charged" && charges[0].job?.status === "completed",
  "a conflict": (_, { conflictUnder }) => conflictUnder,
  "a send after abandon and reopen": ({ flight }, { abandoned }) => flight && abandoned,
  "an attempt rejected because an earlier one's job was found": (_, { number, failure }) =>
    number === 2 && failure?.error.code === "attempt_not_allowed",
  ...Object.fromEntries(["look_up", "reconcile", "operator", "restore"].map((source) => [
    `a job adopted through ${source}`,
    ({ record }: World) => record!.history.at(-1)?.reason === source,
  ])),
};

Deno.test("every sequence of events", async (t) => {
  const driver = new Driver();
  const unreached = new Map(Object.entries(GOALS));
  const visit = (world: World) => {
    for (const [name, isReached] of unreached) {
      if (world.record && isReached(world, latest(world.record))) unreached.delete(name);
    }
  };

  for (const [name, plan] of Object.entries(WALKS)) {
    await t.step(`up to ${plan.depth} events ${name} break no rule`, () => {
      const [first] = walk(driver, { ...plan, visit }).faults;
      assert.ok(!first, first && `${first.fault}:\n  ${first.trace.join("\n  ")}`);
    });
  }

  await t.step("they make every move in the diagram, and no other", () => {
    const moves = Object.entries(MOVES)
      .flatMap(([from, next]) => Object.keys(next).map((to) => `${from} > ${to}`));
    assert.deepEqual(driver.moves, new Set(moves));
  });
  await t.step("they park an attempt for every reason", () => {
    assert.deepEqual(driver.parkReasons, new Set(Object.keys(PARK_REASONS)));
  });
  await t.step("they reach all that should be possible", () => {
    assert.deepEqual([...unreached.keys()], []);
  });
});

// `admit` and `observe` refuse a queued attempt early, so only a resend gets as far as this rule.
Deno.test("the walk finds the fault in a rule that ignores other charges", () => {
  const ignoresCharges: MaySend = (submit, facts) =>
    maySend(withCharges(submit, (charge) => ({ ...charge, waived: "always" })), facts);
  const [first] = walk(new Driver(ignoresCharges), { depth: 11, events: only(...CORE) }).faults;
  assert.deepEqual(first, {
    fault: FAULTS.sentBesideJob,
    trace: [
      "call attempt 1",
      "a send begins",
      "lost, with a job made",
      "the key window passes, and Sume forgets",
      "it is parked",
      "abandon",
      "call attempt 2",
      "a send begins",
      "lost",
      "look-up",
      "a send begins",
    ],
  });
});

Deno.test("the walk finds the fault in a rule that ignores the key window", () => {
  const ignoresWindow: MaySend = (submit, facts) =>
    maySend(submit, { ...facts, present: { ...facts.present, keyWindowMs: Infinity } });
  const [first] = walk(new Driver(ignoresWindow), { depth: 6, events: only(...CORE) }).faults;
  assert.deepEqual(first, {
    fault: FAULTS.secondJob,
    trace: [
      "call attempt 1",
      "a send begins",
      "lost, with a job made",
      "the key window passes, and Sume forgets",
      "a send begins",
      "receipt",
    ],
  });
});

Deno.test("the walk finds the fault in a rule that ignores a stop", () => {
  const ignoresStop: MaySend = (submit, facts) =>
    maySend(withAttempt(submit, { ...latest(submit), stopped: undefined }), facts);
  const [first] = walk(new Driver(ignoresStop), { depth: 5, events: only(...CORE) }).faults;
  assert.deepEqual(first, {
    fault: FAULTS.sentThoughStopped,
    trace: ["call attempt 1", "a send begins", "lost", "withdraw", "a send begins"],
  });
});
