import { Agenda } from "./agenda.ts";
import { Catalog } from "./catalog.ts";
import type { Environment } from "./environment.ts";
import { FaultScript } from "./fault_script.ts";
import { ENDINGS, type Job } from "./job.ts";
import { Jobs } from "./jobs.ts";
import { Keys } from "./keys.ts";
import { Ledger } from "./ledger.ts";
import { RateLimits } from "./rate_limits.ts";
import type { Settings, Span } from "./settings.ts";
import { Timers } from "./timers.ts";
import { Wallet } from "./wallet.ts";
import { deliverWebhook } from "./webhooks.ts";

/** All the state of one simulated Sume workspace. */
export class Workspace {
  readonly settings: Settings;
  readonly environment: Environment;
  readonly timers: Timers;
  readonly keys: Keys;
  readonly rateLimits: RateLimits;
  readonly catalog: Catalog;
  readonly wallet: Wallet;
  readonly jobs: Jobs;
  readonly ledger = new Ledger();
  readonly faults = new FaultScript();
  /** Each lets one held request go on. */
  readonly releases: (() => void)[] = [];
  readonly #agenda: Agenda;
  #ids = 0;

  constructor(settings: Settings, environment: Environment) {
    this.settings = settings;
    this.environment = environment;
    this.timers = new Timers(environment);
    this.keys = new Keys(settings);
    this.rateLimits = new RateLimits(settings);
    this.catalog = new Catalog(settings);
    this.wallet = new Wallet(settings);
    this.#agenda = new Agenda(this.timers);
    this.jobs = new Jobs(settings, this.#agenda, (job, at) => this.#onJobEnd(job, at));
  }

  /** The time, once everything that was due by then has happened. */
  advance(): number {
    const now = this.environment.now();
    this.#agenda.advance(now);
    return now;
  }

  /** The time that Sume shows. Its waits and its ledger keep to the environment's. */
  sumeNow(): number {
    return this.environment.now() + this.settings.clockOffsetMs;
  }

  draw(span: Span): number {
    if (typeof span === "number") return span;
    const [shortest, longest] = span;
    return Math.round(shortest + this.environment.random() * (longest - shortest));
  }

  /** The random part keeps a restarted simulator from naming a job that an app already knows. */
  newId(prefix: string): string {
    const random = Math.floor(this.environment.random() * 2 ** 32).toString(16).padStart(8, "0");
    return `${prefix}_${random}${(++this.#ids).toString(16)}`;
  }

  #onJobEnd(job: Job, at: number): void {
    const { captureMs, chargesFailedJobs, webhookTiming, webhookLateMs } = this.settings;
    const isPaid = job.ending?.status === "completed" ||
      (chargesFailedJobs && job.ending === ENDINGS.failed);
    if (!isPaid) this.wallet.refund(job);
    else if (captureMs === 0) this.wallet.capture(job);
    else this.#agenda.add(at + captureMs, () => this.wallet.capture(job));
    if (job.webhookUrl === null) return;
    // An early webhook is sent by the create, which holds its answer for it.
    if (webhookTiming === "on_time") deliverWebhook(this, job);
    if (webhookTiming === "late") this.timers.after(webhookLateMs, () => deliverWebhook(this, job));
  }
}
