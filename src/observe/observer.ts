import type { Context } from "../base/context.ts";
import { isObject, objectOf } from "../base/json.ts";
import { LIMITS } from "../base/limits.ts";
import type { Payload } from "../base/payload.ts";
import { toBytes } from "../base/text.ts";
import { withAttempt } from "../model/attempts.ts";
import { chargeFor, lacksResult } from "../model/charges.ts";
import { identityOf, keysOf, sentKey, takeIn } from "../model/keys.ts";
import type { Match, Whose } from "../model/match.ts";
import { type Finding, observe, type Source } from "../model/observe.ts";
import { recoverRun } from "../model/recover_run.ts";
import { attemptOf, isDoubted, isErased, latest, type Submit } from "../model/submit.ts";
import type { FoundJobs } from "../records/found_jobs.ts";
import { resultOf } from "../records/job_result.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { Spend } from "../spend/spend.ts";
import { Change } from "../store/change.ts";
import { fits, idOf, type JobSighting } from "../sume/answer.ts";
import type { SumeJob } from "../sume/job_reader.ts";

/** What came of telling the store about a job that was found by its key. */
export interface Observation {
  job: SumeJob;
  finding: Finding;
  /** The record that has the job or its key, as it then stands. */
  submit: Submit | null;
  /** Whose the job is, if that had to be asked. */
  whose?: Whose;
}

export interface FoundOptions {
  source: Source;
  /** Whether to take in a job that no stored send explains. */
  adopt: boolean;
}

interface ObserverDeps {
  records: SubmitRepository;
  found: FoundJobs;
  spend: Spend;
  match: Match;
}

/** Takes what Sume has shown of a job to the job's record, and gathers what `observe` needs for it. */
export class Observer {
  constructor(private readonly context: Context, private readonly deps: ObserverDeps) {}

  /** Brings a record up to date with a read of one of its jobs: the status, the cost and the result. */
  read(recordId: string, job: JobSighting | SumeJob): Promise<Submit> {
    const { records } = this.deps;
    return records.update(recordId, async (current, change) => {
      let result: Payload | null | undefined;
      if ("hasEnded" in job && job.hasEnded && lacksResult(current, job.id)) {
        result = isErased(latest(current))
          ? null
          : await records.payloads.put(change, toBytes(JSON.stringify(resultOf(job))));
      }
      const errorCode = "error" in job ? idOf(objectOf(job.error).code) ?? undefined : undefined;
      const sighting = { kind: "read", job: { ...job, errorCode }, result } as const;
      return observe(current, sighting, this.context.runtime.now()).submit;
    });
  }

  /** The id of the record that has the job, or else its key or one that looks the same. */
  async recordIdOf({ id, key }: SumeJob): Promise<string | null> {
    const { records } = this.deps;
    const identity = identityOf(key);
    return (await records.linkOf(id))?.id ??
      (identity && await records.idOfAny(keysOf(namesIn(identity.key))));
  }

  /** Tells the record that has the job's key, or with `adopt` makes one. */
  async found(job: SumeJob, options: FoundOptions): Promise<Observation> {
    const { records } = this.deps;
    const id = await this.recordIdOf(job);
    if (id !== null) return (await this.foundFor(id, [job], options))[0];
    const seen: Observation = { job, finding: "unknown", submit: null };
    const identity = identityOf(job.key);
    if (!identity || !options.adopt) return seen;
    const now = this.context.runtime.now();
    const createdAt = Math.min(job.createdAt || now, now);
    const names = namesIn(identity.key);
    const blank = { id: records.newId(), ...names, attempts: [], history: [], createdAt };
    const change = new Change();
    const told = await this.#tell(blank, job, options, change);
    if (!told.submit || told.submit === blank) return seen;
    const isStored = await records.create(told.submit, keysOf(names), change);
    return isStored ? told : await this.found(job, options);
  }

  /** Tells one record of these jobs in one commit, so that none is without a charge in between. */
  async foundFor(id: string, jobs: SumeJob[], options: FoundOptions): Promise<Observation[]> {
    let seen: Observation[] = [];
    const submit = await this.deps.records.update(id, async (current, change) => {
      seen = [];
      for (const job of jobs) {
        seen.push(await this.#tell(seen.at(-1)?.submit ?? current, job, options, change));
      }
      return seen.at(-1)?.submit ?? current;
    });
    return seen.map((each) => ({ ...each, submit }));
  }

  async #tell(
    submit: Submit,
    job: SumeJob,
    options: FoundOptions,
    change: Change,
  ): Promise<Observation> {
    const { records, found, spend } = this.deps;
    const { source, adopt } = options;
    const now = this.context.runtime.now();
    const number = identityOf(job.key)?.attempt ?? 1;
    const isNew = !chargeFor(submit, job.id);
    const whose = source === "operator" || !isNew ? "ours" : await this.#whose(submit, number, job);
    const model = job.model?.slice(0, LIMITS.keyChars);
    const shown = { path: "", fingerprint: null, model, headers: {}, body: null };
    const { submit: next, finding } = observe(submit, {
      kind: "found",
      job,
      source,
      number,
      hour: spend.hourOf(Math.min(job.createdAt || now, now)),
      whose,
      hasSentKey: job.key === sentKey({ key: submit.key, attempt: number }),
      leftKeyFree: source !== "operator" && leftKeyFree(job),
      adoptAs: adopt ? shown : undefined,
    }, now);
    const observation = { job, finding, whose: leftKeyFree(job) ? undefined : whose };
    const attempt = next.attempts.at(-1);
    if (attempt?.request !== shown) return { ...observation, submit: next };

    // All that is known of this job's request is its input, by which a later call can claim it.
    found.add(change, next, job);
    const body = isObject(job.input) && fits(job.input, LIMITS.bodyBytes)
      ? await records.payloads.put(change, toBytes(JSON.stringify(job.input)))
      : null;
    return {
      ...observation,
      submit: withAttempt(next, { ...attempt, request: { ...shown, body } }),
    };
  }

  async #whose(submit: Submit, number: number, job: SumeJob): Promise<Whose> {
    const { records, match } = this.deps;
    const attempt = attemptOf(submit, number);
    if (!attempt) return "unsure";
    const { request, charges, edited, conflictUnder } = attempt;
    const value = await records.readJson(request.body);
    // With no body to compare, only a send of this very request that may have made a job speaks for it.
    if (!request.body && (edited || charges.every(({ job }) => job))) return "unsure";
    // After a later doubt, the job that holds the key may be the attempt's own.
    const tie = conflictUnder && !isDoubted(attempt) ? "conflict" : "key";
    return match(request.body ? { ...request, value } : { path: request.path, value }, job, tie);
  }
}

/** Such a job was refunded at once, and says nothing of what became of its key. */
function leftKeyFree(job: SumeJob): boolean {
  return objectOf(job.error).code === "provider_submission_failed";
}

/** What a key says of its submit. Only a run's key says whose it is. */
function namesIn(key: string): Pick<Submit, "key" | "tenant" | "ids" | "take"> {
  const run = recoverRun(key);
  return { key, tenant: run?.tenant, ids: run && { run }, take: takeIn(key) };
}
