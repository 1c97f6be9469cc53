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
const DoubtRow = v.strictObject({
  since: number,
  sumeSince: maybeNumber,
  datedBy: maybeText,
  ageUnknown: flag,
  credential: text,
  streak: number,
  resend: v.optional(v.picklist(["ordered", "reserved"])),
});
const common = {
  id: text,
  key: text,
  tenant: maybeText,
  batch: maybeText,
  ids: unread,
  take: maybeNumber,
  owesEvents: flag,
  earlier: v.array(v.strictObject({
    attempt: number,
    state: v.picklist(["queued", "in_doubt", "accepted", "rejected", "withdrawn", "parked"]),
    fingerprint: text,
    job: JobRow,
    code: maybeText,
    abandoned: flag,
    endedAt: number,
  })),
  charges: v.array(v.strictObject({
    attempt: number,
    jobId: v.nullable(text),
    state: v.picklist(["possible", "held", "charged", "refunded"]),
    micros: v.nullable(number),
    hour: text,
    since: maybeNumber,
  })),
  history: v.array(v.strictObject({ at: number, attempt: number, event: text, reason: maybeText })),
  createdAt: number,
  attempt: number,
  request: v.strictObject({
    path: text,
    fingerprint: text,
    model: maybeText,
    headers: unread,
    body: v.nullable(PayloadRow),
  }),
  deadline: v.nullable(number),
  maxSpendMicros: maybeNumber,
  sends: v.array(v.unknown()),
  notBefore: maybeNumber,
  keyOwner: v.optional(v.strictObject({ jobId: v.nullable(text) })),
  keyIsSpent: flag,
  stopped: flag,
  exemptFrom: v.optional(v.array(text)),
  abandoned: flag,
  dismissed: flag,
  updatedAt: number,
};
const unsettled = {
  ...common,
  dueAt: number,
  failures: number,
  failure: v.optional(FailureRow),
  waiters: v.array(text),
  foreignRefusals: unread,
};
const settled = { ...common, settledAt: number, lateResultAt: maybeNumber, erased: flag };
const RecordRow = v.variant("state", [
  v.strictObject({ state: v.literal("queued"), ...unsettled }),
  v.strictObject({
    state: v.literal("in_doubt"),
    ...unsettled,
    sending: v.nullable(v.strictObject({
      owner: text,
      serial: number,
      at: number,
      sumeAt: maybeNumber,
      credential: text,
    })),
    doubt: v.nullable(DoubtRow),
    halt: v.optional(v.picklist(["refused", "caller_left"])),
  }),
  v.strictObject({
    state: v.literal("accepted"),
    ...settled,
    job: JobRow,
    receipt: v.nullable(PayloadRow),
    sync: flag,
    origin: v.picklist(["created", "recovered", "found"]),
  }),
  v.strictObject({ state: v.literal("rejected"), ...settled, failure: FailureRow, job: JobRow }),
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
const StopRow = v.strictObject({ tenant: maybeText, batch: maybeText });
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
  ...["meta", "written", "restored", "lease", "guard", "journal", "rules", "pause"],
  ...["has_receiver", "sume_key_mark", "catch_up", "found", "news"],
  ...["budgets", "stops", "stopped_batches", "capacity", "content_index", "found"]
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
    return this.#rows.under("registry", "stops").length > 0;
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
    return ["lease", "pause", "record", "registry"].flatMap((name) => this.#rows.under(name))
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
        rows.under("lease")
          .flatMap(({ key, value }) => Object.entries(read(WriterRow, key, value).counts)),
      ),
      expected: sums(records.flatMap((record) => [
        [record.state, 1],
        ["job_unreadable", Number(jobsOf(record).some(({ unreadable }) => unreadable))],
      ])),
    }, {
      what: "the indexes",
      found: INDEXES.flatMap((name) => rows.under(name)).map(({ key }) => key.join(" ")),
      expected: records.flatMap(indexRowsOf),
    }, {
      what: "the links from jobs",
      found: records.flatMap(({ charges }) => charges).flatMap(({ jobId }) => {
        const row = jobId === null ? undefined : rows.get(["job_of", jobId]);
        const link = row && read(JobLinkRow, row.key, row.value);
        return link ? `${jobId} ${link.id} ${link.attempt}` : [];
      }),
      expected: records.flatMap(({ id, charges }) =>
        charges.flatMap(({ jobId, attempt }) => jobId ? `${jobId} ${id} ${attempt}` : [])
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
    case "registry stops":
      return value ? { kind: "bulk stop", filter: read(StopRow, key, value) } : undefined;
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
  const jobs = jobsOf(row);
  const entries = row.charges.map(({ attempt, jobId, state, micros, hour }): Entry => {
    const own = jobs.filter(({ id }) => id === jobId);
    const isLocated = own.some(({ statusPath }) => statusPath);
    const isFollowed = own.some(({ result, unreadable }) => result === undefined && !unreadable);
    return { attempt, jobId, state, micros, hour, isLocated, isFollowed };
  });
  const bare = (number: number): Attempt => ({
    number,
    state: "unopened",
    request: null,
    isAdopted: false,
    sends: 0,
    entries: entries.filter(({ attempt }) => attempt === number),
    jobId: null,
    sending: null,
    backlog: null,
    failure: null,
    reason: null,
    hasReceipt: false,
    isHandedOver: false,
    hasLostKey: false,
    settledAt: null,
  });

  const { path, model, body, fingerprint } = row.request;
  const live = bare(row.attempt);
  live.state = row.state;
  live.request = { path, model, body };
  live.isAdopted = fingerprint === "";
  live.sends = row.sends.length;
  live.isHandedOver = row.deadline === null;
  live.hasLostKey = row.keyOwner !== undefined;
  if ("settledAt" in row) live.settledAt = row.settledAt;
  if ("failure" in row && row.failure) {
    live.failure = { status: row.failure.status, code: row.failure.error.code };
  }
  if (row.state === "queued" && live.isHandedOver) {
    live.backlog = { dueAt: row.dueAt, hasMaxSpend: row.maxSpendMicros !== undefined };
  }
  if (row.state === "in_doubt" && row.sending) {
    const lease = `${row.sending.owner}#${row.sending.serial}`;
    live.sending = { lease, isResend: row.doubt !== null, entry: entries.at(-1)! };
  }
  if (row.state === "parked") live.reason = row.reason;
  if (row.state === "accepted") {
    live.jobId = row.job?.id ?? null;
    live.hasReceipt = row.receipt !== null;
    live.reason = row.receipt ? row.origin : `by ${row.history.at(-1)?.reason}`;
  }

  const attempts = row.earlier.map(({ attempt, state, fingerprint, job }): Attempt => ({
    ...bare(attempt),
    state,
    isAdopted: fingerprint === "",
    jobId: state === "accepted" ? job?.id ?? null : null,
  })).concat(live);
  for (const { attempt } of entries) {
    if (!attempts.some(({ number }) => number === attempt)) attempts.push(bare(attempt));
  }
  return {
    key: row.key,
    tenant: row.tenant,
    batch: row.batch,
    attempts: attempts.sort((a, b) => a.number - b.number),
    live,
    entries,
    wasRecovered: row.history.some(({ reason }) => reason === "restore" || reason === "reconcile"),
    isErased: "erased" in row,
  };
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

function jobsOf(row: RecordRow) {
  return [...row.earlier, row].flatMap((attempt) => "job" in attempt && attempt.job || []);
}

function payloadsOf(row: RecordRow) {
  const receipt = row.state === "accepted" ? row.receipt : null;
  return [row.request.body, receipt, ...jobsOf(row).map(({ result }) => result)]
    .filter((payload) => !!payload);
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
