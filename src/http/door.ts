import { LRUCache } from "lru-cache";
import { Refusal } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { type Bytes, toBytes } from "../base/text.ts";
import { waitFor } from "../jobs/wait_for.ts";
import type { Call, Outcome } from "../submits/engine.ts";
import { type Accepted, isOpen, type Submit } from "../submits/submit.ts";
import { withBody } from "./body.ts";
import { FROM_PAID, fromSume, toSume } from "./headers.ts";
import { type Preferences, readPrefer } from "./prefer.ts";
import type { CallHeaders } from "./read_call.ts";
import { failureFor, failureResponse, JSON_HEADERS } from "./refusals.ts";
import type { Services } from "./services.ts";
import { readReceipt, submitView, withReceipt } from "./views.ts";

export interface Success {
  status: number;
  body: string;
}

/** All that differs between the submit API and the proxy. */
export interface DoorStyle {
  maxBytes: number;
  storedHeaders: RegExp;
  allowsHandOver: boolean;
  /** `origin` is the sidecar's, as the caller named it. */
  success(
    submit: Accepted,
    receipt: string | null,
    replayed: boolean,
    origin: string,
  ): Promise<Success> | Success;
}

interface Replay {
  origin: string;
  body: Bytes;
  init: ResponseInit;
}

const REPLAY_CACHE_BYTES = 16 * 1024 * 1024;

/** The way from a paid POST to its answer, for both doors. */
export class Door {
  /** Keyed by the record itself, so a record that has changed finds nothing here. */
  #replays = new LRUCache<Submit, Replay>({
    maxSize: REPLAY_CACHE_BYTES,
    maxEntrySize: LIMITS.smallBodyBytes,
    sizeCalculation: ({ body }) => body.length + 1024,
  });

  constructor(private readonly services: Services, private readonly style: DoorStyle) {}

  enter(request: Request, read: (bytes: Bytes, headers: CallHeaders) => Call): Promise<Response> {
    const { runtime, config, engine, activity } = this.services;
    const { headers } = request;
    const origin = originOf(request);
    const preferences = readPrefer(headers.get("prefer"));
    const callHeaders = {
      idempotencyKey: headers.get("idempotency-key"),
      forSume: toSume(headers, this.style.storedHeaders, config),
    };
    return withBody(this.services, request, this.style.maxBytes, (bytes) => {
      const startedAt = runtime.now();
      const call = read(bytes, callHeaders);
      const known = engine.replay(call);
      const replay = known && this.#replays.get(known);
      if (replay?.origin !== origin) return this.#submit(call, preferences, origin, startedAt);
      activity.called("replayed", runtime.now() - startedAt);
      return new Response(replay.body, replay.init);
    });
  }

  async #submit(
    call: Call,
    preferences: Preferences,
    origin: string,
    startedAt: number,
  ): Promise<Response> {
    const { runtime, config, engine, activity, records, poller } = this.services;
    const handsOver = this.style.allowsHandOver && preferences.respondAsync;
    const deadline = startedAt + (preferences.waitMs ?? (handsOver ? 0 : config.waitMs));
    let outcome: Outcome;
    try {
      outcome = await engine.submit(call, handsOver ? null : deadline);
    } catch (error) {
      const conflict = error instanceof Refusal &&
        error.failure.error.code === "idempotency_conflict";
      activity.called(conflict ? "conflict" : "refused", runtime.now() - startedAt);
      throw error;
    }
    // RFC 7240 §4.1: with both preferences, wait that long and then answer 202.
    if (handsOver && deadline > startedAt && isOpen(outcome.submit)) {
      outcome.submit = await waitFor(records, poller, outcome.submit, "settled", deadline);
    }
    activity.answered(call, outcome, !!handsOver, runtime.now() - startedAt);

    const { submit, replayed, reply } = outcome;
    if (submit.state === "accepted") return await this.#succeed(submit, outcome, origin);
    if (!handsOver || !isOpen(submit)) {
      return failureResponse(
        failureFor(submit, runtime.now()),
        submit,
        fromSume(reply?.headers, FROM_PAID),
      );
    }
    const view = submitView(submit, undefined, replayed);
    const headers = {
      ...JSON_HEADERS,
      "location": view.url as string,
      "preference-applied": "respond-async",
    };
    return new Response(withReceipt(view, null), { status: 202, headers });
  }

  async #succeed(submit: Accepted, outcome: Outcome, origin: string): Promise<Response> {
    const { replayed, reply } = outcome;
    let replay = replayed && !reply ? this.#replays.get(submit) : undefined;
    if (replay?.origin !== origin) {
      const receipt = await readReceipt(outcome, this.services.records.payloads);
      const { status, body } = await this.style.success(submit, receipt, replayed, origin);
      const headers: Record<string, string> = {
        ...fromSume(reply?.headers, FROM_PAID),
        ...JSON_HEADERS,
      };
      if (replayed) headers["idempotent-replayed"] = "true";
      if (reply || !replayed) return new Response(body, { status, headers });

      const requestId = submit.sends.at(-1)?.apiRequestId;
      if (requestId) headers["x-sume-request-id"] = requestId;
      this.#replays.set(
        submit,
        replay = { origin, body: toBytes(body), init: { status, headers } },
      );
    }
    return new Response(replay.body, replay.init);
  }
}

/** The sidecar's origin, as the caller named it. */
export function originOf({ url }: Request): string {
  return url.slice(0, url.indexOf("/", url.indexOf("//") + 2));
}
