import type { Context } from "../base/context.ts";
import { draining, refuse } from "../base/errors.ts";
import type { JobReader, SumeJob } from "../sume/job_reader.ts";
import { SubmitRefusal } from "./call.ts";
import type { Engine } from "./engine.ts";
import { isStorableKey, sentKey } from "./keys.ts";
import type { SubmitRepository } from "./repository.ts";
import { isOpen, type Parked, type Submit } from "./submit.ts";
import { adopt, stopSending, unpark, withdraw } from "./transitions.ts";

export type Resolution = { jobId: string } | "resend" | "abandon";

const READ_MS = 10_000;

/** What a person or an app can do to a submit after making it. */
export class Operator {
  constructor(
    private readonly context: Context,
    private readonly engine: Engine,
    private readonly records: SubmitRepository,
    private readonly jobs: JobReader,
  ) {}

  /** The record, or a 404. */
  async find(key: string): Promise<Submit> {
    const submit = isStorableKey(key) && await this.records.get(key);
    if (submit) return submit;
    throw refuse("not_found", "No submit has this key. Use the key or url from its answer.");
  }

  withdraw(key: string): Promise<Submit> {
    return this.#change(key, (current, now) => stopSending(current, now));
  }

  async resolve(key: string, resolution: Resolution): Promise<Submit> {
    const parked = mustBeParked(await this.find(key));
    if (typeof resolution === "object") {
      const job = await this.jobs.job(
        resolution.jobId,
        "read",
        this.context.runtime.now() + READ_MS,
      );
      if (job?.key !== sentKey(parked)) {
        const problem = job ? `does not carry the key ${sentKey(parked)}` : "is unknown to Sume";
        const message = `Job ${resolution.jobId} ${problem}. Give the id of this submit's own job.`;
        throw new SubmitRefusal(refuse("job_mismatch", message), parked);
      }
      return await this.adopt(parked, job);
    }
    return await this.#change(key, (current, now) => {
      if (resolution === "abandon") {
        return { ...withdraw(mustBeParked(current), now), abandoned: true };
      }
      // Nobody waits for it, so it is handed over, with a key window that starts now.
      const { credential } = this.engine.world();
      return { ...unpark(mustBeParked(current), now, { since: now, credential }), deadline: null };
    });
  }

  adopt(sought: Submit, job: SumeJob): Promise<Submit> {
    return this.#change(sought.key, (current, now) => adopt(current, sought, job, now));
  }

  async #change(key: string, edit: (current: Submit, now: number) => Submit): Promise<Submit> {
    if (this.context.tasks.stopping) throw draining();
    await this.find(key);
    const submit = await this.records.update(
      key,
      (current) => edit(current, this.context.runtime.now()),
    );
    if (isOpen(submit)) this.engine.workers.drive(key);
    return submit;
  }
}

function mustBeParked(submit: Submit): Parked {
  if (submit.state === "parked") return submit;
  const message = `Only a parked submit can be resolved, and this one is ${submit.state}.`;
  throw new SubmitRefusal(refuse("submit_not_parked", message), submit);
}
