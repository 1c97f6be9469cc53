import type { Simulator } from "../../src/simulator/simulator.ts";
import type { Call, Checker, Told } from "./checker.ts";
import type { Fleet } from "./fleet.ts";
import { bodyOf, keyOfAttempt, type Order } from "./order.ts";
import { SUME_URL } from "./scenario.ts";
import type { World } from "./world.ts";

const SIDECAR_URL = "http://127.0.0.1:4";

/** Apps and operators. */
export class Callers {
  /** Calls that have had no answer yet. */
  waiting = 0;
  #calls = 0;

  constructor(
    private readonly world: World,
    private readonly sume: Simulator,
    private readonly fleet: Fleet,
    private readonly checker: Checker,
  ) {}

  /** Does something about an order, most often what its state invites. */
  act(order: Order): void {
    const { random } = this.world;
    const { record } = this.checker.historyOf(order);
    if (!record) return random.chance(0.06) ? this.#goAround(order) : this.#submit(order);
    if (record.state === "parked" && random.chance(0.4)) return this.#resolve(order);
    const nextAttempt = () => this.#submit(order, record.attempt + random.pick([1, 1, 1, 1, 0, 2]));
    if ("settledAt" in record && random.chance(0.3)) return nextAttempt();
    random.pick([
      ...Array(6).fill(() => this.#submit(order, random.pick([undefined, record.attempt]))),
      nextAttempt,
      () => this.#call({ order, kind: "withdraw" }, "POST", `${urlOf(order)}/withdraw`),
      () => this.#read(order),
      () => random.chance(0.3) ? this.#resolve(order) : this.#list(),
    ])();
  }

  async lift(scope: string): Promise<void> {
    const done = this.checker.pauses.lifting(scope);
    await this.#call(null, "DELETE", `/pauses/${scope}`);
    done();
  }

  /** Cancels a job through the proxy, which is a free write. */
  cancel(): void {
    const charge = this.world.random.pick(this.sume.charges());
    if (charge) this.#call(null, "POST", `/v1/jobs/${charge.jobId}/cancel`);
  }

  #submit(order: Order, attempt?: number): void {
    const { random, scenario } = this.world;
    const edit = random.pick([0, 0, 0, 0, 0, 1, 2]);
    const body = bodyOf(order, edit, random.chance(0.3));
    const seconds = random.pick([undefined, undefined, 0, 1, 3, 20]);
    const prefer = seconds === undefined ? [] : [`wait=${seconds}`];
    const waitMs = seconds === undefined ? scenario.waitMs : seconds * 1000;
    const call: Call = { order, kind: "submit", attempt, edit, waitMs };
    let send: () => Promise<void>;
    if (random.chance(0.35)) {
      const headers = {
        "idempotency-key": keyOfAttempt(order, attempt ?? 1),
        prefer: prefer.join(),
      };
      send = () => this.#call(call, "POST", order.path, headers, body);
    } else {
      if (random.chance(0.35)) {
        prefer.push("respond-async");
        call.waitMs = Infinity;
      }
      if (attempt && attempt > 1) {
        call.force = random.chance(0.15) || undefined;
        if (random.chance(0.4)) call.edit = undefined;
      }
      const head = JSON.stringify({ ...order.identity, attempt, force: call.force });
      const envelope = call.edit === undefined
        ? head
        : `${head.slice(0, -1)},"path":"${order.path}","body":${body}}`;
      send = () => this.#call(call, "POST", "/submits", { prefer: prefer.join() }, envelope);
    }
    for (let copies = random.pick([1, 1, 1, 2, 3]); copies > 0; copies--) send();
  }

  #read(order: Order): void {
    const { random } = this.world;
    const path = urlOf(order) + random.pick(["", "?until=finished"]);
    this.#call({ order, kind: "read" }, "GET", path, { prefer: `wait=${random.pick([0, 5])}` });
  }

  #list(): void {
    const paths = ["/submits", "/submits?state=parked", "/submits?state=accepted", "/v1/jobs"];
    this.#call(null, "GET", this.world.random.pick([...paths, "/readyz"]));
  }

  #resolve(order: Order): void {
    const { random } = this.world;
    const attempt = this.checker.historyOf(order).record!.attempt;
    // A careful operator names the newest job under the key; a careless one, any job at all.
    const charge = this.sume.charges(keyOfAttempt(order, attempt)).at(-1) ??
      random.pick(this.sume.charges());
    const [kind, body] = random.pick([
      ["resend", { resend: true }],
      ["abandon", { abandon: true }],
      ["adopt", { job_id: charge?.jobId ?? "job_unknown" }],
    ]);
    this.#call({ order, kind }, "POST", `${urlOf(order)}/resolve`, {}, JSON.stringify(body));
  }

  /** An app that is not behind the sidecar yet uses the order's key at Sume itself. */
  #goAround(order: Order): void {
    const headers = { "x-api-key": this.fleet.apiKey, "idempotency-key": order.key };
    const body = bodyOf(order, this.world.random.pick([0, 3]));
    this.sume.fetch(new Request(SUME_URL + order.path, { method: "POST", headers, body }));
  }

  /** Each call arrives in a step of its own. */
  async #call(
    call: Call | null,
    method: string,
    path: string,
    headers: Record<string, string> = {},
    body?: string,
  ): Promise<void> {
    const { clock, random, journal } = this.world;
    this.waiting++;
    await clock.sleep(random.spread(20));
    const process = this.fleet.pick();
    if (!process) return void this.waiting--;
    const name = `call ${++this.#calls}`;
    const hangUp = new AbortController();
    if (call && this.world.strikes(0.1)) clock.after(random.spread(2000), () => hangUp.abort());
    const request = new Request(SIDECAR_URL + path, {
      method,
      headers: { ...headers, "content-length": String(body?.length ?? 0) },
      body,
      signal: hangUp.signal,
    });
    let ended: ((told: Told | null) => void) | undefined;
    const answer = await this.fleet.request(process, "api", request, () => {
      const details = call ? JSON.stringify({ ...call, order: call.order.key }) : "";
      journal.note(`${name} to ${process.name}: ${method} ${path} ${details}`);
      if (call) ended = this.checker.called(call);
    });
    this.waiting--;
    if (answer && hangUp.signal.aborted) journal.fault("hang-up", name);
    const told = answer && !hangUp.signal.aborted ? readTold(answer.status, answer.body) : null;
    journal.note(`${name} is told ${JSON.stringify(told)}`);
    if (told && call) {
      journal.count(`told: ${told.code ?? told.state ?? (told.jobId ? "proxy receipt" : "other")}`);
    }
    ended?.(told);
  }
}

function urlOf({ key }: Order): string {
  return `/submits/${encodeURIComponent(key)}`;
}

function readTold(status: number, body: string): Told {
  const json = body.startsWith("{") ? JSON.parse(body) : {};
  const { error, data } = json;
  const submit = json.state ? json : json.submit;
  return {
    status,
    code: status >= 400 && error?.source === "once" ? error.code : undefined,
    state: submit?.state,
    attempt: submit?.attempt,
    jobId: submit?.job?.id ?? data?.job?.id ?? data?.id ?? data?.request_id,
  };
}
