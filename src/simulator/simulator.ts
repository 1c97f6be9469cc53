import { answerRequest } from "./answer_request.ts";
import { InvalidInput } from "./checked.ts";
import { type Environment, realEnvironment } from "./environment.ts";
import type { Fault, FaultInput } from "./fault_script.ts";
import { ENDINGS, type Job, type JobStatus, statusOf } from "./job.ts";
import { type Charge, type Delivery, matchesSend, type Send, type SendFilter } from "./ledger.ts";
import { type EndStatus, parseSettings, type Settings, type SettingsInput } from "./settings.ts";
import type { WalletTotals } from "./wallet.ts";
import { Workspace } from "./workspace.ts";

/** A stand-in for Sume that opens no socket. `startSimulator` puts one on a port. */
export class Simulator {
  readonly #firstSettings: SettingsInput;
  #workspace: Workspace;

  constructor(settings: SettingsInput = {}, environment: Environment = realEnvironment) {
    this.#firstSettings = settings;
    this.#workspace = new Workspace(parseSettings(settings), environment);
  }

  /**
   * Answers as Sume would. A reset rejects with `ConnectionReset`, and a stall rejects when the
   * request is aborted. Other work goes on after an abort, as it does on a real server.
   */
  fetch(request: Request): Promise<Response> {
    return answerRequest(this.#workspace, request);
  }

  get settings(): Readonly<Settings> {
    this.#workspace.advance();
    return this.#workspace.settings;
  }

  /** Changes the given settings and keeps the rest. */
  configure(changes: SettingsInput): void {
    Object.assign(this.#workspace.settings, parseSettings({ ...this.settings, ...changes }));
    this.#workspace.jobs.fillPlaces(this.#workspace.advance());
  }

  /** What Sume received, oldest first. */
  sends(filter: SendFilter = {}): Send[] {
    return this.#workspace.ledger.sends.list(filter.key)
      .filter((send) => matchesSend(send, filter));
  }

  /** The jobs that Sume created, oldest first: all of them, or those of one idempotency key. */
  charges(key?: string): readonly Charge[] {
    this.#workspace.advance();
    return this.#workspace.ledger.charges.list(key);
  }

  /** Where the money is now. */
  wallet(): WalletTotals {
    this.#workspace.advance();
    return this.#workspace.wallet.totals;
  }

  /** How many jobs have a running place now, and how many wait for one. */
  load(): { running: number; queued: number } {
    this.#workspace.advance();
    const { running, queued } = this.#workspace.jobs;
    return { running, queued };
  }

  deliveries(): readonly Delivery[] {
    return this.#workspace.ledger.deliveries;
  }

  /** Adds faults to the end of the script. */
  addFaults(...faults: FaultInput[]): void {
    this.#workspace.faults.add(faults, this.#workspace.advance());
  }

  get faults(): readonly Fault[] {
    return this.#workspace.faults.pending(this.#workspace.advance());
  }

  clearFaults(): void {
    this.#workspace.faults.clear();
  }

  /** How many requests a `hold` fault is holding. */
  get held(): number {
    return this.#workspace.releases.length;
  }

  release(): void {
    for (const release of this.#workspace.releases.splice(0)) release();
  }

  topUp(usd: number): void {
    this.#workspace.advance();
    this.#workspace.wallet.topUp(usd);
  }

  /** Forgets every idempotency key. The jobs stay, and are still listed with their keys. */
  forgetKeys(): void {
    this.#workspace.keys.forgetAll();
  }

  jobStatus(id: string): JobStatus {
    return statusOf(this.#job(id), this.#workspace.advance());
  }

  /** Ends an unfinished job now: as it was going to, or with `status`. */
  finishJob(id: string, status?: EndStatus): void {
    const now = this.#workspace.advance();
    this.#workspace.jobs.end(this.#job(id), now, status && ENDINGS[status]);
  }

  /** Starts again from the first settings, with no jobs, keys, faults or ledger. */
  reset(): void {
    this.release();
    this.cancelTimers();
    this.#workspace = new Workspace(
      parseSettings(this.#firstSettings),
      this.#workspace.environment,
    );
  }

  /** Drops every webhook and delayed answer still to come, and schedules no more. */
  protected cancelTimers(): void {
    this.#workspace.timers.stop();
  }

  #job(id: string): Job {
    const job = this.#workspace.jobs.get(id);
    if (!job) throw new InvalidInput(`There is no job ${JSON.stringify(id)}`);
    return job;
  }
}
