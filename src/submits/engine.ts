import type { Bell } from "../base/bell.ts";
import type { Context } from "../base/context.ts";
import { draining, failure, Refusal, refuse, retryableIn } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import type { Bytes } from "../base/text.ts";
import type { Change } from "../store/change.ts";
import type { Reply } from "../sume/answer.ts";
import type { Client } from "../sume/client.ts";
import type { Gate, Ticket } from "../sume/gate.ts";
import type { JobReader } from "../sume/job_reader.ts";
import { type Admission, admit, type Report } from "./admit.ts";
import { bytesOf, completeDraft, conflict, type Draft, type PartialDraft } from "./draft.ts";
import { Drivers } from "./drivers.ts";
import type { Identity } from "./keys.ts";
import { LookUp } from "./look_up.ts";
import type { Circumstances } from "./next_step.ts";
import type { Records } from "./records.ts";
import { Sender } from "./sender.ts";
import { type InDoubt, isOpen, jobOf, type Parked, type Submit } from "./submit.ts";
import { advanceJob, extend, open, unpark } from "./transitions.ts";

/** One caller's request for a submit, through either door. */
export interface Call extends Identity {
  /** Whether the caller made the key up, rather than having it derived from ids. */
  keyIsGiven: boolean;
  force: boolean;
  request: Draft | PartialDraft;
}

/** The record as a call left it, and what the call did to it. */
export interface Taken {
  submit: Submit;
  kind: Admission["kind"];
  reply?: Reply;
}

/** The record as it stood when the call's wait ended. */
export interface Outcome {
  submit: Submit;
  /** False only for the call that caused the job. */
  replayed: boolean;
  /** Sume's own answer, if it came during this call. */
  reply?: Reply;
}

/** A refusal that concerns a stored record. */
export class SubmitRefusal extends Refusal {
  constructor({ failure }: Refusal, readonly submit: Submit) {
    super(failure);
  }
}

export interface EngineParts {
  records: Records;
  client: Client;
  gate: Gate;
  jobs: JobReader;
  keyWindowMs: number;
}

/** A first send, announced in the same commit that stores its submit. */
interface HeadStart {
  begun: InDoubt;
  ticket: Ticket;
  body: Bytes;
}

/** Sume is asked about a job for this long at most, even by a call that would wait longer. */
const ASK_MS = 10_000;

/** Takes calls in: stores each, sets it going, and waits for its end. */
export class Engine {
  readonly sender: Sender;
  readonly lookUp: LookUp;
  readonly drivers: Drivers;
  #lastPlace = 0;

  constructor(private readonly context: Context, private readonly parts: EngineParts) {
    const { records, client, gate, jobs } = parts;
    this.sender = new Sender(context, records, client, gate);
    this.lookUp = new LookUp(context, jobs, records.payloads);
    this.drivers = new Drivers(context, records, this.sender, this.lookUp, gate, this.world);
  }

  readonly world = (): Circumstances => ({
    now: this.context.runtime.now(),
    keyWindowMs: this.parts.keyWindowMs,
    credential: this.parts.gate.pauses.credential,
  });

  /** Stores the call's submit and sets it going. A null deadline hands it over. */
  async take(call: Call, deadline: number | null): Promise<Taken> {
    const { records } = this.parts;
    if (this.context.lifetime.stopping) throw draining();
    const request = "fingerprint" in call.request
      ? call.request
      : await completeDraft(call.request, await records.get(call.key), records.payloads);
    const unstored = this.sender.fresh.get(call.key);
    if (unstored && this.#admit(unstored.submit, call, request).kind === "join") {
      return { ...unstored, kind: "join" };
    }
    return await this.#take(call, request, deadline);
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

  /** Commits what the call does to the record, and sets the record going. */
  async #take(
    call: Call,
    request: Draft,
    deadline: number | null,
    reported?: Report,
  ): Promise<Taken> {
    const { records, gate } = this.parts;
    let admission!: Admission;
    let start: HeadStart | undefined;
    const giveUpStart = (): void => {
      if (start) gate.release(start.ticket);
      this.sender.forget(start?.begun);
      start = undefined;
    };
    const edit = async (live: Submit | null, change: Change): Promise<Submit | null> => {
      giveUpStart();
      admission = this.#admit(live, call, request, reported);
      const { now } = this.world();
      if (admission.kind === "unpark") return extend(unpark(live as Parked, now), deadline);
      if (admission.kind === "join" && isOpen(live!)) return extend(live, deadline);
      if (admission.kind !== "open" && admission.kind !== "reopen") return live;

      this.#checkRoom();
      const { key } = call;
      if (admission.kind === "reopen") {
        return open(
          live,
          { key, attempt: live!.attempt, deadline },
          live!.request,
          now,
          this.#place(now),
        );
      }
      const body = await bytesOf(request, live, records.payloads);
      const stored = { ...request, body: await records.payloads.put(change, body) };
      const before = live && reported?.status
        ? advanceJob(live, { ...reported, status: reported.status }, now)
        : live;
      const queued = open(
        before,
        { key, attempt: admission.attempt, deadline },
        stored,
        now,
        this.#place(now),
      );
      const ready = deadline !== null && body.length <= LIMITS.smallBodyBytes &&
        Math.floor(queued.dueAt) <= now;
      const ticket = ready && gate.tryAcquire("first");
      if (ticket) start = { begun: this.sender.begin(queued), ticket, body };
      return start?.begun ?? queued;
    };

    let submit: Submit;
    try {
      // A large body is worth a read first: it would be written before the check could fail.
      const likelyNew = call.attempt === undefined &&
        (request.body?.length ?? 0) <= LIMITS.smallBodyBytes;
      submit = await records.upsert(call.key, edit, likelyNew);
    } catch (error) {
      giveUpStart();
      throw error;
    }

    if (admission.kind === "ask") {
      return await this.#take(call, request, deadline, await this.#ask(admission.jobId, submit));
    }
    if (admission.kind === "conflict") {
      throw new SubmitRefusal(await conflict(request, submit, records.payloads), submit);
    }
    if (admission.kind === "not_allowed") {
      const why = `Attempt ${call.attempt} is not allowed. ${admission.why}`;
      throw new SubmitRefusal(refuse("attempt_not_allowed", why), submit);
    }
    if (start) this.context.lifetime.track("send", this.#sendFirst(start, deadline!));
    // The backlog's sweep finds what is handed over and queued.
    else if (isOpen(submit) && (deadline !== null || submit.state === "in_doubt")) {
      this.drivers.drive(call.key, deadline ?? 0);
    }
    return { submit, kind: admission.kind };
  }

  #admit(
    live: Submit | null,
    { attempt, force }: Call,
    { fingerprint }: Draft,
    reported?: Report,
  ): Admission {
    return admit(live, { attempt, force, fingerprint }, this.world(), reported);
  }

  async #sendFirst({ begun, ticket, body }: HeadStart, deadline: number): Promise<void> {
    if (isOpen(await this.sender.finish(begun, ticket, body))) {
      this.drivers.drive(begun.key, deadline);
    }
  }

  async #ask(id: string, live: Submit): Promise<Report> {
    try {
      const until = this.context.runtime.now() + ASK_MS;
      const progress = await this.parts.jobs.progress(id, jobOf(live)?.statusPath, "read", until);
      return { id, status: progress?.job.status ?? null };
    } catch (error) {
      throw error instanceof Refusal ? new SubmitRefusal(error, live) : error;
    }
  }

  #waitFor(admitted: Submit, deadline: number): Promise<{ submit: Submit; reply?: Reply }> {
    const { runtime, lifetime } = this.context;
    const { records } = this.parts;
    const { key } = admitted;
    const since = runtime.now();
    return lifetime.withBell(async (bell: Bell) => {
      let fresh = this.sender.fresh.get(key);
      // Taken as the bell rings, since it is gone a moment later.
      const unwatch = records.watch(key, () => {
        fresh ??= this.sender.fresh.get(key);
        bell.ring();
      });
      try {
        let submit = records.peek(key) ?? admitted;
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

  #checkRoom(): void {
    if (this.parts.records.store.count("queued") < LIMITS.queuedSubmits) return;
    const message =
      `${LIMITS.queuedSubmits} submits are queued. This call sent nothing; repeat it later.`;
    throw new Refusal(retryableIn(failure("overloaded", message), 30_000));
  }

  /** The time, made unique with a fraction, so that submits of one millisecond keep their order. */
  #place(now: number): number {
    return this.#lastPlace = Math.floor(this.#lastPlace) === now
      ? Math.min(this.#lastPlace + 1 / 1024, now + 1023 / 1024)
      : now;
  }
}
