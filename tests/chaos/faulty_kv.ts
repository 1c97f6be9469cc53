import { type Commit, type Disk, limitPassed, type Range } from "./disk.ts";
import type { Process } from "./process.ts";
import type { World } from "./world.ts";

/** Heartbeats and sweeps outnumber all other operations, so they meet faults less often. */
const IDLE_SHARE = 0.05;

/** One process's `Deno.Kv`: the disk, one operation at a time, behind latency and faults. */
export function faultyKv(
  world: World,
  disk: Disk,
  process: Process,
  onCommit: (commit: Commit, versionstamp: string) => void,
): Deno.Kv {
  const { clock, random, journal, scenario } = world;
  const { shared } = scenario;

  function operate<T>(kind: "read" | "commit", busy: boolean, work: () => Promise<T>): Promise<T> {
    const { promise, resolve, reject } = Promise.withResolvers<T>();
    if (!process.alive) return promise;
    let there = random.between(1, scenario.storeLatencyMs);
    let back = busy ? random.between(0, scenario.storeLatencyMs) : 0;
    const away = process.storeAwayUntil > clock.now;
    const fault = world.strikes(scenario.storeFaultRate * (busy ? 1 : IDLE_SHARE))
      ? random.pick(["failed", "late", "late reply to", shared ? "repeated" : "failed"])
      : null;
    if (fault) journal.fault(`${fault} ${kind}`, process.name);
    const lateMs = fault ? random.pick([200, 3000, 4500, 12_000]) : 0;
    if (fault === "late") there += lateMs;
    if (fault === "late reply to" || fault === "repeated") back += lateMs;
    // The remote client tries until the server is back. The embedded KV fails, as on a full disk.
    if (away && shared) there += process.storeAwayUntil - clock.now + random.spread(1000);
    if (fault || away) process.trouble(there + back);
    if (fault === "failed" || (away && !shared && kind === "commit")) {
      clock.after(there, () => process.deliver(() => reject(new Error("disk I/O error"))));
      return promise;
    }

    if (kind === "commit" && busy) {
      world.commitsLandBy = Math.max(world.commitsLandBy, clock.now + there + back);
    }
    const perform = async (repeats: boolean) => {
      // A commit can outlive its process only on a server.
      if (!process.alive && !(shared && kind === "commit")) return;
      const result = await work();
      if (kind === "commit" && busy) process.mayHalt("after a commit");
      // The remote client sends a request again when its reply is lost.
      if (repeats) clock.after(back, () => perform(false));
      else if (back === 0 || fault === "repeated") process.deliver(() => resolve(result));
      else clock.after(back, () => process.deliver(() => resolve(result)));
    };
    clock.after(there, () => perform(fault === "repeated"));
    if (kind === "commit" && busy) process.mayHalt("before a commit");
    return promise;
  }

  function atomic() {
    const commit: Commit = { checks: [], writes: [] };
    const operation = {
      check: (check: Deno.AtomicCheck) => (commit.checks.push(check), operation),
      set: (key: Deno.KvKey, value: string) => (commit.writes.push({ key, value }), operation),
      delete: (key: Deno.KvKey) => (commit.writes.push({ key, value: undefined }), operation),
      commit() {
        const limit = limitPassed(commit, shared);
        if (limit) journal.fail("health", `a commit has too many ${limit} for KV`);
        if (shared && commit.checks.length === 10) journal.count("store: commit with 10 checks");
        return operate("commit", commit.writes.length > 1, async () => {
          const result = await disk.commit(commit);
          journal.count(result.ok ? "store: commit" : "store: failed check");
          if (result.ok) onCommit(commit, result.versionstamp);
          return result;
        });
      },
    };
    return operation;
  }

  return {
    atomic,
    getMany(keys: Deno.KvKey[]) {
      if (keys.length > 10) journal.fail("health", "a read has too many keys for KV");
      return operate("read", random.chance(0.3), () => disk.getMany(keys));
    },
    async *list(ends: Pick<Range, "start" | "end">, { limit, reverse }: Range) {
      yield* await operate(
        "read",
        random.chance(0.05),
        () => disk.list({ ...ends, limit, reverse }),
      );
    },
  } as unknown as Deno.Kv;
}
