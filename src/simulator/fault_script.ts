import * as v from "valibot";
import { amount, checked, count, positiveCount } from "./checked.ts";
import { ERROR_CODES } from "./error_reply.ts";
import { matchesSend, type Send } from "./ledger.ts";

const status = v.pipe(count, v.minValue(200), v.maxValue(599));
const headerValue = v.pipe(v.string(), v.regex(/^[ -~]*$/, "must be printable ASCII"));
const headerName = v.pipe(v.string(), v.regex(/^[\w-]+$/, "must be a header name"));

const matching = {
  key: v.optional(v.string()),
  model: v.optional(v.string()),
  method: v.optional(v.string()),
  path: v.optional(v.string()),
  /** Once unless set, or for as long as `forMs` says. */
  times: v.optional(v.union([positiveCount, v.literal("always")])),
  /** The fault is gone this long after it was added. */
  forMs: v.optional(amount),
};

/** Whether the fault strikes before or after the request does its work, and so its charge. */
const timed = { ...matching, when: v.optional(v.picklist(["before", "after"]), "before") };
const afterwards = { ...matching, when: v.optional(v.literal("after"), "after") };

const faultSchema = v.variant("kind", [
  v.strictObject({
    kind: v.literal("error"),
    ...timed,
    code: v.picklist(ERROR_CODES),
    status: v.optional(status),
    retryable: v.nullish(v.boolean()),
    retryAfter: v.nullish(v.union([v.number(), headerValue])),
    retryAfterSeconds: v.nullish(v.number()),
    scope: v.nullish(v.string()),
    details: v.optional(v.record(v.string(), v.unknown())),
  }),
  v.strictObject({
    kind: v.literal("reset"),
    ...timed,
    /** For this many milliseconds or, with true, until `openPort`. */
    closePort: v.optional(v.union([v.literal(true), amount]), 0),
  }),
  v.strictObject({ kind: v.literal("stall"), ...timed }),
  v.strictObject({ kind: v.literal("hold"), ...timed }),
  v.strictObject({ kind: v.literal("delay"), ...timed, ms: amount }),
  v.strictObject({
    kind: v.literal("gateway"),
    ...timed,
    status: v.optional(status, 502),
    format: v.optional(v.picklist(["html", "text", "json"]), "html"),
  }),
  v.strictObject({
    kind: v.literal("redirect"),
    ...timed,
    status: v.optional(v.picklist([301, 302, 303, 307, 308]), 307),
    location: headerValue,
  }),
  v.strictObject({
    kind: v.literal("answer"),
    ...timed,
    status,
    headers: v.optional(v.record(headerName, headerValue)),
    body: v.optional(v.string()),
  }),
  v.strictObject({
    kind: v.literal("half_body"),
    ...afterwards,
    ending: v.optional(v.picklist(["silence", "cut"]), "silence"),
  }),
  v.strictObject({ kind: v.literal("pad"), ...afterwards, bytes: count }),
]);

export type Fault = v.InferOutput<typeof faultSchema>;
export type FaultInput = v.InferInput<typeof faultSchema>;

/** The faults still to come. A send meets the first that matches it, and no other. */
export class FaultScript {
  #entries: { fault: Fault; until: number }[] = [];

  pending(now: number): readonly Fault[] {
    this.#dropExpired(now);
    return this.#entries.map(({ fault }) => fault);
  }

  add(inputs: unknown[], now: number): void {
    for (const fault of inputs.map((input) => checked(faultSchema, input))) {
      fault.times ??= fault.forMs === undefined ? 1 : "always";
      this.#entries.push({ fault, until: now + (fault.forMs ?? Infinity) });
    }
  }

  clear(): void {
    this.#entries = [];
  }

  take(send: Send): Fault | undefined {
    this.#dropExpired(send.at);
    // A fault with no route is for paid creates, so that a stray poll cannot use it up.
    const index = this.#entries.findIndex(({ fault: { key, model, method, path } }) =>
      matchesSend(send, { key, model, method, path, paid: method || path ? undefined : true })
    );
    if (index < 0) return undefined;
    const { fault } = this.#entries[index];
    if (typeof fault.times === "number" && --fault.times === 0) this.#entries.splice(index, 1);
    return fault;
  }

  #dropExpired(now: number): void {
    this.#entries = this.#entries.filter(({ until }) => now < until);
  }
}
