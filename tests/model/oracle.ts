// What must hold after every event. It judges by the jobs that really exist and by what people have
// said. Of the record it reads only which jobs it names, and how many charges still lack one.
import type { View } from "./events.ts";
import { isLive, type Job, keyHolder, type World } from "./world.ts";

export const FAULTS = {
  sentBesideJob: "a send begins beside a found, live job that no force covers",
  sentThoughStopped: "a stopped attempt is sent without reopen",
  secondJob: "Sume has a second live job, and nobody waived the first",
  unbooked: "a live job has no charge",
  unreconciled: "a job is not in the record after reconcile",
};

/** `was` and `is` are the views of the record before and after the event. */
export function faultIn(event: string, before: World, after: World, was: View, is: View) {
  const isFound = (job: Job) => was.found.includes(job.id);
  const unforced = before.jobs.filter((job) => isLive(job) && job.waived !== "always");

  if (after.flight && !before.flight) {
    const { attempt } = after.flight;
    if (attempt === before.stopped) return FAULTS.sentThoughStopped;
    // Sume answers this send with the job that holds its key, so it cannot double that one.
    const holder = keyHolder(before, attempt);
    if (unforced.some((job) => isFound(job) && job !== holder)) return FAULTS.sentBesideJob;
  }

  // A job that is waived until it is found, or that Sume denied, counts only in the rule above.
  const isMade = after.jobs.length > before.jobs.length && isLive(after.jobs.at(-1)!);
  if (isMade && unforced.some((job) => !job.waived && !job.denied)) return FAULTS.secondJob;

  const unnamed = after.jobs.filter((job) => isLive(job) && !is.found.includes(job.id));
  // The answer to a send that is under way is left to say which job that attempt has.
  if (event === "reconcile" && unnamed.some((job) => job.attempt !== after.flight?.attempt)) {
    return FAULTS.unreconciled;
  }
  // Nobody can know of a job that Sume denied. If one turns up, it is taken for the one that was sought.
  const owed = unnamed.filter((job) => !job.denied).map((job) => job.attempt);
  const mistaken = after.jobs.filter((job) => job.denied && is.found.includes(job.id));
  const booked = [...is.unfound, ...mistaken.map((job) => job.attempt)];
  if (owed.some((number) => count(owed, number) > count(booked, number))) return FAULTS.unbooked;
}

function count(numbers: number[], number: number) {
  return numbers.filter((each) => each === number).length;
}
