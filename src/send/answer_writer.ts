import type { Context } from "../base/context.ts";
import { objectOf } from "../base/json.ts";
import { readUsd } from "../base/money.ts";
import type { Change } from "../store/change.ts";
import { liveCharge } from "../model/charges.ts";
import { acceptEarlier } from "../model/job_transitions.ts";
import { putFor } from "../model/record_size.ts";
import type { Edit } from "../records/repository.ts";
import { accept, type Acceptance, cancelSend, setBack } from "../model/send_transitions.ts";
import { isSending, type Submit } from "../model/submit.ts";
import {
  type Answer,
  dataOf,
  isHit,
  jobInReceipt,
  type Reply,
  requestIdOf,
} from "../sume/answer.ts";
import { pollAfterMs, USUAL_POLL_MS } from "../sume/job_reader.ts";
import { jobPath, upstreamPath } from "../sume/paths.ts";
import { judge, type Setback } from "../sume/verdict.ts";
import { backOffMs } from "../sume/waits.ts";
import type { Begun, SenderDeps } from "./sender.ts";

const RETRY_MS = 500;

/** Stores how a send ended. Each method returns the record as it then stands. */
export class AnswerWriter {
  constructor(private readonly context: Context, private readonly deps: SenderDeps) {}

  neverLeft(begun: Begun): Promise<Submit> {
    return this.#store(
      begun,
      (current) =>
        isSameSend(current, begun)
          ? this.deps.stops.apply(cancelSend(current, this.context.runtime.now()))
          : current,
    );
  }

  /** The send's process has died, so its answer is lost. */
  lost(begun: Begun): Promise<Submit> {
    const lost = judge("lost", this.context.runtime.now()) as Setback;
    return this.deps.records.update(
      begun.id,
      (current) => isSameSend(current, begun) ? this.#setBack(current, lost, "lost") : current,
    );
  }

  setBack(begun: Begun, setback: Setback, answer: Answer): Promise<Submit> {
    return this.#store(begun, (current, change) => {
      if (!isSameSend(current, begun)) return current;
      const submit = this.#setBack(current, setback, answer);
      if (submit.state === "rejected" && typeof answer !== "string") {
        change.after(() => this.deps.records.wake(submit.id, { submit, reply: answer }));
      }
      return submit;
    });
  }

  /** A 2xx is recorded however late it is, and whatever has become of the record. */
  accepted(begun: Begun, reply: Reply): Promise<Submit> {
    const { records } = this.deps;
    const acceptance = this.#readReceipt(reply, begun.sending.at);
    const edit: Edit = (current, change) => this.#accept(current, change, begun, acceptance, reply);
    return this.#store(begun, edit, () => {
      const submit = accept(begun, acceptance, liveCharge(begun), this.context.runtime.now());
      records.unstored.set(begun.key, { submit, reply });
      records.wake(begun.id, { submit, reply });
    });
  }

  async #accept(
    current: Submit,
    change: Change,
    begun: Begun,
    acceptance: Acceptance,
    reply: Reply,
  ): Promise<Submit> {
    const { records } = this.deps;
    const { attempt, request } = begun;
    const entry = liveCharge(begun);
    if (current.attempt !== attempt) {
      return acceptEarlier(current, acceptance, entry, this.context.runtime.now());
    }
    // An earlier try at this commit was unconfirmed, but applied.
    if (current.state === "accepted" && current.sends.at(-1)?.at === begun.sending.at) {
      return current;
    }
    const isWanted = reply.bytes.length > 0 && !(current.state === "accepted" && current.receipt);
    const receipt = isWanted ? await putFor(current, records.payloads, change, reply.bytes) : null;
    // The job was made from the request that was sent, whatever has taken its place since.
    const isReplaced = current.request.fingerprint !== request.fingerprint &&
      current.state !== "accepted";
    const sent = isReplaced ? { ...current, request: { ...request, body: null } } : current;
    const submit = accept(sent, { ...acceptance, receipt }, entry, this.context.runtime.now());
    if (receipt && submit.receipt !== receipt) records.payloads.drop(change, receipt);
    if (current.state !== "accepted") {
      change.after(() => records.wake(submit.id, { submit, reply }));
    }
    return submit;
  }

  #setBack(submit: Begun, setback: Setback, answer: Answer): Submit {
    const { limiter, decide } = this.deps;
    const { source, error } = setback.failure;
    return setBack(submit, setback, {
      context: decide(),
      backOffMs: backOffMs(submit.failures + 1, this.context.runtime.random()),
      sumeIsUp: !limiter.pauses.get("outage"),
      othersPassed: limiter.othersPassedSince(submit.foreignRefusals?.lastAt ?? Infinity),
      send: {
        status: typeof answer === "string" ? undefined : answer.status,
        code: source === "sume" ? error.code : undefined,
        apiRequestId: requestIdOf(answer) ?? undefined,
      },
    });
  }

  #readReceipt(reply: Reply, at: number): Acceptance {
    const { json, status } = reply;
    const data = dataOf(json);
    const job = jobInReceipt(json);
    const statusPath = upstreamPath(data.status_url, this.deps.client.options.upstream);
    const askedMs = pollAfterMs(data);
    const hit = isHit(json);
    return {
      job: job && {
        ...job,
        statusPath: statusPath && statusPath !== jobPath(job.id, "/status")
          ? statusPath
          : undefined,
        pollAfterMs: askedMs === USUAL_POLL_MS ? undefined : askedMs,
      },
      receipt: null,
      hit,
      sync: status === 200 && !hit ? true : undefined,
      heldMicros: readUsd(objectOf(data.usage).usd) ?? undefined,
      send: { at, outcome: "accepted", status, apiRequestId: requestIdOf(reply) ?? undefined },
    };
  }

  /** Keeps trying, since what Sume answered exists nowhere else. */
  async #store({ id }: Begun, edit: Edit, onFailure?: () => void): Promise<Submit> {
    const { runtime, tasks, log } = this.context;
    while (true) {
      try {
        return await this.deps.records.update(id, edit);
      } catch (error) {
        onFailure?.();
        if (tasks.stopping) throw error;
        log.failure("storing an answer", error);
        await tasks.sleep(runtime.now() + RETRY_MS);
      }
    }
  }
}

function isSameSend(submit: Submit, { sending: { owner, serial } }: Begun): submit is Begun {
  return isSending(submit) && submit.sending.owner === owner && submit.sending.serial === serial;
}
