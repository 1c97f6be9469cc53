import type { Context } from "../base/context.ts";
import { draining, failure, Refusal, retryableIn } from "../base/errors.ts";
import type { HttpResponse } from "../base/http.ts";
import type { Bytes } from "../base/text.ts";
import type { Reply } from "./answer.ts";
import type { AnswerMemory } from "./answer_memory.ts";
import type { Client, Outgoing, ReadReply } from "./client.ts";
import type { Limiter, Permit } from "./traffic.ts";
import { backOffMs } from "./waits.ts";

/** Being told to wait is not a failure, so a 429 does not count. */
const MAX_READ_FAILURES = 3;

type FreeTraffic = "read" | "poll" | "write";

/** Sume answered, but with more than the reader allows. Asking for less at a time may work. */
export class AnswerTooLarge extends Refusal {
  constructor() {
    super(failure("sume_unreachable", "Sume's answer was too large to read."));
  }
}

/** Calls that cost nothing: made under the pauses, not stored, and repeated only if they read. */
export class Relay {
  constructor(
    private readonly context: Context,
    private readonly client: Client,
    private readonly limiter: Limiter,
  ) {}

  /**
   * The JSON at `path`, or null for Sume's 404. Throws a `Refusal` if it cannot be read by `until`,
   * which is an `AnswerTooLarge` if it is past `maxBytes` or the limit for every answer.
   */
  read(path: string, traffic: "read" | "poll", until: number, maxBytes?: number): Promise<unknown> {
    return this.#json({ method: "GET", path, headers: {} }, traffic, until, maxBytes);
  }

  /** Makes a free POST, once, with a JSON body or none. It answers and throws as `read` does. */
  post(path: string, body: Bytes | null, until: number): Promise<unknown> {
    const headers: Record<string, string> = body ? { "content-type": "application/json" } : {};
    return this.#json({ method: "POST", path, headers, body }, "write", until);
  }

  /**
   * Passes a call on. An error comes back read. A success goes to `deliver`, which shares the
   * time limit with the call itself and may leave the body to stream.
   */
  pass(
    outgoing: Outgoing,
    until: number,
    deliver: (success: HttpResponse, memory: AnswerMemory) => Promise<Response>,
  ): Promise<Response | Reply> {
    const { method, body } = outgoing;
    const traffic = method === "GET" || method === "HEAD" ? "read" : "write";
    return this.#repeat<Response>(method, traffic, until, (permit) => {
      // An upload can take an hour, and must not be the probe that everyone waits for.
      if (body && !(body instanceof Uint8Array)) this.limiter.release(permit);
      return this.client.exchange<Response | ReadReply>(
        outgoing,
        (response) =>
          response.status < 300 || response.status === 304
            ? deliver(response, this.client.memory)
            : this.client.read(response),
      );
    });
  }

  async #json(
    outgoing: Outgoing,
    traffic: FreeTraffic,
    until: number,
    maxBytes?: number,
  ): Promise<unknown> {
    const call = (): Promise<ReadReply | "unsent" | "lost"> => this.client.call(outgoing, maxBytes);
    const reply = await this.#repeat<never>(outgoing.method, traffic, until, call);
    const verdict = this.client.judge(reply);
    if (verdict.kind === "accepted") return reply.json ?? {};
    if (verdict.failure.status === 404) return null;
    throw new Refusal(verdict.failure);
  }

  async #repeat<Unread extends Response>(
    method: string,
    traffic: FreeTraffic,
    until: number,
    call: (permit: Permit) => Promise<ReadReply | Unread | "unsent" | "lost">,
  ): Promise<Reply | Unread> {
    const { runtime, tasks } = this.context;
    for (let failures = 0;;) {
      const permit = await this.limiter.acquire(traffic, { until, impatient: true });
      if (!permit) throw this.#held(traffic);
      const answer = await call(permit);
      if (answer instanceof Response) {
        await this.limiter.report(permit, answer.headers, null);
        return answer;
      }
      if (typeof answer !== "string" && answer.tooLarge && answer.status < 300) {
        await this.limiter.report(permit, answer.headers, null);
        throw new AnswerTooLarge();
      }
      const verdict = this.client.judge(answer);
      await this.limiter.report(
        permit,
        typeof answer === "string" ? null : answer.headers,
        verdict,
      );
      if (verdict.kind === "accepted") return verdict.reply;

      if (verdict.failure.status !== 429) failures++;
      const retryAt = runtime.now() + (verdict.waitMs ?? backOffMs(failures, runtime.random()));
      const status = typeof answer === "string" ? 0 : answer.status;
      const again = traffic !== "write" && verdict.kind === "retry" &&
        !wouldOnlyRecur(method, status) && failures < MAX_READ_FAILURES && retryAt < until;
      if (!again) {
        if (typeof answer === "string" || status < 400) throw new Refusal(verdict.failure);
        return answer;
      }
      await tasks.sleep(retryAt);
    }
  }

  #held(traffic: FreeTraffic): Refusal {
    if (this.context.tasks.stopping) return draining();
    const hold = this.limiter.whyNot(traffic);
    const cause = hold?.cause ?? failure("overloaded", "Too many calls are waiting for Sume.");
    return new Refusal(retryableIn(cause, (hold?.until ?? 0) - this.context.runtime.now()));
  }
}

/** Whether this status is an answer for the caller, which asking again would not change. */
function wouldOnlyRecur(method: string, status: number): boolean {
  // An answer to HEAD has no body, so Sume's own refusal cannot be told from a gateway's.
  if (method === "HEAD" && status >= 400 && status < 500) return status !== 408 && status !== 429;
  // These are a redirect, a bad key, and "not completed yet".
  return (status >= 300 && status < 400) || status === 401 || status === 409;
}
