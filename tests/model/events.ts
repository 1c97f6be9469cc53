// Everything that can happen to an order. An event gives the next world, or nothing if it cannot
// happen now. The record changes only through the driver. Sume and the people are modelled here.
import type { Setback } from "../../src/sume/verdict.ts";
import type { Call, Driver } from "./driver.ts";
import { isLive, type Job, KEY_WINDOW_MS, keyHolder, withJobs, type World } from "./world.ts";

export type View = ReturnType<Driver["view"]>;
type Happen = (world: World, driver: Driver, view: View) => World | false | null | undefined;
export interface Event {
  name: string;
  happen: Happen;
}

const NUMBERS = [1, 2, 3];
const BOTH = [false, true];
/** Longer than a caller's wait and the grace after it. */
const TEN_MINUTES_MS = 600_000;

function setback(kind: Setback["kind"], status: number, code: string, more = {}, details = {}) {
  const failure = { status, source: "sume", error: { code, message: "", details } } as const;
  return { kind, doubt: false, waitMs: null, failure, ...more };
}
const LOST = setback("retry", 503, "sume_unreachable", { doubt: true });
const NOTHING_CREATED = setback("retry", 503, "provider_capacity_exceeded");
const REFUSED = setback("rejected", 400, "invalid_request");

function called(call: Call): Happen {
  return (world, driver, { number, found }) => {
    // The two bodies differ only in their names, so an order may as well begin with the first.
    const isFresh = number === 0 && world.jobs.length === 0 && !world.backup.record;
    if (call.attempt > number + 1 || (isFresh && call.body === "edited")) return;
    const { record, isTaken } = driver.call(world, call);
    if (!isTaken) return record !== world.record && { ...world, record };
    const hasCaller = world.hasCaller || !call.handsOver;
    const next = { ...world, record, hasCaller, stopped: call.reopen ? 0 : world.stopped };
    // Force is about other jobs than the one that the attempt's own sends may just have made.
    const isOther = (job: Job) =>
      job.attempt < call.attempt || job.waived || found.includes(job.id);
    return call.force ? withJobs(next, isOther, { waived: "always" }) : next;
  };
}

const CALLS = NUMBERS.flatMap((attempt) =>
  ["first", "edited"].flatMap((body) =>
    BOTH.flatMap((force) =>
      BOTH.flatMap((reopen) =>
        BOTH.map((waits) => ({
          name: `call attempt ${attempt}` + (body === "edited" ? ", edited" : "") +
            (force ? ", force" : "") + (reopen ? ", reopen" : "") + (waits ? ", waiting" : ""),
          happen: called({ attempt, body, force, reopen, handsOver: !waits }),
        }))
      )
    )
  )
);

/** Sume makes a job of the send under way, which it does only if the key is free. */
function made(world: World, more: Partial<Job> = {}) {
  const { flight, jobs, now: createdAt } = world;
  if (!flight || keyHolder(world, flight.attempt)) return;
  const { attempt, body } = flight;
  const job = {
    id: `job_${jobs.length + 1}`,
    attempt,
    body,
    createdAt,
    end: null,
    holdsKey: true,
    ...more,
  };
  return { ...world, jobs: [...jobs, job], flight: { ...flight, made: job.id } };
}

function failed(world: World | undefined, driver: Driver, how: Setback) {
  return world?.flight && { ...world, record: driver.setBack(world, how), flight: null };
}

function answered(world: World, driver: Driver, job: Job, hit: boolean) {
  return { ...world, record: driver.receipt(world, job, hit), flight: null };
}

/** The job of an earlier send that holds the key of the send under way. */
function olderHolder(world: World) {
  return world.flight && !world.flight.made ? keyHolder(world, world.flight.attempt) : undefined;
}

const SENDS: Record<string, Happen> = {
  "a send begins": (world, driver, { state }) => {
    if (world.flight || (state !== "queued" && state !== "in_doubt")) return;
    const record = driver.begin(world);
    const { isSending, number, body } = driver.view(record);
    return { ...world, record, flight: isSending ? { attempt: number, body: body! } : null };
  },
  "Sume makes the job, and has yet to answer": (world) => made(world),
  "receipt": (world, driver) => {
    const next = world.flight?.made ? world : made(world);
    return next && answered(next, driver, next.jobs.at(-1)!, false);
  },
  "replay": (world, driver) => {
    const job = olderHolder(world);
    return job && job.body === world.flight!.body && answered(world, driver, job, true);
  },
  "conflict": (world, driver) => {
    const job = olderHolder(world);
    return job && job.body !== world.flight!.body &&
      failed(
        world,
        driver,
        setback("rejected", 409, "idempotency_conflict", {}, { job_id: job.id }),
      );
  },
  "lost": (world, driver) => failed(world, driver, LOST),
  "lost, with a job made": (world, driver) => failed(made(world), driver, LOST),
  // Sume may give these two before it looks at the key.
  "nothing created": (world, driver) =>
    !world.flight?.made && failed(world, driver, NOTHING_CREATED),
  "refused": (world, driver) => !world.flight?.made && failed(world, driver, REFUSED),
  "refused, yet a job made": (world, driver) =>
    failed(made(world, { denied: true }), driver, REFUSED),
  "refused, with its failed job": (world, driver) => {
    const next = made(world, { end: "refunded" });
    const failedJob = { id: next?.flight.made, status: "failed" };
    return failed(next, driver, setback("rejected", 500, "internal_error", { failedJob }));
  },
  "it is parked": (world, driver, { state }) =>
    state === "in_doubt" && { ...world, record: driver.park(world) },
};

function ended(end: Job["end"], index: number): Happen {
  return (world) =>
    world.jobs[index]?.end === null && withJobs(world, (job) => job === world.jobs[index], { end });
}

const JOBS: Record<string, Happen> = {
  ...Object.fromEntries(NUMBERS.flatMap((number) => [
    [`job ${number} completes`, ended("completed", number - 1)],
    [`job ${number} fails`, ended("refunded", number - 1)],
    [`job ${number} fails, and is charged for`, ended("failed_but_charged", number - 1)],
  ])),
  "poll": (world, driver, { found }) => ({
    ...world,
    record: driver.read(world, world.jobs.filter(({ id }) => found.includes(id))),
  }),
  "look-up": (world, driver) => ({ ...world, record: driver.lookUp(world) }),
  "reconcile": (world, driver) => ({ ...world, record: driver.reconcile(world) }),
};

/** No send lasts this long, and no caller waits this long. */
function later(world: World, driver: Driver, ms: number) {
  if (world.flight || !world.record) return;
  const next = { ...world, now: world.now + ms, hasCaller: false };
  return { ...next, record: driver.leave(next, false) };
}

function forgetting(world?: World) {
  return world && withJobs(world, () => true, { holdsKey: false });
}

const TIME: Record<string, Happen> = {
  "the caller leaves": (world, driver) =>
    world.hasCaller && { ...world, record: driver.leave(world, true), hasCaller: false },
  "ten minutes pass": (world, driver) => later(world, driver, TEN_MINUTES_MS),
  "the key window passes": (world, driver) => later(world, driver, KEY_WINDOW_MS),
  "the key window passes, and Sume forgets": (world, driver) =>
    forgetting(later(world, driver, KEY_WINDOW_MS)),
  "the Sume key changes": (world) =>
    !world.flight && forgetting({ ...world, credential: String(world.now) }),
};

/** A person takes the risk that this attempt has jobs which have not been found. */
function risked(world: World, { number, found }: View, applies = (_: Job) => true) {
  const isRisked = (job: Job) =>
    job.attempt === number && !job.waived && !found.includes(job.id) && applies(job);
  return withJobs(world, isRisked, { waived: "until_found" });
}

const PEOPLE: Record<string, Happen> = {
  "withdraw": (world, driver, { state, number }) =>
    state && state !== "accepted" && { ...world, record: driver.withdraw(world), stopped: number },
  "abandon": (world, driver, view) =>
    view.state === "parked" &&
    { ...risked(world, view), record: driver.abandon(world), stopped: view.number },
  "resend": (world, driver, view) => {
    const record = view.state === "parked" ? driver.resend(world) : world.record;
    // While Sume knows the key, a resend risks nothing.
    return record !== world.record &&
      { ...risked(world, view, (job) => !job.holdsKey), record, stopped: 0 };
  },
  ...Object.fromEntries(NUMBERS.map((number): [string, Happen] => [
    `name job ${number}`,
    (world, driver, view) => {
      const job = world.jobs[number - 1];
      // One who names a job is believed, so this person has checked that the key has no other.
      // The exception is naming a failed job that the record has already, which must do no harm.
      const isMissed = (other: Job) =>
        other !== job && other.attempt === view.number && isLive(other) &&
        !view.found.includes(other.id);
      if (view.state !== "parked" || job?.attempt !== view.number) return;
      const isPlainMistake = !isLive(job) && view.found.includes(job.id);
      return (isPlainMistake || !world.jobs.some(isMissed)) &&
        { ...world, record: driver.name(world, job) };
    },
  ])),
  "backup": (world) => {
    const { record, stopped, jobs } = world;
    return { ...world, backup: { record, stopped, jobCount: jobs.length } };
  },
  // A stop since the backup is lost with the store, which is why a person must check a restored one.
  "restore and catch up": (world, driver) => {
    const { record, stopped, jobCount } = world.backup;
    let next: World = { ...world, record, stopped, flight: null, hasCaller: false };
    next = { ...next, record: driver.catchUp(next, world.jobs.slice(jobCount)) };
    if (driver.view(next.record).isSending) next = { ...next, record: driver.setBack(next, LOST) };
    return next.record ? { ...next, record: driver.leave(next, false) } : next;
  },
};

export const EVENTS: Event[] = [
  ...CALLS,
  ...Object.entries({ ...SENDS, ...JOBS, ...TIME, ...PEOPLE })
    .map(([name, happen]) => ({ name, happen })),
];
