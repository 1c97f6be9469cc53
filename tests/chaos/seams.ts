// Wraps what a simulated sidecar is given, so that the real code and its wrappers together behave
// like a sidecar with a mistake in it.
import { Buffer } from "node:buffer";
import type { HttpRequest, HttpResponse } from "../../src/base/http.ts";
import type { Runtime } from "../../src/base/runtime.ts";
import type { Config } from "../../src/config.ts";
import { match } from "../../src/model/match.ts";
import { maySend } from "../../src/model/may_send.ts";
import { createSidecar, type SidecarDeps } from "../../src/sidecar.ts";
import type { Commit, Entry } from "./disk.ts";

/** An answer to one of the sidecar's own requests. */
export interface Reply {
  status: number;
  headers: Headers;
  text: string;
}

/** A request to the sidecar's API. */
export interface Incoming {
  method: string;
  path: string;
  headers: Headers;
  text: string;
  signal?: AbortSignal;
}

type Committed = Promise<Deno.KvCommitResult | Deno.KvCommitError>;

/** The places at which a fault can be planted. Whatever is left out works as usual. */
export interface Seams {
  settings?: Partial<Config>;
  clock?: Partial<Pick<Runtime, "now" | "monotonic" | "timer">>;
  decisions?: Partial<NonNullable<SidecarDeps["decisions"]>>;
  /** Each of these changes its first argument. */
  sends?(request: HttpRequest): void;
  hears?(reply: Reply, request: HttpRequest): void;
  takes?(call: Incoming): void;
  /** The error that the sidecar gets when a request of its own fails. */
  fails?(error: Error): Error;
  /** What a read of the store shows of a row, or null to hide it. */
  reads?(entry: Entry): Entry | null;
  commits?(commit: Commit, go: (commit: Commit) => Committed): Committed;
  serves?(call: Incoming, serve: (call: Incoming) => Promise<Response>): Promise<Response>;
}

/** It is called for each sidecar that starts, so what it remembers dies with that sidecar. */
export type Plant = (given: SidecarDeps & { config: Config }) => Seams;

export function planted(plant: Plant): typeof createSidecar {
  return async (config, deps) => {
    const seams = plant({ ...deps, config });
    const sidecar = await createSidecar({ ...config, ...seams.settings }, {
      ...deps,
      runtime: { ...deps.runtime, ...seams.clock, http: wrapHttp(deps.runtime.http, seams) },
      kv: wrapKv(deps.kv, seams),
      decisions: { maySend, match, ...seams.decisions },
    });
    return { ...sidecar, api: wrapApi(sidecar.api, seams) };
  };
}

function wrapHttp(http: Runtime["http"], { sends, hears, fails }: Seams): Runtime["http"] {
  return (given) => {
    const request = { ...given, headers: { ...given.headers } };
    sends?.(request);
    const call = http(request);
    const response = call.response.then(
      (head) => hears ? heard(head, (reply) => hears(reply, request)) : head,
      (error) => Promise.reject(fails?.(error) ?? error),
    );
    return { ...call, response };
  };
}

async function heard(head: HttpResponse, alter: (reply: Reply) => void): Promise<HttpResponse> {
  const reading = Array.fromAsync(head.body);
  const chunks = await reading.catch(() => []);
  const headers = new Headers([...head.headers]);
  headers.delete("content-length");
  const reply = { status: head.status, headers, text: Buffer.concat(chunks).toString() };
  alter(reply);
  async function* body() {
    // A body that broke off must still do so.
    await reading;
    yield Buffer.from(reply.text);
  }
  return { status: reply.status, headers, body: body() };
}

function wrapKv(kv: SidecarDeps["kv"], { reads = (entry) => entry, commits }: Seams) {
  const go = ({ checks, writes }: Commit) => {
    const atomic = kv.atomic();
    for (const check of checks) atomic.check(check);
    for (const { key, value } of writes) {
      if (value === undefined) atomic.delete(key);
      else atomic.set(key, value);
    }
    return atomic.commit();
  };
  return {
    getMany: async (keys: Deno.KvKey[]) =>
      (await kv.getMany(keys)).map((entry) =>
        (entry.versionstamp && reads(entry as Entry)) ??
          { key: entry.key, value: null, versionstamp: null }
      ),
    async *list(selector: Deno.KvListSelector, options: Deno.KvListOptions) {
      const entries = await Array.fromAsync(kv.list(selector, options));
      yield* entries.flatMap((entry) => reads(entry as Entry) ?? []);
    },
    atomic() {
      const commit: Commit = { checks: [], writes: [] };
      return {
        check: (check: Deno.AtomicCheck) => commit.checks.push(check),
        set: (key: Deno.KvKey, value: string) => commit.writes.push({ key, value }),
        delete: (key: Deno.KvKey) => commit.writes.push({ key, value: undefined }),
        commit: () => commits ? commits(commit, go) : go(commit),
      };
    },
  } as unknown as SidecarDeps["kv"];
}

function wrapApi(api: (request: Request) => Response | Promise<Response>, seams: Seams) {
  if (!seams.takes && !seams.serves) return api;
  return async (request: Request): Promise<Response> => {
    const { origin, pathname, search } = new URL(request.url);
    const serve = async ({ method, path, headers: given, text, signal }: Incoming) => {
      const headers = new Headers(given);
      headers.set("content-length", String(Buffer.byteLength(text)));
      return await api(new Request(origin + path, { method, headers, body: text || null, signal }));
    };
    const { method, signal } = request;
    const [headers, text] = [new Headers(request.headers), await request.text()];
    const call = { method, path: pathname + search, headers, text, signal };
    seams.takes?.(call);
    return await (seams.serves ? seams.serves(call, serve) : serve(call));
  };
}
