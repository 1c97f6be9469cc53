// What the checker knows of the store, in its own words. adapter.ts fills these in from the rows.

export type State = "queued" | "in_doubt" | "accepted" | "rejected" | "withdrawn" | "parked";

export interface Submit {
  key: string;
  tenant: string | undefined;
  batch: string | undefined;
  take: number;
  /** In order of their numbers. */
  attempts: Attempt[];
  /** The one of them that was opened last. */
  live: Attempt;
  /** The entries of all attempts. */
  entries: Entry[];
  /** Whether it has taken a job from Sume's list that no send of its own was waiting for. */
  wasRecovered: boolean;
  isErased: boolean;
}

export interface Attempt {
  number: number;
  /** It is "unopened" if the record has an entry under its key and nothing more. */
  state: State | "unopened";
  /** Null if the store keeps none for this attempt. */
  request: Request | null;
  /** Whether its request was read off a job in Sume's list, since no call has brought one. */
  isAdopted: boolean;
  /** How many finished sends are kept. */
  sends: number;
  entries: Entry[];
  /** The job that it was accepted with. */
  jobId: string | null;
  /** The send that is under way. */
  sending: Sending | null;
  /** Set while it is queued and handed over. */
  backlog: { dueAt: number; hasMaxSpend: boolean } | null;
  /** What rejected it or last held it up. */
  failure: { status: number; code: string } | null;
  /** Why it is parked, or how it was accepted: "created", "recovered", "found" or "by SOURCE". */
  reason: string | null;
  hasReceipt: boolean;
  isHandedOver: boolean;
  /** Whether Sume has said that another request's job holds its key. */
  hasLostKey: boolean;
  /** When it was accepted, rejected or withdrawn, by the clock of the sidecar that did it. */
  settledAt: number | null;
}

export interface Request {
  path: string;
  model: string | undefined;
  /** What to give `StoreView.text`. Null once the body has been dropped. */
  body: object | null;
}

export interface Sending {
  /** No two sends have the same one. */
  lease: string;
  /** Whether an earlier send had left the attempt in doubt. */
  isResend: boolean;
  /** The entry that stands for the job which this send may make. */
  entry: Entry;
}

/** A line in the books: one job that exists or may exist. */
export interface Entry {
  attempt: number;
  jobId: string | null;
  state: "possible" | "held" | "charged" | "refunded";
  micros: number | null;
  hour: string;
  /** Whether a receipt said where to read the job. */
  isLocated: boolean;
  /** Whether the job's end has yet to be read, and the job is not shown as unreadable. */
  isFollowed: boolean;
}

export interface Pause {
  scope: string;
  until: number;
  /** That of the answer which caused it. */
  status: number;
}

export interface BulkFilter {
  tenant?: string;
  batch?: string;
}

/** What one write of a commit means. */
export type Change =
  | { kind: "record"; record: Submit }
  | { kind: "record deleted"; id: string }
  | { kind: "pause"; pause: Pause }
  | { kind: "pause lifted"; scope: string }
  | { kind: "bulk stop"; filter: BulkFilter }
  /** From now on, the batch's later lines are refused too. */
  | { kind: "batch closed"; batch: string }
  /** The name is "workspace", "default" or "tenants/NAME". The budget was set or removed. */
  | { kind: "budget"; name: string; limits: Limits | null };

/** Dollars for each period. */
export type Limits = Partial<Record<"hour" | "day" | "month", number>>;

export function isSettled({ live }: Submit): boolean {
  return live.settledAt !== null;
}
