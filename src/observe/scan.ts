import { CLOCK_SLACK_MS } from "../base/clock.ts";
import type { Context } from "../base/context.ts";
import { refuse } from "../base/errors.ts";
import { isUnfound } from "../model/charge.ts";
import { chargeFor, chargesOf } from "../model/charges.ts";
import { identityOf, sentKey } from "../model/keys.ts";
import type { Source } from "../model/observe.ts";
import type { Parked, Submit } from "../model/submit.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { JobPage, JobReader, SumeJob } from "../sume/job_reader.ts";
import type { FoundOptions, Observation, Observer } from "./observer.ts";

/** How far back to read the list, and how urgently. */
export interface Span {
  /** By Sume's clock. A function is asked again for each page. */
  since: number | (() => number);
  /** When to give up waiting for a page. */
  until?: number;
  cursor?: string;
  traffic?: "read" | "poll";
}

/** What a look-up comes to for a job that it has not brought into the record. */
export type LookUp = Parked["lookUp"];

/** One record's look-up. */
interface Sought extends Pick<Span, "traffic"> {
  submit: Submit;
  /** The jobs under its keys that it lacks, newest first. */
  jobs: SumeJob[];
  done(result: LookUp): void;
}

/** Room for the clocks to have differed by more when a time was written than they do now. */
const CLOCK_MARGIN_MS = 3_600_000;

/**
 * Reads Sume's list of jobs, and has each observed. Sume has no search by key, so looking a submit
 * up, reconciling and catching up are all this one scan. It never sends paid work.
 */
export class Scan {
  #waiting: Sought[] = [];
  #isSeeking = false;

  constructor(
    private readonly context: Context,
    private readonly deps: { records: SubmitRepository; jobs: JobReader; observer: Observer },
  ) {}

  /** The jobs that were made in the span, newest first. The last page has no cursor. */
  async *pages(
    { since, until = Infinity, cursor, traffic = "read" }: Span,
  ): AsyncGenerator<JobPage> {
    for await (const page of this.deps.jobs.pages(until, traffic, cursor)) {
      const start = typeof since === "number" ? since : since();
      const jobs = page.jobs.filter(({ createdAt }) => !(createdAt < start));
      if (jobs.length < page.jobs.length) return yield { jobs, nextCursor: null };
      yield page;
    }
  }

  /** The start of a span that surely holds every job made since a time of this machine's. */
  reachFor(time: number): () => number {
    return () => this.#atSume(time) - CLOCK_MARGIN_MS;
  }

  /** Tells the store of these jobs. Those under one key take turns, in the order given. */
  async observe(jobs: SumeJob[], options: FoundOptions): Promise<Observation[]> {
    const byKey = Map.groupBy(jobs, (job) => identityOf(job.key)?.key ?? job);
    const groups = await Promise.all([...byKey.values()].map(async (group) => {
      const seen = [];
      for (const job of group) seen.push(await this.deps.observer.found(job, options));
      return seen;
    }));
    return groups.flat();
  }

  /** Looks for the jobs that a submit may have. Look-ups that begin during one scan share the next. */
  async lookUp(
    submit: Submit,
    traffic: Span["traffic"],
    source: Source = "look_up",
  ): Promise<LookUp> {
    const jobs: SumeJob[] = [];
    const result = await new Promise<LookUp>((done) => {
      this.#waiting.push({ submit, traffic, jobs, done });
      if (!this.#isSeeking) this.#seekAll();
    });
    // The newest job goes first, and so becomes the result, as it would by a resend.
    if (result !== "unreadable" && jobs.length > 0) {
      await this.deps.observer.foundFor(submit.id, jobs, { source, adopt: false });
    }
    return result;
  }

  /**
   * Looks up the submits that these jobs may settle. A copy of the store may lack a later send, whose
   * job would otherwise end the doubt in the copy, and with it the search for that doubt's own job.
   */
  async settleDoubts(jobs: SumeJob[]): Promise<void> {
    const { records, observer } = this.deps;
    const ids = new Set(await Promise.all(jobs.map((job) => observer.recordIdOf(job))));
    await Promise.all([...ids].map(async (id) => {
      const submit = id === null ? null : await records.get(id);
      if (!submit || !chargesOf(submit).some(isUnfound)) return;
      if (await this.lookUp(submit, "read", "restore") !== "unreadable") return;
      throw refuse("sume_unreachable", "Sume's list of jobs could not be read.");
    }));
  }

  async #seekAll(): Promise<void> {
    this.#isSeeking = true;
    while (this.#waiting.length > 0) {
      const all = this.#waiting.splice(0);
      const rest = await this.#seek(all).then(() => "not_found" as const, (error) => {
        this.context.log.failure("look-up", error);
        return "unreadable" as const;
      });
      for (const { done } of all) done(rest);
    }
    this.#isSeeking = false;
  }

  async #seek(all: Sought[]): Promise<void> {
    const unfound = all.flatMap((sought) =>
      sought.submit.attempts.flatMap(({ number, charges }) =>
        charges.filter(isUnfound).map(({ since = sought.submit.createdAt }) => (
          { sought, since, key: sentKey({ key: sought.submit.key, attempt: number }) }
        ))
      )
    );
    if (unfound.length === 0) return;
    const byKey = Map.groupBy(unfound, ({ key }) => key);
    const since = this.reachFor(Math.min(...unfound.map(({ since }) => since)));
    const traffic = all.some((sought) => sought.traffic === "read") ? "read" : "poll";
    const open = new Set(all);
    for await (const { jobs } of this.pages({ since, traffic })) {
      for (const job of jobs) {
        for (const sought of new Set(byKey.get(job.key ?? "")?.map(({ sought }) => sought))) {
          if (open.has(sought) && !chargeFor(sought.submit, job.id)) sought.jobs.push(job);
        }
      }
      // Once a job has been found, the margin for wrong clocks is not worth a caller's wait.
      const reached = (jobs.at(-1)?.createdAt ?? Infinity) + CLOCK_SLACK_MS;
      for (const sought of open) {
        if (sought.jobs.length === 0 || !(reached < this.#atSume(sought.submit.createdAt))) {
          continue;
        }
        sought.done("not_found");
        open.delete(sought);
      }
      if (open.size === 0) return;
    }
  }

  /** The earliest that a time of this machine's can have been by Sume's clock. */
  #atSume(time: number): number {
    const { clock } = this.context;
    const aheadMs = Math.max(0, clock.now() - (clock.sumeNow() ?? Infinity));
    return Math.min(time, clock.now()) - aheadMs;
  }
}
