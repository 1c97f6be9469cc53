import type { Context } from "../base/context.ts";
import { LIMITS } from "../base/limits.ts";
import { within } from "../base/runtime.ts";
import type { Bytes } from "../base/text.ts";
import { Wakeup } from "../base/wakeup.ts";
import type { LookUp } from "../observe/look_up.ts";
import { absentWaiters } from "./callers.ts";
import { liveCharge } from "../model/charges.ts";
import { adopt, hasSentSince } from "../model/job_transitions.ts";
import { nextStep, type Step } from "../model/next_step.ts";
import type { Dispatcher, HeadStart } from "./ports.ts";
import { needsReservation } from "../model/send_transitions.ts";
import {
  type InDoubt,
  isDue,
  isHandedOver,
  isOpen,
  isSending,
  type Open,
  type Queued,
  type Submit,
} from "../model/submit.ts";
import { park, withdraw, withoutWaiters } from "../model/transitions.ts";
import type { JobReader } from "../sume/job_reader.ts";
import type { Permit, Traffic } from "../sume/traffic.ts";
import { type Begun, Sender, type SenderDeps } from "./sender.ts";

export interface WorkersDeps extends SenderDeps {
  lookUp: LookUp;
  jobs: JobReader;
}

/** The loop that takes one submit to its end. A process has at most one for each submit. */
interface Worker {
  wakeup: Wakeup;
  startedAt: number;
  done: Promise<void>;
}

/** Whether a worker goes on with its submit, or leaves it to whoever has it now. */
type Next = "go_on" | "leave";

const RECOVERED_AT_ONCE = 4096;
const RETRY_MS = 1000;
const ASK_TIME_MS = 2000;

/**
 * Works on open submits: those that callers wait for, those in doubt, and whatever a dead process
 * left. Several processes may work on one submit, as each step is a checked commit. What is queued
 * and handed over stays on disk, until the backlog gives it a turn.
 */
export class Workers implements Dispatcher {
  #sender: Sender;
  #workers = new Map<string, Worker>();
  #askingTime: Promise<void> | undefined;
  #hasAskedTime = false;

  constructor(private readonly context: Context, private readonly deps: WorkersDeps) {
    this.#sender = new Sender(context, deps);
  }

  start(): void {
    this.deps.records.sweepUnfinished(RECOVERED_AT_ONCE, (id) => this.workOn(id));
  }

  headStart(submit: Queued, body: Bytes): HeadStart | null {
    const { limiter, spend } = this.deps;
    const isReady = !this.#mustAskTime() && body.length <= LIMITS.smallBodyBytes &&
      isDue(submit, this.context.runtime.now()) &&
      !spend.needsPrice(submit.tenant, submit.maxSpendMicros);
    const permit = isReady && limiter.tryAcquire(awaitedTraffic(submit));
    if (!permit) return null;
    const started = this.#sender.headStart(submit, permit, body, (after) => {
      if (isOpen(after)) this.workOn(after.id);
    });
    if (!started) limiter.release(permit);
    return started;
  }

  /** Resolves when the submit's worker ends. */
  workOn(id: string): Promise<void> {
    const { runtime, tasks } = this.context;
    const running = this.#workers.get(id);
    if (running) {
      running.wakeup.wake();
      return running.done;
    }
    const worker = {
      wakeup: new Wakeup(runtime),
      startedAt: runtime.now(),
      done: Promise.resolve(),
    };
    this.#workers.set(id, worker);
    return worker.done = tasks.track(
      "worker",
      tasks.withWakeup(() => this.#run(id, worker), worker.wakeup),
    );
  }

  /** The backlog waits for this before it chooses, so that no choice grows old meanwhile. */
  async untilReadyToSend(): Promise<void> {
    if (this.#mustAskTime()) await this.#askTime();
  }

  /** Uses the permit for a submit of the backlog, unless it has left the backlog since it was chosen. */
  async sendQueued(id: string, permit: Permit): Promise<void> {
    try {
      const submit = await this.#applyStops(await this.deps.records.get(id));
      const isInBacklog = (current: Submit): current is Open =>
        current.state === "queued" && isHandedOver(current) && this.#maySend(current);
      if (!isInBacklog(submit)) return;
      const after = await this.#sender.send(submit, permit, isInBacklog);
      if (after.state === "in_doubt") this.workOn(id);
    } catch (error) {
      // The commit that began the send may have been stored all the same.
      this.workOn(id);
      throw error;
    } finally {
      this.deps.limiter.release(permit);
    }
  }

  withdrawIfUnwanted(id: string): Promise<Submit> {
    const { records } = this.deps;
    return records.update(id, async (current) => {
      if (current.state !== "queued" || isHandedOver(current)) return current;
      const gone = this.#hasCaller(current) ? [] : await absentWaiters(current, records.store);
      const wanted = withoutWaiters(current, gone);
      const step = this.#stepFor(wanted, awaitedTraffic(wanted));
      return step?.kind === "withdraw"
        ? withdraw(wanted, this.context.runtime.now(), step.held)
        : wanted;
    });
  }

  async #run(id: string, worker: Worker): Promise<void> {
    const { runtime, tasks, log } = this.context;
    const { records } = this.deps;
    const unwatch = records.watch(id, worker.wakeup.wake);
    while (!tasks.stopping) {
      worker.wakeup.reset();
      try {
        const submit = await this.#applyStops(await records.get(id));
        const next = isOpen(submit) ? await this.#step(submit, worker) : "leave";
        if (next === "leave" && !worker.wakeup.woken) break;
      } catch (error) {
        log.failure("worker", error);
        await tasks.sleep(runtime.now() + RETRY_MS);
      }
    }
    unwatch();
    this.#workers.delete(id);
  }

  async #step(submit: Open, worker: Worker): Promise<Next> {
    if (isSending(submit)) return await this.#followSend(submit, worker);
    const hasCaller = this.#hasCaller(submit);
    if (submit.state === "queued" && !hasCaller) {
      // It is the backlog's to send, or that of a sidecar in which a caller waits, or nobody's.
      if (!isHandedOver(submit)) await this.withdrawIfUnwanted(submit.id);
      return "leave";
    }
    if (this.#mustAskTime()) {
      await this.#askTime();
      return "go_on";
    }
    const traffic = hasCaller ? awaitedTraffic(submit) : "doubt";
    const knowsTime = submit.state !== "in_doubt" || await this.#learnSumesTime(submit);
    const step = this.#stepFor(submit, traffic);
    if (step?.kind === "send" && !knowsTime) {
      await this.#rest(worker, this.context.runtime.now() + RETRY_MS);
    } else if (step?.kind === "send") {
      await this.#sendWhenAllowed(submit, worker, traffic, step.before);
    } else if (step?.kind === "look_up") await this.#lookUp(submit);
    else await this.withdrawIfUnwanted(submit.id);
    return "go_on";
  }

  /** Whoever makes a send goes on from it. If that process dies, the recovery sweep comes back here. */
  async #followSend(submit: Begun, worker: Worker): Promise<Next> {
    if (!await this.#sender.isUnderWay(submit.sending)) {
      await this.#sender.answers.lost(submit);
      return "go_on";
    }
    if (!this.#hasCaller(submit)) return "leave";
    await this.#rest(worker, this.deps.callers.until(submit.id));
    return "go_on";
  }

  async #sendWhenAllowed(
    submit: Open,
    worker: Worker,
    traffic: Traffic,
    before: number,
  ): Promise<void> {
    const { limiter, callers, spend } = this.deps;
    const now = this.context.runtime.now();
    // When the callers have gone, it is a different kind of traffic.
    const until = Math.min(before, traffic === "doubt" ? Infinity : callers.until(submit.id));
    if (!isDue(submit, now)) return await this.#rest(worker, Math.min(submit.dueAt, until));
    const isOverBudget = submit.failure?.error.code === "budget_exceeded" &&
      needsReservation(submit) &&
      spend.blockedUntil(submit.tenant) > now;
    if (isOverBudget) return await this.#rest(worker, Math.min(now + RETRY_MS, until));
    const permit = await limiter.acquire(traffic, {
      until,
      impatient: submit.state === "queued" && until === submit.deadline,
      since: submit.dueAt,
      wakeup: worker.wakeup,
    });
    if (permit) await this.#sender.send(submit, permit, (current) => this.#maySend(current));
  }

  async #lookUp(sought: Submit): Promise<void> {
    const { lookUp, records, decide } = this.deps;
    const finding = await lookUp.findOwn(sought, liveCharge(sought), "read");
    // A stop cuts a look-up short. The next start does it again.
    if (finding === "unreadable" && this.context.tasks.stopping) return;
    await records.update(sought.id, (current) => {
      const context = decide();
      if (typeof finding !== "string") {
        return adopt(current, sought, finding, "look_up", context.now);
      }
      const step = this.#stepFor(current, null);
      if (step?.kind !== "look_up" || hasSentSince(current, sought)) return current;
      if (current.state !== "in_doubt" || !current.doubt) return current;
      return park({ ...current, doubt: current.doubt }, step.reason, finding, context);
    });
  }

  /**
   * This machine's clock may have been set back since an earlier process recorded the doubt, which
   * would make the key window look wider than it is. So Sume is asked the time before a resend.
   */
  async #learnSumesTime({ doubt }: InDoubt): Promise<boolean> {
    const { clock } = this.context;
    if (clock.hasHeardSume || doubt?.datedBy === this.deps.records.store.owner) return true;
    await this.#askTime();
    return clock.hasHeardSume;
  }

  /**
   * A send that is not dated by Sume's clock cannot be resent after a crash, so a process asks the
   * time before its first send. If that brings no answer, it sends all the same.
   */
  #mustAskTime(): boolean {
    return !this.#hasAskedTime && this.context.clock.sumeNow() === null;
  }

  #askTime(): Promise<void> {
    const { runtime } = this.context;
    return this.#askingTime ??= within(
      runtime,
      ASK_TIME_MS,
      this.deps.jobs.askTime(runtime.now() + ASK_TIME_MS),
      () => {},
    ).finally(() => {
      this.#askingTime = undefined;
      this.#hasAskedTime = true;
    });
  }

  #rest({ wakeup, startedAt }: Worker, until: number): Promise<void> {
    return wakeup.wait(Math.min(until, this.deps.records.nextLook(startedAt)));
  }

  async #applyStops(submit: Submit): Promise<Submit> {
    const { stops, records } = this.deps;
    if (stops.apply(submit) === submit) return submit;
    return await records.update(submit.id, (current) => stops.apply(current));
  }

  #hasCaller({ id }: Submit): boolean {
    return this.context.runtime.now() < this.deps.callers.until(id);
  }

  #maySend(submit: Submit): submit is Open {
    if (!isOpen(submit) || this.deps.stops.covers(submit)) return false;
    const isWanted = submit.state === "in_doubt" || isHandedOver(submit) || this.#hasCaller(submit);
    return isWanted && this.#stepFor(submit, null)?.kind === "send" &&
      isDue(submit, this.context.runtime.now());
  }

  /** The next step, or null if there is none to take. Blockers count only if `traffic` is given. */
  #stepFor(submit: Submit, traffic: Traffic | null): Step | null {
    if (!isOpen(submit) || isSending(submit)) return null;
    return nextStep(
      submit,
      this.deps.decide(),
      traffic && this.deps.limiter.blocker(traffic, submit.dueAt),
    );
  }
}

/** The kind of traffic that a submit is while a caller waits for it. */
function awaitedTraffic({ failures, attempt, keyIsSpent }: Open): Traffic {
  if (failures > 0) return "resend";
  // An empty balance holds neither back: one was asked for by number, and the other has nothing to lose.
  return attempt > 1 || keyIsSpent ? "attempt" : "first";
}
