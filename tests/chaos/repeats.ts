// An order that is matched by content can have several submits, each with a key of its own. A submit
// that a later call replaced is part of that call's order. Another take is another order, and so is
// a call after the repeat window.
import type { History } from "./history.ts";
import type { Order } from "./order.ts";
import { isSettled, type Submit } from "./record.ts";
import type { World } from "./world.ts";

/** Whether the two are the same request for the same take. */
export function isAlike(a: Order, b: Order): boolean {
  return a.name === b.name && a.take === b.take;
}

/** The next version of a record has been stored. If a call opened it, notes whose order it is. */
export function noteRepeat(
  world: World,
  histories: History[],
  history: History,
  before: Submit | null,
): void {
  const { order, stored, calls } = history;
  const record = history.record!;
  const isOpened = before
    ? isSettled(before) && !isSettled(record) && before.live.number === record.live.number
    : !record.wasRecovered;
  const pending = calls.filter(({ endedAt }) => endedAt >= world.clock.now);
  // A call that names the attempt opens it without a look at other submits' content.
  const isNamed = before && pending.some(({ attempt }) => attempt === record.live.number);
  const isByContent = !isNamed && pending.some((call) => call.order.key === "");
  if (!isOpened || !isByContent) return;

  const others = histories.filter((other) => other !== history && isAlike(other.order, order));
  const recent = others.filter((other) => isInWindow(world, other));
  // What those had replaced stays replaced, unless it has a job whose window has passed.
  const replaced = others.filter(({ order: { key }, paidJobs }) =>
    paidJobs.length === 0 && recent.some((other) => other.stored.sameOrder.has(key))
  );
  stored.sameOrder = new Set([...recent, ...replaced].map((other) => other.order.key));
  for (const other of others) {
    if (stored.sameOrder.has(other.order.key)) other.stored.sameOrder.add(order.key);
    else other.stored.sameOrder.delete(order.key);
  }
  if (recent.length > 0) world.journal.count("content: replaces a submit");
  else if (others.length > 0) world.journal.count("content: after the window");
  else world.journal.count(`content: take ${order.take}`);
}

/** Whether no sidecar's clock can show that the submit's repeat window has passed. */
function isInWindow({ clock, clockSpreadMs, scenario }: World, history: History): boolean {
  const { live, stored, sends, jobs } = history;
  if (live?.state === "queued" || live?.state === "in_doubt") return true;
  // A store that was restored can know only when Sume made the job.
  const endedAt = sends.some(({ lostInRestore }) => lostInRestore)
    ? jobs.at(-1)?.charge.at ?? 0
    : stored.endedAt;
  // Sume's `Date` header has whole seconds.
  return clock.now + clockSpreadMs + 1000 < endedAt + scenario.repeatWindowMs;
}
