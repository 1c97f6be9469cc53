import type { Context } from "../base/context.ts";
import { objectOf, tryParse } from "../base/json.ts";
import { toText } from "../base/text.ts";
import type { Payloads } from "../store/payloads.ts";
import { unfoundCharges } from "../model/charges.ts";
import { contradictsJob } from "../model/draft.ts";
import { sentKey } from "../model/keys.ts";
import type { ChargeEntry, Parked, Submit } from "../model/submit.ts";
import type { JobReader, SumeJob } from "../sume/job_reader.ts";

export type Finding = SumeJob | Parked["lookUp"];

/** Room for the clocks to have differed by more when the send was made than they do now. */
export const CLOCK_MARGIN_MS = 3_600_000;

interface Search {
  key: string;
  /** No job that was made before this time can be the one. */
  since: number;
  traffic: "read" | "poll";
  isWanted(job: SumeJob): boolean | Promise<boolean>;
  resolve(finding: Finding): void;
}

/** Finds a submit's job without sending it again. Sume has no search by key, so this reads its list. */
export class LookUp {
  #waiting: Search[] = [];
  #busy = false;

  constructor(
    private readonly context: Context,
    private readonly jobs: JobReader,
    private readonly payloads: Payloads,
  ) {}

  /** The job that the submit's live request made, for the doubt that `entry` stands for. */
  findOwn(submit: Submit, entry: ChargeEntry, traffic: Search["traffic"]): Promise<Finding> {
    return this.#find(submit, entry, traffic, (job) => this.belongsTo(submit, job));
  }

  /** Any job under the key of the entry's attempt that the submit has no entry for. */
  findAny(submit: Submit, entry: ChargeEntry): Promise<Finding> {
    return this.#find(submit, entry, "poll", (job) => !isListed(submit, job));
  }

  /** Whether the job carries the submit's key, and its model and input fit the submit's body. */
  async belongsTo(submit: Submit, job: SumeJob): Promise<boolean> {
    if (job.key !== sentKey(submit) || isListed(submit, job)) return false;
    // This failure frees the key, so it says nothing of what another doubtful send has made.
    const freed = objectOf(job.error).code === "provider_submission_failed";
    if (freed && submit.sends.filter(({ outcome }) => outcome === "doubt").length > 1) return false;
    const { model, body } = submit.request;
    const bytes = body && await this.payloads.read(body);
    return !!bytes && !contradictsJob({ model, value: tryParse(toText(bytes)) }, job);
  }

  /** Searches that begin during one reading of the list share the next. */
  #find(
    submit: Submit,
    entry: ChargeEntry,
    traffic: Search["traffic"],
    isWanted: Search["isWanted"],
  ): Promise<Finding> {
    const key = sentKey({ key: submit.key, attempt: entry.attempt });
    const sumeSince = "doubt" in submit ? submit.doubt?.sumeSince : undefined;
    // An abandoned send under the same key may have made the job, long before this one.
    const first = unfoundCharges(submit).find(({ attempt }) => attempt === entry.attempt) ?? entry;
    const since = Math.min(
      ...[first, entry].map(({ since }) => since ?? submit.createdAt),
      sumeSince ?? Infinity,
    );
    return new Promise((resolve) => {
      this.#waiting.push({ key, since, traffic, isWanted, resolve });
      if (!this.#busy) this.#drain();
    });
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
    const open = new Set(searches);
    const byKey = Map.groupBy(searches, ({ key }) => key);
    const since = Math.min(...searches.map((search) => search.since));
    const traffic = searches.some((search) => search.traffic === "read") ? "read" : "poll";
    for await (const job of this.jobs.list(Infinity, traffic)) {
      if (job.createdAt < this.#atSume(since) - CLOCK_MARGIN_MS) return;
      for (const search of byKey.get(job.key ?? "") ?? []) {
        if (!open.has(search) || !await search.isWanted(job)) continue;
        search.resolve(job);
        open.delete(search);
      }
      if (open.size === 0) return;
    }
  }

  /** The earliest that a time of this machine's can have been by Sume's clock. */
  #atSume(time: number): number {
    const { clock } = this.context;
    const aheadMs = Math.max(0, clock.now() - (clock.sumeNow() ?? Infinity));
    return Math.min(time, clock.now()) - aheadMs;
  }
}

function isListed({ charges }: Submit, { id }: SumeJob): boolean {
  return charges.some(({ jobId }) => jobId === id);
}
