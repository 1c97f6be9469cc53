import { type Failure, retryableIn } from "../base/errors.ts";
import type { HttpResponse } from "../base/http.ts";
import type { Caller } from "../model/permissions.ts";
import { errorOf, failureInAnswer, type Reply } from "../sume/answer.ts";
import type { AnswerMemory } from "../sume/answer_memory.ts";
import { type CatalogModel, readCatalog } from "../sume/catalog.ts";
import type { Outgoing } from "../sume/client.ts";
import { askedWaitMs } from "../sume/waits.ts";
import type { Core } from "./core.ts";
import { permitRelay } from "./permit_relay.ts";
import type { Submits } from "./submits.ts";

/** The calls to Sume that cost nothing, as far as one caller may make them. */
export interface SumeCalls {
  catalog(until: number): Promise<CatalogModel[]>;
  /** Gives the way to pass this call on, or throws. It takes a path from `normalisePath`. */
  relayFor(method: string, path: string): Promise<PassOn>;
  /** Learns what the answer to a relayed read says about a job. */
  overhear(path: string, json: unknown): Promise<void>;
}

/** An error comes back read. A success goes to `deliver`, which may leave its body to stream. */
type PassOn = (
  outgoing: Pick<Outgoing, "headers" | "body">,
  until: number,
  deliver: (success: HttpResponse, memory: AnswerMemory) => Promise<Response>,
) => Promise<Response | RelayedError>;

export interface RelayedError {
  reply: Reply;
  /** Stands in for a reply that is not in Sume's envelope, such as a gateway's page. */
  failure?: Failure;
}

export function sumeCallsFor(core: Core, caller: Caller, submits: Submits): SumeCalls {
  const { runtime, relay, tracker } = core;
  return {
    catalog: (until) => readCatalog(relay, until),
    async relayFor(method, path): Promise<PassOn> {
      await permitRelay(caller, method, path, submits);
      return async (outgoing, until, deliver) => {
        const answer = await relay.pass({ ...outgoing, method, path }, until, deliver);
        return answer instanceof Response ? answer : relayedError(answer, runtime.now());
      };
    },
    overhear: (path, json) => tracker.overhear(path, json),
  };
}

function relayedError(reply: Reply, now: number): RelayedError {
  if (typeof errorOf(reply).code === "string") return { reply };
  const { status, headers } = reply;
  const cause = failureInAnswer(reply);
  const retryable = status >= 500 || status === 408 || status === 429;
  const askedMs = askedWaitMs(headers.get("retry-after"), undefined, now) ?? 0;
  return { reply, failure: retryable ? retryableIn(cause, askedMs) : cause };
}
