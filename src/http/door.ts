import { Refusal } from "../base/errors.ts";
import type { Bytes } from "../base/text.ts";
import { waitFor } from "../jobs/wait_for.ts";
import type { Call, Outcome } from "../submits/engine.ts";
import { type Accepted, isOpen } from "../submits/submit.ts";
import { withBody } from "./body.ts";
import { FROM_PAID, fromSume, toSume } from "./headers.ts";
import { type Preferences, readPrefer } from "./prefer.ts";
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
interface Visit extends Preferences {
  origin: string;
  wording: string | null;
  startedAt: number;
}

/** The way from a paid POST to its answer, for both doors. */
export class Door {
  #replays = new Replays();

  constructor(private readonly services: Services, private readonly style: DoorStyle) {}

  enter(request: Request, read: (bytes: Bytes, headers: CallHeaders) => Call): Promise<Response> {
    const { runtime, config, records, activity } = this.services;
    const { headers } = request;
    const preferences = readPrefer(headers.get("prefer"));
    const idempotencyKey = headers.get("idempotency-key");
    return withBody(this.services, request, this.style.maxBytes, (bytes) => {
      const startedAt = runtime.now();
      const wording = wordingOf(request.url, idempotencyKey, bytes);
      const replay = this.#replays.get(wording);
      if (replay && records.peek(replay.submit.key) === replay.submit) {
        activity.called("replayed", 0);
        return new Response(replay.body, replay.init);
      }
      const forSume = toSume(headers, this.style.storedHeaders, config);
      const call = read(bytes, { idempotencyKey, forSume });
      return this.#submit(call, { ...preferences, origin: originOf(request), wording, startedAt });
    });
  }

  async #submit(call: Call, visit: Visit): Promise<Response> {
    const { startedAt } = visit;
    const { runtime, config, engine, activity, records, poller } = this.services;
    const handsOver = this.style.allowsHandOver && visit.respondAsync;
    const deadline = startedAt + (visit.waitMs ?? (handsOver ? 0 : config.waitMs));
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
    if (submit.state === "accepted") return await this.#succeed(submit, outcome, visit);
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

  async #succeed(submit: Accepted, outcome: Outcome, visit: Visit): Promise<Response> {
    const { replayed, reply } = outcome;
    const known = replayed && this.#replays.get(visit.wording);
    if (known && known.submit === submit) return new Response(known.body, known.init);

    const receipt = await readReceipt(outcome, this.services.records.payloads);
    const { status, body } = await this.style.success(submit, receipt, replayed, visit.origin);
    const headers = Object.assign(fromSume(reply?.headers, FROM_PAID), JSON_HEADERS);
    const requestId = submit.sends.at(-1)?.apiRequestId;
    if (requestId) headers["x-sume-request-id"] = requestId;
    if (replayed) headers["idempotent-replayed"] = "true";
    const init = { status, headers };
    if (replayed && !reply) this.#replays.set(visit.wording, { submit, body, init });
    return new Response(body, init);
  }
}

/** The sidecar's origin, as the caller named it. */
export function originOf({ url }: Request): string {
  return url.slice(0, url.indexOf("/", url.indexOf("//") + 2));
}
