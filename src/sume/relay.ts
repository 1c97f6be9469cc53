import type { Context } from "../base/context.ts";
import { draining, failure, Refusal, retryableIn } from "../base/errors.ts";
import type { Answer, Reply } from "./answer.ts";
import type { Client, Outgoing } from "./client.ts";
import type { RateLimiter } from "../scheduler/rate_limiter.ts";
import type { Permit } from "./traffic.ts";
import { judge } from "./verdict.ts";
import { backOffMs } from "./waits.ts";

/** Being told to wait is not a failure, so a 429 does not count. */
const MAX_READ_FAILURES = 3;

/** Calls that cost nothing: made under the pauses, not stored, and repeated only if they read. */
export class Relay {
  constructor(
    private readonly context: Context,
    private readonly client: Client,
    private readonly limiter: RateLimiter,
  ) {}

  /** The JSON at `path`, or null for a 404. Throws a `Refusal` if it cannot be read by `until`. */
  async read(path: string, traffic: "read" | "poll", until: number): Promise<unknown> {
    const outgoing = { method: "GET", path, headers: {} };
    const reply = await this.#repeat<never>(traffic, until, () => this.client.call(outgoing));
    const verdict = judge(reply, this.context.runtime.now());
    if (verdict.kind === "accepted") return reply.json ?? {};
    if (reply.status === 404) return null;
    throw new Refusal(verdict.failure);
  }

  /**
   * Passes a call on. An error comes back read. A success goes to `deliver`, which shares the
   * time limit with the call itself and may leave the body to stream.
   */
  pass(
    outgoing: Outgoing,
    until: number,
    deliver: (success: Response) => Promise<Response>,
  ): Promise<Response | Reply> {
    const reads = outgoing.method === "GET" || outgoing.method === "HEAD";
    return this.#repeat<Response>(reads ? "read" : "write", until, (permit) => {
      // An upload can take an hour, and must not be the probe that everyone waits for.
      if (outgoing.body instanceof ReadableStream) this.limiter.release(permit);
      return this.client.exchange<Response | Answer>(
        outgoing,
        (response) =>
          response.ok || response.status === 304
            ? deliver(response).catch(() => "lost" as const)
            : this.client.read(response),
      );
    });
  }

  async #repeat<Unread extends Response>(
    traffic: "read" | "poll" | "write",
    until: number,
    call: (permit: Permit) => Promise<Answer | Unread>,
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
      const verdict = judge(answer, runtime.now());
      await this.limiter.report(
        permit,
        typeof answer === "string" ? null : answer.headers,
        verdict,
      );
      if (verdict.kind === "accepted") return verdict.reply;

      if (verdict.failure.status !== 429) failures++;
      const retryAt = runtime.now() + (verdict.waitMs ?? backOffMs(failures, runtime.random()));
      // "Not completed yet" and a redirect are answers for the caller, and would only be repeated.
      const status = typeof answer === "string" ? 0 : answer.status;
      const again = traffic !== "write" && verdict.kind === "retry" && status !== 409 &&
        !(status >= 300 && status < 400) && failures < MAX_READ_FAILURES && retryAt < until;
      if (!again) {
        if (typeof answer === "string" || status < 400) throw new Refusal(verdict.failure);
        return answer;
      }
      await tasks.sleep(retryAt);
    }
  }

  #held(traffic: "read" | "poll" | "write"): Refusal {
    if (this.context.tasks.stopping) return draining();
    const hold = this.limiter.blocker(traffic);
    const cause = hold?.cause ?? failure("overloaded", "Too many calls are waiting for Sume.");
    return new Refusal(retryableIn(cause, (hold?.until ?? 0) - this.context.runtime.now()));
  }
}
