/** One request that the simulator received. */
export interface Send {
  /** The `x-sume-request-id` of its answer. */
  id: string;
  at: number;
  method: string;
  /** With the query. */
  path: string;
  paid: boolean;
  key: string | null;
  /** From the body, or else from the path. */
  model: string | null;
  headers: Record<string, string>;
  bodyBytes: number;
  bodySha256: string;
  /** Null for a large body. */
  bodyText: string | null;
  /** The kind of the scripted fault that it met. */
  fault: string | null;
  /** The job that it created or replayed, whether or not the answer said so. */
  jobId: string | null;
  /** Null until there is one, and for good after a reset or a stall. */
  answer: { at: number; status: number; code: string | null } | null;
}

/** One job created. */
export interface Charge {
  at: number;
  key: string | null;
  jobId: string;
  sendId: string;
  /** The hold: what left the balance when the job was created. */
  usd: number;
  /** What the job cost in the end, which is 0 after a refund. Null while the hold stands. */
  finalUsd: number | null;
  /** The job ended, and its hold was given back. */
  refunded: boolean;
  /** When the job got a running place, and when it ended. */
  startedAt: number | null;
  endedAt: number | null;
}

/** One try at delivering a webhook. */
export interface Delivery {
  at: number;
  jobId: string;
  event: string;
  url: string;
  result: number | "unreachable" | "not_loopback";
}

export interface SendFilter {
  key?: string;
  model?: string;
  method?: string;
  /** Without the query. A final `*` matches any ending. */
  path?: string;
  paid?: boolean;
}

export function matchesSend(send: Send, filter: SendFilter): boolean {
  const { key, model, method, path, paid } = filter;
  if (model !== undefined && model !== send.model) return false;
  if (key !== undefined && key !== send.key) return false;
  if (method !== undefined && method.toUpperCase() !== send.method) return false;
  if (paid !== undefined && paid !== send.paid) return false;
  if (path === undefined) return true;
  const [pathname] = send.path.split("?");
  return path.endsWith("*") ? pathname.startsWith(path.slice(0, -1)) : pathname === path;
}

/** Entries in order, with an index that spares a look-up by key the full scan. */
export class KeyedLog<Entry extends { key: string | null }> {
  readonly #entries: Entry[] = [];
  readonly #byKey = new Map<string | null, Entry[]>();

  add(entry: Entry): void {
    this.#entries.push(entry);
    const entries = this.#byKey.get(entry.key);
    if (entries) entries.push(entry);
    else this.#byKey.set(entry.key, [entry]);
  }

  list(key?: string): readonly Entry[] {
    return key === undefined ? this.#entries : this.#byKey.get(key) ?? [];
  }
}

export class Ledger {
  readonly sends = new KeyedLog<Send>();
  readonly charges = new KeyedLog<Charge>();
  readonly deliveries: Delivery[] = [];
}
