// Works out the charges of a format 1 record, which knew only the hold on its latest receipt. An
// amount that is not known stays null until the job has been read from Sume.
import { isDead, type JobSighting } from "../../sume/answer.ts";
import type { OldAttempt, OldSubmit } from "./format_1.ts";
import type { Charge2, Doubt2 } from "./format_2.ts";

export interface ChargeFacts {
  hourOf(time: number): string;
  keyWindowMs: number;
}

/** A charge, with the time of its first send in place of that time's hour. */
type Dated = Omit<Charge2, "hour"> & { at: number };

export function recoverCharges(old: OldSubmit, facts: ChargeFacts): Charge2[] {
  const earlier = old.earlier.flatMap((attempt, index) =>
    chargesOfEarlier(attempt, old.earlier[index - 1]?.endedAt ?? old.createdAt, old.createdAt)
  );
  return [...earlier, ...chargesOfLive(old, facts.keyWindowMs)]
    .filter(({ jobId }, index, all) =>
      // A job has one entry, even if Sume named it to two attempts.
      jobId === null || all.findLastIndex((other) => other.jobId === jobId) === index
    )
    .map(({ at, ...entry }) => ({ ...entry, hour: facts.hourOf(at) }));
}

/** How far a resend that an operator ordered has come, if none of its sends has ended in doubt. */
export function resendOf(old: OldSubmit): Doubt2["resend"] {
  if (!("doubt" in old) || !old.doubt || old.doubt.since === old.doubt.firstAt) return undefined;
  const { since } = old.doubt;
  if (old.sends.some(({ at, outcome }) => at >= since && outcome === "doubt")) return undefined;
  return old.state === "in_doubt" && old.sending ? "reserved" : "ordered";
}

function chargesOfEarlier(old: OldAttempt, startedAt: number, createdAt: number): Dated[] {
  const { attempt, job } = old;
  // News of a job moved the end of its attempt, so the start is nearer to the time of the send.
  const at = attempt === 1 ? startedAt : old.endedAt;
  const hasJob = job !== null || old.state === "accepted";
  const mayHaveAnother = old.abandoned || (!hasJob && old.code === "idempotency_conflict");
  return [
    ...mayHaveAnother ? [unfound(attempt, at, createdAt)] : [],
    ...hasJob ? [named(attempt, at, job, null)] : [],
  ];
}

function chargesOfLive(old: OldSubmit, keyWindowMs: number): Dated[] {
  const { attempt, sends } = old;
  const firstDoubtAt = sends.find(({ outcome }) => outcome === "doubt")?.at;
  // Retention drops the sends. No job can be older than the record.
  const doubted = unfound(attempt, firstDoubtAt ?? old.updatedAt, firstDoubtAt ?? old.createdAt);
  const abandoned = old.abandoned ? [doubted] : [];

  switch (old.state) {
    case "accepted": {
      const sentAt = sends.findLast(({ outcome }) => outcome === "accepted")?.at ?? old.settledAt;
      // A send that made a fresh job proves that no other exists only while Sume knows the key.
      const isProof = firstDoubtAt === undefined
        ? !old.abandoned
        : sentAt - firstDoubtAt < keyWindowMs;
      const micros = old.microUsd ?? null;
      return old.origin === "created" && !isProof
        ? [doubted, named(attempt, sentAt, old.job, micros)]
        : [named(attempt, firstDoubtAt ?? sentAt, old.job, micros)];
    }
    case "in_doubt":
    case "parked":
      return [...abandoned, ...chargesOfDoubt(old)];
    default: {
      const at = sends.at(-1)?.at ?? old.updatedAt;
      if (old.state === "rejected" && old.job) {
        return [...abandoned, named(attempt, at, old.job, null)];
      }
      if (!old.keyOwner || old.abandoned) return abandoned;
      return [{ ...unfound(attempt, at, old.createdAt), jobId: old.keyOwner.jobId }];
    }
  }
}

/** The last entry stands for the doubt. A resend that an operator ordered has an entry of its own. */
function chargesOfDoubt(old: OldSubmit & { state: "in_doubt" | "parked" }): Dated[] {
  const { attempt, doubt } = old;
  const sendingAt = old.state === "in_doubt" ? old.sending?.at : undefined;
  const times = [doubt?.firstAt ?? sendingAt ?? old.updatedAt];
  if (doubt && doubt.since !== doubt.firstAt && resendOf(old) !== "ordered") {
    times.push(doubt.since);
  }
  return times.map((at) => unfound(attempt, at, at));
}

/** A job that may exist, and cannot have been made before `since`. */
function unfound(attempt: number, at: number, since: number): Dated {
  return { attempt, jobId: null, state: "possible", micros: null, at, since };
}

/** A null job is one that Sume accepted and did not name, of which no more will be heard. */
function named(attempt: number, at: number, job: JobSighting | null, micros: number | null): Dated {
  const state = !job ? "charged" : isDead(job.status) ? "refunded" : "held";
  return { attempt, jobId: job?.id ?? null, state, micros, at };
}
