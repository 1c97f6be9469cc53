import { Clock } from "../../src/base/clock.ts";
import { TaskGroup } from "../../src/base/task_group.ts";
import { Log } from "../../src/base/log.ts";
import { systemRuntime } from "../../src/base/runtime.ts";
import type { Kv } from "../../src/store/open_kv.ts";
import { Store } from "../../src/store/store.ts";

/** A real KV in a file of its own, which is removed afterwards. */
export async function tempKv() {
  const directory = await Deno.makeTempDir({ prefix: "sume-once-test-" });
  const path = `${directory}/once.db`;
  const kv = await Deno.openKv(path);
  return {
    kv,
    path,
    async count(prefix: Deno.KvKey) {
      return (await Array.fromAsync(kv.list({ prefix }))).length;
    },
    async [Symbol.asyncDispose]() {
      kv.close();
      await Deno.remove(directory, { recursive: true });
    },
  };
}

export async function openStore(
  kv: Kv,
  { shared = false, upstream = "http://127.0.0.1:1", runtime = systemRuntime } = {},
) {
  const log = new Log(runtime, { level: "silent", readable: false, write() {} });
  const tasks = new TaskGroup(runtime, log);
  const store = await Store.open({ runtime, clock: new Clock(runtime), log, tasks }, kv, {
    shared,
    upstream,
  });
  return Object.assign(store, {
    [Symbol.asyncDispose]: () => tasks.stop().then(() => store.close()),
  });
}

export const range = (length: number) => Array.from({ length }, (_, index) => index);

/** Wraps KVs so that, between them, only the first `commits` commits are made, as if killed then. */
export function failingAt(commits: number): (kv: Kv) => Kv {
  return (kv) => ({
    getMany: (keys) => kv.getMany(keys),
    list: (selector, options) => kv.list(selector, options),
    atomic() {
      const atomic = kv.atomic();
      const commit = atomic.commit.bind(atomic);
      return Object.assign(atomic, {
        commit: () => commits-- > 0 ? commit() : Promise.reject(new Error("killed")),
      });
    },
  });
}
