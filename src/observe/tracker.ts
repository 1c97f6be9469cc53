import type { Context } from "../base/context.ts";
import { isFinal } from "../model/charge.ts";
import { chargeFor, lacksResult } from "../model/charges.ts";
import { identityOf } from "../model/keys.ts";
import { markUnreadable, observe } from "../model/observe.ts";
import { attemptOf, type Submit } from "../model/submit.ts";
import { type Follow, LONGEST_DELAY_MS } from "../records/follow_ups.ts";
import { hasDoubt } from "../records/listing.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { Change } from "../store/change.ts";
import type { Again } from "../store/task_queue.ts";
import { isTerminal } from "../sume/answer.ts";
import { jobInRead, type SumeJob } from "../sume/job_reader.ts";
import { isOwedEvent, type JobEvents, jobFromWebhook } from "./job_events.ts";
import type { Observer } from "./observer.ts";
import type { Poller, Target } from "./poller.ts";

export interface TrackerDeps {
  records: SubmitRepository;
  poller: Poller;
  observer: Observer;
  jobEvents: JobEvents;
}

/** A job is read at Sume's suggested pace for this long, and then ever more slowly. */
const YOUNG_MS = 10 * 60_000;
/** Sume gives a job's final cost within a second of its end. */
const COST_RETRY_MS = 1000;
const JOIN_RETRY_MS = 250;
/** How long a job that does not show its key is held back, in case a receipt names it. */
const BLIND_JOIN_MS = 10 * 60_000;
/** After Sume has refused to show a job for this long, it is shown as needing a person. */
const UNREADABLE_MS = 10 * 60_000;
/** How long a webhook's job is asked after, if it is not one of this store's. */
const GIVE_UP_MS = 24 * 3_600_000;

/** When to read a job again that has been followed since `since`, if Sume suggests `suggestedAt`. */
export function nextReadAt(suggestedAt: number, since: number, now: number): number {
  const forItsAge = Math.min((now - since - YOUNG_MS) / 10, LONGEST_DELAY_MS);
  return Math.max(suggestedAt, Math.ceil(now + forItsAge));
}

/** Follows every job in the background, until it has ended and its cost is final. */
export class Tracker {
  constructor(private readonly context: Context, private readonly deps: TrackerDeps) {}

  start(): void {
    const { records } = this.deps;
    for (const queue of [records.followUps.jobs, records.followUps.staleJobs]) {
      queue.start(async (task, follow, change) => {
        const again = await this.#follow(task.split(" ")[0], follow);
        if (!again && follow.webhook) records.payloads.drop(change, follow.webhook);
        return again;
      });
    }
  }

  /** Takes in what a read of Sume's API showed as it passed through the proxy. It never rejects. */
  overhear(path: string, json: unknown): Promise<void> {
    const job = jobInRead(path, json);
    return job ? this.context.tasks.track("job news", this.#noteStatus(job)) : Promise.resolve();
  }

  async #noteStatus({ id: jobId, status }: SumeJob): Promise<void> {
    const { records } = this.deps;
    const link = await records.linkOf(jobId);
    if (!link) return;
    await records.update(link.id, (current, change) => {
      const since = this.context.runtime.now();
      const next = observe(current, { kind: "read", job: { id: jobId, status } }, since).submit;
      if (next !== current && isTerminal(status)) this.#readSoon(change, next, jobId, since);
      return next;
    });
  }

  /** Reads the end of a job without waiting for its turn. */
  #readSoon(change: Change, submit: Submit, jobId: string, since: number): void {
    const statusPath = chargeFor(submit, jobId)?.job?.statusPath;
    const follow: Follow = { since, recordId: submit.id, statusPath, urgent: true };
    this.deps.records.followUps.jobs.add(change, since, `${jobId} seen`, follow);
  }

  async #follow(jobId: string, task: Follow): Promise<Again<Follow>> {
    const { records, poller, observer, jobEvents } = this.deps;
    const { runtime } = this.context;
    const { urgent, ...follow } = task;
    const again = (at: number, refusedSince?: number): Again<Follow> => (
      { at: nextReadAt(at, follow.since, runtime.now()), value: { ...follow, refusedSince } }
    );
    if (follow.webhook && await jobEvents.isAnnounced(jobId)) return null;
    if (urgent) await poller.outwait(jobId);
    else if (runtime.now() < poller.nextAt(jobId)) {
      // A webhook's task that also backed off could fall just behind the job's own on every round.
      const at = poller.nextAt(jobId);
      return follow.webhook ? { at, value: follow } : again(at, follow.refusedSince);
    }

    const target = await this.#targetOf(jobId, follow);
    const poll = await poller.poll(target, "poll");
    const webhook = follow.webhook && await jobEvents.readWebhook(follow.webhook);
    // Sume's own record of a job is the truth. A webhook stands in only where there is none.
    const job = poll.job ??
      (webhook && poll.refusedWith === 404 ? jobFromWebhook(jobId, webhook) : null);
    if (!job) {
      const refusedWith = poll.job ? null : poll.refusedWith;
      const refusedSince = refusedWith === null
        ? follow.refusedSince
        : follow.refusedSince ?? runtime.now();
      const goesOn = await this.#unread(jobId, follow, refusedWith, refusedSince);
      return goesOn ? again(poll.nextAt, refusedSince) : null;
    }
    if (!job.hasEnded) return again(poll.nextAt);

    let recordId = target.recordId;
    if (recordId === undefined) {
      if (await this.#mayBeClaimed(job, follow.since)) {
        const waitedMs = runtime.now() - follow.since;
        return again(runtime.now() + Math.min(Math.max(JOIN_RETRY_MS, waitedMs / 4), 60_000));
      }
      recordId = (await records.linkOf(jobId))?.id;
    }
    const noted = poll.job ? poll.submit : null;
    const submit = noted ?? (recordId === undefined ? null : await observer.read(recordId, job));
    await jobEvents.announce(job, submit, webhook);
    // A webhook's task ends here, since the job's own task sees to the cost.
    return submit && lacksCost(submit, jobId) && !webhook
      ? again(Math.max(poll.nextAt, runtime.now() + COST_RETRY_MS))
      : null;
  }

  async #targetOf(jobId: string, { recordId, statusPath, refusedSince }: Follow): Promise<Target> {
    const { records } = this.deps;
    const id = recordId ?? (await records.linkOf(jobId))?.id;
    // If Sume refuses to show the job, a later receipt may have told the record where it is.
    const isPlaceKnown = recordId !== undefined && refusedSince === undefined;
    if (isPlaceKnown || id === undefined) return { jobId, recordId, statusPath };
    const job = chargeFor(await records.get(id), jobId)?.job;
    return { jobId, recordId: id, statusPath: job?.statusPath ?? statusPath };
  }

  /** A poll showed nothing. Returns whether the job is to be asked after again. */
  async #unread(
    jobId: string,
    { recordId, since }: Follow,
    status: number | null,
    refusedSince: number | undefined,
  ): Promise<boolean> {
    const now = this.context.runtime.now();
    if (recordId === undefined) return now - since < GIVE_UP_MS;
    if (status === null || refusedSince === undefined) return true;
    const submit = await this.deps.records.update(recordId, (current) => {
      const isOverdue = now - refusedSince >= UNREADABLE_MS && lacksResult(current, jobId);
      return isOverdue ? markUnreadable(current, jobId, { since: refusedSince, status }) : current;
    });
    // A webhook may have told of its end meanwhile. A caller's read stores it too, but makes no event.
    return lacksResult(submit, jobId) ||
      lacksCost(submit, jobId) ||
      (isOwedEvent(submit, jobId) && !await this.deps.jobEvents.isAnnounced(jobId));
  }

  /** Whether a receipt for this job may still come. If none can, its key's record is told of it. */
  async #mayBeClaimed(job: SumeJob, since: number): Promise<boolean> {
    const { records, observer } = this.deps;
    const identity = identityOf(job.key);
    if (!identity) {
      return this.context.runtime.now() - since < BLIND_JOIN_MS && await hasDoubt(records);
    }
    const isInDoubt = (submit: Submit | null): boolean =>
      !!submit && attemptOf(submit, identity.attempt)?.state === "in_doubt";
    return isInDoubt(await records.find(identity.key)) ||
      isInDoubt((await observer.found(job, { source: "webhook", adopt: false })).submit);
  }
}

function lacksCost(submit: Submit, jobId: string): boolean {
  const charge = chargeFor(submit, jobId);
  return charge !== undefined && !isFinal(charge);
}
