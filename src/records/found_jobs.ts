import { sha256 } from "../base/crypto.ts";
import { objectOf, tryParse } from "../base/json.ts";
import { type Content, relationTo } from "../model/content.ts";
import type { Draft } from "../model/draft.ts";
import { isSameId } from "../model/filter.ts";
import { isContentKey } from "../model/keys.ts";
import { type Match, promptIn, type Whose } from "../model/match.ts";
import { fingerprint } from "../model/sameness.ts";
import { latest, type Submit } from "../model/submit.ts";
import type { Change, Key } from "../store/change.ts";
import type { SumeJob } from "../sume/job_reader.ts";
import type { SubmitRepository } from "./repository.ts";

/** A job that a call may be a repeat of. */
export interface FoundMatch {
  submit: Submit;
  /** False if what Sume shows can neither prove that nor rule it out. */
  isSure: boolean;
}

/** Short hashes of an input's texts, by short hashes of their names. Part of the stored format. */
type Marks = Record<string, string | undefined>;

/** `[…, time, id]` holds the `Marks` of a job that Sume made at that time. */
const FOUND: Key = ["found"];
const MARK_CHARS = 8;

/**
 * The jobs that were adopted from Sume's list without their requests, as after a restore. Such a
 * job has only the key that Sume got, so a repeat that brings another key must find it here.
 */
export class FoundJobs {
  constructor(
    private readonly records: SubmitRepository,
    private readonly match: Match,
    private readonly windowMs: number,
  ) {}

  /** Adds to `change`, which adopts `job` as the latest attempt of `submit`, the row that finds it. */
  add(change: Change, { id, key }: Submit, job: SumeJob): void {
    const { clock, runtime } = this.records.store.context;
    const madeAt = job.createdAt || runtime.now();
    // A key that the sidecar made from the content finds its job exactly.
    if (isContentKey(key) || madeAt <= clock.earliest() - this.windowMs) return;
    const prompt = promptIn(job.input);
    change.set(
      [...FOUND, madeAt, id],
      { [mark("prompt")]: prompt && mark(prompt) } satisfies Marks,
    );
  }

  /** The best match among the jobs of the repeat window, or null if the call can repeat none. */
  async find(content: Content, request: Draft): Promise<FoundMatch | null> {
    const { store } = this.records;
    const since = store.context.clock.earliest() - this.windowMs;
    let given: ReturnType<typeof readGiven> | undefined;
    let best: FoundMatch | null = null;
    for await (const row of store.scan<Marks>({ prefix: FOUND, start: [...FOUND, since] })) {
      given ??= readGiven(request);
      // The marks spare reading the record and the input of nearly every other job.
      const shown = row.value[mark("prompt")];
      if (shown && given.marks.length > 0 && !given.marks.includes(shown)) continue;
      const [madeAt, id] = row.key.slice(FOUND.length) as [number, string];
      const submit = await this.records.get(id);
      if (relationTo(submit, madeAt, since) !== "repeats") continue;
      const whose = await this.#whose(submit, content, request, given.value);
      if (whose === "ours") return { submit, isSure: true };
      if (whose === "unsure") best ??= { submit, isSure: false };
    }
    return best;
  }

  async #whose(submit: Submit, content: Content, request: Draft, value: unknown): Promise<Whose> {
    if ((submit.take ?? 1) !== (content.take ?? 1)) return "anothers";
    const isSameTenant = isSameId(submit.tenant, content.tenant);
    const { fingerprint: known, model, body } = latest(submit).request;
    // A call has brought the request since, and has said whose it is.
    if (known !== null) return isSameTenant && known === content.fingerprint ? "ours" : "anothers";
    if (!isSameTenant && !isKnownOnlyFromSume(submit)) return "anothers";

    const input = await this.records.readJson(body);
    const whose = this.match({ ...request, value }, { model, input }, "content");
    // Parsing rounds a long number, such as a seed, so two that differ can look equal.
    const isExact =
      fingerprint(request.path, JSON.stringify(value ?? null)) === content.fingerprint;
    // Sume's list does not say whose a job is, and one tenant must never be given another's.
    return whose === "ours" && !(isSameTenant && isExact) ? "unsure" : whose;
  }
}

/** Whether the record was made from Sume's list, and no call has claimed any of its jobs. */
export function isKnownOnlyFromSume({ attempts, history }: Submit): boolean {
  return history[0]?.event === "adopted" &&
    attempts.every(({ request }) => request.fingerprint === null);
}

/** A row of format 2 has the mark of a prompt with the white space at its ends, so both are tried. */
function readGiven({ body }: Draft): { value: unknown; marks: string[] } {
  const value = typeof body === "string" ? tryParse(body) : undefined;
  const prompt = promptIn(value);
  return { value, marks: prompt ? [prompt, String(objectOf(value).prompt)].map(mark) : [] };
}

function mark(text: string): string {
  return sha256(text).slice(0, MARK_CHARS);
}
