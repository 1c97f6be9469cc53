// Tries every event in every world, breadth first, so the first trace to anything is a shortest one.
import type { Driver } from "./driver.ts";
import { type Event, EVENTS } from "./events.ts";
import { faultIn } from "./oracle.ts";
import { isOld, START, type World } from "./world.ts";

export interface Plan {
  depth: number;
  events?: Event[];
  start?: World;
  /** Called with each world that an event leads to. */
  visit?(world: World): void;
}

/** Each event takes this long, so a brief wait is over by the next. */
const EVENT_MS = 1000;

interface Step {
  event: string;
  before: Step | null;
}

/**
 * `worlds` counts the different worlds in which every event was tried. One with a fault is not among
 * them. `faults` has the shortest traces first.
 */
export function walk(driver: Driver, { depth, events = EVENTS, start = START, visit }: Plan) {
  const faults: { fault: string; trace: string[] }[] = [];
  const seen = new Set([formOf(start, driver)]);
  let frontier = [{ world: start, step: null as Step | null }];
  for (let level = 1; level <= depth; level++) {
    const next = [];
    for (const { world: reached, step: before } of frontier) {
      const world = { ...reached, now: reached.now + EVENT_MS };
      const view = driver.view(world.record);
      for (const { name, happen } of events) {
        const after = happen(world, driver, view);
        if (!after) continue;
        const step = { event: name, before };
        const broken = driver.broken.splice(0);
        const viewAfter = after.record === world.record ? view : driver.view(after.record);
        const fault = faultIn(name, world, after, view, viewAfter) ?? broken[0];
        if (fault) faults.push({ fault, trace: traceOf(step) });
        if (fault) continue;
        visit?.(after);
        if (level === depth || seen.size === seen.add(formOf(after, driver)).size) continue;
        next.push({ world: after, step });
      }
    }
    frontier = next;
  }
  return { worlds: seen.size, faults };
}

function formOf(world: World, driver: Driver) {
  const { record, hasCaller, jobs, flight, stopped, backup } = world;
  return [
    driver.canonical(record, world),
    hasCaller,
    ...jobs.map((job) =>
      `${job.attempt} ${job.body} ${job.end} ${job.holdsKey} ${job.denied} ${job.waived}` +
      isOld(job.createdAt, world)
    ),
    flight && `${flight.attempt} ${flight.body} ${flight.made}`,
    stopped,
    driver.canonical(backup.record, world),
    backup.stopped,
    backup.jobCount,
  ].join("|");
}

function traceOf(step: Step | null): string[] {
  return step ? [...traceOf(step.before), step.event] : [];
}
