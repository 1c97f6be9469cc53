import type { Context } from "../base/context.ts";
import type { Client } from "../sume/client.ts";
import type { Gate } from "../sume/gate.ts";
import type { JobReader } from "../sume/job_reader.ts";
import { type Call, type Outcome, type Standing, SubmitRefusal, type Taken } from "./call.ts";
import { conflict } from "./draft.ts";
import { Drivers } from "./drivers.ts";
import { Intake } from "./intake.ts";
import { LookUp } from "./look_up.ts";
import type { Circumstances } from "./next_step.ts";
import type { Records } from "./records.ts";
import { Sender } from "./sender.ts";
import { isOpen, type Submit } from "./submit.ts";

export interface EngineParts {
  records: Records;
  client: Client;
  gate: Gate;
  jobs: JobReader;
  keyWindowMs: number;
}

/** Takes calls in: stores each, sets it going, and waits for its end. */
export class Engine {
  readonly sender: Sender;
  readonly lookUp: LookUp;
  readonly drivers: Drivers;
  #intake: Intake;

  constructor(private readonly context: Context, private readonly parts: EngineParts) {
    const { records, client, gate, jobs } = parts;
    this.sender = new Sender(context, records, client, gate);
    this.lookUp = new LookUp(context, jobs, records.payloads);
    this.drivers = new Drivers(context, records, this.sender, this.lookUp, gate, this.world);
    const { sender, drivers, world } = this;
    this.#intake = new Intake(context, { records, gate, jobs, sender, drivers, world });
  }

  readonly world = (): Circumstances => ({
    now: this.context.runtime.now(),
    keyWindowMs: this.parts.keyWindowMs,
    credential: this.parts.gate.pauses.credential,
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
    const { runtime, lifetime } = this.context;
    const { records } = this.parts;
    const { key } = admitted;
    const since = runtime.now();
    return lifetime.withBell(async (bell) => {
      let fresh: Standing | undefined;
      const hear = (given: Standing | undefined): void => {
        // An earlier attempt's receipt may still be on its way to the store.
        if (given && given.submit.attempt >= admitted.attempt) fresh ??= given;
      };
      hear(this.sender.unstored.get(key));
      const unwatch = records.watch(key, (given) => {
        hear(given);
        bell.ring();
      });
      try {
        let submit = admitted;
        // It may have moved before the watch began. A shared store is looked at soon in any case.
        if (!records.store.shared && records.peek(key) !== admitted) bell.ring();
        while (!fresh && isOpen(submit) && runtime.now() < deadline) {
          // A stop lets the send under way finish, and its caller gets the answer.
          if (lifetime.stopping && !(submit.state === "in_doubt" && submit.sending)) break;
          await bell.wait(Math.min(deadline, records.nextLook(since)));
          bell.reset();
          // The submit lives on whether or not the store can be read just now.
          if (!fresh) submit = await records.get(key).catch(() => null) ?? submit;
        }
        if (!fresh && submit.state === "queued" && submit.deadline !== null) {
          submit = await this.drivers.expire(key, "first").catch(() => submit);
        }
        return fresh ?? { submit };
      } finally {
        unwatch();
      }
    });
  }
}
