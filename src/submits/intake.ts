import type { Context } from "../base/context.ts";
import { draining, failure, Refusal, refuse, retryableIn } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import type { Bytes } from "../base/text.ts";
import type { Change } from "../store/change.ts";
import type { RateLimiter } from "../scheduler/rate_limiter.ts";
import type { JobReader } from "../sume/job_reader.ts";
import type { Permit } from "../sume/traffic.ts";
import { type Admission, admit, type Claim, type Report } from "./admit.ts";
import { type Call, SubmitRefusal, type Taken } from "./call.ts";
import { bytesOf, completeDraft, conflict, type Draft, draft } from "./draft.ts";
import type { Workers } from "../scheduler/workers.ts";
import type { DecisionContext } from "./next_step.ts";
import type { SubmitRepository } from "./repository.ts";
import { readBody } from "./sameness.ts";
import type { Sender } from "../scheduler/sender.ts";
import { type InDoubt, isOpen, jobOf, type Parked, type Submit } from "./submit.ts";
import { advanceJob, extend, open, unpark } from "./transitions.ts";

export interface IntakeParts {
  records: SubmitRepository;
  limiter: RateLimiter;
  jobs: JobReader;
  sender: Sender;
  workers: Workers;
  world(): DecisionContext;
}

/** One call on its way to the store. */
interface Entry extends Claim {
  key: string;
  request: Draft;
  deadline: number | null;
  reported?: Report;
  admission?: Admission;
  /** A first send, announced in the same commit that stores its submit. */
  headStart?: { begun: InDoubt; permit: Permit; body: Bytes };
}

/** Sume is asked about a job for this long at most, even by a call that would wait longer. */
const ASK_MS = 10_000;
const FULL_RETRY_MS = 30_000;

/** Commits what a call does to the record under its key, and sets the record going. */
export class Intake {
  #lastPlace = 0;

  constructor(private readonly context: Context, private readonly parts: IntakeParts) {}

  /** A null deadline hands the submit over. */
  async take(call: Call, deadline: number | null): Promise<Taken> {
    const { records, sender, world } = this.parts;
    if (this.context.tasks.stopping) throw draining();
    const { key, attempt, force } = call;
    const request = "fingerprint" in call.request
      ? call.request
      : await completeDraft(call.request, await records.get(key), records.payloads);
    const entry: Entry = {
      key,
      attempt,
      force,
      fingerprint: request.fingerprint,
      request,
      deadline,
    };

    const fresh = sender.unstored.get(key);
    if (fresh && admit(fresh.submit, entry, world()).kind === "join") {
      return { ...fresh, kind: "join" };
    }

    // A large body is worth a read first: it would be written before the check could fail.
    const likelyNew = attempt === undefined && request.body!.length <= LIMITS.smallBodyBytes;
    while (true) {
      let submit: Submit;
      try {
        submit = await records.upsert(
          key,
          (live, change) => this.#edit(entry, live, change),
          likelyNew,
        );
      } catch (error) {
        this.#giveUpHeadStart(entry);
        throw error;
      }
      const admission = entry.admission!;
      switch (admission.kind) {
        case "ask":
          entry.reported = await this.#ask(admission.jobId, submit);
          continue;
        case "conflict":
          throw new SubmitRefusal(await conflict(request, submit, records.payloads), submit);
        case "not_allowed": {
          const why = `Attempt ${attempt} is not allowed. ${admission.why}`;
          throw new SubmitRefusal(refuse("attempt_not_allowed", why), submit);
        }
      }
      this.#setGoing(entry, submit);
      return { submit, kind: admission.kind };
    }
  }

  /** Runs again whenever the record turns out to have moved. */
  #edit(entry: Entry, live: Submit | null, change: Change): Submit | null | Promise<Submit> {
    this.#giveUpHeadStart(entry);
    const world = this.parts.world();
    const admission = entry.admission = admit(live, entry, world, entry.reported);
    switch (admission.kind) {
      case "join":
        return isOpen(live!) ? extend(live, entry.deadline) : live;
      case "unpark":
        return extend(unpark(live as Parked, world.now), entry.deadline);
      case "reopen":
        return open(live, { ...entry, attempt: live!.attempt }, live!.request, this.#placeInLine());
      case "open":
        return this.#open(entry, admission.attempt, live, change);
      default:
        return live;
    }
  }

  async #open(entry: Entry, attempt: number, live: Submit | null, change: Change): Promise<Submit> {
    const { records: { payloads }, limiter, sender } = this.parts;
    const { key, request, deadline, reported } = entry;
    const place = this.#placeInLine();
    const body = await bytesOf(request, live, payloads);
    // A body left to the record is the one that it holds now, which may have changed since the draft.
    const current = request.body === null
      ? draft(request.path, request.headers, readBody(body).body)
      : request;
    const stored = { ...current, body: await payloads.put(change, body) };
    const before = live && reported?.status
      ? advanceJob(live, { id: reported.id, status: reported.status }, Math.floor(place))
      : live;
    const queued = open(before, { key, attempt, deadline }, stored, place);

    const ready = deadline !== null && body.length <= LIMITS.smallBodyBytes &&
      queued.dueAt <= place;
    const permit = ready && limiter.tryAcquire("first");
    if (!permit) return queued;
    entry.headStart = { begun: sender.begin(queued), permit, body };
    return entry.headStart.begun;
  }

  #giveUpHeadStart(entry: Entry): void {
    if (!entry.headStart) return;
    this.parts.limiter.release(entry.headStart.permit);
    this.parts.sender.forget(entry.headStart.begun);
    entry.headStart = undefined;
  }

  #setGoing({ key, deadline, headStart }: Entry, submit: Submit): void {
    const { sender, workers } = this.parts;
    const drive = (submit: Submit): void => {
      // The backlog's own sweep finds what is handed over and queued.
      if (submit.state === "in_doubt" || (submit.state === "queued" && deadline !== null)) {
        workers.drive(key, deadline ?? 0);
      }
    };
    if (!headStart) return drive(submit);
    const { begun, permit, body } = headStart;
    this.context.tasks.track("send", sender.finish(begun, permit, body).then(drive));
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

  /** The time, with a fraction that keeps submits of one millisecond in order. Throws if the line is full. */
  #placeInLine(): number {
    if (this.parts.records.store.count("queued") >= LIMITS.queuedSubmits) {
      const message =
        `${LIMITS.queuedSubmits} submits are queued. This call sent nothing; repeat it later.`;
      throw new Refusal(retryableIn(failure("overloaded", message), FULL_RETRY_MS));
    }
    const now = this.context.runtime.now();
    return this.#lastPlace = Math.floor(this.#lastPlace) === now
      ? Math.min(this.#lastPlace + 1 / 1024, now + 1023 / 1024)
      : now;
  }
}
