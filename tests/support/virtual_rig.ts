import { setImmediate } from "node:timers/promises";
import { Log } from "../../src/base/log.ts";
import type { Runtime } from "../../src/base/runtime.ts";
import { type Env, readConfig } from "../../src/config.ts";
import { createSidecar, type Sidecar } from "../../src/sidecar.ts";
import type { SettingsInput } from "../../src/simulator/settings.ts";
import { Simulator } from "../../src/simulator/simulator.ts";
import { RESTORED } from "../../src/store/meta.ts";
import { assert } from "./assert.ts";
import { type Json, jsonText, readAnswer } from "./call.ts";
import { type FetchInit, httpOverFetch, refusedConnection } from "./http_over_fetch.ts";
import { BODY, PAID_PATH } from "./sidecar.ts";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;

export const UPSTREAM = "http://127.0.0.1:1";
export const EVENTS_URL = "http://127.0.0.1:2/events";

const START = Date.UTC(2027, 0, 1);
/** A story that is still going after this long is waiting for something that will never come. */
const LONGEST_MS = 6 * HOUR;
/** A call takes time, so that what is under way at once can be seen. */
const CALL_MS = 10;

/** A clock that leaps to the next timer whenever no real work is under way. */
class Clock {
  now = START;
  #timers = new Set<{ at: number; callback: () => void }>();
  #working = 0;

  timer = (ms: number, callback: () => void) => {
    const timer = { at: this.now + Math.max(0, Math.ceil(ms)), callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  };

  sleep = (ms: number) => new Promise<void>((resolve) => this.timer(ms, resolve));

  /** Holds the clock until `work` is done. */
  during<T>(work: Promise<T>): Promise<T> {
    this.#working++;
    return work.finally(() => this.#working--);
  }

  async run(story: Promise<void>, longestMs = LONGEST_MS): Promise<void> {
    const end = this.now + longestMs;
    let over = false;
    story.catch(() => {}).then(() => over = true);
    while (true) {
      do await setImmediate(); while (this.#working > 0);
      if (over) return story;
      const next = this.#timers.values().reduce((a, b) => b.at < a.at ? b : a);
      assert(next.at < end, "The story never ended");
      this.#timers.delete(next);
      this.now = next.at;
      next.callback();
    }
  }
}

/** One run of a sidecar. Once it is over, its timers, commits and calls come to nothing. */
interface Life {
  isOver: boolean;
}

const never = () => new Promise<never>(() => {});

/** The same KV, with the clock held during each of its calls. */
function holdingClock(kv: Deno.Kv, rig: VirtualRig, life: Life): Deno.Kv {
  const { clock } = rig;
  return {
    getMany: (keys: Deno.KvKey[]) => clock.during(kv.getMany(keys)),
    async *list(selector: Deno.KvListSelector, options: Deno.KvListOptions) {
      const entries = await clock.during(Array.fromAsync(kv.list(selector, options)));
      if (rig.listMs > 0) await clock.sleep(rig.listMs);
      yield* entries;
    },
    atomic() {
      const atomic = kv.atomic();
      const commit = atomic.commit.bind(atomic);
      const set = atomic.set.bind(atomic);
      const check = atomic.check.bind(atomic);
      let [written, checks] = ["", 0];
      return Object.assign(atomic, {
        check(...more: Deno.AtomicCheck[]) {
          rig.mostChecks = Math.max(rig.mostChecks, checks += more.length);
          return check(...more);
        },
        set: (
          key: Deno.KvKey,
          value: unknown,
        ) => (written += `${String(key[0])} ${value}\n`, set(key, value)),
        async commit() {
          if (life.isOver) return await never();
          const fault = rig.commitFault;
          if (!fault?.writing.test(written)) return await clock.during(commit());
          rig.commitFault = null;
          if (fault.kind === "fails") throw new Error("disk full");
          const result = await clock.during(commit());
          await clock.sleep(MINUTE);
          return result;
        },
      });
    },
  } as unknown as Deno.Kv;
}

/**
 * The whole sidecar on a real KV, with a simulated Sume, in virtual time: for the rules about
 * minutes and hours, and those about exactly when a send goes.
 */
export class VirtualRig {
  readonly clock: Clock;
  readonly sume: Simulator;
  /** While set, connections to Sume are refused, and their times are kept here. */
  refused: number[] | null = null;
  /** How long each call waits for its connection, before its first byte leaves. */
  connectMs = 0;
  /** How long the answer to each list of the store is under way. */
  listMs = 0;
  /** What was posted to `EVENTS_URL`, and the status that it got. */
  readonly events: { at: number; json: Json; id: string | null; status: number }[] = [];
  answerEvent: (json: Json) => number | Promise<number> = () => 200;
  eventAnswerHeaders: Record<string, string> = {};
  /** Strikes the next commit whose writes match: it fails, or applies and is answered too late. */
  commitFault: { kind: "fails" | "unconfirmed"; writing: RegExp } | null = null;
  /** How far the machine's clock is ahead of the true time, which is also Sume's. */
  clockErrorMs = 0;
  /** The most checks that one commit has had. */
  mostChecks = 0;
  /** The state of the random numbers, from which ids are made. */
  seed = 1;
  #sidecar!: Sidecar;
  #life: Life = { isOver: true };
  #hangUp: AbortSignal | undefined;
  #shared = false;

  constructor(
    readonly kv: Deno.Kv,
    private readonly env: Env,
    settings: SettingsInput,
    first?: VirtualRig,
  ) {
    this.clock = first?.clock ?? new Clock();
    this.sume = first?.sume ?? new Simulator({ jobMs: null, ...settings }, {
      now: () => this.now,
      random: this.#random,
      setTimer: (callback, ms) => this.clock.timer(ms, callback),
      fetch: async (request) => {
        const body = await this.clock.during(request.bytes());
        return await this.#sidecar.webhooks!(new Request(request, { body }));
      },
    });
  }

  get now(): number {
    return this.clock.now;
  }

  /** Another sidecar on the same store and Sume. It, and this one, share from their next `restart`. */
  replica(): VirtualRig {
    const replica = new VirtualRig(this.kv, { ...this.env }, {}, this);
    replica.#random = this.#random;
    replica.#shared = this.#shared = true;
    return replica;
  }

  /** Stops the sidecar, if one runs, and starts one on the same store. */
  async restart(env: Env = {}): Promise<void> {
    await this.stop();
    const { clock } = this;
    const life = this.#life = { isOver: false };
    const runtime: Runtime = {
      now: () => clock.now + this.clockErrorMs,
      monotonic: () => clock.now,
      random: this.#random,
      timer: (ms, callback) => clock.timer(ms, () => life.isOver || callback()),
      http: httpOverFetch(
        (url, init) => life.isOver ? never() : this.#fetch(url, init),
        () => this.connectMs > 0 ? clock.sleep(this.connectMs) : null,
      ),
    };
    const config = readConfig({
      SUME_API_KEY: "first-key",
      ONCE_UPSTREAM_URL: UPSTREAM,
      ...Object.assign(this.env, env),
    });
    const log = new Log(runtime, { level: "silent", readable: false, write() {} });
    const kv = holdingClock(this.kv, this, life);
    this.#sidecar = await createSidecar(config, { runtime, log, kv, shared: this.#shared });
    this.#sidecar.start();
  }

  async stop(): Promise<void> {
    if (!this.#life.isOver) await this.#sidecar?.stop();
  }

  /** Ends the sidecar as SIGKILL does. Its callers get no answer. */
  crash(): void {
    this.#life.isOver = true;
  }

  /** Copies the store, and returns a function that stops the sidecar and puts the copy back. */
  async copyStore({ marked }: { marked: boolean }): Promise<() => Promise<void>> {
    const { kv, clock } = this;
    const rows = () => clock.during(Array.fromAsync(kv.list({ prefix: [] })));
    await this.stop();
    const [copy, backedUpAt] = [await rows(), this.now];
    await this.restart();
    return async () => {
      await this.stop();
      for (const { key } of await rows()) await clock.during(kv.delete(key));
      for (const { key, value } of copy) await clock.during(kv.set(key, value));
      if (marked) await clock.during(kv.set(RESTORED, JSON.stringify({ backedUpAt })));
    };
  }

  /** A POST if there is a body. `tookMs` is virtual. */
  async call(path: string, body?: unknown, headers = {}, method = body ? "POST" : "GET") {
    const startedAt = this.now;
    const request = new Request(`http://127.0.0.1:3${path}`, {
      method,
      headers,
      signal: this.#hangUp,
      body: body === undefined ? undefined : jsonText(body),
    });
    const answer = await readAnswer(await this.#sidecar.api(request));
    return { ...answer, code: answer.json?.error?.code, tookMs: this.now - startedAt };
  }

  /** The calls that `begin` starts hang up after `ms`. */
  hangingUpAfter<T>(ms: number, begin: () => T): T {
    const abort = new AbortController();
    this.clock.timer(ms, () => abort.abort());
    this.#hangUp = abort.signal;
    try {
      return begin();
    } finally {
      this.#hangUp = undefined;
    }
  }

  submit(key: string, rest = {}, prefer?: string) {
    const envelope = { key, path: PAID_PATH, body: BODY, ...rest };
    return this.call("/submits", envelope, prefer ? { prefer } : {});
  }

  async handOver(...keys: string[]): Promise<void> {
    for (const key of keys) assert.equal((await this.submit(key, {}, "respond-async")).status, 202);
  }

  async show(key: string): Promise<Json> {
    return (await this.call(`/submits/${key}`)).json;
  }

  /** The submit, once it has settled or parked. */
  async ended(key: string): Promise<Json> {
    while (true) {
      const { json } = await this.call(`/submits/${key}`, undefined, { prefer: "wait=300" });
      if (json.state !== "queued" && json.state !== "in_doubt") return json;
    }
  }

  async scopes(): Promise<string[]> {
    return (await this.call("/pauses")).json.pauses.map(({ scope }: Json) => scope);
  }

  /** Makes a job at Sume, past the sidecar, and returns its id. */
  async createDirectly(key: string, body: Json = BODY, path = PAID_PATH): Promise<string> {
    const headers = { "x-api-key": "first-key", "idempotency-key": key };
    const init = { method: "POST", headers, body: JSON.stringify(body) };
    return (await (await this.sume.fetch(new Request(UPSTREAM + path, init))).json()).data.job.id;
  }

  /** The paid sends that Sume has received. */
  sends(key?: string) {
    return this.sume.sends({ key, paid: true });
  }

  #random = (): number => (this.seed = this.seed * 48_271 % 2_147_483_647) / 2_147_483_647;

  async #fetch(url: string, init: FetchInit): Promise<Response> {
    const body = init.body && await this.clock.during(new Response(init.body).bytes());
    const request = new Request(url, { ...init, body });
    if (url === EVENTS_URL) {
      const [at, json] = [this.now, await request.json()];
      const status = await Promise.race([this.answerEvent(json), aborted(request.signal)]);
      this.events.push({ at, json, id: request.headers.get("idempotency-key"), status });
      return new Response(null, { status, headers: this.eventAnswerHeaders });
    }
    assert(url.startsWith(`${UPSTREAM}/v1/`), `The sidecar called ${url}`);
    if (this.refused) {
      this.refused.push(this.now);
      throw refusedConnection();
    }
    return await Promise.race([this.sume.fetch(request), aborted(request.signal)])
      .finally(() => this.clock.sleep(CALL_MS));
  }
}

function aborted(signal: AbortSignal): Promise<never> {
  return new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
}

interface VirtualOptions {
  env?: Env;
  sume?: SettingsInput;
  startAt?: number;
  longestMs?: number;
}

export function virtualTest(
  name: string,
  story: (rig: VirtualRig) => Promise<void>,
  { env = {}, sume = {}, startAt = START, longestMs = LONGEST_MS }: VirtualOptions = {},
): void {
  Deno.test(name, async () => {
    using kv = await Deno.openKv(":memory:");
    const rig = new VirtualRig(kv, { ...env }, sume);
    rig.clock.now = startAt;
    const told = rig.restart().then(() => story(rig)).finally(() => rig.stop());
    await rig.clock.run(told, longestMs);
  });
}

/** `name-0`, `name-1` and so on. */
export function keysOf(name: string, length: number): string[] {
  return Array.from({ length }, (_, index) => `${name}-${index}`);
}

/** The times between one and the next. */
export function gaps(times: { at: number }[]): number[] {
  return times.slice(1).map(({ at }, index) => at - times[index].at);
}
