import { Buffer } from "node:buffer";
import {
  type HttpCall,
  type HttpRequest,
  type HttpResponse,
  NotSent,
} from "../../src/base/http.ts";
import type { FaultInput } from "../../src/simulator/fault_script.ts";
import type { Simulator } from "../../src/simulator/simulator.ts";
import { refusedConnection } from "../support/http_over_fetch.ts";
import type { App } from "./app.ts";
import { type Checker, SEND_HEADER } from "./checker.ts";
import type { Send } from "./history.ts";
import { readBody } from "./order.ts";
import type { Process } from "./process.ts";
import { APP_URL, MAX_TRANSIT_MS, SUME_URL, type WireFault } from "./scenario.ts";
import type { World } from "./world.ts";

/** Long enough for ten resends. */
const OUTLASTS_STORM_MS = 200_000;

const decoder = new TextDecoder();
const reset = () => new Error("read ECONNRESET");

/** One HTTP call. Only the first way in which it ends counts. */
interface Exchange {
  process: Process;
  request: HttpRequest;
  body: string;
  /** Rejects when the sidecar gives the call up. */
  aborted(): Promise<never>;
  end(outcome: () => HttpResponse | Error): void;
}

/** Web streams would cost more than the rest of a call. */
async function* chunksOf(text: string, breakOff?: () => Promise<never>) {
  yield Buffer.from(text);
  await breakOff?.();
}

/** Carries the sidecars' requests to Sume and to the app, and does them harm on the way. */
export class Network {
  sumeDownUntil = 0;
  /** Until then, a gateway refuses every request in Sume's place. */
  gatewayUntil = 0;
  /** Every paid request that has left will have reached Sume by this time. */
  arrivesBy = 0;

  constructor(
    private readonly world: World,
    private readonly sume: Simulator,
    private readonly app: App,
    private readonly checker: Checker,
  ) {}

  call(process: Process, request: HttpRequest): HttpCall {
    const { promise: response, resolve, reject } = Promise.withResolvers<HttpResponse>();
    const abortion = Promise.withResolvers<Error>();
    let ended = false;
    const abort = (reason: Error) => {
      ended = true;
      reject(reason);
      abortion.resolve(reason);
    };
    if (!process.alive) return { response, abort() {} };
    if (request.mayLeave?.() === false) {
      reject(new NotSent("held back"));
      return { response, abort };
    }
    const end = (outcome: () => HttpResponse | Error) =>
      process.deliver(() => {
        if (ended) return;
        const result = outcome();
        if (result instanceof Error) reject(result);
        else resolve(result);
      });
    const aborted = () => abortion.promise.then((reason) => Promise.reject(reason));
    this.world.clock.atOnce(() => {
      const url = request.origin + request.path;
      const body = request.body instanceof Uint8Array ? decoder.decode(request.body) : "";
      const exchange = { process, request, body, aborted, end };
      if (url === APP_URL) this.#toApp(exchange);
      else if (url.startsWith(`${SUME_URL}/v1/`)) this.#toSume(exchange);
      else this.world.journal.fail("health", `${process.name} called ${url}`);
    });
    return { response, abort };
  }

  #toApp({ request, body, end }: Exchange): void {
    const { clock, random, scenario } = this.world;
    clock.after(random.spread(scenario.wireLatencyMs), () => {
      const status = this.app.receive(request.headers["idempotency-key"], body);
      if (this.world.strikes(0.05)) this.world.journal.fault("event unanswered");
      else end(() => ({ status, headers: new Headers(), body: chunksOf("") }));
    });
  }

  #toSume({ process, request, body, aborted, end }: Exchange): void {
    const { clock, random, scenario, journal } = this.world;
    const { method, path } = request;
    const headers = { ...request.headers };
    const paid = method === "POST" && !/\/(cancel|estimate)$/.test(path);
    const key = paid ? headers["idempotency-key"] ?? "" : null;
    const label = `${process.name} ${key ?? `${method} ${path}`}`;
    journal.note(`-> ${label}`);
    const send = key === null ? null : this.checker.sending(process, key, path, body);
    if (path.endsWith("/estimate")) this.checker.pricing(body);
    this.checker.pauses.check({ process, method, key });
    if (send) {
      headers[SEND_HEADER] = String(send.number);
      journal.count("send: paid");
      process.mayHalt("at a send");
    } else journal.count("send: free");

    const fault = this.#pickFault(path, send);
    if (fault) journal.fault(fault, label);
    // Errors can be slow as well as receipts.
    const slowly = scenario.wireFaults.includes("slow answer") && this.world.strikes(0.2);
    const transit = (slow: boolean) =>
      slow ? random.between(1000, MAX_TRANSIT_MS) : 1 + random.spread(scenario.wireLatencyMs);

    const answer = (response: Response, text: string, givenAt: number): HttpResponse | Error => {
      if (fault === "lost answer") return reset();
      const { status } = response;
      const broken = fault === "cut answer" || (fault === "half answer" && response.ok);
      journal.note(`<- ${label} ${status} ${response.ok ? "" : text.slice(0, 200)}`);
      if (send && (status >= 400 || text.startsWith('{"error"'))) {
        send.refusal = { status, foreign: broken || !text.startsWith('{"error"') };
      }
      if (status >= 400) {
        const owned = !!send && this.checker.ownsSend(send);
        this.checker.pauses.heard(
          { process, method, key },
          response,
          broken ? "" : text,
          givenAt,
          owned,
        );
      }
      const breakOff = fault === "cut answer" ? () => Promise.reject(reset()) : aborted;
      const chunks = broken ? chunksOf(text.slice(0, text.length >> 1), breakOff) : chunksOf(text);
      return { status, headers: response.headers, body: chunks };
    };

    const serve = async () => {
      const scripted = fault && this.#script(fault, paid);
      if (scripted) this.sume.addFaults({ ...scripted, method });
      const init = { method, headers, body: body || undefined };
      const response = await this.sume.fetch(new Request(SUME_URL + path, init));
      const text = await response.text();
      const givenAt = clock.now;
      if (fault === "stalled answer") return;
      clock.after(
        transit(slowly || fault === "slow answer"),
        () => end(() => answer(response, text, givenAt)),
      );
    };
    const thereMs = transit(fault === "slow request");
    if (paid) this.arrivesBy = Math.max(this.arrivesBy, clock.now + thereMs);
    clock.after(thereMs, () => {
      if (fault === "refused connection") end(refusedConnection);
      else if (fault === "lost request") end(reset);
      else if (fault !== "stalled request") serve();
    });
  }

  #pickFault(path: string, send: Send | null): WireFault | undefined {
    const { world } = this;
    const { clock, random, scenario } = world;
    if (clock.now < this.sumeDownUntil) return "refused connection";
    if (clock.now < this.gatewayUntil) return "gateway refusal";
    if (path.startsWith("/v1/jobs?") && world.strikes(this.#blindRate())) return "gateway page";
    const { wireFaults, wireFaultRate } = scenario;
    const isLasting = (fault: WireFault) => fault.startsWith("one order");
    const lasting = wireFaults.find(isLasting);
    const lastsUntil = world.calmSince + (scenario.shared ? 0 : OUTLASTS_STORM_MS);
    if (lasting && send && readBody(send.body).name === "order-0" && clock.now < lastsUntil) {
      return lasting;
    }
    if (!world.strikes(wireFaultRate * (send ? 1 : 0.4))) return;
    return random.pick(wireFaults.filter((fault) => !isLasting(fault)));
  }

  #blindRate(): number {
    const { hidesJobs, blindRate } = this.world.scenario;
    if (!hidesJobs) return blindRate;
    const isAwaited = this.checker.histories.some(({ live, record }) =>
      record?.entries.some(({ jobId, attempt }) => jobId === null && attempt < live!.number)
    );
    return isAwaited ? 0.3 : 1;
  }

  /** The faults that are Sume's own. An error that creates nothing never follows a charge. */
  #script(fault: WireFault, paid: boolean): FaultInput | undefined {
    const { random, scenario, clock } = this.world;
    const when = random.pick(["before", "after"]);
    const retryable = random.pick([undefined, undefined, null]);
    switch (fault) {
      case "gateway page":
        return { kind: "gateway", when, status: random.pick([408, 500, 502, 503, 504]) };
      case "one order always turned away":
      case "gateway refusal": {
        const [status, format] = random.pick([[404, "text"], [403, "json"], [401, "html"]]);
        return { kind: "gateway", status, format };
      }
      case "error in a 200": {
        const code = random.pick(["internal_error", "invalid_request", "insufficient_funds"]);
        const timing = code === "internal_error" ? when : "before";
        return { kind: "error", code: paid ? code : "internal_error", status: 200, when: timing };
      }
      case "one order always in doubt":
        return { kind: "error", code: "internal_error" };
      case "redirect":
        return { kind: "redirect", when, location: `${APP_URL}/elsewhere` };
      case "large receipt":
        return paid && random.chance(0.1) ? { kind: "pad", bytes: 280_000 } : undefined;
      case "rate limit": {
        // Idle sidecars on a shared store make many steps, so only a lone one waits for hours.
        const seconds = random.pick([1, 2, 5, scenario.shared ? 12 : random.pick([40, 900, 7200])]);
        const date = new Date(clock.now + seconds * 1000).toUTCString();
        return {
          kind: "error",
          code: paid && random.chance(0.3) ? "queue_full" : "rate_limited",
          retryable: random.chance(0.05) ? false : retryable,
          retryAfter: random.pick([seconds, seconds, date, null, "soon"]),
          retryAfterSeconds: random.pick([undefined, null, seconds + 1]),
          scope: random.pick([undefined, undefined, null, "read", "write"]),
        };
      }
      case "passing error": {
        const code = random.pick([
          "internal_error",
          "database_busy",
          "deploy_draining",
          "overloaded",
          "provider_capacity_exceeded",
          "api_key_auth_unavailable",
        ]);
        return {
          kind: "error",
          code,
          when: /^(provider|api_key)/.test(code) ? "before" : when,
          retryable: random.chance(0.1) ? false : retryable,
          retryAfter: random.pick([null, null, 2, 9]),
        };
      }
      case "failed submission":
        return {
          kind: "error",
          code: "provider_submission_failed",
          when,
          retryable: random.chance(0.5),
        };
      case "refusal": {
        const code = random.pick([
          "invalid_request",
          "unauthorized",
          "insufficient_funds",
          "insufficient_scope",
          "api_key_spend_limit_exceeded",
          "model_not_found",
          "payload_too_large",
          "unsupported_media_type",
          "provider_not_configured",
        ]);
        return { kind: "error", code: paid ? code : "unauthorized", retryable };
      }
    }
  }
}
