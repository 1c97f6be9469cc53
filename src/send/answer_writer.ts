import type { Context } from "../base/context.ts";
import { objectOf } from "../base/json.ts";
import { readUsd } from "../base/money.ts";
import { withAttempt } from "../model/attempts.ts";
import { observe, type Receipt } from "../model/observe.ts";
import { type Begun, cancelSend, setBack } from "../model/send_transitions.ts";
import { type Attempt, isSending, latest, type Submit } from "../model/submit.ts";
import type { Edit } from "../records/repository.ts";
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
import type { SenderDeps } from "./sender.ts";

const RETRY_MS = 500;

/** Stores how a send ended. Each method returns the record as it then stands. */
export class AnswerWriter {
  constructor(private readonly context: Context, private readonly deps: SenderDeps) {}

  neverLeft(id: string, begun: Begun): Promise<Submit> {
    const { stops } = this.deps;
    return this.#store(id, (current) => {
      const attempt = latest(current);
      if (!isSameSend(attempt, begun)) return current;
      return stops.apply(withAttempt(current, cancelSend(attempt, this.context.runtime.now())));
    });
  }

  /** The send's process has died, so its answer is lost. */
  lost(id: string, begun: Begun): Promise<Submit> {
    const lost = judge("lost", this.context.runtime.now()) as Setback;
    return this.deps.records.update(id, (current) => this.#setBack(current, begun, lost, "lost"));
  }

  setBack(id: string, begun: Begun, setback: Setback, answer: Answer): Promise<Submit> {
    return this.#store(id, (current, change) => {
      const submit = this.#setBack(current, begun, setback, answer);
      if (latest(submit).state === "rejected" && typeof answer !== "string") {
        change.after(() => this.deps.records.wake(id, { submit, reply: answer }));
      }
      return submit;
    });
  }

  /** A 2xx is recorded however late it is, and whatever has become of the record. */
  accepted(sent: Submit, begun: Begun, reply: Reply): Promise<Submit> {
    const { records } = this.deps;
    const { runtime } = this.context;
    const { id, key } = sent;
    const receipt = this.#readReceipt(reply, begun);
    const edit: Edit = async (current, change) => {
      const body = reply.bytes.length > 0 ? await records.put(current, change, reply.bytes) : null;
      const { submit } = observe(current, { ...receipt, body }, runtime.now());
      const [was, is] = [latest(current), latest(submit)];
      if (body && !(is.state === "accepted" && is.receipt === body)) {
        records.payloads.drop(change, body);
      }
      if (was.number === begun.number && was.state !== "accepted") {
        change.after(() => records.wake(id, { submit, reply }));
      }
      return submit;
    };
    return this.#store(id, edit, () => {
      const fresh = { submit: observe(sent, receipt, runtime.now()).submit, reply };
      records.unstored.set(key, fresh);
      records.wake(id, fresh);
    });
  }

  #setBack(submit: Submit, begun: Begun, setback: Setback, answer: Answer): Submit {
    const { limiter } = this.deps;
    const { runtime } = this.context;
    const { source, error } = setback.failure;
    const attempt = latest(submit);
    if (!isSameSend(attempt, begun)) return submit;
    const next = setBack(submit, attempt, setback, {
      now: runtime.now(),
      backOffMs: backOffMs(attempt.failures + 1, runtime.random()),
      sumeIsUp: !limiter.pauses.get("outage"),
      othersPassed: limiter.othersPassedSince(attempt.foreignRefusals?.lastAt ?? Infinity),
      send: {
        status: typeof answer === "string" ? undefined : answer.status,
        code: source === "sume" ? error.code : undefined,
        apiRequestId: requestIdOf(answer) ?? undefined,
      },
    });
    return withAttempt(submit, next);
  }

  #readReceipt(reply: Reply, begun: Begun): Receipt {
    const { at } = begun.sending;
    const { json, status } = reply;
    const data = dataOf(json);
    const job = jobInReceipt(json);
    const statusPath = upstreamPath(data.status_url, this.deps.client.options.upstream);
    const askedMs = pollAfterMs(data);
    const hit = isHit(json);
    return {
      kind: "receipt",
      begun,
      job: job && {
        ...job,
        statusPath: statusPath && statusPath !== jobPath(job.id, "/status")
          ? statusPath
          : undefined,
        pollAfterMs: askedMs === USUAL_POLL_MS ? undefined : askedMs,
      },
      body: null,
      hit,
      sync: status === 200 && !hit ? true : undefined,
      heldMicros: readUsd(objectOf(data.usage).usd) ?? undefined,
      send: { at, outcome: "accepted", status, apiRequestId: requestIdOf(reply) ?? undefined },
    };
  }

  /** Keeps trying, since what Sume answered exists nowhere else. */
  async #store(id: string, edit: Edit, onFailure?: () => void): Promise<Submit> {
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

function isSameSend(attempt: Attempt, { sending: { owner, serial } }: Begun): attempt is Begun {
  return isSending(attempt) && attempt.sending.owner === owner && attempt.sending.serial === serial;
}
