// The only file of the simulation that knows the stored format. It turns rows into the types of
// record.ts. A key or a field that it does not know makes it throw, because a rule that read a
// renamed field would see nothing, and pass.
import { Buffer } from "node:buffer";
import * as v from "valibot";
import type { Submit as CoreSubmit } from "../../src/model/submit.ts";
import { writeIndexes } from "../../src/records/indexes.ts";
import { Change as CoreChange } from "../../src/store/change.ts";
import { type Commit, Rows, type Value } from "./disk.ts";
import type { Attempt, Change, Entry, Limits, Pause, Submit } from "./record.ts";

const [text, number] = [v.string(), v.number()];
const [maybeText, maybeNumber] = [v.optional(text), v.optional(number)];
const flag = v.optional(v.literal(true));
/** A part that no rule reads. Its name is still held to, but not its shape. */
const unread = v.optional(v.unknown());

const PayloadRow = v.strictObject({ id: text, size: number, inline: maybeText });
const FailureRow = v.strictObject({
  status: number,
  source: v.picklist(["once", "sume"]),
  // The rest of an error is Sume's to name.
  error: v.looseObject({ code: text }),
});
const JobRow = v.nullable(v.strictObject({
  id: text,
  status: v.picklist(["queued", "processing", "completed", "failed", "canceled"]),
  statusPath: maybeText,
  pollAfterMs: maybeNumber,
  seenAt: maybeNumber,
  result: v.nullish(PayloadRow),
  errorCode: maybeText,
  stale: flag,
  unreadable: v.optional(v.strictObject({ since: number, status: number })),
}));
const WaitRow = v.strictObject({ from: number, forMs: number });
const stamp = {
  owner: text,
  at: number,
  monotonic: number,
  sumeAt: v.nullable(number),
  credential: text,
};
const DoubtRow = v.strictObject({ since: v.strictObject(stamp), streak: number });
const common = {
  number,
  request: v.strictObject({
    path: text,
    fingerprint: v.nullable(text),
    model: maybeText,
    headers: unread,
    body: v.nullable(PayloadRow),
  }),
  sends: v.array(v.unknown()),
  charges: v.array(v.strictObject({
    job: JobRow,
    state: v.picklist(["possible", "held", "charged", "refunded"]),
    micros: v.nullable(number),
    hour: text,
    since: maybeNumber,
    role: v.optional(v.picklist(["doubt", "key_owner"])),
    waived: v.optional(v.picklist(["while_unfound", "always"])),
  })),
  deadline: v.nullable(number),
  maxSpendMicros: maybeNumber,
  rulesVersion: number,
  notBefore: v.optional(WaitRow),
  conflictUnder: maybeText,
  keyIsSpent: flag,
  stopped: flag,
  abandoned: flag,
  edited: flag,
  dismissed: flag,
  updatedAt: number,
};
const unsettled = {
  ...common,
  due: WaitRow,
  failures: number,
  failure: v.optional(FailureRow),
  waiters: v.array(text),
  foreignRefusals: unread,
};
const settled = { ...common, settledAt: number, lateResultAt: maybeNumber, erased: flag };
const jobId = v.nullable(text);
const AttemptRow = v.variant("state", [
  v.strictObject({ state: v.literal("queued"), ...unsettled }),
  v.strictObject({
    state: v.literal("in_doubt"),
    ...unsettled,
    sending: v.nullable(v.strictObject({ ...stamp, serial: number, reserved: v.boolean() })),
    doubt: v.nullable(DoubtRow),
    halt: v.optional(v.picklist(["refused_after_doubt", "caller_left"])),
  }),
  v.strictObject({
    state: v.literal("accepted"),
    ...settled,
    jobId,
    receipt: v.nullable(PayloadRow),
    sync: flag,
    origin: v.picklist(["created", "recovered", "found"]),
  }),
  v.strictObject({ state: v.literal("rejected"), ...settled, failure: FailureRow, jobId }),
  v.strictObject({ state: v.literal("withdrawn"), ...settled, held: unread }),
  v.strictObject({
    state: v.literal("parked"),
    ...common,
    doubt: DoubtRow,
    reason: text,
    lookUp: v.picklist(["not_found", "unreadable"]),
    failure: v.optional(FailureRow),
  }),
]);
type AttemptRow = v.InferOutput<typeof AttemptRow>;
const RecordRow = v.strictObject({
  id: text,
  key: text,
  tenant: maybeText,
  batch: maybeText,
  ids: unread,
  take: maybeNumber,
  owesEvents: flag,
  replacedBy: maybeText,
  attempts: v.pipe(v.array(AttemptRow), v.minLength(1)),
  history: v.array(v.strictObject({ at: number, attempt: number, event: text, reason: maybeText })),
  createdAt: number,
});
type RecordRow = v.InferOutput<typeof RecordRow>;

const PauseRow = v.strictObject({
  scope: text,
  since: number,
  renewedAt: number,
  until: number,
  cause: FailureRow,
  failures: number,
  credential: text,
  balanceMicros: maybeNumber,
  balanceUnreadable: v.optional(v.boolean()),
  writer: maybeText,
});
const StopRow = v.strictObject({
  filter: v.strictObject({ tenant: maybeText, batch: maybeText }),
  version: number,
  finishedAt: maybeNumber,
});
const BudgetRow = v.strictObject({
  tenant: maybeText,
  limits: v.strictObject({ hour: maybeNumber, day: maybeNumber, month: maybeNumber }),
});
const WriterRow = v.strictObject({ commit: number, counts: v.record(text, number) });
const JobLinkRow = v.strictObject({ id: text, attempt: number });
const HourRow = v.strictObject({ used: maybeNumber, unpriced: maybeNumber });

const INDEXES = ["in_state", "ended", "line", "waited_for", "by"];
/** How each kind of key begins. */
const KNOWN_KEYS = new Set([
  ...INDEXES,
  ...["record", "key", "job_of", "content", "bytes", "batch", "problem", "retention"],
  ...["meta", "written", "restored", "owner", "guard", "journal", "rules", "pause"],
  ...["has_receiver", "sume_key_mark", "catch_up", "found", "news"],
  ...["budgets", "stops", "stopped_batches", "capacity", "content_index"]
    .map((name) => `registry ${name}`),
  ...["follow", "follow_stale", "search", "found", "overcharge", "event", "trash"]
    .map((name) => `task ${name}`),
  ...["hour", "month", "notice"].map((name) => `spend ${name}`),
]);
const NAMED_BY_TWO_PARTS = ["registry", "task", "spend"];

/** Something that the store keeps beside its records, as it is and as the records imply it. */
export interface Derived {
  what: string;
  found: string[];
  expected: string[];
}

/** A copy of what is in the KV at this moment. */
export class StoreView {
  #rows = new Rows();

  /** Takes in a commit, and says what it means. */
  apply(writes: Commit["writes"], versionstamp: string): Change[] {
    this.#rows.apply(writes, versionstamp);
    return writes.flatMap(({ key, value }) => changeOf(key, value) ?? []);
  }

  /** Every row, for a backup. */
  copy(): Commit["writes"] {
    return this.#rows.under();
  }

  /** The bytes of a request's body: those in its record, or else its chunks joined. */
  text(body: object): string {
    const { id, inline } = v.parse(PayloadRow, body);
    if (inline !== undefined) return Buffer.from(inline, "latin1").toString();
    return Buffer.concat(this.#rows.under("bytes", id).map(({ value }) => value as Uint8Array))
      .toString();
  }

  get isCatchingUp(): boolean {
    return this.#rows.get(["restored"]) !== undefined;
  }

  get hasUnfinishedBulkStop(): boolean {
    return this.#rows.under("registry", "stops").some(({ key, value }) =>
      read(StopRow, key, value).finishedAt === undefined
    );
  }

  /** The ids of the jobs that a task is following. */
  get followedJobs(): string[] {
    return [...this.#tasks("follow"), ...this.#tasks("follow_stale")];
  }

  /** The ids of the events that the app has yet to take. */
  get undeliveredEvents(): string[] {
    return this.#tasks("event");
  }

  get pauses(): Pause[] {
    return this.#rows.under("pause").map(({ key, value }) => pauseOf(key, value));
  }

  /** By name: "workspace", "default" or "tenants/NAME". */
  get budgets(): Map<string, Limits> {
    const rows = this.#rows.under("registry", "budgets");
    return new Map(rows.map(({ key, value }) => [budgetNameOf(key), limitsOf(key, value)]));
  }

  /** What counts against the budgets in each hour. An account is "workspace" or "tenant:NAME". */
  get hourTotals(): { account: string; hour: string; micros: number }[] {
    return this.#rows.under("spend", "hour").map(({ key, value }) => ({
      account: v.parse(text, key[3]),
      hour: v.parse(text, key[2]),
      micros: read(HourRow, key, value).used ?? 0,
    }));
  }

  /** The rows that may show why work has not ended. */
  describe(): string[] {
    return ["owner", "pause", "record", "registry"].flatMap((name) => this.#rows.under(name))
      .map(({ key, value }) => `${key.join(" ")}: ${value}`);
  }

  /** The counters are those of a store in which no job is running and no event is undelivered. */
  derived(): Derived[] {
    const rows = this.#rows;
    const records = rows.under("record").map(({ key, value }) => read(RecordRow, key, value));
    const trash = new Set(this.#tasks("trash"));
    return [{
      what: "the counters",
      found: sums(
        rows.under("owner")
          .flatMap(({ key, value }) => Object.entries(read(WriterRow, key, value).counts)),
      ),
      expected: sums(records.flatMap((record) => [
        [record.attempts.at(-1)!.state, 1],
        ["job_unreadable", Number(jobsOf(record).some(({ unreadable }) => unreadable))],
      ])),
    }, {
      what: "the indexes",
      found: INDEXES.flatMap((name) => rows.under(name)).map(({ key }) => key.join(" ")),
      expected: records.flatMap(indexRowsOf),
    }, {
      what: "the links from jobs",
      found: records.flatMap(entriesOf).flatMap(({ jobId }) => {
        const row = jobId === null ? undefined : rows.get(["job_of", jobId]);
        const link = row && read(JobLinkRow, row.key, row.value);
        return link ? `${jobId} ${link.id} ${link.attempt}` : [];
      }),
      expected: records.flatMap((record) =>
        entriesOf(record).flatMap(({ jobId, attempt }) =>
          jobId ? `${jobId} ${record.id} ${attempt}` : []
        )
      ),
    }, {
      what: "the payloads",
      found: sums(
        rows.under("bytes").filter(({ key }) => !trash.has(key[1] as string))
          .map(({ key, value }) => [key[1] as string, value.length]),
      ),
      expected: records.flatMap(payloadsOf).filter(({ inline }) => inline === undefined)
        .map(({ id, size }) => `${id}=${size}`),
    }];
  }

  #tasks(name: string): string[] {
    return this.#rows.under("task", name).map(({ key }) => v.parse(text, key[3]));
  }
}

/** Whether a sidecar has ever written to the store that this is a copy of. */
export function wasWrittenTo(copy: Commit["writes"]): boolean {
  return copy.some(({ key }) => key[0] === "written");
}

/** The row that `sume-once backup` adds to its copy. */
export function markOfBackup(backedUpAt: number): Commit["writes"][number] {
  return { key: ["restored"], value: JSON.stringify({ backedUpAt }) };
}

function changeOf(key: Deno.KvKey, value: Value | undefined): Change | undefined {
  const [first, second] = key as string[];
  const kind = NAMED_BY_TWO_PARTS.includes(first) ? `${first} ${second}` : first;
  if (!KNOWN_KEYS.has(kind)) throw new Error(`adapter.ts does not know the key ${key.join(" ")}`);
  switch (kind) {
    case "record":
      return value === undefined
        ? { kind: "record deleted", id: second }
        : { kind: "record", record: submitOf(read(RecordRow, key, value)) };
    case "pause":
      return value === undefined
        ? { kind: "pause lifted", scope: second }
        : { kind: "pause", pause: pauseOf(key, value) };
    case "registry stops": {
      const stop = value && read(StopRow, key, value);
      return stop && !stop.finishedAt ? { kind: "bulk stop", filter: stop.filter } : undefined;
    }
    case "registry stopped_batches":
      return value ? { kind: "batch closed", batch: v.parse(text, key[2]) } : undefined;
    case "registry budgets":
      return {
        kind: "budget",
        name: budgetNameOf(key),
        limits: value ? limitsOf(key, value) : null,
      };
  }
}

function submitOf(row: RecordRow): Submit {
  const entries = entriesOf(row);
  const attempts = row.attempts.map((attempt) => attemptOf(row, attempt, entries));
  return {
    key: row.key,
    tenant: row.tenant,
    batch: row.batch,
    take: row.take ?? 1,
    attempts,
    live: attempts.at(-1)!,
    entries,
    wasRecovered: row.history.some(({ reason }) => reason === "restore" || reason === "reconcile"),
    isErased: "erased" in row.attempts.at(-1)!,
  };
}

function attemptOf(record: RecordRow, row: AttemptRow, all: Entry[]): Attempt {
  const { number, state, request: { path, model, body, fingerprint } } = row;
  const entries = all.filter(({ attempt }) => attempt === number);
  const isHandedOver = row.deadline === null;
  const failure = "failure" in row && row.failure;
  const attempt: Attempt = {
    number,
    state,
    request: row === record.attempts.at(-1) ? { path, model, body } : null,
    isAdopted: fingerprint === null,
    sends: row.sends.length,
    entries,
    jobId: null,
    sending: null,
    backlog: null,
    failure: failure ? { status: failure.status, code: failure.error.code } : null,
    reason: row.state === "parked" ? row.reason : null,
    hasReceipt: false,
    isHandedOver,
    hasLostKey: row.conflictUnder !== undefined,
    settledAt: "settledAt" in row ? row.settledAt : null,
  };
  if (row.state === "queued" && isHandedOver) {
    const dueAt = row.due.from + row.due.forMs;
    attempt.backlog = { dueAt, hasMaxSpend: row.maxSpendMicros !== undefined };
  }
  if (row.state === "in_doubt" && row.sending) {
    const lease = `${row.sending.owner}#${row.sending.serial}`;
    const entry = entries[row.charges.findIndex(({ role }) => role === "doubt")];
    attempt.sending = { lease, isResend: row.doubt !== null, entry };
  }
  if (row.state === "accepted") {
    attempt.jobId = row.jobId;
    attempt.hasReceipt = row.receipt !== null;
    attempt.reason = row.receipt ? row.origin : `by ${record.history.at(-1)?.reason}`;
  }
  return attempt;
}

function entriesOf(row: RecordRow): Entry[] {
  const results = jobsOf(row);
  return row.attempts.flatMap(({ number, charges }) =>
    charges.map(({ job, state, micros, hour }) => ({
      attempt: number,
      jobId: job?.id ?? null,
      state,
      micros,
      hour,
      isLocated: job?.statusPath !== undefined,
      isFollowed: !!job && results.includes(job) && job.result === undefined && !job.unreadable,
    }))
  );
}

function pauseOf(key: Deno.KvKey, value: Value): Pause {
  const { scope, until, cause } = read(PauseRow, key, value);
  return { scope, until, status: cause.status };
}

function budgetNameOf(key: Deno.KvKey): string {
  return v.parse(text, key[2]).replace("tenant:", "tenants/");
}

function limitsOf(key: Deno.KvKey, value: Value): Limits {
  const limits = Object.entries(read(BudgetRow, key, value).limits);
  return Object.fromEntries(limits.map(([period, micros]) => [period, micros! / 1e6]));
}

/** The jobs that answer an attempt's calls. */
function jobsOf({ attempts }: RecordRow) {
  const ids = attempts.map((attempt) => "jobId" in attempt && attempt.jobId);
  return attempts.flatMap(({ charges }) =>
    charges.flatMap(({ job }) => job && ids.includes(job.id) ? job : [])
  );
}

function payloadsOf({ attempts }: RecordRow) {
  return attempts.flatMap((attempt) => [
    attempt.request.body,
    attempt.state === "accepted" ? attempt.receipt : null,
    ...attempt.charges.map(({ job }) => job?.result),
  ]).filter((payload) => !!payload);
}

/** The index rows that the record would get if it were new. */
function indexRowsOf(row: RecordRow): string[] {
  const change = new CoreChange();
  writeIndexes(change, null, row as unknown as CoreSubmit);
  return change.writes.map(({ key }) => key.join(" "));
}

/** A line such as "queued=2" for each name whose amounts do not add up to zero. */
function sums(amounts: [name: string, amount: number][]): string[] {
  const totals = new Map<string, number>();
  for (const [name, amount] of amounts) totals.set(name, (totals.get(name) ?? 0) + amount);
  return [...totals].filter(([, total]) => total !== 0).map((pair) => pair.join("="));
}

function read<T extends v.GenericSchema>(schema: T, key: Deno.KvKey, value: Value) {
  const result = v.safeParse(schema, JSON.parse(value as string));
  if (result.success) return result.output;
  const why = v.summarize(result.issues);
  throw new Error(`adapter.ts does not know the row ${key.join(" ")}:\n${why}\n${value}`);
}
