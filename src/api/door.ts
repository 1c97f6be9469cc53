import { Refusal } from "../base/errors.ts";
import { makeWay } from "../base/runtime.ts";
import type { Bytes } from "../base/text.ts";
import { StoreUnavailable, StoreUnconfirmed } from "../store/errors.ts";
import type { Call, Outcome, Taken } from "../submits/call.ts";
import { type Accepted, isOpen } from "../submits/submit.ts";
import { withBody } from "./body.ts";
import { FROM_PAID, fromSume, toSume } from "./headers.ts";
import { originOf } from "./origin.ts";
import { readPrefer } from "./prefer.ts";
import type { CallHeaders } from "./read_call.ts";
import { failureFor, failureResponse, JSON_HEADERS } from "./refusals.ts";
import { Replays, wordingOf } from "./replays.ts";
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

/** How one call came in, apart from what it asks for. */
interface Visit {
  origin: string;
  wording: string | null;
  startedAt: number;
  until: number;
  handsOver: boolean;
  keyIsGiven: boolean;
}

/** The way from a paid POST to its answer, for both doors. */
export class Door {
  #replays = new Replays();

  constructor(private readonly services: Services, private readonly style: DoorStyle) {}

  async enter(
    request: Request,
    read: (bytes: Bytes, headers: CallHeaders) => Call,
  ): Promise<Response> {
    const { runtime, config, records, engine, stats } = this.services;
    const { headers } = request;
    const { respondAsync = false, waitMs } = readPrefer(headers.get("prefer"));
    const handsOver = respondAsync && this.style.allowsHandOver;
    const idempotencyKey = headers.get("idempotency-key");
    let visit: Visit | undefined;
    let outcome: Outcome;
    try {
      // The body is in memory only until it has been stored.
      const taken = await withBody<Response | Taken>(
        this.services,
        request,
        this.style.maxBytes,
        (bytes) => {
          const wording = wordingOf(request.url, idempotencyKey, bytes);
          const replay = this.#replays.get(wording);
          if (replay && records.peek(replay.submit.key) === replay.submit) {
            stats.called("replayed", 0);
            return new Response(replay.body, replay.init);
          }
          const startedAt = runtime.now();
          const forSume = toSume(headers, this.style.storedHeaders, config);
          const call = read(bytes, { idempotencyKey, forSume });
          // RFC 7240 §4.1: with both preferences, wait that long and then answer 202.
          const until = startedAt + (waitMs ?? (handsOver ? 0 : config.waitMs));
          visit = {
            origin: originOf(request),
            wording,
            startedAt,
            until,
            handsOver,
            keyIsGiven: call.keyIsGiven,
          };
          return engine.take(call, handsOver ? null : until);
        },
      );
      if (taken instanceof Response) return taken;
      outcome = await engine.wait(taken, visit!.until);
    } catch (error) {
      const conflict = error instanceof Refusal &&
        error.failure.error.code === "idempotency_conflict";
      stats.called(
        conflict ? "conflict" : "refused",
        visit ? runtime.now() - visit.startedAt : 0,
      );
      throw error;
    }
    stats.answered(outcome, visit!, runtime.now() - visit!.startedAt);
    return await this.#answer(outcome, visit!);
  }

  #answer(outcome: Outcome, visit: Visit): Response | Promise<Response> {
    const { runtime, config } = this.services;
    const { submit, replayed, reply } = outcome;
    if (submit.state === "accepted") {
      // Should the receipt be out of reach, "this call sent nothing" might be false.
      return this.#succeed(submit, outcome, visit).catch((error) =>
        Promise.reject(error instanceof StoreUnavailable ? new StoreUnconfirmed() : error)
      );
    }
    if (!visit.handsOver || !isOpen(submit)) {
      const headers = fromSume(reply?.headers, FROM_PAID, config);
      return failureResponse(failureFor(submit, runtime.now()), submit, headers);
    }
    const view = submitView(submit, undefined, replayed);
    const headers = {
      ...JSON_HEADERS,
      "location": view.url as string,
      "preference-applied": "respond-async",
    };
    return new Response(withReceipt(view, null), { status: 202, headers });
  }

  async #succeed(submit: Accepted, outcome: Outcome, visit: Visit): Promise<Response> {
    const { runtime, config, records } = this.services;
    const { replayed, reply } = outcome;
    const known = replayed && this.#replays.get(visit.wording);
    if (known && known.submit === submit) return new Response(known.body, known.init);

    const receipt = await readReceipt(outcome, records.payloads);
    await makeWay(runtime, receipt?.length ?? 0);
    const { status, body } = await this.style.success(submit, receipt, replayed, visit.origin);
    const headers = Object.assign(fromSume(reply?.headers, FROM_PAID, config), JSON_HEADERS);
    const requestId = submit.sends.at(-1)?.apiRequestId;
    if (requestId) headers["x-sume-request-id"] = requestId;
    if (replayed) headers["idempotent-replayed"] = "true";
    const init = { status, headers };
    if (replayed && !reply) this.#replays.set(visit.wording, { submit, body, init });
    return new Response(body, init);
  }
}
