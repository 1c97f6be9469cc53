import type { Context } from "../base/context.ts";
import { objectOf, tryParse } from "../base/json.ts";
import { toText } from "../base/text.ts";
import type { Payloads } from "../store/payloads.ts";
import type { JobReader, SumeJob } from "../sume/job_reader.ts";
import { sentKey } from "./keys.ts";
import { contradicts } from "./sameness.ts";
import type { InDoubt, Parked, Submit } from "./submit.ts";

export type Finding = SumeJob | Parked["lookUp"];

/** Room for Sume's clock to differ from this machine's. */
const CLOCK_MARGIN_MS = 3_600_000;

interface Search {
  submit: InDoubt;
  resolve(finding: Finding): void;
}

/** Finds the job of a submit in doubt without sending it again. Sume has no search by key. */
export class LookUp {
  #waiting: Search[] = [];
  #busy = false;

  constructor(
    private readonly context: Context,
    private readonly jobs: JobReader,
    private readonly payloads: Payloads,
  ) {}

  /** Submits that ask during one reading of the list share the next. */
  find(submit: InDoubt): Promise<Finding> {
    return new Promise((resolve) => {
      this.#waiting.push({ submit, resolve });
      if (!this.#busy) this.#drain();
    });
  }

  /** Whether the job carries the submit's key, and its input fits the submit's body. */
  async belongsTo(submit: Submit, job: SumeJob): Promise<boolean> {
    if (job.key !== sentKey(submit)) return false;
    // This failure frees the key, so it says nothing of what another doubtful send has made.
    const freed = objectOf(job.error).code === "provider_submission_failed";
    if (freed && submit.sends.filter(({ outcome }) => outcome === "doubt").length > 1) return false;
    const body = submit.request.body && await this.payloads.read(submit.request.body);
    return !!body && !contradicts(job.input, tryParse(toText(body)));
  }

  async #drain(): Promise<void> {
    this.#busy = true;
    while (this.#waiting.length > 0) {
      const searches = this.#waiting.splice(0);
      const rest = await this.#scan(searches).then(() => "not_found" as const, (error) => {
        this.context.log.failure("look-up", error);
        return "unreadable" as const;
      });
      // Those that were found are resolved already.
      for (const { resolve } of searches) resolve(rest);
    }
    this.#busy = false;
  }

  async #scan(searches: Search[]): Promise<void> {
    const wanted = new Map(searches.map((search) => [sentKey(search.submit), search]));
    const oldest = Math.min(...searches.map(({ submit }) => submit.doubt!.firstAt));
    for await (const job of this.jobs.list(Infinity)) {
      if (job.createdAt < oldest - CLOCK_MARGIN_MS) return;
      const search = wanted.get(job.key ?? "");
      if (!search || !await this.belongsTo(search.submit, job)) continue;
      search.resolve(job);
      wanted.delete(job.key!);
      if (wanted.size === 0) return;
    }
  }
}
