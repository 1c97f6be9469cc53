import { sha256 } from "../base/crypto.ts";
import { type JsonObject, tryParse } from "../base/json.ts";
import { toText } from "../base/text.ts";
import type { Change, Key } from "../store/change.ts";
import { Registry } from "../store/registry.ts";
import { asInput, shareNothing, showsExactly } from "../sume/job_input.ts";
import type { SumeJob } from "../sume/job_reader.ts";
import { type Content, isRepeat } from "../model/content.ts";
import { contradictsJob, type Draft, isKnownOnlyFromSume } from "../model/draft.ts";
import { isSameId } from "../model/filter.ts";
import { isContentKey, mayBeMessageKey } from "../model/keys.ts";
import type { SubmitRepository } from "./repository.ts";
import { fingerprint } from "../model/sameness.ts";
import type { Submit } from "../model/submit.ts";

/** A job that a call may be a repeat of. */
export interface FoundMatch {
  submit: Submit;
  /** False if what Sume shows can neither prove that nor rule it out. */
  isSure: boolean;
}

/** Short hashes of an input's texts, by short hashes of their names. Part of the stored format. */
type Marks = Record<string, string>;

/** `[…, time, id]` holds the `Marks` of a job that Sume made at that time. */
const FOUND: Key = ["found"];
const HAS_MESSAGES = "has_messages";
const MAX_MARKS = 16;
const MARK_CHARS = 8;

/**
 * The jobs that were adopted from Sume's list without their requests, as after a restore. Such a
 * job has only the key that Sume got, so a repeat that brings another key must find it here.
 */
export class FoundJobs {
  private constructor(
    private readonly records: SubmitRepository,
    private readonly facts: Registry<true>,
    private readonly windowMs: number,
  ) {}

  static async open(records: SubmitRepository, windowMs: number): Promise<FoundJobs> {
    return new FoundJobs(records, await Registry.open(records.store, "found"), windowMs);
  }

  /** Whether one of them may be a message's, whose key does not tell how its id was spelt. */
  get hasMessages(): boolean {
    return this.facts.get(HAS_MESSAGES) ?? false;
  }

  /** Adds to `change`, which adopts `job` as the live attempt of `submit`, the row that finds it. */
  async add(change: Change, { id, key }: Submit, job: SumeJob): Promise<void> {
    const { clock, runtime } = this.records.store.context;
    if (!this.hasMessages && mayBeMessageKey(key)) await this.facts.set(HAS_MESSAGES, true);
    const madeAt = job.createdAt || runtime.now();
    // A key that the sidecar made from the content finds its job exactly.
    if (isContentKey(key) || madeAt <= clock.earliest() - this.windowMs) return;
    change.set([...FOUND, madeAt, id], marksOf(asInput(job.input)));
  }

  /** The best match among the jobs of the repeat window, or null if the call can repeat none. */
  async match(content: Content, request: Draft): Promise<FoundMatch | null> {
    const { store } = this.records;
    const since = store.context.clock.earliest() - this.windowMs;
    let given: { value: unknown; marks: Marks } | undefined;
    let best: FoundMatch | null = null;
    for await (const row of store.scan<Marks>({ prefix: FOUND, start: [...FOUND, since] })) {
      given ??= readGiven(request);
      // The marks spare reading the record and the input of nearly every other job.
      if (disagree(row.value, given.marks)) continue;
      const [madeAt, id] = row.key.slice(FOUND.length) as [number, string];
      const submit = await this.records.get(id);
      if (!isRepeat(submit, madeAt, since)) continue;
      const match = await this.#compare(submit, content, request, given.value);
      if (match?.isSure) return match;
      best ??= match;
    }
    return best;
  }

  async #compare(
    submit: Submit,
    content: Content,
    request: Draft,
    value: unknown,
  ): Promise<FoundMatch | null> {
    if ((submit.take ?? 1) !== (content.take ?? 1)) return null;
    const isSameTenant = isSameId(submit.tenant, content.tenant);
    const { fingerprint: known, model, body } = submit.request;
    // A call has brought the request since, and has said whose it is.
    if (known !== "") {
      return isSameTenant && known === content.fingerprint ? { submit, isSure: true } : null;
    }
    if (!isSameTenant && !isKnownOnlyFromSume(submit)) return null;

    const stored = body && await this.records.payloads.read(body);
    const input = stored && tryParse(toText(stored));
    const [shown, asked] = [asInput(input), asInput(value)];
    const isOther = shareNothing(shown, asked) ||
      contradictsJob({ model: request.model, value: asked }, { model, input: shown });
    if (isOther) return null;
    // Parsing rounds a long number, such as a seed, so two that differ can look equal.
    const isWhole =
      fingerprint(request.path, JSON.stringify(value ?? null)) === content.fingerprint;
    // Sume's list does not say whose a job is, and one tenant must never be given another's.
    const isSure = isSameTenant && isWhole && showsExactly({ model, input }, { ...request, value });
    return { submit, isSure };
  }
}

function readGiven({ body }: Draft): { value: unknown; marks: Marks } {
  const value = typeof body === "string" ? tryParse(body) : undefined;
  return { value, marks: marksOf(asInput(value)) };
}

function marksOf(input: JsonObject): Marks {
  const mark = (text: string): string => sha256(text).slice(0, MARK_CHARS);
  const texts = Object.entries(input).flatMap(([name, member]) =>
    typeof member === "string" ? [[name, member]] : []
  );
  return Object.fromEntries(texts.slice(0, MAX_MARKS).map((pair) => pair.map(mark)));
}

function disagree(a: Marks, b: Marks): boolean {
  return Object.entries(a).some(([name, mark]) => (b[name] ?? mark) !== mark);
}
