// Mistakes that the product could make, each imitated from outside by a wrapper (see seams.ts).
import { type HttpRequest, NotSent } from "../../src/base/http.ts";
import type { Charge } from "../../src/model/charge.ts";
import { doubtCharge } from "../../src/model/charges.ts";
import { type Leave, maySend } from "../../src/model/may_send.ts";
import { isOpen, latest } from "../../src/model/submit.ts";
import type { Commit, Entry } from "./disk.ts";
import type { Rule } from "./journal.ts";
import type { Mishap, Scenario, WireFault } from "./scenario.ts";
import type { Incoming, Plant, Reply, Seams } from "./seams.ts";

export interface PlantedFault {
  name: string;
  breaks: Rule;
  /** What the checker must say, where the fault is meant for one of the rule's several checks. */
  says?: RegExp;
  /** Whether a seed's scenario can show the fault at all. The search passes over the others. */
  needs?: (scenario: Scenario) => boolean;
  plant: Plant;
}

const meets = (what: Mishap | WireFault) => ({ mishaps, wireFaults }: Scenario) =>
  [...mishaps, ...wireFaults].includes(what);
const isShared = ({ sidecars }: Scenario) => sidecars > 1;

const isPaid = ({ method, path, headers }: HttpRequest) =>
  method === "POST" && path.startsWith("/v1/") && "idempotency-key" in headers;
const isEnvelope = ({ method, path }: Incoming) => method === "POST" && path === "/submits";
const orderIn = ({ text }: Incoming) => /order-\d+/.exec(text)?.[0];
const isUnder = ({ key }: { key: Deno.KvKey }, ...prefix: string[]) =>
  prefix.every((part, index) => key[index] === part);

/** Sets members of a call to `/submits`. */
function amend(call: Incoming, members: Record<string, unknown>): void {
  if (isEnvelope(call)) call.text = JSON.stringify({ ...JSON.parse(call.text), ...members });
}

/** Makes a reply one of Sume's own final errors. */
function refuse(reply: Reply, status: number, code: string): void {
  reply.status = status;
  reply.headers.set("x-sume-request-id", "req_planted");
  reply.text = JSON.stringify({ error: { code, message: code, retryable: false } });
}

/** Says of each paid request whether its key has been sent before. */
function resends(): (request: HttpRequest) => boolean {
  const sent = new Set<string>();
  return (request) =>
    isPaid(request) && sent.size === sent.add(request.headers["idempotency-key"]).size;
}

function hiding(...prefix: string[]): Seams {
  return { reads: (entry) => isUnder(entry, ...prefix) ? null : entry };
}

/** Hides the rows that this sidecar has not written itself. */
function hidingOthers(...prefix: string[]): Seams {
  const own = new Set<string>();
  return {
    commits(commit, go) {
      for (const { key } of commit.writes) own.add(key.join());
      return go(commit);
    },
    reads: (entry) => isUnder(entry, ...prefix) && !own.has(entry.key.join()) ? null : entry,
  };
}

function dropping(isLost: (write: Commit["writes"][number]) => boolean): Seams {
  return {
    commits: ({ checks, writes }, go) => go({ checks, writes: writes.filter((w) => !isLost(w)) }),
  };
}

const POSSIBLE_CHARGE = /"charges":\[\{[^\]]*"state":"possible"[^\]]*\]/;
const NO_CHARGES = '"charges":[]';

function rewritingRecords(edit: (json: string, id: string) => string): Seams {
  return {
    commits(commit, go) {
      for (const write of commit.writes) {
        if (!isUnder(write, "record") || typeof write.value !== "string") continue;
        write.value = edit(write.value, write.key.join());
      }
      return go(commit);
    },
  };
}

function replacing(pattern: RegExp, put: string): Seams {
  return { hears: (reply) => reply.text = reply.text.replace(pattern, put) };
}

/** Turns one kind of "no" into a "yes". */
function overruling(why: Extract<Leave, { kind: "no" }>["why"]): Plant {
  return () => ({
    decisions: {
      maySend(submit, facts) {
        const [leave, attempt] = [maySend(submit, facts), latest(submit)];
        if (leave.kind === "yes" || leave.why !== why || !isOpen(attempt)) return leave;
        return { kind: "yes", reserves: !doubtCharge(attempt), before: Infinity };
      },
    },
  });
}

/** The sidecar takes the machine's clock for Sume's. */
const trustsMachine: Plant = ({ runtime }) => ({
  hears: ({ headers }) => headers.set("date", new Date(runtime.now()).toUTCString()),
});

/** Lifts a pause after each call of some kind. */
function thenLifting(scope: string, isMoment: (call: Incoming) => boolean): Seams {
  return {
    async serves(call, serve) {
      const response = await serve(call);
      const lift = { method: "DELETE", path: `/pauses/${scope}`, headers: new Headers(), text: "" };
      if (isMoment(call)) await serve(lift);
      return response;
    },
  };
}

export const PLANTED_FAULTS: PlantedFault[] = [
  {
    name: "a resend past the key window",
    breaks: 1,
    needs: ({ keyWindowMs, sume }) => keyWindowMs < 60_000 && sume.keyTtlMs !== null,
    plant: () => ({ settings: { keyWindowMs: 1e12 } }),
  },
  {
    name: "a resend under a new Sume key",
    breaks: 1,
    needs: (scenario) => meets("new Sume key")(scenario) && scenario.sume.keyScope === "api_key",
    plant: ({ config }) => ({
      settings: { apiKey: "unchanging" },
      sends({ headers }) {
        for (const name in headers) {
          headers[name] = headers[name].replace("unchanging", config.apiKey);
        }
      },
    }),
  },
  {
    name: "a key window that a clock step widens",
    breaks: 1,
    needs: meets("clock step"),
    plant: trustsMachine,
  },
  {
    name: "a new attempt while the last one's job lives",
    breaks: 1,
    plant: () => ({
      takes: (call) => /"attempt":[2-9]/.test(call.text) && amend(call, { force: true }),
    }),
  },
  {
    name: "another body answered with the first one's job",
    breaks: 1,
    plant: () => ({ takes: (call) => call.text = call.text.replace(/ edit \d/, " edit 0") }),
  },
  {
    name: "a restored store that takes in none of Sume's jobs",
    breaks: 1,
    needs: meets("restore"),
    plant: () => ({
      hears(reply, { path }) {
        if (reply.status !== 200 || !path.startsWith("/v1/jobs?")) return;
        reply.text = JSON.stringify({ data: { jobs: [], next_cursor: null } });
      },
    }),
  },
  {
    name: "an abandon that still waives a job once it has been found",
    breaks: 1,
    needs: ({ blindRate }) => blindRate > 0,
    plant: () => rewritingRecords((json) => json.replaceAll('"while_unfound"', '"always"')),
  },
  {
    name: "a resend that is allowed under a key which Sume may have forgotten",
    breaks: 1,
    needs: ({ keyWindowMs, sume }) => keyWindowMs < 60_000 && sume.keyTtlMs !== null,
    plant: overruling("key_unsafe"),
  },
  {
    name: "every job under a key taken for the request's own",
    breaks: 1,
    plant: () => ({ decisions: { match: () => "ours" } }),
  },
  {
    name: "a send before its commit",
    breaks: 2,
    plant: ({ runtime }) => ({
      commits(commit, go) {
        if (!commit.writes.some(({ value }) => String(value).includes('"in_doubt",'))) {
          return go(commit);
        }
        runtime.timer(100, () => go(commit));
        return Promise.resolve({ ok: true, versionstamp: "0".repeat(20) });
      },
    }),
  },
  {
    name: "a resend with other bytes",
    breaks: 2,
    plant() {
      const isResend = resends();
      return {
        sends(request) {
          if (isResend(request)) request.body = new Uint8Array([...request.body as Uint8Array, 32]);
        },
      };
    },
  },
  {
    name: "a new key on a resend",
    breaks: 3,
    plant() {
      const isResend = resends();
      return {
        sends: (request) => isResend(request) && (request.headers["idempotency-key"] += "-2"),
      };
    },
  },
  {
    name: "a repeat that starts an attempt which nobody asked for",
    breaks: 3,
    plant: () => ({
      async serves(call, serve) {
        const response = await serve(call);
        if (response.ok || !isEnvelope(call) || call.text.includes('"attempt"')) return response;
        amend(call, { attempt: 2 });
        return await serve(call);
      },
    }),
  },
  {
    name: "a refusal that clears doubt",
    breaks: 4,
    needs: meets("refusal"),
    plant: () => ({
      hears(reply, request) {
        // Of all refusals, only a conflict may end a doubt.
        if (isPaid(request) && [400, 404, 415].includes(reply.status)) {
          refuse(reply, 409, "idempotency_conflict");
        }
      },
    }),
  },
  {
    name: "a lost answer taken for a request that never left",
    breaks: 4,
    needs: meets("lost answer"),
    plant: () => ({ fails: (cause) => new NotSent(cause.message, { cause }) }),
  },
  {
    name: "a withdrawal that ignores doubt",
    breaks: 4,
    plant: () => ({
      async serves(call, serve) {
        const response = await serve(call);
        if (!call.path.endsWith("/withdraw")) return response;
        const text = (await response.text()).replace(/"in_doubt"|"parked"/, '"withdrawn"');
        return new Response(text, { status: response.status });
      },
    }),
  },
  {
    name: "a send long after its callers have left",
    breaks: 4,
    plant: () => ({
      takes: (call) => isEnvelope(call) && call.headers.set("prefer", "respond-async"),
    }),
  },
  {
    name: "a redelivery that revives a later attempt",
    breaks: 4,
    says: /did not name it/,
    needs: ({ deadJobRate, orders }) => deadJobRate > 0 && orders <= 8,
    plant() {
      const latest = new Map<string | undefined, number>();
      return {
        takes(call) {
          if (!orderIn(call)) return;
          const named = `${call.headers.get("idempotency-key")} ${call.text}`.match(
            /attempt(?:-|":)(\d+)/,
          );
          if (named) latest.set(orderIn(call), Number(named[1]));
          else amend(call, { attempt: latest.get(orderIn(call)) });
        },
      };
    },
  },
  {
    name: "a send for a caller who has hung up",
    breaks: 4,
    needs: ({ hangUpRate }) => hangUpRate > 0.5,
    plant: () => ({ takes: (call) => call.signal = undefined }),
  },
  {
    name: "a resend after the last caller hung up",
    breaks: 4,
    says: /was resent/,
    needs: ({ hangUpRate }) => hangUpRate > 0.5,
    plant() {
      const sent = new Set<string | undefined>();
      return {
        sends(request) {
          const text = isPaid(request) ? new TextDecoder().decode(request.body as Uint8Array) : "";
          sent.add(/order-\d+/.exec(text)?.[0]);
        },
        takes(call) {
          const hangUp = new AbortController();
          call.signal!.addEventListener("abort", () => sent.has(orderIn(call)) || hangUp.abort());
          call.signal = hangUp.signal;
        },
      };
    },
  },
  {
    name: "a restored backlog that waits for nobody",
    breaks: 4,
    needs: meets("restore"),
    plant: () => thenLifting("restored", isEnvelope),
  },
  {
    name: "a send that is allowed though nobody wants it",
    breaks: 4,
    plant: overruling("unwanted"),
  },
  {
    name: "sends in doubt forgotten at a restart",
    breaks: 5,
    needs: ({ haltRate, shared }) => haltRate > 0 && !shared,
    plant: () => hiding("in_state", "in_doubt"),
  },
  {
    name: "a hand-over that is acknowledged and not stored",
    breaks: 5,
    plant: () => ({
      serves: (call, serve) =>
        call.headers.get("prefer")?.includes("respond-async")
          ? Promise.resolve(Response.json({ state: "queued", attempt: 1 }, { status: 202 }))
          : serve(call),
    }),
  },
  {
    name: "an event dropped when the app refuses it",
    breaks: 5,
    needs: ({ events }) => events,
    plant: () => ({ hears: (reply, { path }) => path === "/events" && (reply.status = 200) }),
  },
  {
    name: "an event lost by a sidecar with no events URL",
    breaks: 5,
    needs: ({ events, oddSettingsRate }) => events && oddSettingsRate > 0,
    plant: ({ config }) =>
      dropping((write) => !config.eventsUrl && isUnder(write, "task", "event")),
  },
  {
    name: "a dead sidecar's lease that is kept",
    breaks: 5,
    says: /took over/,
    needs: (scenario) => isShared(scenario) && scenario.haltRate > 0,
    plant: () => dropping((write) => isUnder(write, "owner") && write.value === undefined),
  },
  {
    name: "a gateway's refusal taken for Sume's",
    breaks: 5,
    needs: meets("gateway refusal"),
    plant: () => ({
      hears(reply) {
        const isForeign = reply.status === 404 && !reply.text.startsWith('{"error"');
        if (isForeign) refuse(reply, 404, "not_found");
      },
    }),
  },
  {
    name: "an error in a 200 taken for a receipt",
    breaks: 5,
    needs: meets("error in a 200"),
    plant: () => ({
      hears(reply, request) {
        if (isPaid(request) && reply.status === 200 && reply.text.startsWith('{"error"')) {
          reply.text = '{"data":{}}';
        }
      },
    }),
  },
  {
    name: "a submit rejected for a 401",
    breaks: 5,
    says: /for a 401/,
    needs: meets("refusal"),
    plant: () => ({
      hears(reply) {
        if (reply.text.includes('"unauthorized"')) refuse(reply, 400, "invalid_request");
      },
    }),
  },
  {
    name: "a parked submit that is never looked up again",
    breaks: 5,
    needs: ({ blindRate, shared }) => blindRate > 0 && !shared,
    plant: () => hiding("task", "search"),
  },
  {
    name: "retention by a clock that is ahead",
    breaks: 5,
    needs: ({ clockOffsetsMs, retentionMs }) => Math.max(...clockOffsetsMs) > retentionMs,
    plant: trustsMachine,
  },
  {
    name: "a pause cut to half",
    breaks: 6,
    needs: meets("rate limit"),
    plant: () => ({
      hears(reply) {
        const seconds = Number(reply.headers.get("retry-after"));
        if (reply.status !== 429 || !(seconds > 1)) return;
        reply.headers.set("retry-after", String(Math.ceil(seconds / 2)));
        reply.text = reply.text.replace(/"retry_after_seconds":\d+/, '"retry_after_seconds":null');
      },
    }),
  },
  {
    name: "a pause forgotten at a restart",
    breaks: 6,
    needs: (scenario) => meets("rate limit")(scenario) && !scenario.shared,
    plant: () => hidingOthers("pause"),
  },
  {
    name: "a pause that peers do not learn of",
    breaks: 6,
    needs: (scenario) => meets("rate limit")(scenario) && isShared(scenario),
    plant: () => hidingOthers("pause"),
  },
  {
    name: "one request's retry-after ignored",
    breaks: 6,
    needs: meets("passing error"),
    plant: () => ({
      hears(reply) {
        if (reply.status === 429) return;
        reply.headers.delete("retry-after");
        reply.text = reply.text.replace(/"retry_after_seconds":\d+/, '"retry_after_seconds":null');
      },
    }),
  },
  {
    name: "waits timed by a clock that runs fast",
    breaks: 6,
    needs: meets("rate limit"),
    plant: ({ runtime: { monotonic, timer } }) => ({
      clock: { monotonic: () => 2 * monotonic(), timer: (ms, callback) => timer(ms / 2, callback) },
    }),
  },
  {
    name: "a resend that is allowed before it is due",
    breaks: 6,
    needs: meets("passing error"),
    plant: overruling("not_yet"),
  },
  {
    name: "a reservation kept for a send that created nothing",
    breaks: 7,
    says: /leaked/,
    plant() {
      const reserved = new Map<string, string>();
      return rewritingRecords((json, id) => {
        reserved.set(id, POSSIBLE_CHARGE.exec(json)?.[0] ?? reserved.get(id) ?? NO_CHARGES);
        return json.replace(NO_CHARGES, reserved.get(id)!);
      });
    },
  },
  {
    name: "an abandoned attempt that leaves no entry",
    breaks: 7,
    says: /has no entry/,
    needs: ({ blindRate }) => blindRate > 0,
    plant: () =>
      rewritingRecords((json) =>
        JSON.stringify(
          JSON.parse(json),
          (name, value) =>
            name === "charges" ? value.filter(({ waived }: Charge) => !waived) : value,
        )
      ),
  },
  {
    name: "a hold taken for the final cost",
    breaks: 7,
    needs: ({ sume }) => sume.captureRatio !== 1,
    plant: () => replacing(/("reserved_usd_cents":(\d+),"captured_usd_cents":)[1-9]\d*/g, "$1$2"),
  },
  {
    name: "a refund that the totals miss",
    breaks: 7,
    needs: ({ deadJobRate }) => deadJobRate > 0,
    plant: () =>
      dropping((write) => isUnder(write, "journal") && /refunded/.test(`${write.value}`)),
  },
  {
    name: "a job that is booked to another tenant",
    breaks: 7,
    plant: () => ({
      takes(call) {
        if (call.headers.has("once-tenant")) call.headers.set("once-tenant", "another");
      },
    }),
  },
  {
    name: "a budget that does not count what has been spent",
    breaks: 8,
    needs: ({ budgets }) => budgets,
    plant: () => ({
      reads: (entry) =>
        isUnder(entry, "spend", "month") || isUnder(entry, "spend", "hour")
          ? { ...entry, value: "{}" } as Entry
          : entry,
    }),
  },
  {
    name: "a budget that binds only the sidecar that it was set on",
    breaks: 8,
    needs: (scenario) => scenario.budgets && isShared(scenario),
    plant: () => hidingOthers("registry", "budgets"),
  },
  {
    name: "an unknown price taken for zero",
    breaks: 8,
    says: / takes /,
    needs: ({ budgets }) => budgets,
    plant: () => ({ settings: { unpricedMicros: 0 } }),
  },
  {
    name: "a send that ignores max_spend_usd",
    breaks: 8,
    plant: () => ({ takes: (call) => amend(call, { max_spend_usd: null }) }),
  },
  {
    name: "a send that is allowed with no price",
    breaks: 8,
    needs: ({ budgets }) => budgets,
    plant: overruling("needs_price"),
  },
  {
    name: "a withdrawal that a redelivery undoes",
    breaks: 9,
    plant: () => ({ takes: (call) => amend(call, { reopen: true }) }),
  },
  {
    name: "a withdrawn batch that takes later lines",
    breaks: 9,
    needs: ({ orders, shared }) => orders === 24 && !shared,
    plant: () => ({
      async serves(call, serve) {
        const response = await serve(call);
        const { error, submit } = await response.clone().json().catch(() => ({}));
        if (error?.code !== "submit_withdrawn" || submit) return response;
        amend(call, { reopen: true });
        return await serve(call);
      },
    }),
  },
  {
    name: "a manual pause that lets callers through",
    breaks: 9,
    plant: () =>
      thenLifting("manual", ({ method, path }) => `${method} ${path}` === "PUT /pauses/manual"),
  },
  {
    name: "a tenant that never gets a turn",
    breaks: "fairness",
    needs: ({ crowded }) => crowded,
    plant: () => hiding("line", "b"),
  },
  {
    name: "submits with no batch that never get a turn",
    breaks: "fairness",
    needs: ({ crowded }) => crowded,
    plant: () => ({
      reads: (entry) => isUnder(entry, "line") && entry.key[2] === "" ? null : entry,
    }),
  },
  {
    name: "a dead sidecar's counts dropped",
    breaks: "health",
    needs: ({ haltRate }) => haltRate > 0,
    plant: () => ({
      reads: (entry) =>
        isUnder(entry, "owner")
          ? { ...entry, value: JSON.stringify({ ...JSON.parse(`${entry.value}`), counts: {} }) }
          : entry,
    }),
  },
  {
    name: "a group commit too large for denokv",
    breaks: "health",
    needs: ({ shared }) => shared,
    plant: () => ({
      commits: ({ checks, writes }, go) => go({ checks: [...checks, ...checks], writes }),
    }),
  },
  {
    name: "a dropped body whose chunks stay",
    breaks: "health",
    needs: ({ retentionMs }) => retentionMs < 60_000,
    plant: () => dropping((write) => isUnder(write, "bytes") && write.value === undefined),
  },
  // The repository's own assertion refuses this send, so it shows as a failure in the log.
  {
    name: "a resend that is allowed after a stop",
    breaks: "health",
    says: /a stopped attempt is sent/,
    plant: overruling("stopped"),
  },
];
