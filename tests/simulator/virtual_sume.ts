import type { SettingsInput } from "../../src/simulator/settings.ts";
import { Simulator } from "../../src/simulator/simulator.ts";
import { type Answer, jsonText, readAnswer } from "../support/call.ts";
import { BODY, PAID_PATH } from "../support/sidecar.ts";
import { setImmediate } from "node:timers/promises";

interface Options {
  path?: string;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** The simulator's core on a clock that only `pass` moves, with webhooks caught in `posted`. */
export function virtualSume(settings: SettingsInput = {}) {
  let now = 1_700_000_000_000;
  const timers = new Set<{ at: number; callback: () => void }>();
  const app = { status: 200, posted: [] as Request[] };
  const sume = new Simulator(settings, {
    now: () => now,
    random: () => 0.5,
    setTimer(callback, ms) {
      const timer = { at: now + ms, callback };
      timers.add(timer);
      return () => void timers.delete(timer);
    },
    fetch(request) {
      app.posted.push(request);
      return Promise.resolve(new Response(null, { status: app.status }));
    },
  });

  const request = (method: string, path: string, body?: unknown, options: Options = {}) =>
    sume.fetch(
      new Request(new URL(path, "http://127.0.0.1"), {
        method,
        headers: { "x-api-key": "a", "content-type": "application/json", ...options.headers },
        body: body === undefined ? undefined : jsonText(body),
        signal: options.signal,
      }),
    );

  return {
    sume,
    app,
    timers,
    request,
    get: async (path: string): Promise<Answer> => readAnswer(await request("GET", path)),
    post: async (path: string, body: unknown = {}): Promise<Answer> =>
      readAnswer(await request("POST", path, body)),
    async create(key: string, body: unknown = BODY, options: Options = {}): Promise<Answer> {
      const headers = { "idempotency-key": key, ...options.headers };
      return readAnswer(
        await request("POST", options.path ?? PAID_PATH, body, { ...options, headers }),
      );
    },
    async pass(ms: number): Promise<void> {
      const end = now + ms;
      while (true) {
        await setImmediate();
        const [next] = [...timers].sort((a, b) => a.at - b.at);
        if (!next || next.at > end) break;
        timers.delete(next);
        now = next.at;
        next.callback();
      }
      now = end;
    },
  };
}
