import type { Context } from "../base/context.ts";
import type { Client } from "../sume/client.ts";
import type { RateLimiter } from "../scheduler/rate_limiter.ts";
import type { JobReader } from "../sume/job_reader.ts";
import { type Call, type Outcome, type Standing, SubmitRefusal, type Taken } from "./call.ts";
import { conflict } from "./draft.ts";
import { Workers } from "../scheduler/workers.ts";
import { Intake } from "./intake.ts";
import { LookUp } from "./look_up.ts";
import type { DecisionContext } from "./next_step.ts";
import type { SubmitRepository } from "./repository.ts";
import { Sender } from "../scheduler/sender.ts";
import { isOpen, type Submit } from "./submit.ts";

export interface EngineParts {
  records: SubmitRepository;
  client: Client;
  limiter: RateLimiter;
  jobs: JobReader;
  keyWindowMs: number;
}

/** Takes calls in: stores each, sets it going, and waits for its end. */
export class Engine {
  readonly sender: Sender;
  readonly lookUp: LookUp;
  readonly workers: Workers;
  #intake: Intake;

  constructor(private readonly context: Context, private readonly parts: EngineParts) {
    const { records, client, limiter, jobs } = parts;
    this.sender = new Sender(context, records, client, limiter);
    this.lookUp = new LookUp(context, jobs, records.payloads);
    this.workers = new Workers(context, records, this.sender, this.lookUp, limiter, this.world);
    const { sender, workers, world } = this;
    this.#intake = new Intake(context, { records, limiter, jobs, sender, workers, world });
  }

  readonly world = (): DecisionContext => ({
    now: this.context.runtime.now(),
    keyWindowMs: this.parts.keyWindowMs,
    credential: this.parts.limiter.pauses.credential,
  });

  /** Stores the call's submit and sets it going. A null deadline hands it over. */
  take(call: Call, deadline: number | null): Promise<Taken> {
    return this.#intake.take(call, deadline);
  }

  /** Waits for a submit to settle or park. It needs no body, so a waiting caller holds none. */
  async wait(taken: Taken, until: number): Promise<Outcome> {
    const { submit: admitted, kind } = taken;
    const { submit, reply } = isOpen(admitted) ? await this.#waitFor(admitted, until) : taken;
    // While this call waited, the request may have been refused and another put in its place.
    if (
      submit.attempt === admitted.attempt &&
      submit.request.fingerprint !== admitted.request.fingerprint
    ) {
      const request = { ...admitted.request, body: null };
      throw new SubmitRefusal(await conflict(request, submit, this.parts.records.payloads), submit);
    }
    const origin = submit.state === "accepted" ? submit.origin : "created";
    const caused = kind === "unpark" ? origin === "created" : kind !== "join" && origin !== "found";
    return { submit, replayed: !caused, reply };
  }

  #waitFor(admitted: Submit, deadline: number): Promise<Standing> {
    const { runtime, tasks } = this.context;
    const { records } = this.parts;
    const { key } = admitted;
    const since = runtime.now();
    return tasks.withWakeup(async (wakeup) => {
      let fresh: Standing | undefined;
      const hear = (given: Standing | undefined): void => {
        // An earlier attempt's receipt may still be on its way to the store.
        if (given && given.submit.attempt >= admitted.attempt) fresh ??= given;
      };
      hear(this.sender.unstored.get(key));
      const unwatch = records.watch(key, (given) => {
        hear(given);
        wakeup.wake();
      });
      try {
        let submit = admitted;
        // It may have moved before the watch began. A shared store is looked at soon in any case.
        if (!records.store.shared && records.peek(key) !== admitted) wakeup.wake();
        while (!fresh && isOpen(submit) && runtime.now() < deadline) {
          // A stop lets the send under way finish, and its caller gets the answer.
          if (tasks.stopping && !(submit.state === "in_doubt" && submit.sending)) break;
          await wakeup.wait(Math.min(deadline, records.nextLook(since)));
          wakeup.reset();
          // The submit lives on whether or not the store can be read just now.
          if (!fresh) submit = await records.get(key).catch(() => null) ?? submit;
        }
        if (!fresh && submit.state === "queued" && submit.deadline !== null) {
          submit = await this.workers.expire(key, "first").catch(() => submit);
        }
        return fresh ?? { submit };
      } finally {
        unwatch();
      }
    });
  }
}
