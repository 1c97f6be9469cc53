import type { Context } from "../base/context.ts";
import type { Again } from "../store/task_queue.ts";
import { isUnfound, unfoundCharges } from "../model/charges.ts";
import { FIRST_SEARCH_MS, LONGEST_DELAY_MS, type Search } from "../records/follow_ups.ts";
import { adopt, nameCharge, recordJob } from "../model/job_transitions.ts";
import { type Decide, withClockNoted } from "../model/key_window.ts";
import type { SubmitRepository } from "../records/repository.ts";
import { type ChargeEntry, isDoubted, type Submit } from "../model/submit.ts";
import type { SumeJob } from "../sume/job_reader.ts";
import type { Finding, LookUp } from "./look_up.ts";

/** A job that the list has not shown after this many looks, which take over an hour, is not coming. */
const TRIES_THAT_SETTLE = 10;
/** While the list cannot be read, it is tried this often. */
const UNREADABLE_RETRY_MS = 60_000;

/** Keeps looking for the jobs that parked and abandoned submits may have, and records what it finds. */
export class Searcher {
  constructor(
    private readonly context: Context,
    private readonly records: SubmitRepository,
    private readonly lookUp: LookUp,
    private readonly decide: Decide,
  ) {}

  start(): void {
    this.records.followUps.searches.start((id, search) => this.#search(id, search));
  }

  async #search(id: string, { tries }: Search): Promise<Again<Search>> {
    const submit = await this.records.get(id);
    const findings = await Promise.all(
      soughtCharges(submit).map((entry) => this.#seek(submit, entry)),
    );
    const now = this.context.runtime.now();
    const backOffMs = FIRST_SEARCH_MS * 2 ** (tries + 1);
    if (findings.includes("unreadable")) {
      return {
        at: now + Math.min(backOffMs, UNREADABLE_RETRY_MS),
        value: { tries: Math.max(tries, 1) },
      };
    }
    const isOver = soughtCharges(await this.records.get(id)).length === 0;
    if (
      isOver || (tries + 1 >= TRIES_THAT_SETTLE && findings.every((found) => found === "not_found"))
    ) {
      return null;
    }
    return { at: now + Math.min(backOffMs, LONGEST_DELAY_MS), value: { tries: tries + 1 } };
  }

  async #seek(sought: Submit, entry: ChargeEntry): Promise<Finding> {
    const isParked = sought.state === "parked" && entry === sought.charges.at(-1);
    const finding =
      await (isParked
        ? this.lookUp.findOwn(sought, entry, "poll")
        : this.lookUp.findAny(sought, entry));
    const isOwn = typeof finding !== "string" && !isParked &&
      await this.#isResult(sought, entry, finding);
    await this.records.update(sought.id, (current) => {
      const now = this.context.runtime.now();
      if (typeof finding === "string") return isParked ? this.#noteLook(current, finding) : current;
      if (isParked) return adopt(current, sought, finding, "look_up", now);
      // What was found was judged against the record as it was then.
      const still = current.updatedAt === sought.updatedAt &&
        current.charges.find((other) => other.attempt === entry.attempt && isUnfound(other));
      if (!still) return current;
      return isOwn
        ? recordJob(current, still, finding, "look_up", now)
        : nameCharge(current, still, finding);
    });
    return finding;
  }

  /** Whether the job is the result of an attempt that was abandoned, and so answers its repeats. */
  async #isResult(submit: Submit, { attempt }: ChargeEntry, job: SumeJob): Promise<boolean> {
    if (attempt !== submit.attempt) {
      return submit.earlier.some((old) => old.attempt === attempt && old.state === "withdrawn");
    }
    // If it has been reopened since, this job makes another send needless.
    const lacksJob = submit.state === "withdrawn" ||
      (submit.abandoned === true && submit.state !== "accepted" && !submit.keyOwner);
    return lacksJob && await this.lookUp.belongsTo(submit, job);
  }

  #noteLook(submit: Submit, lookUp: "not_found" | "unreadable"): Submit {
    if (submit.state !== "parked") return submit;
    const doubt = withClockNoted(submit.doubt, this.decide());
    return doubt === submit.doubt && lookUp === submit.lookUp
      ? submit
      : { ...submit, doubt, lookUp };
  }
}

/** While an attempt is in doubt, a job under its key is judged for that doubt alone. */
function soughtCharges(submit: Submit): ChargeEntry[] {
  return unfoundCharges(submit).filter((entry) =>
    !isDoubted(submit) || entry.attempt !== submit.attempt || entry === submit.charges.at(-1)
  );
}
