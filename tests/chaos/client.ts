import type { Checker } from "./checker.ts";
import type { Fleet } from "./fleet.ts";
import type { Call, Told } from "./history.ts";
import { readResult } from "./mcp.ts";
import type { Process } from "./process.ts";
import { SIDECAR_URL } from "./scenario.ts";
import type { World } from "./world.ts";

interface Options {
  headers?: Record<string, string>;
  body?: string;
  /** What the call means for one order. */
  about?: Call;
  onArrival?: (process: Process) => void;
}

/** Makes the calls of apps and operators, each to any sidecar and in a step of its own. */
export class Client {
  /** Calls that have had no answer yet. */
  waiting = 0;
  #calls = 0;

  constructor(
    private readonly world: World,
    private readonly fleet: Fleet,
    private readonly checker: Checker,
  ) {}

  /** Resolves with null if nobody heard an answer. */
  async call(method: string, path: string, { headers, body, about, onArrival }: Options = {}) {
    const { clock, random, journal, scenario } = this.world;
    this.waiting++;
    await clock.sleep(random.spread(20));
    const process = this.fleet.pick();
    if (!process) return this.waiting--, null;
    const name = `call ${++this.#calls}`;
    const hangUp = new AbortController();
    const request = new Request(SIDECAR_URL + path, {
      method,
      headers: { ...headers, "content-length": String(body?.length ?? 0) },
      body,
      signal: hangUp.signal,
    });
    let watch: ReturnType<Checker["called"]> | undefined;
    let cancelHangUp = () => {};
    const answer = await this.fleet.request(process, "api", request, () => {
      const details = about ? JSON.stringify({ ...about, order: about.order.name }) : body ?? "";
      journal.note(`${name} to ${process.name}: ${method} ${path} ${details}`);
      onArrival?.(process);
      if (!about) return;
      watch = this.checker.called(about, process);
      if (!this.world.strikes(scenario.hangUpRate)) return;
      cancelHangUp = process.timer(random.spread(random.pick([2000, 20_000])), () => {
        journal.fault("hang-up", name);
        watch!.hungUp();
        hangUp.abort();
      });
    });
    cancelHangUp();
    this.waiting--;
    const heard = hangUp.signal.aborted ? null : answer;
    const json = heard?.body.startsWith("{") ? JSON.parse(heard.body) : {};
    const told = heard && readTold(heard.status, json);
    journal.note(`${name} is told ${JSON.stringify(told)}`);
    if (told && about) {
      journal.count(`told: ${told.code ?? told.state ?? (told.jobId ? "proxy receipt" : "other")}`);
    }
    watch?.ended(told);
    return heard && { status: heard.status, json };
  }
}

function readTold(status: number, json: ReturnType<typeof JSON.parse>): Told {
  if (json.jsonrpc) return readResult(json.result);
  const { error, data } = json;
  const submit = json.state ? json : json.submit;
  return {
    status,
    code: status >= 400 && error?.source === "once" ? error.code : undefined,
    key: submit?.key,
    state: submit?.state,
    attempt: submit?.attempt,
    jobId: submit?.job?.id ?? data?.job?.id ?? data?.id ?? data?.request_id,
  };
}
