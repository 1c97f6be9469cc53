import { Semaphore } from "../base/semaphore.ts";
import type { Context } from "../base/context.ts";
import { objectOf } from "../base/json.ts";
import { LIMITS } from "../base/limits.ts";
import type { Bytes } from "../base/text.ts";
import type { Change } from "../store/change.ts";
import {
  type Answer,
  dataOf,
  isHit,
  jobInReceipt,
  type Reply,
  requestIdOf,
} from "../sume/answer.ts";
import type { Client } from "../sume/client.ts";
import type { RateLimiter } from "./rate_limiter.ts";
import { jobPath, upstreamPath } from "../sume/paths.ts";
import type { Permit } from "../sume/traffic.ts";
import { judge, type Setback, type Verdict } from "../sume/verdict.ts";
import { backOffMs } from "../sume/waits.ts";
import type { Standing } from "../submits/call.ts";
import { sentKey } from "../submits/keys.ts";
import type { SubmitRepository } from "../submits/repository.ts";
import type { InDoubt, Queued, Sending, Submit } from "../submits/submit.ts";
import {
  accept,
  type Acceptance,
  beginSend,
  cancelSend,
  setBack,
  withEarlierJob,
} from "../submits/transitions.ts";

/**
 * A send that has not left this long after it was decided on is decided again. The process may
 * have been frozen meanwhile, and a peer takes over no sooner than this.
 */
const STALE_MS = 5000;
const RETRY_MS = 500;

/** Makes one send: stores `in_doubt`, calls Sume, and stores what came of it. */
export class Sender {
  onSend: (verdict: Verdict, tookMs: number) => void = () => {};
  /** Successes that the store has failed to take so far. Callers still get their receipt. */
  readonly unstored = new Map<string, Standing>();
  #serial = 0;
  #underWay = new Set<number>();
  #memory = new Semaphore(LIMITS.sendingBytes);

  constructor(
    private readonly context: Context,
    private readonly records: SubmitRepository,
    private readonly client: Client,
    private readonly limiter: RateLimiter,
  ) {}

  /** Marks a send as this process's. Follow it with `finish` if it was stored, else `forget`. */
  begin(submit: Queued | InDoubt): InDoubt {
    const serial = ++this.#serial;
    this.#underWay.add(serial);
    this.context.tasks.enter();
    return beginSend(submit, {
      owner: this.records.store.owner,
      serial,
      at: this.context.runtime.now(),
      credential: this.limiter.pauses.credential,
    });
  }

  forget(begun: InDoubt | undefined): void {
    if (begun && this.#underWay.delete(begun.sending!.serial)) this.context.tasks.leave();
  }

  /** Whether anyone is still waiting for this send's answer. */
  async isUnderWay({ owner, serial }: Sending): Promise<boolean> {
    const { store } = this.records;
    return owner === store.owner ? this.#underWay.has(serial) : await store.isAlive(owner);
  }

  /** SubmitRepository a send whose process died as one whose answer was lost. */
  async takeOver(key: string, sending: Sending): Promise<void> {
    const lost = judge("lost", this.context.runtime.now()) as Setback;
    await this.records.update(
      key,
      (current) => isSending(current, sending) ? this.#setBack(current, lost, "lost") : current,
    );
  }

  /** Sends a stored submit, if `isDue` still holds for it once its body is in memory. */
  async send(
    { key, request }: Submit,
    permit: Permit,
    isDue: (current: Submit) => current is Queued | InDoubt,
  ): Promise<void> {
    const send = async (): Promise<void> => {
      const body = await this.records.payloads.read(request.body!);
      let begun: InDoubt | undefined;
      try {
        const stored = await this.records.update(key, (current) => {
          this.forget(begun);
          if (current.request.body?.id !== request.body!.id || !isDue(current)) return current;
          if (!body) throw new Error(`the stored body of ${key} is missing`);
          return begun = this.begin(current);
        });
        if (stored === begun) await this.finish(stored, permit, body!);
      } finally {
        this.forget(begun);
      }
    };
    try {
      const { size } = request.body!;
      await (size > LIMITS.smallBodyBytes ? this.#memory.spend(size, send) : send());
    } finally {
      this.limiter.release(permit);
    }
  }

  /** Makes the send that `begun`, now on disk, announces. Returns the record as it then stands. */
  async finish(begun: InDoubt, permit: Permit, body: Bytes): Promise<Submit> {
    const { runtime } = this.context;
    const { key, request } = begun;
    const sending = begun.sending!;
    try {
      const startedAt = runtime.now();
      if (startedAt - sending.at > STALE_MS || !this.limiter.allows(permit)) {
        this.limiter.release(permit);
        return await this.#store(
          key,
          (current) => isSending(current, sending) ? cancelSend(current, runtime.now()) : current,
        );
      }
      const headers = { ...request.headers, "idempotency-key": sentKey(begun) };
      const answer = await this.client.call({ method: "POST", path: request.path, headers, body });
      const verdict = judge(answer, runtime.now());
      const answerHeaders = typeof answer === "string" ? null : answer.headers;
      const paused = this.limiter.report(permit, answerHeaders, verdict, key);
      this.onSend(verdict, runtime.now() - startedAt);
      if (verdict.kind === "accepted") return await this.#accepted(begun, verdict.reply);
      // The pause goes to disk first, or a restart could find the submit free to go.
      await paused;
      return await this.#store(key, (current, change) => {
        if (!isSending(current, sending)) return current;
        const next = this.#setBack(current, verdict, answer);
        if (next.state === "rejected") {
          change.after(() => this.records.wake(key, { submit: next, reply: answer as Reply }));
        }
        return next;
      });
    } finally {
      this.unstored.delete(key);
      this.forget(begun);
    }
  }

  #setBack(submit: InDoubt, setback: Setback, answer: Answer): Submit {
    const { runtime } = this.context;
    const { source, error } = setback.failure;
    return setBack(submit, setback, {
      now: runtime.now(),
      backOffMs: backOffMs(submit.failures + 1, runtime.random()),
      sumeIsUp: !this.limiter.pauses.get("outage"),
      send: {
        status: typeof answer === "string" ? undefined : answer.status,
        code: source === "sume" ? error.code : undefined,
        apiRequestId: requestIdOf(answer) ?? undefined,
      },
    });
  }

  /** A 2xx is recorded however late it is, and whatever has become of the record. */
  async #accepted(begun: InDoubt, reply: Reply): Promise<Submit> {
    const { runtime } = this.context;
    const { key, attempt, request } = begun;
    const acceptance = this.#readReceipt(reply, begun.sending!.at);
    const edit = async (current: Submit, change: Change): Promise<Submit> => {
      if (current.attempt !== attempt) return withEarlierJob(current, attempt, acceptance.job);
      // An earlier try at this commit was unconfirmed, but applied.
      if (current.state === "accepted" && current.sends.at(-1)?.at === acceptance.send!.at) {
        return current;
      }
      const replaced = current.request.fingerprint !== request.fingerprint;
      if (replaced && current.state === "accepted") return current;
      const wanted = reply.bytes.length > 0 && !(current.state === "accepted" && current.receipt);
      const receipt = wanted ? await this.records.payloads.put(change, reply.bytes) : null;
      // The job was made from the request that was sent, whatever has taken its place since.
      const sent = replaced ? { ...current, request: { ...request, body: null } } : current;
      const next = accept(sent, { ...acceptance, receipt }, runtime.now());
      if (receipt && next.receipt !== receipt) this.records.payloads.drop(change, receipt);
      if (current.state !== "accepted") {
        change.after(() => this.records.wake(key, { submit: next, reply }));
      }
      return next;
    };
    return await this.#store(
      key,
      edit,
      () => {
        const fresh = { submit: accept(begun, acceptance, runtime.now()), reply };
        this.unstored.set(key, fresh);
        this.records.wake(key, fresh);
      },
    );
  }

  #readReceipt(reply: Reply, at: number): Acceptance {
    const { json, status } = reply;
    const data = dataOf(json);
    const job = jobInReceipt(json);
    const statusPath = upstreamPath(data.status_url, this.client.options.upstream);
    const hit = isHit(json);
    const { usd } = objectOf(data.usage);
    const microUsd = typeof usd === "object" ? NaN : Math.round(Number(usd) * 1e6);
    return {
      job: job && statusPath && statusPath !== jobPath(job.id, "/status")
        ? { ...job, statusPath }
        : job,
      receipt: null,
      hit,
      sync: status === 200 && !hit ? true : undefined,
      microUsd: Number.isSafeInteger(microUsd) && microUsd > 0 ? microUsd : undefined,
      send: { at, outcome: "accepted", status, apiRequestId: requestIdOf(reply) ?? undefined },
    };
  }

  /** Keeps trying, since what Sume answered exists nowhere else. */
  async #store(
    key: string,
    edit: (current: Submit, change: Change) => Submit | Promise<Submit>,
    onFailure?: () => void,
  ): Promise<Submit> {
    const { runtime, tasks, log } = this.context;
    while (true) {
      try {
        return await this.records.update(key, edit);
      } catch (error) {
        onFailure?.();
        if (tasks.stopping) throw error;
        log.failure("storing an answer", error);
        await tasks.sleep(runtime.now() + RETRY_MS);
      }
    }
  }
}

function isSending(submit: Submit, { owner, serial }: Sending): submit is InDoubt {
  return submit.state === "in_doubt" && submit.sending?.owner === owner &&
    submit.sending.serial === serial;
}
