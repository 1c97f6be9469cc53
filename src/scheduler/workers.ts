import { Wakeup } from "../base/wakeup.ts";
import type { Context } from "../base/context.ts";
import { Sweep } from "../store/sweep.ts";
import type { RateLimiter } from "./rate_limiter.ts";
import type { Traffic } from "../sume/traffic.ts";
import type { LookUp } from "../submits/look_up.ts";
import { type DecisionContext, nextStep, type Step } from "../submits/next_step.ts";
import { KEYS, type SubmitRepository } from "../submits/repository.ts";
import type { Sender } from "./sender.ts";
import { type InDoubt, isOpen, type Queued, type Submit } from "../submits/submit.ts";
import { adopt, hasSentSince, park, withdraw } from "../submits/transitions.ts";

/** Handed-over submits in memory at once. The rest of the backlog stays on disk. */
const BACKLOG_AT_ONCE = 128;
const RECOVERED_AT_ONCE = 4096;
const RETRY_MS = 1000;

/** The loop that takes one submit to its end. A process has at most one for each key. */
interface Driver {
  wakeup: Wakeup;
  startedAt: number;
  /** Until when a caller of this process waits for it. */
  callerUntil: number;
  /** Set while it fills one of the backlog's places in memory; calling it gives the place up. */
  leaveBacklog?: () => void;
  done: Promise<void>;
}

/**
 * Drives open submits: those that callers wait for, the backlog, and whatever a dead process left.
 * Several processes may drive one submit, as each step is a checked commit.
 */
export class Workers {
  #workers = new Map<string, Driver>();
  #backlog: Sweep<unknown>;
  #recovery: Sweep<unknown>[];

  constructor(
    private readonly context: Context,
    private readonly records: SubmitRepository,
    private readonly sender: Sender,
    private readonly lookUp: LookUp,
    private readonly limiter: RateLimiter,
    private readonly world: () => DecisionContext,
  ) {
    const { store } = records;
    this.#backlog = new Sweep(store, {
      name: "backlog",
      prefix: KEYS.backlog,
      timed: true,
      atOnce: BACKLOG_AT_ONCE,
      run: (_, key) => new Promise((leave) => this.drive(key, 0, leave)),
    });
    this.#recovery = [KEYS.byState("in_doubt"), KEYS.awaited].map((prefix) =>
      new Sweep(store, {
        name: "recovery",
        prefix,
        timed: false,
        atOnce: RECOVERED_AT_ONCE,
        run: (_, key) => this.drive(key),
      })
    );
    records.follow((change, _, after) => {
      if (after.state === "queued" && after.deadline === null) change.after(this.#backlog.wake);
    });
  }

  start(): void {
    for (const sweep of [...this.#recovery, this.#backlog]) sweep.start();
  }

  /** Makes sure that the submit is being driven. Resolves when its driver ends. */
  drive(key: string, callerUntil = 0, leaveBacklog?: () => void): Promise<void> {
    const { runtime, tasks } = this.context;
    let driver = this.#workers.get(key);
    if (driver) {
      driver.callerUntil = Math.max(driver.callerUntil, callerUntil);
      if (driver.leaveBacklog) leaveBacklog?.();
      else driver.leaveBacklog = leaveBacklog;
      driver.wakeup.wake();
      return driver.done;
    }
    const wakeup = new Wakeup(runtime);
    driver = { wakeup, startedAt: runtime.now(), callerUntil, leaveBacklog, done: undefined! };
    this.#workers.set(key, driver);
    return driver.done = tasks.track(
      "driver",
      tasks.withWakeup(() => this.#run(key, driver), wakeup),
    );
  }

  /** Withdraws a queued submit whose time is up, and returns the record as it then stands. */
  expire(key: string, traffic: Traffic): Promise<Submit> {
    return this.records.update(key, (current) => {
      const step = this.#stepFor(current, traffic);
      return step?.kind === "withdraw" ? withdraw(current, this.world().now, step.held) : current;
    });
  }

  async #run(key: string, driver: Driver): Promise<void> {
    const { runtime, tasks, log } = this.context;
    const unwatch = this.records.watch(key, driver.wakeup.wake);
    while (!tasks.stopping) {
      driver.wakeup.reset();
      try {
        const submit = await this.records.get(key);
        const again = submit && isOpen(submit) && await this.#step(submit, driver);
        if (!again && !driver.wakeup.woken) break;
      } catch (error) {
        log.failure("driver", error);
        await tasks.sleep(runtime.now() + RETRY_MS);
      }
    }
    unwatch();
    driver.leaveBacklog?.();
    this.#workers.delete(key);
  }

  /** Takes one step, and returns whether this driver should take another. */
  async #step(submit: Queued | InDoubt, driver: Driver): Promise<boolean> {
    const { key } = submit;
    const { wakeup, callerUntil } = driver;
    const now = this.context.runtime.now();
    const called = now < callerUntil;
    const look = (until: number): number =>
      Math.min(until, called ? callerUntil : Infinity, this.records.nextLook(driver.startedAt));

    if (submit.state === "in_doubt" && submit.sending) {
      if (!await this.sender.isUnderWay(submit.sending)) {
        await this.sender.takeOver(key, submit.sending);
        return true;
      }
      // Whoever makes the send drives on from it. If it dies, the recovery sweep comes back here.
      if (called) await wakeup.wait(look(Infinity));
      return called;
    }

    const awaited = called || now < (submit.deadline ?? 0);
    const traffic: Traffic = awaited
      ? submit.failures === 0 ? "first" : "resend"
      : submit.state === "queued"
      ? "backlog"
      : "doubt";
    if (submit.state === "in_doubt") {
      driver.leaveBacklog?.();
      driver.leaveBacklog = undefined;
    }
    const step = this.#stepFor(submit, traffic)!;
    if (step.kind === "withdraw") {
      await this.expire(key, traffic);
      return true;
    }
    if (step.kind === "look_up") {
      await this.#lookUp(submit as InDoubt);
      return true;
    }

    const due = Math.floor(submit.dueAt) <= now;
    if (traffic === "backlog" && !(due && driver.leaveBacklog)) {
      this.#backlog.wake();
      return false;
    }
    // When the callers have gone, it is a different kind of traffic.
    const until = Math.min(
      step.before,
      awaited ? Math.max(callerUntil, submit.deadline ?? 0) : Infinity,
    );
    if (!due) {
      await wakeup.wait(look(Math.min(submit.dueAt, until)));
      return true;
    }
    const impatient = submit.state === "queued" && until === submit.deadline;
    const permit = await this.limiter.acquire(traffic, {
      until,
      impatient,
      since: submit.dueAt,
      wakeup,
    });
    if (!permit) return true;
    await this.sender.send(
      submit,
      permit,
      (current): current is Queued | InDoubt =>
        this.#stepFor(current, null)?.kind === "send" &&
        Math.floor((current as Queued | InDoubt).dueAt) <= this.context.runtime.now(),
    );
    return true;
  }

  async #lookUp(submit: InDoubt): Promise<void> {
    const finding = await this.lookUp.find(submit);
    // A stop cuts a look-up short. The next start does it again.
    if (finding === "unreadable" && this.context.tasks.stopping) return;
    await this.records.update(submit.key, (current) => {
      const { now } = this.world();
      if (typeof finding !== "string") return adopt(current, submit, finding, now);
      const step = this.#stepFor(current, null);
      return step?.kind === "look_up" && !hasSentSince(current, submit)
        ? park(current as InDoubt, step.reason, finding, now)
        : current;
    });
  }

  /** The next step, or null if there is none to take. Holds count only if `traffic` is given. */
  #stepFor(submit: Submit, traffic: Traffic | null): Step | null {
    if (!isOpen(submit) || (submit.state === "in_doubt" && submit.sending)) return null;
    return nextStep(submit, this.world(), traffic && this.limiter.blocker(traffic));
  }
}
