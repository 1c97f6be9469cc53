import type { Context } from "../base/context.ts";
import { LIMITS } from "../base/limits.ts";
import { within } from "../base/runtime.ts";
import { endOf } from "../base/wait.ts";
import { Wakeup } from "../base/wakeup.ts";
import { withAttempt } from "../model/attempts.ts";
import { whyLapsed } from "../model/lapse.ts";
import type { Leave } from "../model/may_send.ts";
import type { Begun } from "../model/send_transitions.ts";
import {
  type Held,
  type InDoubt,
  isHandedOver,
  isOpen,
  isSending,
  latest,
  type Open,
  type Queued,
  type Submit,
} from "../model/submit.ts";
import { park, withdraw, withoutWaiters } from "../model/transitions.ts";
import type { Scan } from "../observe/scan.ts";
import type { JobReader } from "../sume/job_reader.ts";
import type { Permit, Traffic } from "../sume/traffic.ts";
import { absentWaiters } from "./callers.ts";
import { Sender, type SenderDeps, type Turn } from "./sender.ts";

export interface WorkersDeps extends SenderDeps {
  scan: Scan;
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
export class Workers {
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

  /** A turn for an attempt that a caller is opening, so that one commit stores it and begins its send. */
  turnFor(attempt: Open, size: number): Turn | null {
    if (this.#mustAskTime() || size > LIMITS.smallBodyBytes) return null;
    return this.#sender.tryTurn(awaitedTraffic(attempt), size);
  }

  /** Makes the send that a turn has begun, if it has, and goes on from there. */
  async finish(turn: Turn): Promise<void> {
    const after = await turn.finish();
    if (after && isOpen(latest(after))) this.workOn(after.id);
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
      const attempt = latest(submit);
      if (attempt.state !== "queued" || !isHandedOver(attempt)) return;
      if (latest(await this.#sender.send(submit, permit)).state === "in_doubt") this.workOn(id);
    } catch (error) {
      // The commit that began the send may have been stored all the same.
      this.workOn(id);
      throw error;
    } finally {
      this.deps.limiter.release(permit);
    }
  }

  /** Withdraws a queued submit if no caller waits for it any more, and returns the record. */
  withdrawIfUnwanted(id: string): Promise<Submit> {
    const { records } = this.deps;
    return records.update(id, async (current) => {
      const attempt = latest(current);
      if (attempt.state !== "queued" || isHandedOver(attempt)) return current;
      const gone = this.#hasCaller(id) ? [] : await absentWaiters(attempt, records.store);
      const wanted = withoutWaiters(attempt, gone);
      const held = this.#whyLapsed(wanted);
      return withAttempt(
        current,
        held ? withdraw(wanted, this.context.runtime.now(), held) : wanted,
      );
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
        const attempt = latest(submit);
        const next = isOpen(attempt) ? await this.#step(submit, attempt, worker) : "leave";
        if (next === "leave" && !worker.wakeup.woken) break;
      } catch (error) {
        log.failure("worker", error);
        await tasks.sleep(runtime.now() + RETRY_MS);
      }
    }
    unwatch();
    this.#workers.delete(id);
  }

  /** The stored record alone decides, so recovery after a crash is this same path. */
  async #step(submit: Submit, attempt: Open, worker: Worker): Promise<Next> {
    const { id } = submit;
    if (isSending(attempt)) return await this.#followSend(submit, attempt, worker);
    if (attempt.state === "queued" && (!this.#hasCaller(id) || this.#whyLapsed(attempt))) {
      // It is the backlog's to send, or that of a sidecar in which a caller waits, or nobody's.
      if (!isHandedOver(attempt)) await this.withdrawIfUnwanted(id);
      return this.#hasCaller(id) ? "go_on" : "leave";
    }
    // A doubt that another process dated cannot be judged until Sume has shown its time.
    const lacksTime = attempt.state === "in_doubt" && !this.context.clock.hasHeardSume &&
      attempt.doubt?.since.owner !== this.deps.records.store.owner;
    if (this.#mustAskTime() || lacksTime) await this.#askTime();
    if (worker.wakeup.woken) return "go_on";

    const leave = this.#sender.leaveFor(submit);
    if ("reason" in leave && attempt.state === "in_doubt") await this.#lookUp(submit, attempt);
    else await this.#sendWhenAllowed(submit, attempt, worker, leave);
    return "go_on";
  }

  /** Whoever makes a send goes on from it. If that process dies, the recovery sweep comes back here. */
  async #followSend(submit: Submit, begun: Begun, worker: Worker): Promise<Next> {
    const { id } = submit;
    if (!await this.#sender.isUnderWay(begun.sending)) {
      await this.#sender.answers.lost(id, begun);
      return "go_on";
    }
    if (!this.#hasCaller(id)) return "leave";
    await this.#rest(worker, this.deps.callers.until(id), submit);
    return "go_on";
  }

  async #sendWhenAllowed(
    submit: Submit,
    attempt: Open,
    worker: Worker,
    leave: Leave,
  ): Promise<void> {
    const { limiter, callers, spend } = this.deps;
    const now = this.context.runtime.now();
    // When the callers have gone, it is a different kind of traffic.
    const traffic = this.#hasCaller(submit.id) ? awaitedTraffic(attempt) : "doubt";
    if (traffic === "doubt" && attempt.state === "queued") return;
    const until = Math.min(
      "before" in leave ? leave.before : Infinity,
      traffic === "doubt" ? Infinity : callers.until(submit.id),
    );
    const dueAt = Math.floor(endOf(attempt.due, now));
    const isOverBudget = leave.kind === "yes" && leave.reserves &&
      attempt.failure?.error.code === "budget_exceeded" && spend.heldUntil(submit.tenant) > now;
    if (isOverBudget || (leave.kind === "no" && leave.why === "not_yet")) {
      return await this.#rest(worker, Math.min(dueAt > now ? dueAt : now + RETRY_MS, until));
    }
    const permit = await limiter.acquire(traffic, {
      until,
      impatient: attempt.state === "queued" && until === attempt.deadline,
      since: endOf(attempt.due, now),
      wakeup: worker.wakeup,
    });
    if (!permit) return;
    // A caller's permit passes pauses that other work must wait for, so it goes when the caller does.
    if (traffic !== "doubt" && !this.#hasCaller(submit.id)) limiter.release(permit);
    else await this.#sender.send(submit, permit);
  }

  /** Parks the submit, unless its job is found or it has been sent again meanwhile. */
  async #lookUp(sought: Submit, { number, sends }: InDoubt): Promise<void> {
    const { scan, records } = this.deps;
    const lookUp = await scan.lookUp(sought, "read");
    // A stop cuts a look-up short. The next start does it again.
    if (lookUp === "unreadable" && this.context.tasks.stopping) return;
    await records.update(sought.id, (current) => {
      const [attempt, leave] = [latest(current), this.#sender.leaveFor(current)];
      if (attempt.state !== "in_doubt" || attempt.sending || !("reason" in leave)) return current;
      const { doubt } = attempt;
      const isAsSought = attempt.number === number && attempt.sends.at(-1)?.at === sends.at(-1)?.at;
      if (!doubt || !isAsSought) return current;
      const now = this.context.runtime.now();
      return withAttempt(current, park({ ...attempt, doubt }, leave.reason, lookUp, now));
    });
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

  #rest({ wakeup, startedAt }: Worker, until: number, seen?: Submit): Promise<void> {
    return wakeup.wait(Math.min(until, this.deps.records.nextLook(startedAt, seen)));
  }

  async #applyStops(submit: Submit): Promise<Submit> {
    const { stops, records } = this.deps;
    if (stops.apply(submit) === submit) return submit;
    return await records.update(submit.id, (current) => stops.apply(current));
  }

  #hasCaller(id: string): boolean {
    return this.context.runtime.now() < this.deps.callers.until(id);
  }

  #whyLapsed(attempt: Queued): Held | null {
    const now = this.context.runtime.now();
    const hold = this.deps.limiter.whyNot(awaitedTraffic(attempt), endOf(attempt.due, now));
    return whyLapsed(attempt, now, hold);
  }
}

/** The kind of traffic that an attempt is while a caller waits for it. */
function awaitedTraffic({ failures, number, keyIsSpent }: Open): Traffic {
  if (failures > 0) return "resend";
  // An empty balance holds neither back: one was asked for by number, and the other has nothing to lose.
  return number > 1 || keyIsSpent ? "attempt" : "first";
}
