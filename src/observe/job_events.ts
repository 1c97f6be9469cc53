import type { Context } from "../base/context.ts";
import { type JsonObject, objectOf, tryParse } from "../base/json.ts";
import type { Payload } from "../base/payload.ts";
import { type Bytes, toText } from "../base/text.ts";
import { submitInEvent } from "../events/events.ts";
import type { Outbox } from "../events/outbox.ts";
import { attemptWith, jobsOf } from "../model/charges.ts";
import { isErased, latest, type Submit } from "../model/submit.ts";
import { resultOf } from "../records/job_result.ts";
import type { SubmitRepository } from "../records/repository.ts";
import { Table } from "../store/table.ts";
import { type JobStatus, usualCost } from "../sume/answer.ts";
import type { SumeJob } from "../sume/job_reader.ts";

/** The webhook events that the sidecar knows, and the status that each reports. */
export const JOB_EVENTS = new Map<unknown, JobStatus>([
  ["job.completed", "completed"],
  ["job.failed", "failed"],
  ["job.canceled", "canceled"],
]);

/** Kept for good, so that a redelivery months later is still known. */
interface JobState {
  /** The webhook events that have been stored. */
  heard: string[];
  /** Whether the job's end has been dealt with, and its event made. */
  ended: boolean;
}

/** Webhooks coming in and events going out, each once for a job however often it is repeated. */
export class JobEvents {
  #states: Table<JobState>;

  constructor(
    private readonly context: Context,
    private readonly records: SubmitRepository,
    private readonly outbox: Outbox,
  ) {
    this.#states = new Table(records.store, "news");
  }

  /** Stores a verified webhook, with a task to read its job. Resolves with whether it was new. */
  async hear(jobId: string, event: string, body: Bytes): Promise<boolean> {
    const { payloads, followUps } = this.records;
    let isNew = false;
    await this.#states.update(jobId, async (state, change) => {
      isNew = !state?.heard.includes(event);
      if (!isNew) return state;
      if (!state?.ended) {
        const since = this.context.runtime.now();
        const webhook = await payloads.put(change, body);
        // A job's own task and those of its webhooks must never share a place in the queue.
        followUps.jobs.add(change, since, `${jobId} ${event}`, { since, webhook, urgent: true });
      }
      return { heard: [...state?.heard ?? [], event], ended: state?.ended ?? false };
    });
    return isNew;
  }

  async isAnnounced(jobId: string): Promise<boolean> {
    return (await this.#states.get(jobId))?.ended ?? false;
  }

  async readWebhook(webhook: Payload): Promise<JsonObject> {
    const bytes = await this.records.payloads.read(webhook);
    return objectOf(bytes && tryParse(toText(bytes)));
  }

  /** Stores the event of a job's end, if one is owed and has not been stored before. */
  async announce(
    job: SumeJob,
    submit: Submit | null,
    webhook: JsonObject | undefined,
  ): Promise<void> {
    const isOwed = submit !== null && isOwedEvent(submit, job.id);
    if (!isOwed && !(webhook && this.outbox.isOn)) return;
    const event = `job.${job.status}`;
    // A result or an error can quote the request, so an erased submit's event has neither.
    const mayQuote = !submit || !isErased(latest(submit));
    const { error, ...result } = mayQuote ? resultOf(job) : {};
    // Whatever else Sume's webhook held is passed on, if it told of this same end.
    const extra = mayQuote && webhook?.event === event ? webhook : {};
    const attempt = submit ? attemptWith(submit, job.id)?.number : undefined;
    const body = {
      ...extra,
      event,
      request_id: job.id,
      job_id: job.id,
      status: job.status === "completed" ? "OK" : "ERROR",
      payload: { ...objectOf(extra.payload), artifacts: [], ...result },
      error: error ?? extra.error,
      submit: submit ? submitInEvent(submit, attempt) : undefined,
    };
    await this.#states.update(job.id, async (state, change) => {
      if (state?.ended) return state;
      await this.outbox.addLarge(change, {
        event,
        subject: [job.id],
        about: submit?.key ?? job.id,
        body,
      });
      return { heard: state?.heard ?? [], ended: true };
    });
  }
}

/** A job that a refusal held is told of in the submit's own event. */
export function isOwedEvent(submit: Submit, jobId: string): boolean {
  const attempt = latest(submit);
  const isResult = attempt.state !== "rejected" || attempt.jobId !== jobId;
  return submit.owesEvents === true && isResult && jobsOf(submit).some(({ id }) => id === jobId);
}

/** Stands in for a job that Sume has sent a webhook for, and does not show. */
export function jobFromWebhook(id: string, webhook: JsonObject): SumeJob {
  const status = JOB_EVENTS.get(webhook.event) ?? "queued";
  return {
    id,
    status,
    hasEnded: JOB_EVENTS.has(webhook.event),
    key: null,
    model: null,
    createdAt: NaN,
    input: null,
    result: objectOf(webhook.payload),
    error: webhook.error ?? null,
    cost: usualCost(status),
  };
}
