import type { Context } from "../base/context.ts";
import { type JsonObject, objectOf, tryParse } from "../base/json.ts";
import { type Bytes, toText } from "../base/text.ts";
import type { Change } from "../store/change.ts";
import type { Payload } from "../store/payloads.ts";
import { Table } from "../store/table.ts";
import { type Again, TaskQueue } from "../store/task_queue.ts";
import { sentKey, submitKeyOf } from "../submits/keys.ts";
import type { LookUp } from "../submits/look_up.ts";
import type { Operator } from "../submits/operator.ts";
import { type JobLink, KEYS, type SubmitRepository } from "../submits/repository.ts";
import { isTerminal, type JobStatus } from "../sume/answer.ts";
import type { SumeJob } from "../sume/job_reader.ts";
import type { Outbox } from "./outbox.ts";
import { type Poller, resultOf } from "./poller.ts";

/** The webhook events that the sidecar knows, and the status that each reports. */
export const JOB_EVENTS = new Map<unknown, JobStatus>([
  ["job.completed", "completed"],
  ["job.failed", "failed"],
  ["job.canceled", "canceled"],
]);

/** Kept for good, so that a redelivery months later is still known. */
interface JobNews {
  /** The webhook events that have been stored. */
  heard: string[];
  /** Whether the job's end has been dealt with, and its event made. */
  ended: boolean;
}

/** A task: follow one job to its end. */
interface Follow {
  since: number;
  /** The webhook that began it, as it arrived. */
  webhook?: Payload;
  /** Whether the task has run before. */
  again?: true;
}

export interface TrackerParts {
  records: SubmitRepository;
  poller: Poller;
  lookUp: LookUp;
  operator: Operator;
  outbox: Outbox | undefined;
}

const JOBS_AT_ONCE = 64;
const FIRST_POLL_MS = 500;
const JOIN_RETRY_MS = 250;
/** How long a job that does not show its key is held back, in case a receipt names it. */
const BLIND_JOIN_MS = 10 * 60_000;
/** How long a job that Sume does not know is asked after. */
const GIVE_UP_MS = 24 * 3_600_000;

/** Follows jobs to their ends, on a webhook's nudge or because the app wants events. */
export class Tracker {
  #news: Table<JobNews>;
  #queue: TaskQueue<Follow>;

  constructor(private readonly context: Context, private readonly parts: TrackerParts) {
    const { records, outbox } = parts;
    this.#news = new Table(records.store, "news");
    this.#queue = new TaskQueue(records.store, {
      name: "job",
      atOnce: JOBS_AT_ONCE,
      run: (task, follow, change) => this.#follow(task.split(" ")[0], follow, change),
    });
    if (!outbox) return;
    records.follow((change, before, after) => {
      if (after.state !== "accepted" || before?.state === "accepted" || !after.job) return;
      const since = context.runtime.now();
      this.#queue.add(change, since + FIRST_POLL_MS, after.job.id, { since });
    });
  }

  start(): void {
    this.#queue.start();
  }

  /** Stores a verified webhook. Resolves, once it is on disk, with whether it was new. */
  async hear(jobId: string, event: string, body: Bytes): Promise<boolean> {
    let fresh = false;
    await this.#news.update(jobId, async (news, change) => {
      fresh = !news?.heard.includes(event);
      if (!fresh) return news;
      if (!news?.ended) {
        const since = this.context.runtime.now();
        const webhook = await this.parts.records.payloads.put(change, body);
        // A job's own task and those of its webhooks must never share a place in the queue.
        this.#queue.add(change, since, `${jobId} ${event}`, { since, webhook });
      }
      return { heard: [...news?.heard ?? [], event], ended: news?.ended ?? false };
    }, true);
    return fresh;
  }

  async #follow(id: string, follow: Follow, change: Change): Promise<Again<Follow>> {
    const at = await this.#advance(id, follow);
    if (at !== null) return { at, value: { ...follow, again: true } };
    if (follow.webhook) this.parts.records.payloads.drop(change, follow.webhook);
    return null;
  }

  /** Returns when to come back, or null if there is no need. */
  async #advance(id: string, { since, webhook, again }: Follow): Promise<number | null> {
    const { records, poller } = this.parts;
    const { runtime, log } = this.context;
    if ((await this.#news.get(id))?.ended) return null;
    // A webhook is news that is worth one poll out of turn.
    if (webhook && !again) await poller.outwait(id);
    else if (runtime.now() < poller.nextAt(id)) return poller.nextAt(id);

    let link = await records.linkOf(id);
    const poll = await poller.poll(id, link, "poll");
    const said = webhook ? await this.#read(webhook) : {};
    // Sume's own record of a job is the truth. A webhook stands in only where there is none.
    const job = poll.job === "unknown" && webhook ? jobFromWebhook(id, said) : poll.job;
    if (job === "unknown" && runtime.now() - since > GIVE_UP_MS) {
      log.write("warn", "gave up on a job that Sume does not know", { job_id: id });
      return null;
    }
    if (typeof job === "string" || !isTerminal(job.status)) return poll.nextAt;

    if (!link) {
      if (await this.#mayBeClaimed(job, since)) {
        return runtime.now() +
          Math.min(Math.max(JOIN_RETRY_MS, (runtime.now() - since) / 4), 60_000);
      }
      link = await records.linkOf(id);
    }
    if (link) await poller.note(link.key, job);
    await this.#end(job, link, said);
    return null;
  }

  /** Whether a receipt for this job may still come. A parked submit adopts its job here. */
  async #mayBeClaimed(job: SumeJob, since: number): Promise<boolean> {
    const { records, lookUp, operator } = this.parts;
    const key = job.key === null ? null : submitKeyOf(job.key);
    if (key === null) {
      const blind = this.context.runtime.now() - since < BLIND_JOIN_MS;
      return blind &&
        (await records.store.list({ prefix: KEYS.byState("in_doubt"), limit: 1 })).length > 0;
    }
    const submit = await records.get(key);
    if (submit?.state === "parked" && await lookUp.belongsTo(submit, job)) {
      // If the submit has moved meanwhile, the adoption does nothing and the question stays open.
      return (await operator.adopt(submit, job)).state !== "accepted";
    }
    return submit?.state === "in_doubt" && sentKey(submit) === job.key;
  }

  async #end(job: SumeJob, link: JobLink | null, said: JsonObject): Promise<void> {
    const event = `job.${job.status}`;
    const { artifacts = [], error } = resultOf(job);
    // Whatever else Sume's webhook held is passed on, if it told of this same end.
    const extra = said.event === event ? said : {};
    const body = JSON.stringify({
      ...extra,
      event,
      request_id: job.id,
      job_id: job.id,
      status: job.status === "completed" ? "OK" : "ERROR",
      payload: { ...objectOf(extra.payload), artifacts },
      error: error ?? extra.error,
      submit: link ? { key: link.key, attempt: link.attempt } : undefined,
    });
    await this.#news.update(job.id, async (news, change) => {
      if (news?.ended) return news;
      await this.parts.outbox?.addJobEnd(change, event, job.id, link?.key ?? job.id, body);
      return { heard: news?.heard ?? [], ended: true };
    });
  }

  async #read(webhook: Payload): Promise<JsonObject> {
    const bytes = await this.parts.records.payloads.read(webhook);
    return objectOf(bytes && tryParse(toText(bytes)));
  }
}

function jobFromWebhook(id: string, said: JsonObject): SumeJob {
  const status = JOB_EVENTS.get(said.event) ?? "queued";
  const result = objectOf(said.payload);
  return { id, status, key: null, createdAt: NaN, input: null, result, error: said.error ?? null };
}
