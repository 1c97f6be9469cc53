// One tenant's batch, waiting callers and other tenants' orders share a workspace, in virtual time.
import type { SettingsInput } from "../../../src/simulator/settings.ts";
import { backOffMs } from "../../../src/sume/waits.ts";
import { BODY, PAID_PATH } from "../../support/sidecar.ts";
import { HOUR, SECOND, UPSTREAM, VirtualRig } from "../../support/virtual_rig.ts";

export interface Workspace {
  places: number;
  /** Each job takes this long, give or take a fifth. */
  jobMs: number;
  /** How many job lengths are measured, after the warm-up. */
  lengths: number;
  sume?: SettingsInput;
  replicas?: number;
  /** The share of the places that another program asks for. */
  othersShare?: number;
  /** The batch's size; by default, enough to outlast the run. */
  rows?: number;
  /** Chooses other times for the calls. The default is 0. */
  seed?: number;
}

/** Times are in job lengths, from the call to the job's end. Shares are percentages. */
export interface Figures {
  turnedAway: number;
  callerTime: number;
  orderTime: number;
  /** Orders that had not ended when the run did. Each counts with its time so far. */
  ordersLeft: number;
  placesUsed: number;
  refused: number;
  /** The same with the warm-up, in which a limit that Sume does not state has to be met once. */
  refusedInAll: number;
}

/** The two ways to get work to Sume that are compared. */
interface Contender {
  /** A waiting caller's submit. Resolves with whether it got a job. */
  call(key: string): Promise<boolean>;
  handOver(key: string, tenant: string): Promise<void>;
  stop(): Promise<void>;
}

/** The shares of the places that waiting callers, and other tenants' orders, ask for. */
const CALLERS_SHARE = 0.15;
const ORDERS_SHARE = 0.05;
const WARM_UP_LENGTHS = 12;
const COOL_DOWN_LENGTHS = 8;
const CALLER_WAIT_MS = 55 * SECOND;
const RETRY_LOOP_WORKERS = 4;
const HAND_OVERS_AT_ONCE = 100;

export async function shareWorkspace(
  contender: "sidecar" | "retry loop",
  workspace: Workspace,
): Promise<Figures> {
  const { places, jobMs, replicas = 1 } = workspace;
  using kv = await Deno.openKv(":memory:");
  const rig = new VirtualRig(kv, {}, {
    runningPlaces: places,
    jobMs: [0.8 * jobMs, 1.2 * jobMs],
    submitMs: 100,
    pollSeconds: jobMs / 5 / SECOND,
    writeBudget: 1200,
    detailedLedger: false,
    ...workspace.sume,
  });
  let figures!: Figures;
  await rig.clock.run(
    (async () => {
      const sender = contender === "sidecar" ? await sidecars(rig, replicas) : retryLoop(rig);
      figures = await runLoad(rig, sender, workspace).finally(() => sender.stop());
    })(),
    24 * HOUR,
  );
  return figures;
}

async function runLoad(rig: VirtualRig, sender: Contender, workspace: Workspace): Promise<Figures> {
  const { places, jobMs, lengths, othersShare = 0, seed = 0 } = workspace;
  const rows = workspace.rows ?? places * (WARM_UP_LENGTHS + lengths + COOL_DOWN_LENGTHS + 10);
  for (let row = 0; row < rows; row += HAND_OVERS_AT_ONCE) {
    const length = Math.min(HAND_OVERS_AT_ONCE, rows - row);
    await Promise.all(Array.from({ length }, (_, i) => sender.handOver(`row-${row + i}`, "bulk")));
  }
  const from = rig.now + WARM_UP_LENGTHS * jobMs;
  const to = from + lengths * jobMs;

  /** Makes calls at random times, which are the same for each contender. */
  const arrivals = async <T>(name: string, share: number, call: (key: string) => Promise<T>) => {
    const random = seeded(name.length + 100 * seed);
    const calls: Promise<{ key: string; at: number; result: T }>[] = [];
    while (share > 0) {
      const gapMs = -Math.log(random()) * jobMs / (places * share);
      await rig.clock.sleep(Math.min(gapMs, to - rig.now));
      if (rig.now >= to) break;
      const [key, at] = [`${name}-${calls.length}`, rig.now];
      calls.push(call(key).then((result) => ({ key, at, result })));
    }
    return (await Promise.all(calls)).filter(({ at }) => at >= from);
  };
  const [callers, orders] = await Promise.all([
    arrivals("caller", CALLERS_SHARE, (key) => sender.call(key)),
    arrivals("order", ORDERS_SHARE, (key) => sender.handOver(key, key)),
    arrivals("another-program", othersShare, (key) => post(rig, key)),
  ]);
  await rig.clock.sleep(COOL_DOWN_LENGTHS * jobMs);

  const charges = rig.sume.charges();
  if (new Set(charges.map(({ key }) => key)).size < charges.length) {
    throw new Error("A key was charged twice.");
  }
  const endOf = (key: string) => rig.sume.charges(key)[0]?.endedAt ?? null;
  const meanTime = (calls: { key: string; at: number }[]) =>
    sum(calls.map(({ key, at }) => (endOf(key) ?? rig.now) - at)) / calls.length / jobMs;
  const busyMs = sum(
    charges.map(({ startedAt, endedAt }) =>
      Math.max(0, Math.min(endedAt ?? to, to) - Math.max(startedAt ?? to, from))
    ),
  );
  const sends = rig.sends().filter(({ key, at }) => !key?.startsWith("another") && at < to);
  const isRefused = ({ answer }: typeof sends[number]) => (answer?.status ?? 0) >= 400;
  return {
    turnedAway: percent(callers, ({ result }) => !result),
    callerTime: meanTime(callers.filter(({ result }) => result)),
    orderTime: meanTime(orders),
    ordersLeft: orders.filter(({ key }) => endOf(key) === null).length,
    placesUsed: 100 * busyMs / (places * (to - from)),
    refused: percent(sends.filter(({ at }) => at >= from), isRefused),
    refusedInAll: percent(sends, isRefused),
  };
}

/** Calls go to each replica in turn. */
async function sidecars(first: VirtualRig, count: number): Promise<Contender> {
  const rigs = [first, ...Array.from({ length: count - 1 }, () => first.replica())];
  for (const rig of rigs) await rig.restart();
  let calls = 0;
  const next = () => rigs[calls++ % count];
  return {
    call: async (key) =>
      (await next().submit(key, {}, `wait=${CALLER_WAIT_MS / SECOND}`)).status === 200,
    async handOver(key, tenant) {
      const { status, text } = await next().submit(key, { tenant }, "respond-async");
      if (status !== 202) throw new Error(`A hand-over was refused: ${text}`);
    },
    stop: async () => void await Promise.all(rigs.map((rig) => rig.stop())),
  };
}

/**
 * What an app does without the sidecar. A few workers take hand-overs first in, first out, and
 * repeat each until Sume takes it. A waiting caller goes straight to Sume, and repeats likewise.
 */
function retryLoop(rig: VirtualRig): Contender {
  const queue: string[] = [];
  const random = seeded(1);
  let [taken, stopped] = [0, false];
  const send = async (key: string, until: number): Promise<boolean> => {
    for (let failures = 1; !stopped; failures++) {
      const { ok, headers } = await post(rig, key);
      if (ok) return true;
      const waitMs = Number(headers.get("retry-after")) * SECOND || backOffMs(failures, random());
      if (rig.now + waitMs > until) break;
      await rig.clock.sleep(waitMs);
    }
    return false;
  };
  const workers = Array.from({ length: RETRY_LOOP_WORKERS }, async () => {
    while (!stopped) {
      await (taken < queue.length ? send(queue[taken++], Infinity) : rig.clock.sleep(SECOND));
    }
  });
  return {
    call: (key) => send(key, rig.now + CALLER_WAIT_MS),
    handOver: (key) => Promise.resolve(void queue.push(key)),
    stop: async () => void (stopped = true, await Promise.all(workers)),
  };
}

function post(rig: VirtualRig, key: string): Promise<Response> {
  return rig.sume.fetch(
    new Request(UPSTREAM + PAID_PATH, {
      method: "POST",
      headers: {
        "authorization": "Bearer another-key",
        "content-type": "application/json",
        "idempotency-key": key,
      },
      body: JSON.stringify(BODY),
    }),
  );
}

/** Numbers between 0 and 1, neither included. */
function seeded(seed: number): () => number {
  let state = seed * 1_000_003;
  return () => (state = state * 48_271 % 2_147_483_647) / 2_147_483_647;
}

function sum(values: number[]): number {
  return values.reduce((a, b) => a + b, 0);
}

function percent<T>(items: T[], test: (item: T) => boolean): number {
  return 100 * items.filter(test).length / items.length;
}
