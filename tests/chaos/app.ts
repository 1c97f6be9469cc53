import type { Simulator } from "../../src/simulator/simulator.ts";
import type { World } from "./world.ts";

const EVENT_STATUS: Record<string, string> = {
  completed: "completed",
  failed: "failed",
  expired: "failed",
  canceled: "canceled",
  cancelled: "canceled",
};

/** The app's end of the events. */
export class App {
  /** When each event was taken, by its job's id or its own name, and then the key that was sent. */
  readonly taken = new Map<string, number>();
  downUntil = 0;
  /** The `Idempotency-Key` of each job's event. */
  #ids = new Map<string, string>();

  constructor(private readonly world: World, private readonly sume: Simulator) {}

  /** Returns the status of the answer. */
  receive(id: string, body: string): number {
    const { clock, journal, scenario } = this.world;
    const { event, job_id: jobId, submit } = JSON.parse(body);
    if (jobId) {
      if (event !== `job.${EVENT_STATUS[this.sume.jobStatus(jobId)]}`) {
        journal.fail(
          "health",
          `${event} came for ${jobId}, which is ${this.sume.jobStatus(jobId)}`,
        );
      }
      if ((this.#ids.get(jobId) ?? id) !== id) journal.fail("health", `${jobId} has two events`);
      this.#ids.set(jobId, id);
    }
    if (clock.now < this.downUntil || this.world.strikes(scenario.wireFaultRate / 3)) {
      journal.fault("event refused", id);
      return 503;
    }
    const key = submit?.attempt > 1 ? `${submit.key}:attempt-${submit.attempt}` : submit?.key;
    journal.note(`the app takes ${event} ${jobId ?? ""} ${key}`);
    journal.count(`event: ${event}`);
    this.taken.set(`${jobId ?? event} ${key}`, clock.now);
    return 200;
  }
}
