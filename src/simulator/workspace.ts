import { Budgets } from "./budgets.ts";
import type { Environment } from "./environment.ts";
import { FaultScript } from "./fault_script.ts";
import { type Job, Jobs } from "./jobs.ts";
import { Keys } from "./keys.ts";
import { Ledger } from "./ledger.ts";
import type { Settings } from "./settings.ts";
import { Timers } from "./timers.ts";
import { Wallet } from "./wallet.ts";
import { deliverWebhook } from "./webhooks.ts";

/** All the state of one simulated Sume workspace. */
export class Workspace {
  readonly settings: Settings;
  readonly environment: Environment;
  readonly timers: Timers;
  readonly keys: Keys;
  readonly budgets: Budgets;
  readonly wallet: Wallet;
  readonly jobs: Jobs = new Jobs((job) => this.#onJobEnd(job));
  readonly ledger = new Ledger();
  readonly faults = new FaultScript();
  /** Each lets one held request go on. */
  readonly releases: (() => void)[] = [];
  #ids = 0;

  constructor(settings: Settings, environment: Environment) {
    this.settings = settings;
    this.environment = environment;
    this.timers = new Timers(environment);
    this.keys = new Keys(settings);
    this.budgets = new Budgets(settings);
    this.wallet = new Wallet(settings);
  }

  /** The time, with every job that was due by then ended. */
  advance(): number {
    const now = this.environment.now();
    this.jobs.advance(now);
    return now;
  }

  /** The random part keeps a restarted simulator from naming a job that an app already knows. */
  newId(prefix: string): string {
    const random = Math.floor(this.environment.random() * 2 ** 32).toString(16).padStart(8, "0");
    return `${prefix}_${random}${(++this.#ids).toString(16)}`;
  }

  #onJobEnd(job: Job): void {
    if (job.ending?.status !== "completed") {
      job.charge.refunded = true;
      this.wallet.spend(job.apiKey, -job.charge.usd);
    }
    if (job.webhookUrl === null) return;
    const { webhookTiming, webhookLateMs } = this.settings;
    // An early webhook is sent by the create, which holds its answer for it.
    if (webhookTiming === "on_time") deliverWebhook(this, job);
    if (webhookTiming === "late") this.timers.after(webhookLateMs, () => deliverWebhook(this, job));
  }
}
