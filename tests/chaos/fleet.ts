import { Refusal, StartError } from "../../src/base/errors.ts";
import { Log } from "../../src/base/log.ts";
import type { Runtime } from "../../src/base/runtime.ts";
import { readConfig } from "../../src/config.ts";
import { createSidecar } from "../../src/sidecar.ts";
import type { Checker } from "./checker.ts";
import type { Disk } from "./disk.ts";
import { faultyKv } from "./faulty_kv.ts";
import { message } from "./mcp.ts";
import type { Network } from "./network.ts";
import { type Machine, Process, type ProcessSettings } from "./process.ts";
import { APP_URL, SIDECAR_URL, SUME_URL, WEBHOOK_SECRET } from "./scenario.ts";
import type { World } from "./world.ts";

/** The sidecars, and the supervisor that starts each again when it has died. */
export class Fleet {
  /** The Sume key that a sidecar is started with. */
  apiKey = "sume-key-0";
  /** No sidecar starts before this time. */
  downUntil = 0;
  storeAwayUntil = 0;
  readonly machines: Machine[];
  #processes = new Set<Process>();
  #lives = 0;

  constructor(
    private readonly world: World,
    private readonly disk: Disk,
    private readonly network: Network,
    private readonly checker: Checker,
    private readonly create = createSidecar,
  ) {
    this.machines = world.scenario.clockOffsetsMs.map((offsetMs, index) => {
      world.clockIsOff(offsetMs);
      return { name: "ABC"[index], offsetMs };
    });
  }

  get processes(): Process[] {
    return [...this.#processes];
  }

  /** Any sidecar that is listening, as a load balancer would choose it. */
  pick(port: "api" | "webhooks" = "api"): Process | undefined {
    return this.world.random.pick(this.processes.filter(({ sidecar }) => sidecar?.[port]));
  }

  async start(machine: Machine): Promise<void> {
    const { world, checker } = this;
    const { clock, random, scenario, journal } = world;
    while (clock.now < this.downUntil) await clock.sleep(this.downUntil - clock.now);
    const settings = this.#pickSettings();
    const process = new Process(world, `${machine.name}${++this.#lives}`, machine, settings);
    process.storeAwayUntil = this.storeAwayUntil;
    this.#processes.add(process);
    journal.note(`${process.name} starts with ${JSON.stringify(settings)}`);
    process.onDeath.push(() => {
      this.#processes.delete(process);
      if (scenario.shared) checker.died(process, () => this.processes);
      clock.after(50 + random.spread(scenario.sidecars > 1 ? 30_000 : 3000), () => {
        this.start(machine);
      });
    });

    const runtime: Runtime = {
      now: process.now,
      monotonic: process.monotonic,
      timer: process.timer,
      random: random.next,
      http: (request) => this.network.call(process, request),
    };
    const log = new Log(runtime, { level: "silent", readable: false, write() {} });
    log.failure = (name, error) => {
      if (error instanceof Refusal) return;
      journal.fail(
        "health",
        `${process.name}: ${name} failed: ${(error as Error)?.stack ?? error}`,
      );
    };
    const kv = faultyKv(world, this.disk, process, (commit, versionstamp) => {
      checker.committed(process, world.stored.apply(commit.writes, versionstamp));
    });
    const config = readConfig({
      SUME_API_KEY: settings.apiKey,
      ONCE_UPSTREAM_URL: SUME_URL,
      ONCE_WAIT: `${scenario.waitMs}ms`,
      ONCE_SEND_TIMEOUT: `${settings.sendTimeoutMs}ms`,
      ONCE_KEY_WINDOW: `${settings.keyWindowMs}ms`,
      ONCE_RETENTION: `${scenario.retentionMs}ms`,
      ONCE_REPEAT_WINDOW: `${scenario.repeatWindowMs}ms`,
      SUME_WEBHOOK_SECRET: settings.webhooks ? WEBHOOK_SECRET : undefined,
      ONCE_EVENTS_URL: settings.events ? APP_URL : undefined,
      ONCE_UNPRICED_USD: settings.unpricedUsd?.toString(),
    });
    try {
      process.sidecar = await this.create(config, { runtime, log, kv, shared: scenario.shared });
      process.sidecar.start();
      if (scenario.mcp) clock.atOnce(() => this.#loadMcp(process));
    } catch (error) {
      // A sidecar whose store fails it at the start may refuse to start.
      if (!(error instanceof StartError && process.troubledUntil > 0)) log.failure("start", error);
      process.kill();
    }
  }

  /** A sidecar imports MCP at its first call. That takes real time, for which the clock must wait. */
  async #loadMcp({ sidecar }: Process): Promise<void> {
    const init = { method: "POST", ...message("server/discover") };
    const response = await sidecar!.api(new Request(`${SIDECAR_URL}/mcp`, init));
    const body = await response.text();
    if (!response.ok) this.world.journal.fail("health", `MCP answers ${body}`);
  }

  /** In some runs, a sidecar may start with settings that its peers and its forerunner lack. */
  #pickSettings(): ProcessSettings {
    const { random, scenario, journal } = this.world;
    const { events, webhooks, keyWindowMs, sendTimeoutMs, unpricedUsd } = scenario;
    const usual = {
      apiKey: this.apiKey,
      events,
      webhooks,
      keyWindowMs,
      sendTimeoutMs,
      unpricedUsd,
    };
    if (!this.world.strikes(scenario.oddSettingsRate)) return usual;
    journal.fault("other settings");
    return {
      ...usual,
      ...random.pick([
        { events: false },
        { events: false, webhooks: false },
        { keyWindowMs: keyWindowMs / 2, sendTimeoutMs: sendTimeoutMs * 2 },
        { unpricedUsd: unpricedUsd === undefined ? 1 : undefined },
      ]),
    };
  }

  /** Stops a sidecar as SIGTERM does. */
  stop(process: Process): void {
    const { sidecar } = process;
    if (!sidecar) return process.kill();
    const graceMs = process.settings.sendTimeoutMs + 3000;
    process.trouble(graceMs);
    process.deliver(async () => {
      process.timer(graceMs, () => process.kill());
      await sidecar.stop();
      process.timer(100, () => sidecar.stop().then(() => process.kill()));
    });
  }

  /** One request to a sidecar's port. Resolves with null if the sidecar dies first. */
  request(
    process: Process,
    port: "api" | "webhooks",
    request: Request,
    onArrival = () => {},
  ): Promise<{ status: number; body: string } | null> {
    const { journal } = this.world;
    return new Promise((resolve) => {
      process.onDeath.push(() => resolve(null));
      process.deliver(async () => {
        onArrival();
        const response = await process.sidecar![port]!(request);
        const body = await response.text();
        if (response.status === 500 && body.includes('"source":"once"')) {
          journal.fail("health", `${process.name} answered 500 to ${request.url}`);
        }
        resolve({ status: response.status, body });
      });
    });
  }
}
